"""Overrides the vectors and the unrolling of schedules."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import simt, te
from ...dialects.simt.schedule import SCHEDULE, Bound, Elementwise, Rows, Schedule, schedule_of
from ...dialects.te.nest import MOST_COPIES

MOST_STEPS = 64
"""Of one reduction in an iteration. More would only cost compile time."""


@dataclass(frozen=True)
class LimitSchedulesPass(ModulePass):
    """Without ``vectorize``, each vector becomes one element.

    With ``unroll``, an iteration of a CPU's reduction holds up to that many copies of its body,
    over all the tile's accumulators.
    """

    name = "te-limit-schedules"
    vectorize: bool = True
    unroll: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for stage in (
            x for kernel in op.ops if isinstance(kernel, te.KernelOp) for x in kernel.stages
        ):
            if stage.nest:
                stage.nest = te.NestAttr(self._limited(stage.nest.data))
            elif not self.vectorize and (schedule := schedule_of(stage)):
                stage.attributes[SCHEDULE] = simt.ScheduleAttr(_scalar(schedule))

    def _limited(self, nest: te.Nest) -> te.Nest:
        lanes = 1 if nest.across else nest.lanes
        if self.unroll is not None:
            accumulators = math.prod(nest.tile) // lanes
            steps = min(self.unroll, MOST_COPIES) // accumulators
            nest = replace(nest, unroll=min(max(steps, 1), MOST_STEPS))
        if self.vectorize:
            return nest
        tile = (*nest.tile[:-1], *(size // lanes for size in nest.tile[-1:]))
        return replace(nest, tile=tile, lanes=1, across=0, prefetch=0)


def _scalar(schedule: Schedule) -> Schedule:
    if isinstance(schedule, Bound) and schedule.vector > 1:
        return replace(schedule, serial=(*schedule.serial, (len(schedule.axes) - 1, 1)), vector=1)
    return replace(schedule, vector=1) if isinstance(schedule, Elementwise | Rows) else schedule
