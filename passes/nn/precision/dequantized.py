"""Finds the levels, the scales and the blocks of a weight that the graph dequantises."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from ....core.dtypes import F32, U8, is_float8
from ....core.index import Index, ceildiv, free_names, substitute, var
from ....core.shapes import Shape, concrete, is_static, reshape_indices
from ....dialects import nn
from ....dialects.common.types import decode_type, dtype_of, shape_of
from ....dialects.interpreter import splat_value
from ....dialects.nn import Graph, Tensor
from ....dialects.te import terms
from ....dialects.te.compute import emit_expression
from ....dialects.te.terms import TensorRef
from ..matching import dequantize_and_offset, producer
from .words import Move, moves_before, replayed

_VIEWS = nn.ReshapeOp | nn.TransposeOp | nn.SliceOp
_ROW, _TERM = "_row", "_term"


@dataclass(frozen=True)
class Parameter:
    """A factor of the scale or of the offset, or the zero point, before it was broadcast."""

    role: str
    source: SSAValue
    at: Shape
    """Its element, for a row and a term."""

    def block(self, depth: int) -> int:
        """How many terms share an element: all of them, or a power of two."""
        for size in (depth, *(1 << n for n in reversed(range(depth.bit_length())))):
            term = var("_block", ceildiv(depth, size)) * size + var("_inside", size)
            if "_inside" not in free_names(*(substitute(x, {_TERM: term}) for x in self.at)):
                return size
        return 1

    def sampled(self, graph: Graph, shape: Shape, row: Index, term: Index) -> Tensor:
        """``row`` and ``term`` are in the variables of a stage of that shape."""
        source = TensorRef(*decode_type(self.source.type))
        element = terms.load(source, (substitute(x, {_ROW: row, _TERM: term}) for x in self.at))
        return emit_expression(graph, shape, element, {source: graph(self.source)})


@dataclass(frozen=True)
class QuantizedMatrix:
    """``(level - zero) * scale + offset``, in rows whose blocks lie along a row."""

    op: nn.DequantizeOp
    whole: SSAValue
    """What the moves start from."""
    at: Shape
    """Its element, for a row and a term."""
    moves: Sequence[Move]
    is_transposed: bool
    rows: int
    depth: int
    known_zero: int
    parameters: Sequence[Parameter]

    @staticmethod
    def match(value: SSAValue, *, is_transposed: bool) -> QuantizedMatrix | None:
        """If it ``is_transposed``, the columns of ``value`` are the rows."""
        shape, dtype = decode_type(value.type)
        source, moves = moves_before(value, _VIEWS)
        op, offset = dequantize_and_offset(source)
        if not (op and dtype == F32 and len(shape) == 2 and is_static(shape) and 0 not in shape):
            return None
        if op.storage.itemsize != 1:
            return None
        rows, depth = concrete(shape[::-1] if is_transposed else shape)
        at: Shape = var(_ROW, rows), var(_TERM, depth)
        at = at[::-1] if is_transposed else at
        for move in reversed(moves):
            at = _before(move, at)
        _, scale, zero = op.operands
        parameters = list(_factors("scale", scale, at))
        parameters += _factors("offset", offset, at) if offset else ()
        if (known := splat_value(zero)) is None or (is_float8(op.storage) and known != 0):
            parameters.append(Parameter("zero", *_traced(zero, at)))
            known = 0
        return QuantizedMatrix(
            op, source, at, moves, is_transposed, rows, depth, int(known), parameters
        )

    @property
    def is_float8(self) -> bool:
        return is_float8(self.op.storage)

    @property
    def zero(self) -> int:
        """Of the unsigned levels."""
        return self.known_zero - (0 if self.is_float8 else self.op.limits[0])

    def unsigned_levels(self, graph: Graph) -> Tensor:
        levels = graph(self.op.operands[0])
        if self.is_float8:
            levels = graph.emit(nn.BitcastOp, [levels], levels.shape, U8)
        elif low := self.op.limits[0]:
            levels = levels.astype(U8) + -low
        levels = replayed(self.moves, levels, levels)
        return levels.transpose([1, 0]) if self.is_transposed else levels


def _factors(role: str, value: SSAValue, at: Shape) -> Iterator[Parameter]:
    """Each stays in its own type, and has its own blocks."""
    value, at = _traced(value, at)
    if product := producer(value, nn.MulOp):
        for operand in product.operands:
            yield from _factors(role, operand, at)
    elif (cast := producer(value, nn.CastOp)) and _is_narrow(cast.operands[0]):
        yield Parameter(role, *_traced(cast.operands[0], at))
    else:
        yield Parameter(role, value, at)


def _is_narrow(value: SSAValue) -> bool:
    return dtype_of(value).itemsize < F32.itemsize


def _traced(value: SSAValue, at: Shape) -> tuple[SSAValue, Shape]:
    while isinstance(op := value.owner, _VIEWS | nn.BroadcastOp):
        value, at = op.input, _before(op, at)
    return value, (0,) * len(at) if splat_value(value) is not None else at


def _before(op: Move | nn.BroadcastOp, at: Shape) -> Shape:
    """Where an element of the result lies in the operand."""
    source = shape_of(op.input)
    if isinstance(op, nn.ReshapeOp):
        return reshape_indices(at, op.shape, source)
    if isinstance(op, nn.TransposeOp):
        return tuple(at[op.perm.ints.index(axis)] for axis in range(len(at)))
    if isinstance(op, nn.BroadcastOp):
        return tuple(0 if n == 1 else at[a] for a, n in zip(op.axes.ints, source, strict=True))
    assert isinstance(op, nn.SliceOp)
    return tuple(a + i * n for a, i, n in zip(op.starts.data, at, op.steps.ints, strict=True))
