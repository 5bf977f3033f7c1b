"""``nn-integer-products``: multiplies the levels of quantised operands, several at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import F32, I32, DType, is_integer
from ....core.index import product
from ....core.targets.matrix_instructions import Packing, integer_packing, packing_of
from ....dialects import nn
from ....dialects.common.types import dtype_of, shape_of
from ....dialects.interpreter import constant_value
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.packed import on_words
from ....dialects.nn.quantization import dequantize, quantize
from ....dialects.settings import cpu_target_of
from ....errors import OptionError
from ..axes import reshape_axes
from ..constness import constant_values
from ..matching import as_repeated, producer, users
from ..rewriting import graph_blocks, remark, rewrite
from ..simplify.patterns import folding
from .words import Move, columns_in_words, moves_before, replayed, rows_in_words

_LARGEST_TERM = 255 * 255


@dataclass(frozen=True)
class IntegerProductsPass(ModulePass):
    """Lets a matmul or a convolution absorb the ``nn.dequantize`` of its 8-bit operands.

    matmul(dequantize(x, s, z), dequantize(w, t, 0)) -> (usdot_matmul(x, w) - z * sum(w)) * s * t

    The sums are exact. A CPU with no dot product of bytes takes pairs of 16 bits, since the 8-bit
    instruction of AVX2 saturates. A depthwise convolution multiplies its levels as floats.
    """

    name = "nn-integer-products"
    multiply: str = ""
    """``usdot``, ``sdot`` or ``dot_pairs``, in place of the fastest on the target."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        packing = packing_of(self.multiply or integer_packing(cpu_target_of(op)).multiply, I32)
        if packing is None or self.multiply == packing.pack:
            raise OptionError(
                f"{self.name}: multiply must be usdot, sdot or dot_pairs, got '{self.multiply}'"
            )
        for block in graph_blocks(op):
            if any(map(_is_in_bytes, block.ops)):
                rewriter = _Rewriter(packing, constant_values(block))
                rewrite(block, [folding.fold_splats, rewriter.store_as_operand, rewriter.absorb])


def _is_in_bytes(op: object) -> bool:
    if not isinstance(op, nn.DequantizeOp | nn.CastOp):
        return False
    levels = dtype_of(op.operands[0])
    width = op.width if isinstance(op, nn.DequantizeOp) else 8 * levels.itemsize
    return is_integer(levels) and width <= 8 and op.dtype in (F32, I32)


def _shifted(x: Tensor, dtype: DType) -> Tensor:
    """Levels in another type. They move by 128 if it differs in sign."""
    shift = 128 * ((dtype.kind == "u") - (x.dtype.kind == "u"))
    return (x.astype(I32) + shift).astype(dtype) if shift else x.astype(dtype)


@dataclass(frozen=True)
class _Operand:
    """A quantised operand. Its scale and its zero point are scalars, or vectors along one axis."""

    levels: Tensor
    moves: Sequence[Move]
    scale: Tensor
    zero: Tensor

    @staticmethod
    def match(x: Tensor, axis: int | None) -> _Operand | None:
        """``axis`` is the one along which the parameters may vary."""
        source, moves = moves_before(x.value)
        if not _is_in_bytes(op := source.owner):
            return None
        assert isinstance(op, nn.ValueOp)
        graph, (levels, *parameters) = x.graph, op.operands
        if not parameters:
            zero = graph.full((), 0, dtype_of(levels))
            return _Operand(graph(levels), moves, graph.full((), 1, x.dtype), zero)
        for move in reversed(moves):
            axis = None if axis is None else _axis_before(move, axis)
        scale, zero = map(as_repeated, parameters)
        if {*scale.axes, *zero.axes} - {axis}:
            return None
        return _Operand(graph(levels), moves, scale.squeezed(graph), zero.squeezed(graph))

    def stored_as(self, dtype: DType) -> tuple[Tensor, Tensor]:
        """The levels, laid out as the operand is, and their zero point."""
        zero = _shifted(self.zero, dtype)
        return replayed(self.moves, _shifted(self.levels, dtype), zero), zero

    def centred(self) -> Tensor:
        """The levels less their zero point, as floats."""
        op = self.moves[0].input.owner if self.moves else None
        zero = self.levels.graph(op.operands[2]) if isinstance(op, nn.DequantizeOp) else self.zero
        return replayed(self.moves, dequantize(self.levels, 1.0, zero), zero.graph.full((), 0, F32))


