"""The loops of a reduction, shared by all the points of a tile."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

from ....core.dtypes import working_type
from ....core.index import (
    Index,
    ceildiv,
    estimate,
    free_names,
    maximum,
    minimum,
    product,
    substitute,
    symbol,
)
from ....core.shapes import Shape
from ....dialects.common.scalar import identity
from ....dialects.simd.builder import Value
from ....dialects.te import terms
from ....dialects.te.accesses import stride_of
from . import functions
from .fold import Fold
from .memory import CACHE_LINE, Buffer, step_as_one
from .tile import Context, Point, Tile

Totals = Sequence[Value]

_LONG_SUM = 32
"""Terms from which the latency of adding each to the last outweighs joining several sums."""


@dataclass(frozen=True)
class _Axis:
    """Variables that step through memory as one, and are counted by one loop."""

    names: tuple[str, ...]
    extents: Shape

    @property
    def extent(self) -> Index:
        return product(self.extents)

    def bind(self, position: Index) -> dict[str, Index]:
        """The last variable runs past its extent, which reaches the same elements undivided."""
        return dict.fromkeys(self.names, 0) | dict.fromkeys(self.names[-1:], position)


def emit_reduction(tile: Tile, term: terms.Reduce, points: Sequence[Point]) -> Totals:
    is_inside_vectors = any(p.mask or tile.lanes(term, p) for p in points)
    across = tile.context.nest.across and tile.context.nest.lanes > 1 and not is_inside_vectors
    if isinstance(term, terms.GenericReduce):
        fold = Fold(tile, term, points)
        return fold.across() if across else fold.along()
    reduction = Reduction(tile, _without_tail(term, tile, points), points)
    totals = reduction.across() if across else reduction.along()
    return [functions.rounded(total, term.dtype) for total in totals]


def _without_tail(term: terms.Reduce, tile: Tile, points: Sequence[Point]) -> terms.Reduce:
    """If a condition leaves out the last terms, and the same at each point, the loop ends early."""
    body, (name, extent), indices = term.body, term.axes[0], tile.context.indices
    if not isinstance(body, terms.If) or len(body.nonnegative) != 1 or len(term.axes) > 1:
        return term
    condition, neutral = body.nonnegative[0], identity(term.kind, term.dtype)
    if body.otherwise is not terms.constant(neutral, term.dtype):
        return term
    last, *others = {p.index(substitute(condition, {name: 0})) for p in points}
    if stride_of(condition, name) != -1 or others or indices.lanes(free_names(last)):
        return term
    count = indices.simplified(minimum(maximum(last + 1, 0), extent), extent + 1)
    return term.over([(name, count)], body.then)


class Reduction:
    def __init__(self, tile: Tile, term: terms.Reduce, points: Sequence[Point]) -> None:
        self.tile, self.term, self.points = tile, term, points
        self.context, self.indices = tile.context, tile.context.indices
        self.axes = _merge_axes(tile, term, points[0])

    def start(self, lanes: int) -> Value:
        dtype = working_type(self.term.dtype)
        return self.indices.builder.constant(identity(self.term.kind, dtype), dtype, lanes)

    def starts(self) -> list[Value]:
        return [self.start(self.tile.lanes(self.term, p)) for p in self.points]

    def combine(self, a: Value, b: Value) -> Value:
        return functions.FUNCTIONS[self.term.kind](a, b)

    def accumulate(self, context: Context, points: Sequence[Point], totals: Totals) -> Totals:
        tile, kind, body = Tile(context, points), self.term.kind, self.term.body
        return [tile.accumulate(kind, t, body, p) for p, t in zip(points, totals, strict=True)]

    def outer_loops(
        self,
        axes: Sequence[_Axis],
        totals: Totals,
        inner: Callable[[dict[str, Index], Index, Totals], Totals],
    ) -> Totals:
        """Calls ``inner`` with the variables of ``axes``, and the number of the turn."""

        def descend(depth: int, bound: dict[str, Index], turn: Index, totals: Totals) -> Totals:
            if depth == len(axes):
                return inner(bound, turn, totals)
            axis = axes[depth]
            return self.indices.loop(
                axis.extent,
                lambda n, ts: descend(depth + 1, bound | axis.bind(n), turn * axis.extent + n, ts),
                totals,
            )

        return descend(0, {}, 0, totals)

    def along(self) -> Totals:
        """Each lane has a sum of its own. In a tiny tile it has several, which take turns."""
        looped, unrolled, room = list(self.axes), list[_Axis](), self.context.nest.unroll
        inside = self.context
        if terms.reductions(self.term.body) and inside.nest.prefetch:
            # Each step reads several rows of a panel, in a loop of its own that is unrolled.
            room, inside = 1, replace(inside, nest=replace(inside.nest, prefetch=0))
        while looped and isinstance(extent := looped[-1].extent, int) and extent <= room:
            unrolled.insert(0, looped.pop())
            room //= extent
        last = looped.pop() if looped else _Axis((), ())
        is_exact = self.context.nest.exact
        room = room if is_exact else _dividing_step(last.extent, room)
        turns = product(axis.extent for axis in looped) * (last.extent // room)
        width = len(self.points)
        takes_turns = width <= 2 and estimate(last.extent) >= _LONG_SUM and not is_exact
        ways = min(room, 4) if takes_turns else 1

        def steps(bound: dict[str, Index], first: Index, count: int, totals: Totals) -> Totals:
            ranges = (range(estimate(axis.extent)) for axis in unrolled)
            for n, *positions in itertools.product(range(count), *ranges):
                at = bound | last.bind(first + n)
                for axis, position in zip(unrolled, positions, strict=True):
                    at |= axis.bind(position)
                points = [Point({**p.at, **at}, p.mask) for p in self.points]
                totals = [*totals[width:], *self.accumulate(inside, points, totals[:width])]
            return totals

        def inner(bound: dict[str, Index], outer_turn: Index, totals: Totals) -> Totals:
            def turn(n: Index, totals: Totals) -> Totals:
                self.prefetch(outer_turn * trips + n, turns)
                return steps(bound, n * room, room, totals)

            trips, rest = last.extent // room, last.extent % room
            totals = self.indices.loop(trips, turn, totals)
            return self.indices.loop(
                rest, lambda n, ts: steps(bound, trips * room + n, 1, ts), totals
            )

        totals = self.outer_loops(looped, self.starts() * ways, inner)
        return [reduce(self.combine, totals[n::width]) for n in range(width)]

    def across(self) -> Totals:
        """The lanes share a sum, which is put together at the end."""
        nest, (*outer, last) = self.context.nest, self.axes
        lanes = nest.lanes
        ways = max(min(nest.across, estimate(last.extent, 1 << 20) // lanes), 1)
        plain = replace(self.context, nest=replace(nest, across=0))  # For nested reductions.

        def step(
            bound: dict[str, Index], first: Index, used: int, totals: Totals, mask: Value | None
        ) -> Totals:
            at = bound | last.bind(first + self.indices.lane(lanes, used))
            points = [Point({**p.at, **at}, mask) for p in self.points]
            updated = self.accumulate(plain, points, totals)
            return [mask.select(*x) for x in zip(updated, totals, strict=True)] if mask else updated

        def inner(bound: dict[str, Index], _: Index, totals: Totals) -> Totals:
            def whole(n: Index, totals: Totals) -> Totals:
                parts = (totals[way * count : (way + 1) * count] for way in range(ways))
                firsts = ((n * ways + way) * lanes for way in range(ways))
                pairs = zip(firsts, parts, strict=True)
                return [x for first, part in pairs for x in step(bound, first, lanes, part, None)]

            def partial(n: Index, totals: Totals) -> Totals:
                first = done + n * lanes
                conditions = terms.undecided([last.extent - 1 - first - every_lane]) or ()
                mask = self.indices.holds(conditions) if conditions else None
                return step(bound, first, lanes, totals, mask)

            count, every_lane = len(self.points), self.indices.lane(lanes, lanes)
            trips = last.extent // (ways * lanes)
            done = trips * ways * lanes
            totals = self.indices.loop(trips, whole, totals)
            rest = self.indices.loop(ceildiv(last.extent - done, lanes), partial, totals[:count])
            return [*rest, *totals[count:]]

        totals = self.outer_loops(outer, [self.start(lanes)] * (ways * len(self.points)), inner)
        return [self.total(totals[n :: len(self.points)]) for n in range(len(self.points))]

    def total(self, vectors: Totals) -> Value:
        while len(vectors) > 1:
            vectors = [*vectors[2:], self.combine(vectors[0], vectors[1])]
        return functions.across_lanes(self.term.kind, vectors[0])

    def prefetch(self, turn: Index, turns: Index) -> None:
        """Spreads the fetch of a later packed panel over each turn of each tile that uses this."""
        ahead, depth = self.context.nest.prefetch, product(axis.extent for axis in self.axes)
        if not (ahead and isinstance(turns, int) and isinstance(depth, int) and turns):
            return
        tile_number, tiles = self.context.turn
        names = (name for total in terms.reductions(self.term) for name, _ in total.axes)
        start = Point({**self.points[0].at, **dict.fromkeys(names, 0)})
        is_nested = bool(terms.reductions(self.term.body))
        for load in {x.tensor: x for x in terms.loads(self.term.body)[::-1]}.values():
            if load.parts or not self.tile.lanes(load, self.points[0]):
                continue
            buffer = self.context.buffers[load.tensor]
            if buffer.stride(offset := self.tile.offset(load, start)) != 1:
                continue
            panel, line = depth * estimate(load.tensor.shape[-1]), CACHE_LINE // load.dtype.itemsize
            panel = product(load.tensor.shape[1:]) if is_nested else panel
            share = ceildiv(panel, turns * tiles)
            first = self.indices.at_lane(offset, 0) + ahead * panel
            first += (tile_number * turns + turn) * share
            most = estimate(ceildiv(panel, turns * line))
            self.fetch_lines(buffer, first, ceildiv(share, line), most)

    def fetch_lines(self, buffer: Buffer, first: Index, count: Index, most: int) -> None:
        """A symbolic count is usually 1, and is more only for few rows, which wait for memory.

        It is rounded up to a power of two, and takes branches. With a loop in it, the micro-kernel
        would not be innermost, so LLVM would not reduce its addresses, and would spill its sums.
        """
        line = CACHE_LINE // buffer.dtype.itemsize

        def fetch(start: int, end: int) -> None:
            for n in range(start, end):
                buffer.prefetch(first + n * line)
            if not isinstance(count, int) and end < most:
                rest = partial(fetch, end, min(2 * end, most))
                self.indices.choose(count - end - 1, rest, lambda: None)

        fetch(0, count if isinstance(count, int) else 1)


def _dividing_step(extent: Index, most: int) -> int:
    """A step that leaves no remainder, if one is nearly as long."""
    even = (n for n in range(most, most // 2, -1) if isinstance(extent, int) and extent % n == 0)
    return next(even, most)


def _merge_axes(tile: Tile, term: terms.Reduce, point: Point) -> list[_Axis]:
    variables = {name: symbol(name) for name, _ in term.axes}
    inside = Point({**point.at, **variables})
    parts = list(terms.walk(term.body))
    loads = [x for x in parts if isinstance(x, terms.Load) and not x.parts]
    offsets = [tile.offset(x, inside) for x in loads]
    fixed = free_names(*(e for x in parts if x not in loads for e in x.expressions))

    def continues(outer: str, inner: str, extent: Index) -> bool:
        return step_as_one(offsets, outer, inner, extent) and not {outer, inner} & fixed

    axes: list[_Axis] = []
    for name, extent in term.axes:
        if axes and continues(axes[-1].names[-1], name, extent):
            axes[-1] = _Axis((*axes[-1].names, name), (*axes[-1].extents, extent))
        else:
            axes.append(_Axis((name,), (extent,)))
    return axes
