"""``stablehlo-to-nn``."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.context import HLO_DIALECTS


@dataclass(frozen=True)
class StablehloToNnPass(ModulePass):
    """Makes the main function a graph, with its calls inlined, and erases the other functions.

    %y = stablehlo.rsqrt %x   ->   %y = nn.div 1, (nn.sqrt %x)

    The dimensions that JAX left symbolic get their names back.
    """

    name = "stablehlo-to-nn"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        convert_stablehlo(op)


def convert_stablehlo(module: ModuleOp) -> None:
    bodies = (block for function in module.ops for x in function.regions for block in x.blocks)
    if any(op.name.partition(".")[0] in HLO_DIALECTS for block in bodies for op in block.ops):
        from .module import convert_module  # Most models need none of its rules.

        convert_module(module)
