"""``nn-bf16-products``: trades accuracy for speed, on CPUs with bf16 dot products."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import F32
from ....core.shapes import concrete
from ....core.targets.matrix_instructions import BF16_PAIRS, instructions_for
from ....dialects import nn
from ....dialects.common.types import shape_of
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.packed import in_words, on_words
from ....dialects.settings import cpu_target_of
from ..constness import constant_values
from ..rewriting import graph_blocks, remark, rewrite

FEWEST_COLUMNS = 128
"""Each row is converted once and then used for every column, which must repay that."""


@dataclass(frozen=True)
class Bf16ProductsPass(ModulePass):
    """Rounds both operands of a float32 matmul with weights to bf16. Sums stay in float32.

    matmul(x, w) -> pair_matmul(pair(x[:, :K/2], x[:, K/2:]), pair(w[:K/2], w[K/2:]))

    ``always`` does so even on a CPU where it is slower, which shows the errors on any machine.
    """

    name = "nn-bf16-products"
    always: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (self.always or instructions_for(cpu_target_of(op), BF16_PAIRS)):
            return
        for block in graph_blocks(op):
            rewrite(block, [_Rewriter(constant_values(block)).in_pairs])


@dataclass(frozen=True)
class _Rewriter:
    constants: set[SSAValue]

    def in_pairs(self, op: nn.MatmulOp, graph: Graph) -> Tensor | None:
        if op.dtype != F32 or len(op.shape) != 2 or op.rhs not in self.constants:
            return None
        depth, columns = concrete(shape_of(op.rhs))
        if depth % BF16_PAIRS.depth or depth == 0 or columns < FEWEST_COLUMNS:
            remark(op, "stays in float32: it needs an even depth and many columns")
            return None
        lhs, rhs = in_words(graph(op.lhs), 1, BF16_PAIRS), in_words(graph(op.rhs), 0, BF16_PAIRS)
        return on_words(op, lhs, rhs, BF16_PAIRS)
