"""The questions that fusion asks of any operation, which its ``FusionKind`` answers."""

from __future__ import annotations

from typing import TypeGuard

from xdsl.ir import Operation

from ....core.shapes import estimated_size
from ....dialects import nn
from ....dialects.common.types import is_tensor, shape_of
from ....dialects.nn.fusion import FusionKind

SMALL_MATRIX = 1 << 17
"""Elements of a right operand that stay in a core's cache while all the rows pass it."""


def kind_of(op: Operation) -> FusionKind:
    return op.fusion_kind if isinstance(op, nn.ValueOp) else FusionKind.OPAQUE


def is_fusable(op: Operation) -> TypeGuard[nn.ValueOp]:
    return kind_of(op) is not FusionKind.OPAQUE and is_tensor(op.results[0])


def is_operand_form(op: Operation) -> bool:
    return kind_of(op) is FusionKind.OPERAND_FORM


def is_view(op: Operation) -> bool:
    return kind_of(op) in (FusionKind.VIEW, FusionKind.OPERAND_FORM)


def is_elementwise(op: Operation) -> bool:
    return kind_of(op) is FusionKind.ELEMENTWISE


def is_reduction(op: Operation) -> bool:
    return kind_of(op) in (FusionKind.REDUCTION, FusionKind.NORMALISATION)


def is_stencil(op: Operation) -> bool:
    return kind_of(op) is FusionKind.STENCIL


def has_window(op: Operation) -> bool:
    return kind_of(op) in (FusionKind.CONVOLUTION, FusionKind.STENCIL)


def is_contraction(op: Operation) -> bool:
    """Stencils count, since they take an epilogue in the same way."""
    return kind_of(op) in (FusionKind.CONTRACTION, FusionKind.CONVOLUTION, FusionKind.STENCIL)


def has_right_operand(op: Operation) -> bool:
    """Whether it broadcasts its first operand, and reads its second in vectors."""
    return is_contraction(op) and not is_stencil(op) and not isinstance(op, nn.AttentionOp)


def multiplies_activations(op: Operation) -> bool:
    if not (isinstance(op, nn.Contraction) and op.MULTIPLY == "mul"):
        return False
    source = op.operands[1].owner
    source = source.operands[0].owner if isinstance(source, nn.CastOp) else source
    return not isinstance(source, nn.UnpackOp | nn.ConstantOp | nn.InitOp)


def is_small_contraction(op: Operation) -> bool:
    """A contraction of activations, as in attention, whose rows can be made a few at a time."""
    is_candidate = multiplies_activations(op)
    return is_candidate and estimated_size(shape_of(op.operands[1])[-2:]) <= SMALL_MATRIX


def normalised_axes(op: nn.ValueOp) -> set[int]:
    """The axes along which each element of the result depends on all of the operand."""
    if op.fusion_kind is not FusionKind.NORMALISATION:
        return set()
    return set(range(len(op.shape))).difference(op.indexing_map(0).axes)
