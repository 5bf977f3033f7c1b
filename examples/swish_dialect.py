"""A dialect, a pass that makes its operation, and an ONNX operator, all from outside Lamina.

lamina-run examples/swish.mlir --load examples/swish_dialect.py --check
lamina-opt bert.onnx --load examples/swish_dialect.py -p lamina-simplify,gelu-to-swish
"""

from dataclasses import dataclass
from typing import Any

from lamina.dialects.nn import GeluOp, Graph, Tensor
from lamina.passes.nn.rewriting import graph_blocks, rewrite
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def
from xdsl.passes import ModulePass


def swish(x: Tensor, beta: float = 1.0) -> Tensor:
    return x / (1 + (-beta * x).apply("exp"))


@irdl_op_definition
class SwishOp(IRDLOperation):
    name = "my.swish"
    input = operand_def()
    result = result_def()
    assembly_format = "$input attr-dict `:` type($input) `->` type($result)"

    def decompose(self, x: Tensor) -> Tensor:
        return swish(x)


@dataclass(frozen=True)
class GeluToSwishPass(ModulePass):
    """gelu(x) -> my.swish(1.702 x) / 1.702, which is GELU's sigmoid approximation."""

    name = "gelu-to-swish"

    def apply(self, ctx: Any, op: Any) -> None:
        for block in graph_blocks(op):
            rewrite(block, [self.approximate])

    def approximate(self, op: GeluOp, graph: Graph) -> Tensor:
        x = (graph(op.operands[0]) * 1.702).value
        graph.insert(new := SwishOp(operands=[x], result_types=[x.type]))
        return graph(new.result) / 1.702


def register(registry: Any) -> None:
    registry.add_dialect(Dialect("my", [SwishOp]))
    registry.add_pass(GeluToSwishPass)
    registry.add_onnx_rule("my.domain::Swish", swish)
