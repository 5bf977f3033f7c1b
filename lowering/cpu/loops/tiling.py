"""Cuts a fused axis into register tiles, and deals with what is left at its end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ....core.index import Index, bounds, ceildiv, is_nonnegative, maximum, minimum, product, var
from ....core.shapes import Shape, unflatten
from ....dialects.simd.builder import Value
from .indices import Indices
from .regions import Box, Namer, Span, range_of, span_within

Slots: TypeAlias = "Sequence[tuple[Index, Value | None]]"
"""The positions on a fused axis that a tile covers, each with its mask. One may be a vector."""


@dataclass(frozen=True)
class Tiling:
    spans: Box
    size: int
    lanes: int = 1
    balanced: bool = False
    """Whether several tiles may be one short, in place of one that is too small to be efficient."""

    @property
    def extent(self) -> Index:
        return product(span.extent for span in self.spans)

    @property
    def count(self) -> Index:
        return ceildiv(self.extent, self.size)

    @property
    def short_tiles(self) -> int:
        if not (self.balanced and isinstance(self.extent, int) and isinstance(self.count, int)):
            return 0
        missing = self.count * self.size - self.extent
        return missing if missing <= self.count else 0

    def position(self, offset: Index) -> Shape:
        """The index along each axis of the fused axis's element at ``offset``."""
        inside = unflatten(offset, [span.extent for span in self.spans])
        return tuple(span.start + index for span, index in zip(self.spans, inside, strict=True))

    def box(self, tiles: Span, name: Namer) -> Box:
        """A box around some tiles."""
        if tiles.extent == self.count:
            return self.spans
        first, end = (self._start(tile) for tile in (tiles.start, tiles.last + 1))
        fused = Span(0, self.extent, product(span.most for span in self.spans))
        inside = span_within((first, end - 1), fused, name)
        steps = {"_step": Span(0, inside.extent, inside.most)}
        position = self.position(inside.start + var("_step", inside.most))
        if len(self.spans) == 1:
            return (Span(self.spans[0].start + inside.start, inside.extent, inside.most),)
        axes = zip(position, self.spans, strict=True)
        return tuple(span_within(range_of(index, steps), span, name) for index, span in axes)

    def _start(self, tile: Index) -> Index:
        short_before = maximum(tile - self.count + self.short_tiles, 0) if self.short_tiles else 0
        return tile * self.size - short_before

    def emit(self, indices: Indices, tile: Index, body: Callable[[Slots], None]) -> None:
        """Calls ``body`` for each form that the tile may take, under a branch that picks it."""

        def slots(start: Index, size: int) -> Slots:
            counts = ((n, min(size - n, self.lanes)) for n in range(0, size, self.lanes))
            return [(start + n + indices.lane(self.lanes, used), mask(used)) for n, used in counts]

        def mask(used: Index) -> Value | None:
            if used in (1, self.lanes):
                return None
            return indices.holds([used - 1 - indices.lane(self.lanes, self.lanes)])

        def masked_vector(n: Index) -> None:
            first = start + n * self.lanes
            body([(first + indices.lane(self.lanes, self.lanes), mask(self.extent - first))])

        def repeated_rows() -> None:
            """Rows past the end repeat the last one, which costs less than a smaller tile."""
            rows = (minimum(start + n, self.extent - 1) for n in range(self.size))
            body([(indices.simplified(row, self.extent), None) for row in rows])

        def remainder() -> None:
            if self.short_tiles:
                body(slots(start - (tile - whole), self.size - 1))
            elif isinstance(rest := self.extent % self.size, int):
                body(slots(self.extent - rest, rest))
            elif self.lanes > 1:
                indices.repeat(ceildiv(self.extent - start, self.lanes), masked_vector)
            elif self.balanced and self.size > 2 and longest == (self.extent, self.extent):
                # A symbolic batch is often 1, which is worth code of its own.
                indices.choose(self.extent - 2, repeated_rows, lambda: body(slots(0, 1)))
            else:
                repeated_rows()

        start = tile * self.size
        whole = self.count - self.short_tiles if self.short_tiles else self.extent // self.size
        longest = bounds(self.extent)
        if self.extent % self.size == 0:
            body(slots(start, self.size))
        elif self.lanes == 1 and longest and is_nonnegative(self.size - longest[1]):
            remainder()
        else:
            indices.choose(whole - 1 - tile, lambda: body(slots(start, self.size)), remainder)


def tilings_of(
    axes: Sequence[Sequence[int]], tile: Sequence[int], lanes: int, box: Box, *, balanced: bool
) -> list[Tiling]:
    """A tiling for each run. Vectors of ``lanes`` lie along the last."""
    tilings = [
        Tiling(tuple(box[axis] for axis in fused), size, balanced=balanced)
        for fused, size in zip(axes, tile, strict=True)
    ]
    return [*tilings[:-1], *(Tiling(x.spans, x.size, lanes) for x in tilings[-1:])]
