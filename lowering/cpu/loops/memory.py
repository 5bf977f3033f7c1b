"""Buffers, and the loads and stores that suit each pattern of access."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import starmap

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType

from ....core.dtypes import DType, storage_type
from ....core.index import Index, free_names, recombine, split_constant, total
from ....core.shapes import Shape
from ....dialects import simd
from ....dialects.simd.builder import Value, value_type
from ....dialects.te.accesses import shuffle_of, stride_of
from .functions import from_storage, to_storage
from .indices import Indices

CACHE_LINE = 64


def memref_type(dtype: DType) -> MemRefType:
    return MemRefType(value_type(storage_type(dtype)), [DYNAMIC_INDEX])


def row_major(shape: Shape, dtype: DType, *, staggered: bool = False) -> Shape:
    """The size, and then the strides. ``staggered`` rows do not all fall in a few cache sets."""
    strides: list[Index] = [1]
    for extent in reversed(shape):
        if staggered and extent != 1 and strides[0] * dtype.itemsize % 512 == 0:
            strides[0] += CACHE_LINE // dtype.itemsize
        strides.insert(0, strides[0] * extent)
    return tuple(strides)


def step_as_one(offsets: Sequence[Index], outer: str, inner: str, extent: Index) -> bool:
    """Whether a step of ``outer`` moves each offset as far as ``extent`` steps of ``inner``."""
    strides = ((stride_of(x, outer), stride_of(x, inner)) for x in offsets)
    return all(near is not None and far == near * extent for far, near in strides)


@lru_cache(1 << 10)
def _distance(index: Index, start: Index, stride: Index) -> Index:
    return (index - start) * stride


@dataclass(frozen=True)
class Buffer:
    """Holds the part of a tensor that starts at ``origin``, with ``strides`` between elements."""

    indices: Indices
    memref: Value
    dtype: DType
    strides: Shape
    origin: Shape
    start: Index = 0
    """The offset of that first element."""

    def offset(self, at: Sequence[Index]) -> Index:
        axes = zip(at, self.origin, self.strides, strict=True)
        return recombine(total(starmap(_distance, axes))) + self.start

    def stride(self, offset: Index) -> Index | None:
        """How far apart the lanes' elements lie: 0 if they are one, ``None`` if it varies."""
        return self.indices.pattern(split_constant(offset)[0]).stride

    def load(self, offset: Index, mask: Value | None = None) -> Value:
        """A scalar if every lane reads the same element."""
        varying, constant = split_constant(offset)
        lanes, stride, address = self.indices.pattern(varying)
        if stride not in (0, 1) and not mask and (shuffled := self._shuffled(varying, constant)):
            return shuffled
        operands = self._operands(address, constant, mask if lanes else None)
        stored = self.indices.builder.emit(simd.LoadOp, operands, storage_type(self.dtype), lanes)
        return from_storage(stored, self.dtype)

    def _shuffled(self, varying: Index, constant: int) -> Value | None:
        """Lanes that repeat or reorder near elements, as in small groups, need no gather."""
        name, *others = self.indices.vector_names(free_names(varying))
        lanes = self.indices.lanes({name})
        is_lane = name.startswith("_lane") and not others
        if not (found := is_lane and shuffle_of(varying, name, lanes)):
            return None
        (start, places), lane = found, self.indices.lane(lanes, lanes)
        # The buffer may end after the last element that is needed.
        mask = self.indices.holds([max(places) - lane]) if max(places) < lanes - 1 else None
        near = self.load(start + constant + lane, mask)
        return near.shuffle(near, places)

    def store(self, value: Value, offset: Index, mask: Value | None = None) -> None:
        varying, constant = split_constant(offset)
        lanes, _, address = self.indices.pattern(varying)
        stored = to_storage(value, self.dtype).spread(lanes)
        operands = [stored, *self._operands(address, constant, mask if lanes else None)]
        self.indices.builder.insert(simd.StoreOp.of([x.ssa for x in operands]))

    def prefetch(self, offset: Index) -> None:
        operands = [self.memref.ssa, self.indices.value(offset).ssa]
        self.indices.builder.insert(simd.PrefetchOp.of(operands))

    def load_transposed(self, offset: Index) -> list[Value]:
        """What ``load`` gives at ``offset``, ``offset + 1``, ..., one for each lane."""
        lanes = self.indices.lanes(free_names(offset))
        along_row = self.indices.lane(lanes, lanes)
        rows = [self.load(self.indices.at_lane(offset, lane) + along_row) for lane in range(lanes)]
        # CPUs shuffle fastest inside 16 bytes, so transpose those squares and then their places.
        side = min(lanes, 16 // rows[0].dtype.itemsize)
        squares = [_transpose(rows[n : n + side], 1, side) for n in range(0, lanes, side)]
        columns = [_transpose(parts, side, lanes) for parts in zip(*squares, strict=True)]
        return [columns[n % side][n // side] for n in range(lanes)]

    def _operands(self, address: Index, constant: int, mask: Value | None) -> list[Value]:
        offset = self.indices.value(address, constant)
        return [self.memref, offset, mask] if mask else [self.memref, offset]


def _transpose(rows: Sequence[Value], unit: int, window: int) -> Sequence[Value]:
    """Transposes units of ``unit`` lanes within each ``window``, by rounds of interleaving."""
    lanes, half = rows[0].lanes, len(rows) // 2
    interleavings = [
        [
            source * lanes + start + first + pair + lane
            for start in range(0, lanes, window)
            for pair in range(0, window // 2, unit)
            for source in (0, 1)
            for lane in range(unit)
        ]
        for first in (0, window // 2)
    ]
    for _ in range(half.bit_length()):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [a.shuffle(b, picks) for a, b in pairs for picks in interleavings]
    return rows
