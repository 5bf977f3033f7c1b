"""``nn-fold-constants``: computes small constants at compile time."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..rewriting import graph_blocks, rewrite
from .patterns import broadcasts, folding


@dataclass(frozen=True)
class FoldConstantsPass(ModulePass):
    """Evaluates shape arithmetic, splats and small constants. Weights wait for linking.

    extents[batch] * 2 -> extents[batch * 2]
    """

    name = "nn-fold-constants"
    shapes_only: bool = False
    """Computes on small tensors of integers and booleans only."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        computing = (
            [folding.fold_shape_arithmetic]
            if self.shapes_only
            else [folding.fold_splats, folding.fold_small]
        )
        for block in graph_blocks(op):
            rewrite(block, [folding.uniform_constant_to_splat, broadcasts.move_splat, *computing])
