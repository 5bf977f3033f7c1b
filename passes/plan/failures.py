"""Where a call of a plan can end early."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from ...dialects import plan, te
from ...dialects.settings import gpu_target_of
from ...dialects.te.stage_graph import read_kernel


class Failures:
    def __init__(self, module: ModuleOp) -> None:
        is_on_host = gpu_target_of(module) is None
        self._kernels = {
            op.sym_name.data
            for op in module.ops
            if (isinstance(op, te.KernelOp) and _checks_indices(op))
            or (isinstance(op, plan.HandWrittenOp) and is_on_host)  # It may be Python that raises.
            or plan.is_loop_kernel(op)
        }

    def can_fail(self, op: Operation) -> bool:
        """A measure counts, since a broken guard starts the call again in a specialisation."""
        return any(
            x.callee.string_value() in self._kernels
            if isinstance(x, plan.LaunchOp)
            else isinstance(x, plan.MeasureOp | plan.BreakUnlessOp)
            for x in op.walk()
        )

    def last_among(self, ops: Iterable[Operation]) -> Operation | None:
        """The last that can fail, or that may run for so long that it must be interruptible.

        A loop with the count of an earlier one, as in a backward pass, ends about as soon as that
        one did. An all-reduce tells that no other rank has failed, so one must follow the rest.
        """
        last, counts = None, set[object]()
        for op in ops:
            own = {x.count for x in op.walk() if isinstance(x, plan.LoopOp)}
            meets_ranks = isinstance(op, plan.AllReduceOp) and not isinstance(last, type(op))
            if self.can_fail(op) or meets_ranks or not own <= counts:
                last = op
            counts |= own
        return last


def _checks_indices(kernel: te.KernelOp) -> bool:
    return any(load.parts for stage in read_kernel(kernel).stages for load in stage.loads)
