"""GGUF's types of tensor, as a table of where each field lies in a block."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ...core.dtypes import BF16, F16, F32, I8, U8, DType
from ...dialects import nn
from ...dialects.nn import Tensor
from ...dialects.nn.quantization import dequantize


@dataclass(frozen=True)
class Bits:
    """``width`` bits of each of some bytes. Each ``run`` of them is read once for each shift."""

    start: int
    size: int
    width: int = 8
    shifts: Sequence[int] = (0,)
    run: int = 0
    """By default, all of them."""
    place: int = 0
    """Of their lowest bit, in the number that they are a part of."""

    def read(self, blocks: Tensor) -> Tensor:
        x, outer = blocks.narrow(2, self.start, self.size), blocks.shape[:2]
        if any(self.shifts):
            shifts = blocks.graph.constant(np.array(self.shifts, U8)[:, None])
            x = x.reshape((*outer, -1, 1, self.run or self.size)).apply("shr", shifts)
            x = x.reshape((*outer, -1))
        x = x & (1 << self.width) - 1 if min(self.shifts) + self.width < 8 else x
        return x.apply("shl", self.place) if self.place else x


@dataclass(frozen=True)
class Field:
    """Numbers that each serve an equal part of a block. Each segment joins the bits of some."""

    segments: Sequence[Sequence[Bits]]
    dtype: DType = U8

    def read(self, blocks: Tensor) -> Tensor:
        parts = [reduce(operator.or_, (x.read(blocks) for x in bits)) for bits in self.segments]
        x = blocks.graph.concat(parts, 2)
        if self.dtype.itemsize == 1:
            return x.astype(self.dtype)
        shape = (*x.shape[:2], x.shape[2] // self.dtype.itemsize)
        return x.graph.emit(nn.BitcastOp, [x], shape, self.dtype)


@dataclass(frozen=True)
class BlockFormat:
    """An element is ``(level - zero) * scale + offset``. Both are products of their fields."""

    elements: int
    size: int
    """In bytes."""
    levels: Field
    scale: Sequence[Field]
    zero: int = 0
    offset: Sequence[Field] = ()
    is_offset_negative: bool = False

    @property
    def bits(self) -> int:
        return sum(x.width for x in self.levels.segments[0])

    def decode(self, rows: Tensor) -> Tensor:
        """Rows of bytes, as rows of float32."""
        blocks = rows.reshape((rows.shape[0], -1, self.size))
        scale, offset = ([x.read(blocks) for x in side] for side in (self.scale, self.offset))
        parts = scale[-1].shape[2]  # The last field is the finest.
        levels = self.levels.read(blocks).reshape((*blocks.shape[:2], parts, -1))
        if self.is_offset_negative:
            offset[0] = -offset[0]

        def product(factors: Sequence[Tensor]) -> Tensor:
            return reduce(operator.mul, (x.astype(F32).reshape((*x.shape, 1)) for x in factors))

        zero = rows.graph.full((), self.zero, levels.dtype)
        values = dequantize(levels, product(scale), zero, self.bits)
        return (values + product(offset) if offset else values).reshape((rows.shape[0], -1))


def _half(start: int) -> Field:
    return Field([[Bits(start, 2)]], F16)


def _levels(*bits: Bits) -> Field:
    return Field([bits])


def _nibbles(start: int, size: int, run: int = 0) -> Bits:
    return Bits(start, size, 4, (0, 4), run)


def _fifth_bits(start: int, size: int, run: int) -> Bits:
    return Bits(start, size, 1, range(8), run, place=4)


def _six_bits(start: int, shift: int) -> Field:
    """Four numbers have bytes of their own, whose top bits complete the other four."""
    others = [Bits(12, 4, 4, [shift]), Bits(start, 4, 2, [6], place=4)]
    return Field([[Bits(start, 4, 6)], others])


def _k_format(size: int, *bits: Bits) -> BlockFormat:
    scale, offset = [_half(0), _six_bits(4, 0)], [_half(2), _six_bits(8, 4)]
    return BlockFormat(256, size, _levels(*bits), scale, offset=offset, is_offset_negative=True)


BLOCK_FORMATS = {
    "Q8_0": BlockFormat(32, 34, Field([[Bits(2, 32)]], I8), [_half(0)]),
    "Q4_0": BlockFormat(32, 18, _levels(_nibbles(2, 16)), [_half(0)], zero=8),
    "Q4_1": BlockFormat(32, 20, _levels(_nibbles(4, 16)), [_half(0)], offset=[_half(2)]),
    "Q5_0": BlockFormat(32, 22, _levels(_nibbles(6, 16), _fifth_bits(2, 4, 1)), [_half(0)], 16),
    "Q5_1": BlockFormat(
        32, 24, _levels(_nibbles(8, 16), _fifth_bits(4, 4, 1)), [_half(0)], offset=[_half(2)]
    ),
    "Q4_K": _k_format(144, _nibbles(16, 128, 32)),
    "Q5_K": _k_format(176, _nibbles(48, 128, 32), _fifth_bits(16, 32, 32)),
    "Q6_K": BlockFormat(
        256,
        210,
        _levels(_nibbles(0, 128, 64), Bits(128, 64, 2, (0, 2, 4, 6), 32, place=4)),
        [_half(208), Field([[Bits(192, 16)]], I8)],
        zero=32,
    ),
}

FLOAT_TYPES = {"F32": F32, "F16": F16, "BF16": BF16}
