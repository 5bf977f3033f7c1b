"""``nn-transpose-vecdot``: a vector-matrix product as dot products along rows."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import working_type
from ....dialects import nn
from ....dialects.nn import Graph, Tensor
from ..constness import constant_values
from ..rewriting import graph_blocks, remark, rewrite


@dataclass(frozen=True)
class TransposeVecdotPass(ModulePass):
    """Stores the constant matrix of a vector-matrix product transposed.

    matmul(x[1, K], w[K, N]) -> sum(broadcast(x) * transpose(w), axis 1)
    """

    name = "nn-transpose-vecdot"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            rewrite(block, [_Transposer(constant_values(block)).dot_with_rows])


@dataclass(frozen=True)
class _Transposer:
    constants: set[SSAValue]

    def dot_with_rows(self, op: nn.MatmulOp, graph: Graph) -> Tensor | None:
        if op.shape[:-1] != (1,) or op.rhs not in self.constants:
            return None
        if working_type(op.dtype) != op.dtype:
            remark(op, f"not transposed: each product would be rounded to {op.dtype}")
            return None
        rows = graph(op.rhs).transpose([1, 0])
        return (graph(op.lhs) * rows).reduce("add", [1]).reshape(op.shape)
