"""``nn.argsort``: a heap of the best elements so far, with the worst of them on top.

Taking k of n costs a vector's share of a comparison for each element, and log k for each that
enters the heap. Where k is a large part of n, a radix sort of the whole row is faster.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....core.dtypes import I64, U64, working_type
from ....core.index import Index, ceildiv, is_nonnegative, minimum, product
from ....core.shapes import unflatten
from ....dialects import nn
from ....dialects.common.types import shape_of
from ....dialects.simd.builder import Value
from ..loops.functions import cast
from ..loops.memory import Buffer
from .radix_sort import RadixSort
from .routine import Routine

_LARGEST = 2**63 - 1

_LANES = 8
"""Elements that one comparison with the top can turn away."""

_SORTED_PER_TAKEN = 32
"""Measured: the radix sort orders this many elements in the time that the heap takes one."""

_TAKEN_PER_START = 40
"""And the heap takes this many while the radix sort clears and sums its counters."""


class _Entry(NamedTuple):
    key: Value
    position: Value

    def precedes(self, other: _Entry) -> Value:
        is_earlier = self.key.equals(other.key) & (self.position < other.position)
        return (self.key < other.key) | is_earlier


def _key(x: Value) -> Value:
    """An i64 that orders as ``x`` does, with equal zeros, and NaN above everything."""
    if x.dtype.kind != "f":
        return x.view(I64) ^ ~_LARGEST if x.dtype == U64 else cast(x, I64)
    largest = 2 ** (8 * x.dtype.itemsize - 1) - 1
    magnitude = cast(x.view(np.dtype(f"i{x.dtype.itemsize}")), I64) & largest
    return x.differs(x).select(
        x.builder.constant(largest, I64), (x < 0).select(0 - magnitude, magnitude)
    )


class _Heap:
    """A complete binary tree. Entries that precede all others pad it, so no path needs a test."""

    def __init__(self, routine: Routine, capacity: Index) -> None:
        self.indices, self.builder, self.capacity = routine.indices, routine.builder, capacity
        self.nodes = 2 * capacity + 1
        self.entries = routine.scratch(2 * self.nodes, I64)
        self.top = self.builder.constant(0, I64)
        self.best, self.worst = (
            _Entry(*[self.builder.constant(bound, I64)] * 2) for bound in (~_LARGEST, _LARGEST)
        )
        size = self.indices.value(capacity)
        (self.depth,) = self.builder.loop(
            self.builder.constant(62, I64),
            lambda level, depth: [depth[0] + cast((size >> level) > 1, I64)],
            [self.top],
        )

    def reset(self) -> None:
        def fill(number: Index) -> None:
            node = self.indices.value(number)
            is_used = node < self.indices.value(self.capacity)
            self.write(node, _Entry(*map(is_used.select, self.worst, self.best)))

        self.indices.repeat(self.nodes, fill)

    def read(self, node: Value) -> _Entry:
        self.builder.forget_loads()
        at = 2 * self.indices.name(node, self.nodes)
        return _Entry(self.entries.load(at), self.entries.load(at + 1))

    def write(self, node: Value, entry: _Entry) -> None:
        at = 2 * self.indices.name(node, self.nodes)
        self.entries.store(entry.key, at)
        self.entries.store(entry.position, at + 1)

    def replace_top(self, entry: _Entry) -> None:
        """Follows the worse child down to a leaf, with no branch to mispredict."""

        def descend(_: Value, carried: Sequence[Value]) -> list[Value]:
            node, falling = carried[0], _Entry(*carried[1:])
            left = 2 * node + 1
            below = left + cast(self.read(left).precedes(self.read(left + 1)), I64)
            child = self.read(below)
            rises = falling.precedes(child)
            self.write(node, _Entry(*map(rises.select, child, falling)))
            return [below, *map(rises.select, falling, child)]

        leaf, *last = self.builder.loop(self.depth, descend, [self.top, *entry])
        self.write(leaf, _Entry(*last))


def argsort(routine: Routine, op: nn.ArgsortOp, x: Buffer, result: Buffer) -> None:
    axis, shape, indices = op.axis.int, shape_of(op.input), routine.indices
    length, count, width = shape[axis], op.shape[axis], product(shape[axis + 1 :])
    pieces, heap = (product(shape[:axis]), width), _Heap(routine, count)
    sorts = _SORTED_PER_TAKEN * (count - _TAKEN_PER_START) - length
    may_sort = not is_nonnegative(-sorts - 1)
    sorter = RadixSort(routine, minimum(length, _SORTED_PER_TAKEN * count)) if may_sort else None
    loaded = working_type(x.dtype)

    def run(piece: Index) -> None:
        row, column = map(indices.simplified, unflatten(piece, pieces), pieces)

        def key_at(position: Index, mask: Value | None = None) -> Value:
            key = _key(x.load((row * length + position) * width + column, mask))
            return ~key if op.is_descending else key

        def offer(position: Index) -> None:
            entry = _Entry(key_at(position), indices.value(position))
            routine.when(entry.precedes(heap.read(heap.top)), lambda: heap.replace_top(entry))

        def offer_vector(number: Index) -> None:
            first, keys = number * _LANES, key_at(*routine.vector(number, _LANES, length))
            may_enter = (keys <= heap.read(heap.top).key).any()
            size = minimum(length - first, _LANES)
            routine.when(may_enter, lambda: indices.repeat(size, lambda n: offer(first + n)))

        def put(rank: Index, position: Value) -> None:
            result.store(position, (row * count + rank) * width + column)

        def take_top(taken: Index) -> None:
            put(count - 1 - taken, heap.read(heap.top).position)
            heap.replace_top(heap.best)

        def by_heap() -> None:
            heap.reset()
            indices.repeat(ceildiv(length, _LANES), offer_vector)
            indices.repeat(count, take_top)

        def by_radix() -> None:
            assert sorter is not None
            # Adding half of their range makes signed keys order as their bytes do.
            bias = -(2 ** (8 * loaded.itemsize - 1)) if loaded.kind in "fi" or loaded == U64 else 0
            order = sorter.order(length, loaded.itemsize, lambda at: key_at(at) + bias)
            indices.repeat(count, lambda rank: put(rank, order(rank)))

        indices.choose(sorts, by_radix, by_heap)

    routine.flops = product(shape)
    routine.in_parallel(product(pieces), 0 if count == 0 else length, run)
