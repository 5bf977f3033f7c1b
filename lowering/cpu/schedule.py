"""Gives kernels their schedules."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import te
from ...dialects.settings import cpu_target_of
from ...dialects.te.stage_graph import read_kernel
from .heuristics import default_schedule


@dataclass(frozen=True)
class SchedulePass(ModulePass):
    """Derives a loop nest for each stage from the target. A kernel that has them keeps them.

    ``plain`` schedules compute one vector at a time, with no register tiles.
    """

    name = "te-schedule"
    plain: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in op.ops:
            if isinstance(kernel, te.KernelOp) and not all(x.nest for x in kernel.stages):
                nests = default_schedule(read_kernel(kernel), cpu_target_of(op), plain=self.plain)
                for stage, nest in zip(kernel.stages, nests, strict=True):
                    stage.nest = te.NestAttr(nest)
