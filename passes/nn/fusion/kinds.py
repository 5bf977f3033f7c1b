"""The kinds of operation that fusion tells apart."""

from __future__ import annotations

from xdsl.ir import Operation

from ....core.shapes import estimated_size
from ....dialects import nn, te
from ....dialects.common.types import is_tensor, shape_of
from .expressions import reduces

SMALL_MATRIX = 1 << 17
"""Elements of a right operand that stay in a core's cache while all the rows pass it."""


def is_fusable(op: Operation) -> bool:
    if isinstance(op, nn.ConstantOp):
        return op.is_splat and is_tensor(op.result)
    if isinstance(op, nn.SequentialOp | nn.BitcastOp):
        return False
    if isinstance(op, te.ComputeOp):
        return True
    return isinstance(op, nn.ValueOp) and op.dialect_name() == "nn" and is_tensor(op.result)


def is_operand_form(op: Operation) -> bool:
    """It only says how an operand is laid out, so each of its users takes a copy of it."""
    return isinstance(op, nn.ConstantOp | nn.BroadcastOp | nn.UnpackOp)


def is_view(op: Operation) -> bool:
    """It costs nothing but index arithmetic."""
    views = nn.ReshapeOp | nn.TransposeOp | nn.SliceOp | nn.IotaOp | nn.ExtentsOp
    return isinstance(op, views) or is_operand_form(op)


def is_elementwise(op: Operation) -> bool:
    return isinstance(op, nn.ElementwiseOp | nn.GeluOp)


def is_stencil(op: Operation) -> bool:
    """It slides a window over each channel on its own."""
    is_depthwise = isinstance(op, nn.Convolution) and 1 < op.groups == op.shape[-1]
    return isinstance(op, nn.PoolOp) or (is_depthwise and shape_of(op.operands[1])[-2] == 1)


def is_contraction(op: Operation) -> bool:
    return isinstance(op, nn.Contraction | nn.Convolution | nn.WinogradOp | nn.PoolOp)


def multiplies_activations(op: Operation) -> bool:
    weights = nn.UnpackOp | nn.ConstantOp | nn.InitOp
    return isinstance(op, nn.MatmulOp | nn.MixedMatmulOp) and not isinstance(op.rhs.owner, weights)


def is_small_contraction(op: Operation) -> bool:
    """A contraction of activations, as in attention, whose rows can be made a few at a time."""
    is_candidate = multiplies_activations(op)
    return is_candidate and estimated_size(shape_of(op.operands[1])[-2:]) <= SMALL_MATRIX


def normalised_axes(op: Operation) -> tuple[int, ...]:
    """The axes along which each element of the result depends on all of the operand."""
    if isinstance(op, nn.SoftmaxOp):
        return (op.axis.int,)
    return op.axes.ints if isinstance(op, nn.LayerNormOp) else ()


def is_reduction(op: Operation) -> bool:
    if isinstance(op, te.ComputeOp):
        return reduces(op)
    return isinstance(op, nn.ReduceOp | nn.SoftmaxOp | nn.LayerNormOp)
