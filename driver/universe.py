"""Shows Lamina's dialects, passes and stages to ``xdsl-opt``, through an entry point."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.transforms import get_all_passes
from xdsl.universe import Universe

from ..dialects.context import our_dialects
from .passes import PASSES, STAGE_PIPELINES, our_passes


def _stage_pass(pipeline: str) -> type[ModulePass]:
    @dataclass(frozen=True)
    class StagePass(ModulePass):
        """Compiles the module through a stage, with the options that it records."""

        name = pipeline

        def apply(self, ctx: Context, op: ModuleOp) -> None:
            from .pass_manager import PassManager  # xDSL loads this module in all of its tools.

            PassManager(op, {}).run(pipeline)

    return StagePass


def _with_compiler(load: Callable[[], type[ModulePass]]) -> type[ModulePass]:
    """The pass, with the context that Lamina's pass manager would give it."""

    def apply(self: ModulePass, ctx: Context, op: ModuleOp) -> None:
        from .pass_manager import CompilerContext

        load().apply(self, CompilerContext(**vars(ctx)), op)

    return type(load().__name__, (load(),), {"apply": apply, "__doc__": load().__doc__})


_PASSES = {
    name: partial(_with_compiler, load) if PASSES[name].startswith("driver.tuning.") else load
    for name, load in our_passes().items()
    if name not in get_all_passes()  # xDSL refuses a second pass of one name.
}
UNIVERSE = Universe(
    all_dialects=our_dialects(),
    all_passes=_PASSES | {name: partial(_stage_pass, name) for name in STAGE_PIPELINES},
)
