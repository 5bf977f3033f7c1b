"""Shows Lamina's dialects, passes and stages to ``xdsl-opt``, through an entry point."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.universe import Universe

from ..dialects.context import our_dialects
from .passes import STAGE_PIPELINES, our_passes


def _stage_pass(pipeline: str) -> type[ModulePass]:
    @dataclass(frozen=True)
    class StagePass(ModulePass):
        """Compiles the module through a stage, with the options that it records."""

        name = pipeline

        def apply(self, ctx: Context, op: ModuleOp) -> None:
            from .pass_manager import PassManager

            PassManager(op, {}).run(pipeline)

    return StagePass


UNIVERSE = Universe(
    all_dialects=our_dialects(),
    all_passes=our_passes() | {name: partial(_stage_pass, name) for name in STAGE_PIPELINES},
)
