"""The tutorial's pass. See docs/guides/tutorial.md."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from lamina.dialects import nn
from lamina.dialects.interpreter import constant_value
from lamina.passes.nn.rewriting import graph_blocks, remark, rewrite
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class LowRankPass(ModulePass):
    """matmul(x, w) -> matmul(matmul(x, u), v), where u @ v is the nearest matrix of that rank."""

    name = "low-rank"
    rank: int = 384

    def apply(self, ctx: Any, op: Any) -> None:
        for block in graph_blocks(op):
            rewrite(block, [self.factor])

    def factor(self, op: nn.MatmulOp, graph: nn.Graph) -> nn.Tensor | None:
        if len(op.shape) != 2 or (w := constant_value(op.rhs)) is None:
            return None
        if self.rank * sum(w.shape) >= w.size:
            remark(op, "not factored: two products would be no less work")
            return None
        is_wide = w.shape[0] < w.shape[1]  # The smaller Gram matrix is far quicker than an SVD.
        basis = np.linalg.eigh(w @ w.T if is_wide else w.T @ w).eigenvectors[:, -self.rank :]
        u, v = (basis, basis.T @ w) if is_wide else (w @ basis, basis.T)
        return graph(op.lhs) @ graph.constant(u) @ graph.constant(v)


def register(registry: Any) -> None:
    registry.add_pass(LowRankPass)