def _axis_before(move: Move, axis: int) -> int | None:
    """The axis of its input that a move makes ``axis`` of, whole."""
    source = shape_of(move.input)
    if isinstance(move, nn.TransposeOp):
        return move.perm.ints[axis]
    if isinstance(move, nn.ReshapeOp):
        axes = reshape_axes([axis], move.shape, source)
        return axes[0] if axes and len(axes) == 1 else None
    is_whole = isinstance(move, nn.SliceOp) and move.steps.ints[axis] == 1
    return axis if is_whole and source[axis] == move.shape[axis] else None


def _is_zero(x: Tensor) -> bool:
    known = constant_value(x.value)
    return known is not None and not known.any()


@dataclass(frozen=True)
class _Rewriter:
    packing: Packing
    constants: set[SSAValue]
    retyped: dict[nn.QuantizeOp, SSAValue] = field(default_factory=dict)
    words: dict[SSAValue, SSAValue] = field(default_factory=dict)
    """Contractions that share an operand share its words."""

    def store_as_operand(self, op: nn.DequantizeOp, graph: Graph) -> Tensor | None:
        """Has an ``nn.quantize`` write the type that the instruction reads."""
        dtype, (levels, scale, zero) = self.packing.operands[0], op.operands
        source = producer(levels, nn.QuantizeOp)
        if source is None or source.dtype == dtype or source.width != 8:
            return None
        bits = 8 if dtype.itemsize > 1 else None
        if source not in self.retyped:
            if not all(isinstance(user, nn.DequantizeOp) for user in users(levels)):
                return None
            x, step, own = map(graph, source.operands)
            self.retyped[source] = quantize(x, step, self.moved(own), bits).value
        return dequantize(graph(self.retyped[source]), graph(scale), self.moved(graph(zero)), bits)

    def moved(self, zero: Tensor) -> Tensor:
        repeated = as_repeated(zero.value)
        small = _shifted(repeated.squeezed(zero.graph), self.packing.operands[0])
        return small.broadcast_to(zero.shape, repeated.axes)

    def absorb(self, op: nn.MatmulOp | nn.ConvOp, graph: Graph) -> Tensor | None:
        (lhs, rhs), is_conv = map(graph, op.operands), isinstance(op, nn.ConvOp)
        a = _Operand.match(lhs, None if is_conv else lhs.rank - 2)
        b = _Operand.match(rhs, rhs.rank - 1)
        depth = product(rhs.shape[:-1]) if is_conv else rhs.shape[-2]
        if a is None or b is None or not isinstance(depth, int) or 0 in (depth, *op.shape):
            return None
        if op.dtype == F32 and (b.levels.value not in self.constants or _overflows(depth, 31)):
            remark(op, "stays in float32: it has no weights, or its sums might not fit 32 bits")
            return None
        if (totals := self.in_words(op, a, b, depth)) is None:
            if _overflows(depth, 24) or _is_centred(a, b):
                return None
            operands = [a.centred(), b.centred()]
            totals = graph.emit(type(op), operands, op.shape, F32, **op.properties)
        return totals.astype(op.dtype) * (_per_row(a.scale) * b.scale)

    def in_words(
        self, op: nn.MatmulOp | nn.ConvOp, a: _Operand, b: _Operand, depth: int
    ) -> Tensor | None:
        """The sums of the products of the centred levels."""
        packing, graph = self.packing, a.levels.graph
        (x, x_zero), (w, w_zero) = map(_Operand.stored_as, (a, b), packing.operands)
        is_symmetric = _is_zero(w_zero)
        has_groups = isinstance(op, nn.ConvOp) and op.groups > 1
        if has_groups and (w.shape[-2] % packing.depth or not is_symmetric):
            return None
        if (shared := self.words.get(op.operands[0])) is None:
            shared = self.words[op.operands[0]] = rows_in_words(x, packing).value
        totals = on_words(op, graph(shared), columns_in_words(w, packing), packing)
        x_zero, w_zero = _per_row(x_zero).astype(I32), w_zero.astype(I32)
        if not _is_zero(x_zero):
            summed = range(w.rank - 1) if isinstance(op, nn.ConvOp) else [w.rank - 2]
            columns = w.astype(I32).reduce("add", summed, keepdims=True) - w_zero * depth
            totals = totals - x_zero * columns
        if not is_symmetric:
            ones = columns_in_words(graph.full((*w.shape[:-1], 1), 1, w.dtype), packing)
            totals = totals - on_words(op, graph(shared), ones, packing) * w_zero
        return totals


def _per_row(parameter: Tensor) -> Tensor:
    return parameter.reshape((*parameter.shape, 1)) if parameter.rank else parameter


def _overflows(depth: int, bits: int) -> bool:
    return math.log2(depth * _LARGEST_TERM) >= bits


def _is_centred(*operands: _Operand) -> bool:
    """Whether they are already floats with no scale."""
    return all(x.scale.dtype == F32 and _is_zero(x.scale - 1) for x in operands)
