"""``te-user-schedules``: gives extensions the last word on schedules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects import simt, te
from ...dialects.settings import target_of
from ...dialects.simt.schedule import SCHEDULE, schedule_of
from ...dialects.verification import verify
from ...errors import OptionError
from ..extensions import registry


@dataclass(frozen=True)
class UserSchedulesPass(ModulePass):
    """Offers each kernel's schedules to the rules of ``registry.add_schedule``, oldest first."""

    name = "te-user-schedules"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for kernel in (x for x in op.ops if isinstance(x, te.KernelOp)):
            stages = [stage for stage in kernel.stages if _read(stage)]
            for rule in registry().schedules:
                old = [_read(stage) for stage in stages]
                if (new := rule(kernel, list(old), target)) is None:
                    continue
                if not isinstance(new, Sequence) or [*map(type, new)] != [*map(type, old)]:
                    kinds = ", ".join(type(x).__name__ for x in old)
                    raise OptionError(
                        f"a schedule rule must give @{kernel.sym_name.data} None or a list like "
                        f"[{kinds}], got {new!r}"
                    )
                for stage, schedule in zip(stages, new, strict=True):
                    _write(stage, schedule)
                verify(kernel)


def _read(stage: te.StageOp) -> Any:
    return stage.nest.data if stage.nest else schedule_of(stage)


def _write(stage: te.StageOp, schedule: Any) -> None:
    if isinstance(schedule, te.Nest):
        stage.nest = te.NestAttr(schedule)
    else:
        stage.attributes[SCHEDULE] = simt.ScheduleAttr(schedule)
