"""Measures kernels while the model is being compiled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...core.dtypes import is_float
from ...core.guards import broken_guards
from ...core.index import free_names
from ...core.log import logger
from ...core.shapes import concrete
from ...core.targets import Target
from ...dialects import plan
from ...dialects.common.syntax import IndexAttr
from ...dialects.entry import function_signature, main_function
from ...dialects.settings import target_of
from ...errors import InputError
from ...runtime.executors import why_not_runnable
from ...runtime.kernel import KernelCode
from ...runtime.kernel_runner import KernelRunner, buffer
from ..compiler import compiler_in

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
        main, target = main_function(op), target_of(op)
        signature = function_signature(main)
        names = free_names(*(extent for spec in signature.inputs for extent in spec.extents))
        names.update(name for x in main.walk() if isinstance(x, plan.MeasureOp) for name in x.bound)
        trials = (dict.fromkeys(names, extent) for extent in _TRIAL_EXTENTS)
        symbols = next((x for x in trials if not broken_guards(signature.guards, x)), None)
        reason = why_not_runnable(target)
        if symbols is None or reason:
            logger.warning("the kernels are not timed: %s", reason or "no trial size suits them")
            return
        codes = compiler_in(ctx).compile(op)
        launches = [x for x in main.walk() if isinstance(x, plan.LaunchOp)]
        # On made-up data, a user's loops may print or never end.
        timed = codes.keys() - {x.sym_name.data for x in op.ops if plan.is_loop_kernel(x)}
        distinct = list(
            {x.callee: x for x in launches if x.callee.string_value() in timed}.values()
        )
        timer = _Timer(codes, target, symbols)
        for group in [distinct] if self.merge and distinct else [[x] for x in distinct]:
            timer.measure(group)
        for launch in launches:
            if (seconds := timer.seconds.get(launch.callee.string_value())) is not None:
                launch.nanoseconds = IndexAttr(round(seconds * 1e9))


@dataclass(frozen=True)
class _Timer:
    codes: Mapping[str, KernelCode]
    target: Target
    symbols: Mapping[str, int]
    seconds: dict[str, float] = field(default_factory=dict)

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
        runner, arrays = KernelRunner(self.target, self.symbols), list[np.ndarray]()
        for name, launch in zip(names, launches, strict=True):
            places = [buffer(len(arrays) + n) for n in range(len(launch.operands))]
            sizes = list(map(plan.bytes_of, launch.operands))
            runner.launch(name, self.codes[name], places, len(launch.inputs), sizes)
            # Integers may be indices, so they are 0.
            for shape, dtype in map(plan.layout_of, launch.operands):
                arrays.append(np.full(concrete(shape, self.symbols), is_float(dtype), dtype))
        return runner.seconds(arrays)
