"""``nn-mixed-precision``: keeps the operands of a contraction in the 16 bits they came in."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import BF16, F16, F32, DType
from ....dialects import nn
from ....dialects.common.types import dtype_of
from ....dialects.interpreter import splat_value
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.movement import MovementOp
from ..rewriting import graph_blocks, rewrite

_MAX_STEPS = 6
"""How far back a cast is sought. Padding, a layout and merged weights take about four steps."""


@dataclass(frozen=True)
class MixedPrecisionPass(ModulePass):
    """Lets a float32 contraction read the 16-bit floats that its operands were widened from.

    matmul(cast(x), cast(w)) -> mixed_matmul(x, w)

    The result is the same. The weights take half the memory, and tensor cores can multiply them.
    """

    name = "nn-mixed-precision"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            rewrite(block, [_read_narrow_operands])


def _read_narrow_operands(op: nn.MatmulOp | nn.ConvOp, graph: Graph) -> Tensor | None:
    kind = nn.MixedMatmulOp if isinstance(op, nn.MatmulOp) else nn.MixedConvOp
    for dtype in (F16, BF16) if op.dtype == F32 else ():
        if all(_is_widened(x, dtype, _MAX_STEPS) for x in op.operands):
            operands = [_narrowed(x, dtype, graph) for x in op.operands]
            return graph.emit(kind, operands, op.shape, F32, **op.properties)
    return None


def _is_widened(value: SSAValue, dtype: DType, steps: int) -> bool:
    """Whether it only rearranges numbers of that type, and zeros."""
    if isinstance(op := value.owner, nn.CastOp):
        return dtype_of(op.operands[0]) == dtype
    if not steps or not isinstance(op, MovementOp):
        return False
    return all(splat_value(x) == 0 or _is_widened(x, dtype, steps - 1) for x in op.operands)


def _narrowed(value: SSAValue, dtype: DType, graph: Graph) -> Tensor:
    op = value.owner
    assert isinstance(op, nn.ValueOp)
    if isinstance(op, nn.CastOp):
        return graph(op.operands[0])
    if isinstance(op, nn.ConstantOp):
        return graph.full(op.shape, splat_value(value), dtype)
    operands = [_narrowed(x, dtype, graph) for x in op.operands]
    return graph.emit(type(op), operands, op.shape, dtype, **op.properties)
