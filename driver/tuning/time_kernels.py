"""Measures kernels while the model is being compiled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...core.dtypes import is_float
from ...core.guards import broken_guards
from ...core.index import free_names
from ...core.log import logger
from ...core.shapes import concrete
from ...core.targets.cpu import CpuTarget
from ...core.targets.gpu import GpuTarget
from ...dialects import plan
from ...dialects.common.syntax import IndexAttr
from ...dialects.entry import function_signature, main_function
from ...dialects.settings import cpu_target_of, gpu_target_of
from ...errors import InputError
from ...runtime.executors import make_executor, why_no_gpu
from ...runtime.program import Place, Program, Region
from ...runtime.settings import RunSettings
from ...runtime.signature import Signature, TensorSpec
from ...runtime.system.memory import Memory
from ..link.kernels import Code, compile_kernels
from ..link.program import link_kernel

_TRIAL_EXTENTS = (64, 16, 256, 4, 1)
"""Every symbolic dimension is timed at the first of these that the model's guards allow."""


@dataclass(frozen=True)
class TimeKernelsPass(ModulePass):
    """Runs each generated kernel on made-up data, logs its time, and notes it on its launches.

    With ``merge``, the kernels are linked as one program and timed in turn, so that each meets
    the caches as the others leave them. Otherwise each is a program of its own.
    """

    name = "plan-time-kernels"
    merge: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        main, target = main_function(op), cpu_target_of(op)
        signature = function_signature(main)
        names = free_names(*(extent for spec in signature.inputs for extent in spec.extents))
        names.update(name for x in main.walk() if isinstance(x, plan.MeasureOp) for name in x.bound)
        trials = (dict.fromkeys(names, extent) for extent in _TRIAL_EXTENTS)
        symbols = next((x for x in trials if not broken_guards(signature.guards, x)), None)
        gpu = gpu_target_of(op)
        reason = why_no_gpu(gpu, 1) if gpu else target.why_not_runnable()
        if symbols is None or reason:
            logger.warning("the kernels are not timed: %s", reason or "no trial size suits them")
            return
        codes = compile_kernels(op, target).codes
        launches = [x for x in main.walk() if isinstance(x, plan.LaunchOp)]
        distinct = list(
            {x.callee: x for x in launches if x.callee.string_value() in codes}.values()
        )
        timer = _Timer(codes, target, gpu, symbols)
        for group in [distinct] if self.merge and distinct else [[x] for x in distinct]:
            timer.measure(group)
        for launch in launches:
            if (seconds := timer.seconds.get(launch.callee.string_value())) is not None:
                launch.nanoseconds = IndexAttr(round(seconds * 1e9))


class _Timer:
    def __init__(
        self,
        codes: Mapping[str, Code],
        target: CpuTarget,
        gpu: GpuTarget | None,
        symbols: Mapping[str, int],
    ) -> None:
        self.codes, self.target, self.gpu, self.symbols = codes, target, gpu, symbols
        self.seconds: dict[str, float] = {}

    def measure(self, launches: Sequence[plan.LaunchOp]) -> None:
        names = [launch.callee.string_value() for launch in launches]
        logger.info("timing %s as one program", ", ".join(f"@{name}" for name in names))
        try:
            measured = self._run(launches, names)
        except InputError as error:
            logger.warning("not timed, since made-up data does not suit it: %s", error)
            for launch in launches if len(launches) > 1 else ():
                self.measure([launch])
            return
        for name, seconds in zip(names, measured, strict=True):
            logger.info("kernel @%s takes %.1f us", name, seconds * 1e6)
            self.seconds[name] = seconds

    def _run(self, launches: Sequence[plan.LaunchOp], names: Sequence[str]) -> list[float]:
        specs: list[TensorSpec] = []
        steps, kernels = [], {}
        for name, launch in zip(names, launches, strict=True):
            first = Region.FIRST_ARGUMENT + len(specs)
            specs += (TensorSpec(name, *plan.layout_of(buffer)) for buffer in launch.operands)
            places = tuple(map(Place, range(first, first + len(launch.operands))))
            kernels[name], linked = link_kernel(launch, self.codes[name], places)
            steps.append((linked,))
        signature = Signature(tuple(specs), ())
        program = Program(self.target, signature, kernels, Memory(0), tuple(steps), 0, gpu=self.gpu)
        # Integers may be indices, so they are 0.
        buffers = [
            np.full(concrete(spec.extents, self.symbols), is_float(spec.dtype), spec.dtype)
            for spec in specs
        ]
        timings = make_executor(program, RunSettings()).time_launches(self.symbols, buffers)
        return [seconds for _, seconds in timings]
