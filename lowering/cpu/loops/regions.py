"""Bounds inference: which part of each earlier stage a part of a later one needs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import chain
from typing import TypeAlias

from ....core.index import (
    Atom,
    Index,
    Interval,
    as_atom,
    bounds,
    interval,
    is_nonnegative,
    maximum,
    minimum,
)
from ....dialects.te.accesses import accesses
from ....dialects.te.stage_graph import Stage, axis_name
from ....dialects.te.terms import TensorRef, Term


@dataclass(frozen=True)
class Span:
    """The positions from ``start`` on. There are ``extent`` of them, and never over ``most``."""

    start: Index
    extent: Index
    most: Index

    @staticmethod
    def whole(extent: Index) -> Span:
        return Span(0, extent, extent)

    @property
    def last(self) -> Index:
        return self.start + self.extent - 1

    @property
    def capacity(self) -> Index:
        """At least ``most``, and a number if one bounds it: fixed strides need less code."""
        atom = as_atom(self.most)
        limits = atom.args if atom and atom.kind == "min" else ()
        return next((x for x in limits if isinstance(x, int)), self.most)


Box: TypeAlias = tuple[Span, ...]
Namer: TypeAlias = Callable[[Index, Index], Index]
"""May replace an index, which is below the given limit, by a name for it."""
_Reader: TypeAlias = tuple[TensorRef, tuple[tuple[str, Index], ...]]
"""A tensor, and the reductions around some of its loads."""


def unnamed(index: Index, limit: Index) -> Index:
    """The ``Namer`` for a box that is only reasoned about, and becomes no code."""
    return index


def span_within(needed: Interval | None, axis: Span, name: Namer) -> Span:
    """The positions of ``axis`` that lie in the inclusive range ``needed``."""
    if needed is None:
        return axis
    low, high = needed
    spread = bounds(high - low)
    most = axis.most if spread is None else minimum(maximum(spread[1] + 1, 0), axis.most)
    first, last = maximum(low, axis.start), minimum(high, axis.last)
    limit = bounds(maximum(low, axis.start))
    start = first if limit is None else name(first, limit[1] + 1)
    extent = last - first + 1
    return Span(
        start, name(extent if is_nonnegative(extent) else maximum(extent, 0), most + 1), most
    )


def range_of(index: Index, spans: Mapping[str, Span]) -> Interval | None:
    def limits(atom: Atom) -> Interval | None:
        return (span.start, span.last) if (span := spans.get(atom.text)) else None

    if (atom := as_atom(index)) and atom.is_name:
        return limits(atom) or (index, index)
    return interval(index, limits)


def needed_boxes(
    stages: Sequence[Stage],
    host: Stage,
    box: Box,
    available: Collection[TensorRef],
    name: Namer = unnamed,
) -> dict[Stage, Box]:
    """For each stage that ``host`` reads, directly or not, and that is not ``available``."""
    needs: dict[TensorRef, list[list[list[Interval | None]]]] = {}
    boxes = {host: box}
    for stage in reversed(stages[: stages.index(host) + 1]):
        reads = [ranges for x in stage.results if x not in available for ranges in needs.get(x, ())]
        if reads:
            unions = (_union(list(chain(*axis))) for axis in zip(*reads, strict=True))
            axes = zip(unions, map(Span.whole, stage.shape), strict=True)
            boxes[stage] = tuple(span_within(needed, axis, name) for needed, axis in axes)
        if stage in boxes:
            for tensor, ranges in _reads(stage, boxes[stage], available):
                needs.setdefault(tensor, []).append(ranges)
    del boxes[host]
    return boxes


def _reads(
    stage: Stage, box: Box, available: Collection[TensorRef]
) -> Iterator[tuple[TensorRef, list[list[Interval | None]]]]:
    """Each tensor, and for each of its axes the ranges that are read."""
    axes = {axis_name(axis): span for axis, span in enumerate(box)}
    for (tensor, reduced), per_axis in _distinct_indices(*stage.expressions).items():
        if tensor not in available:
            spans = axes | {name: Span.whole(extent) for name, extent in reduced}
            yield (
                tensor,
                [
                    [None if isinstance(x, Term) else range_of(x, spans) for x in indices]
                    for indices in per_axis
                ],
            )


@lru_cache(64)
def _distinct_indices(*expressions: Term) -> dict[_Reader, list[list[Index | Term]]]:
    """Along each axis. A stencil has many loads, but few of these."""
    loads: dict[_Reader, list[tuple[Index | Term, ...]]] = {}
    for access in accesses(*expressions):
        loads.setdefault((access.load.tensor, access.reduced), []).append(access.load.indices)
    return {
        reader: [list(dict.fromkeys(axis)) for axis in zip(*indices, strict=True)]
        for reader, indices in loads.items()
    }


def _union(ranges: Sequence[Interval | None]) -> Interval | None:
    known = [x for x in dict.fromkeys(ranges) if x is not None]
    if None in ranges:
        return None
    lows, highs = zip(*known, strict=True)
    if len(set(lows)) == 1:  # Outside the maximum, the start cancels from the extent.
        return lows[0], lows[0] + reduce(maximum, (high - lows[0] for high in highs))
    return reduce(minimum, lows), reduce(maximum, highs)
