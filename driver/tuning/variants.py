"""Compiles variants of one graph, and finds the fastest that gives the same outputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...autotune.benchmark import KernelBenchmark, MeasureContext
from ...autotune.data import made_up
from ...autotune.machine import Machine
from ...autotune.records import Budget, Record
from ...autotune.timings import compare_timings
from ...autotune.workload import TRIAL_SIZES, workloads_of
from ...core.accuracy import agree
from ...core.dtypes import bytes_of
from ...core.index import estimate, free_names
from ...core.log import logger
from ...core.shapes import concrete
from ...dialects import nn, plan
from ...dialects.entry import function_signature, main_function
from ...errors import LaminaError
from ..compiler import Compiler

LOOSENESS = 5
"""Another algorithm may use up the whole tolerance of a model, which another order may not."""


def select_variant(
    subject: str,
    variants: Mapping[str, ModuleOp],
    model: ModuleOp,
    machine: Machine,
    compiler: Compiler,
) -> Record:
    """The first variant is the incumbent. The rest of ``model`` is what cools the caches."""
    context, others = MeasureContext(machine), _weight_bytes(model)
    (_, first), *challengers = variants.items()
    record = Record(machine.name, subject, None, 0, 0, Budget(len(challengers)))
    if any(map(plan.is_loop_kernel, first.ops)):
        logger.info("%s is not tuned: on made-up data, its loops may print or never end", subject)
        return record
    try:
        best = incumbent = _Variant(first, compiler, context, others)
        record = replace(record, before=(seconds := best.seconds()), after=seconds)
        for name, module in challengers:
            challenger = _Variant(module, compiler, context, others)
            if (
                challenger.beats(best)
                and (outcome := compare_timings(incumbent.seconds, challenger.seconds)).is_won
            ):
                times = {"before": outcome.seconds, "after": outcome.challenger_seconds}
                best, record = challenger, replace(record, choice=(name,), **times)
    except LaminaError as error:
        logger.info("%s is not tuned: %s", subject, error)
    return record


class _Variant:
    """Its time is that of its kernels, each on its own benchmark."""

    def __init__(
        self, module: ModuleOp, compiler: Compiler, context: MeasureContext, other_bytes: int
    ) -> None:
        machine, settings = context.machine, context.machine.settings
        threads = {
            name: getattr(settings, name) for name in ("thread_num_per_node", "numa_node_num")
        }
        compiler.lower(module, "schedule", **threads)
        workloads = workloads_of(module, machine)
        compiler.lower(module, "plan", **threads)
        self.codes = compiler.compile(module)
        self.outputs = compiler.link(module, self.codes, settings)._evaluate(_feeds(module))
        self._benchmarks = []
        for x in workloads:
            usage = replace(x.usage, other_bytes=max(x.usage.other_bytes, other_bytes))
            cold = replace(x, usage=usage)
            self._benchmarks.append(
                KernelBenchmark(context, cold, usage.sizes[0], self.codes[x.name])
            )

    def seconds(self) -> float:
        return sum(
            benchmark.workload.usage.launches
            * benchmark.seconds(self.codes[benchmark.workload.name])
            for benchmark in self._benchmarks
        )

    def beats(self, other: _Variant) -> bool:
        pairs = zip(self.outputs, other.outputs, strict=True)
        return (
            list(self.codes.values()) != list(other.codes.values())
            and all(agree(ours, theirs, LOOSENESS) for ours, theirs in pairs)
            and compare_timings(other.seconds, self.seconds).is_won
        )


def _feeds(module: ModuleOp) -> dict[str, np.ndarray]:
    inputs, (batch, length) = function_signature(main_function(module)).inputs, TRIAL_SIZES[0]
    sizes = dict.fromkeys(free_names(*(n for spec in inputs for n in spec.extents)), length)
    sizes |= dict.fromkeys(free_names(*(n for spec in inputs for n in spec.extents[:1])), batch)
    return {
        spec.name: made_up(concrete(spec.extents, sizes), spec.dtype, seed)
        for seed, spec in enumerate(inputs)
        if spec.default is None
    }


def _weight_bytes(module: ModuleOp) -> int:
    constants = (op for op in module.walk() if isinstance(op, nn.ConstantOp) and not op.is_splat)
    return sum(estimate(bytes_of(op.shape, op.dtype)) for op in constants)
