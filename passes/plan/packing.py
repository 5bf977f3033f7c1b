"""Places blocks of memory so that those which are live together do not overlap."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...core.index import Index, from_terms, terms_of


class Lifetime(NamedTuple):
    size: Index
    first: int
    last: int
    """The steps in which the block is live, both included."""


def pack(blocks: Sequence[Lifetime]) -> tuple[list[Index], Index]:
    """Each block's offset, and the size of the whole.

    Blocks share memory only if their sizes are multiples of one expression, so the offsets are
    right for every value of the symbolic dimensions. Static sizes are all multiples of 1.
    """
    families: dict[Index, dict[int, int]] = {}
    for number, block in enumerate(blocks):
        count, unit = _factor(block.size)
        families.setdefault(unit, {})[number] = count
    offsets: list[Index] = [0] * len(blocks)
    total: Index = 0
    for unit, counts in families.items():
        occupied = _Occupancy(max(blocks[number].last for number in counts))
        height = 0
        # Large blocks first, since small ones fit in the gaps that they leave.
        for number in sorted(counts, key=lambda n, counts=counts: (-counts[n], blocks[n].first)):
            start = occupied.claim(counts[number], blocks[number].first, blocks[number].last)
            offsets[number] = total + unit * start
            height = max(height, start + counts[number])
        total = total + unit * height
    return offsets, total


def _factor(size: Index) -> tuple[int, Index]:
    if isinstance(size, int):
        return size, 1
    count = math.gcd(*terms_of(size).values())
    return count, from_terms({term: factor // count for term, factor in terms_of(size).items()})


class _Occupancy:
    """The addresses in use at each step, as a segment tree, so that a long graph stays cheap.

    A node is ``(level, n)`` and spans the steps ``n << level`` up to ``(n + 1) << level``. Its
    addresses are a sorted list of the starts and ends of disjoint ranges.
    """

    def __init__(self, last_step: int) -> None:
        self._levels = last_step.bit_length() + 1
        self._throughout: dict[tuple[int, int], list[int]] = {}
        self._sometime: dict[tuple[int, int], list[int]] = {}

    def claim(self, size: int, first: int, last: int) -> int:
        """Takes the lowest ``size`` addresses that are free from step ``first`` to ``last``."""
        covered = list(_cover(first, last))
        touched = {
            (level, step >> level) for level in range(self._levels) for step in (first, last)
        }
        lists = [self._sometime.get(node) for node in covered]
        lists += [self._throughout.get(node) for node in touched]
        start = _lowest_gap([bounds for bounds in lists if bounds], size)
        for node in covered:
            _add_range(self._throughout.setdefault(node, []), start, start + size)
        for node in touched.union(covered):
            _add_range(self._sometime.setdefault(node, []), start, start + size)
        return start


def _cover(first: int, last: int) -> Iterator[tuple[int, int]]:
    """The fewest nodes that together span exactly these steps."""
    level, end = 0, last + 1
    while first < end:
        if first & 1:
            yield level, first
        if end & 1:
            yield level, end - 1
        level, first, end = level + 1, (first + 1) >> 1, end >> 1


def _lowest_gap(lists: Sequence[list[int]], size: int) -> int:
    start, has_moved = 0, True
    while has_moved:
        has_moved = False
        for bounds in lists:
            following = bisect_right(bounds, start) & ~1  # The first range to end after `start`.
            if following < len(bounds) and bounds[following] < start + size:
                start, has_moved = bounds[following + 1], True
    return start


def _add_range(bounds: list[int], start: int, end: int) -> None:
    """Merges it with the ranges that it meets."""
    if start < end:
        low, high = bisect_left(bounds, start), bisect_right(bounds, end)
        bounds[low:high] = [start] * (low % 2 == 0) + [end] * (high % 2 == 0)
