"""Gives a contraction its narrow operands as words, with as little copying as possible."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import TypeAlias

from xdsl.ir import SSAValue

from ....core.dtypes import is_integer
from ....core.targets.matrix_instructions import Packing
from ....dialects import nn
from ....dialects.interpreter import splat_value
from ....dialects.nn import Tensor
from ....dialects.nn.axes import pad_axis

Move: TypeAlias = nn.ReshapeOp | nn.TransposeOp | nn.SliceOp | nn.PadOp

_MOST_MOVES = 8
"""Padding, a layout and the patches of a convolution take about five."""


def moves_before(value: SSAValue, kinds: type | object = Move) -> tuple[SSAValue, list[Move]]:
    """The tensor that ``value`` only rearranges or pads with zeros, and the steps from it."""
    moves: list[Move] = []
    while isinstance(op := value.owner, Move) and isinstance(op, kinds):  # pyright: ignore[reportArgumentType]
        if len(moves) == _MOST_MOVES or (isinstance(op, nn.PadOp) and splat_value(op.fill) != 0):
            break
        moves.insert(0, op)
        value = op.input
    return value, moves


def replayed(moves: Sequence[Move], x: Tensor, fill: Tensor) -> Tensor:
    """The same steps from another tensor."""
    for op in moves:
        operands = [x, fill] if isinstance(op, nn.PadOp) else [x]
        x = x.graph.emit(type(op), operands, op.shape, x.dtype, **op.properties)
    return x


def rows_in_words(x: Tensor, packing: Packing) -> Tensor:
    """Neighbours along the last axis share a word. Zeros fill the last word."""
    (*outer, count), depth = x.shape, packing.depth
    if isinstance(count, int) and 0 < count < depth and is_integer(x.dtype):
        # Such as the colours of a pixel, which usually lie in planes.
        numbers = (x.narrow(len(outer), n, 1).astype(packing.word) for n in range(count))
        fields = (number & (1 << packing.bits) - 1 for number in numbers)
        return reduce(or_, (field.apply("shl", n * packing.bits) for n, field in enumerate(fields)))
    return _viewed(x, packing)


def columns_in_words(x: Tensor, packing: Packing) -> Tensor:
    """``rows_in_words``, along the last axis but one."""
    swap = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    return _viewed(x.transpose(swap), packing).transpose(swap)


def _viewed(x: Tensor, packing: Packing) -> Tensor:
    whole = pad_axis(x, x.rank - 1, 0, -x.shape[-1] % packing.depth)
    shape = (*x.shape[:-1], whole.shape[-1] // packing.depth)
    return x.graph.emit(nn.BitcastOp, [whole], shape, packing.word)
