"""The loop of a reduction with a combiner, whose terms must keep their order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ....core.index import Index, ceildiv, product
from ....core.shapes import unflatten
from ....dialects.simd.builder import Value
from ....dialects.te import terms
from .tile import Context, Point, Tile

Totals = Sequence[Value]
"""Each point's values, one point after another."""


@dataclass(frozen=True)
class Fold:
    tile: Tile
    term: terms.GenericReduce
    points: Sequence[Point]

    @property
    def context(self) -> Context:
        """In which a nested reduction leaves the lanes to this one."""
        return replace(self.tile.context, nest=replace(self.tile.context.nest, across=0))

    def starts(self, lanes: int = 0) -> Totals:
        return [
            self.tile.value(x, p).spread(lanes or self.tile.lanes(self.term, p))
            for p in self.points
            for x in self.term.identity.parts
        ]

    def combine(self, earlier: Totals, later: Totals) -> Totals:
        count, results = len(self.term.body.parts), list[Value]()
        for number, point in enumerate(self.points):
            own = slice(number * count, (number + 1) * count)
            keys = map(point.key, self.term.arguments)
            given = dict(zip(keys, (*earlier[own], *later[own]), strict=True))
            tile = Tile(self.context, [point], given)
            results += (tile.value(x, point) for x in self.term.combiner.parts)
        return results

    def step(self, position: Index, totals: Totals, mask: Value | None = None) -> Totals:
        axes = dict(self.term.axes)
        at = dict(zip(axes, unflatten(position, list(axes.values())), strict=True))
        points = [Point({**p.at, **at}, mask or p.mask) for p in self.points]
        tile = Tile(self.context, points)
        return self.combine(
            totals, [tile.value(x, p) for p in points for x in self.term.body.parts]
        )

    def along(self) -> Totals:
        length = product(dict(self.term.axes).values())
        return self.context.indices.loop(length, self.step, self.starts())

    def across(self) -> Totals:
        """Each lane folds a run of consecutive terms, and then neighbouring lanes are joined."""
        indices, lanes = self.context.indices, self.context.nest.lanes
        length = product(dict(self.term.axes).values())
        run = indices.simplified(ceildiv(length, lanes), length + 1)

        def in_each_run(turn: Index, totals: Totals) -> Totals:
            position = indices.lane(lanes, lanes) * run + turn
            if not (conditions := terms.undecided([length - 1 - position])):
                return self.step(position, totals)
            mask = indices.holds(conditions)
            return list(map(mask.select, self.step(position, totals, mask), totals))

        totals = [x.spread(lanes) for x in indices.loop(run, in_each_run, self.starts(lanes))]
        for distance in (1 << n for n in range(lanes.bit_length() - 1)):
            later = [x.shuffle(x, range(distance, lanes + distance)) for x in totals]
            totals = [x.spread(lanes) for x in self.combine(totals, later)]
        return [x.extract(0) for x in totals]
