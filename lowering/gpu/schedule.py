"""Gives kernels their GPU schedules."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import simt, te
from ...dialects.simt.schedule import SCHEDULE, schedule_of
from ...dialects.te.stage_graph import read_kernel
from .heuristics import default_schedule
from .parts import parts_of, target_or_default


@dataclass(frozen=True)
class GpuSchedulePass(ModulePass):
    """Derives a schedule for each output stage from the GPU. A stage that has one keeps it.

    ``plain`` schedules keep no tiles in shared memory. ``fast_math`` rounds the f32 operands of
    contractions to tf32, and gives attention on 16-bit floats a single pass. ``presets`` allows the
    fixed tiles for contractions on warps of 64 threads.
    """

    name = "gpu-schedule"
    plain: bool = False
    fast_math: bool = False
    presets: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_or_default(op)
        for kernel in (x for x in op.ops if isinstance(x, te.KernelOp)):
            for stage, part in parts_of(kernel, read_kernel(kernel)).items():
                if schedule_of(stage) is None:
                    schedule = default_schedule(
                        part,
                        target,
                        plain=self.plain,
                        fast_math=self.fast_math,
                        presets=self.presets,
                    )
                    stage.attributes[SCHEDULE] = simt.ScheduleAttr(schedule)
