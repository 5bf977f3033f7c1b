"""A dialect and an ONNX operator from outside Lamina, each defined by a formula.

lamina-run examples/swish.mlir --load examples/swish_dialect.py --check
"""

from typing import Any

from lamina.dialects.nn import Tensor
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, result_def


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


def register(registry: Any) -> None:
    registry.add_dialect(Dialect("my", [SwishOp]))
    registry.add_onnx_rule("my.domain::Swish", swish)
