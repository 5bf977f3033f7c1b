"""Computes and stores the elements of one register tile."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from ....core.dtypes import working_type
from ....core.index import Index, free_names, substitute, terms_of, var
from ....dialects.simd.builder import Value
from ....dialects.te import terms
from ....dialects.te.accesses import stride_of
from ....dialects.te.stage_graph import axis_name
from ....dialects.te.terms import Term
from ....errors import InvalidModelError
from .functions import FUNCTIONS
from .memory import Buffer
from .tile import Point, Tile


def store_tile(tile: Tile, expressions: Sequence[Term], buffers: Sequence[Buffer]) -> None:
    def store(version: Tile) -> Sequence[Value]:
        for point in tile.points:
            # All are computed before one is stored, since an output may replace an input.
            values = [version.value(expression, point) for expression in expressions]
            for value, buffer in zip(values, buffers, strict=True):
                buffer.store(value, _offset(buffer, point), point.mask)
        return ()

    indices, paddings = tile.context.indices, _paddings(expressions)
    if not (conditions := _clear_of(paddings, tile)):
        store(tile)
        return
    # Most tiles touch no padding, and get code with no branch and no mask.
    clear = Tile(tile.context, tile.points, inside=paddings)
    indices.builder.branch(indices.holds(conditions), lambda: store(clear), lambda: store(tile))


def _paddings(expressions: Sequence[Term]) -> list[terms.If]:
    if terms.reductions(*expressions):
        return []
    branches = [term for term in terms.walk(*expressions) if isinstance(term, terms.If)]
    nested = set(terms.walk(*(side for term in branches for side in term.parts)))
    return [term for term in branches if not term.otherwise.names and term not in nested]


def _clear_of(paddings: Sequence[terms.If], tile: Tile) -> Sequence[Index] | None:
    """The fewest conditions under which every lane of every point is inside."""
    tightest: dict[Index, int] = {}
    for point, term in itertools.product(tile.points, paddings):
        for condition in map(point.index, term.nonnegative):
            for lane in tile.context.indices.vector_names(free_names(condition)):
                if not isinstance(slope := stride_of(condition, lane), int):
                    return None
                worst = 0 if slope > 0 else tile.context.indices.lanes({lane}) - 1
                condition = substitute(condition, {lane: worst})
            offset = terms_of(condition).get((), 0)
            tightest[condition - offset] = min(offset, tightest.get(condition - offset, offset))
    return terms.undecided(varying + offset for varying, offset in tightest.items())


def _offset(buffer: Buffer, point: Point) -> Index:
    return buffer.offset([point.at[axis_name(axis)] for axis in range(len(point.at))])


def splittable_sum(expressions: Sequence[Term], parts: int) -> terms.Reduce:
    sums = terms.reductions(*expressions)
    branches = [term for term in terms.walk(*expressions) if isinstance(term, terms.If)]
    if (
        len(sums) != 1
        or terms.reductions(*branches)
        or sums[0].dtype != working_type(sums[0].dtype)
    ):
        raise InvalidModelError("split needs one unconditional reduction, in 32 bits or more")
    (whole,) = sums
    if (extent := next(iter(dict(whole.axes).values()))) % parts != 0:
        raise InvalidModelError(f"cannot split a reduction over {extent} into {parts} parts")
    return whole


@dataclass(frozen=True)
class Part:
    """One part of a reduction. Totals wait in memory from each part to the next."""

    whole: terms.Reduce
    number: Index
    count: int
    totals: Buffer

    @property
    def term(self) -> terms.Reduce:
        (name, extent), *others = self.whole.axes
        length = extent // self.count
        inside = {name: self.number * length + var(name, length)}
        body = terms.Substitution(inside, depth=len(self.whole.axes))(self.whole.body)
        return terms.Reduce(body.dtype, self.whole.kind, ((name, length), *others), body)

    def store_tile(
        self, tile: Tile, expressions: Sequence[Term], buffers: Sequence[Buffer]
    ) -> None:
        indices, term, points = tile.context.indices, self.term, tile.points
        own = [
            tile.value(term, p).spread(indices.lanes(free_names(*p.at.values()))) for p in points
        ]

        def with_earlier() -> list[Value]:
            earlier = (self.totals.load(_offset(self.totals, p), p.mask) for p in points)
            return list(map(FUNCTIONS[term.kind], earlier, own))

        def keep() -> None:
            for point, total in zip(points, totals, strict=True):
                self.totals.store(total, _offset(self.totals, point), point.mask)

        def finish() -> None:
            known = {p.key(self.whole): total for p, total in zip(points, totals, strict=True)}
            store_tile(Tile(tile.context, points, known), expressions, buffers)

        totals = indices.builder.branch(indices.holds([self.number - 1]), with_earlier, lambda: own)
        indices.choose(self.count - 2 - self.number, keep, finish)
