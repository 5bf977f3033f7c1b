"""Computes and stores the elements of one register tile."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ....core.index import Index, free_names, substitute, terms_of
from ....dialects.simd.builder import Value
from ....dialects.te import terms
from ....dialects.te.accesses import stride_of
from ....dialects.te.stage_graph import axis_name
from ....dialects.te.terms import Term
from .memory import Buffer
from .tile import Point, Tile


def store_tile(
    tile: Tile, expressions: Sequence[Term], buffers: Sequence[Buffer], *, is_update: bool
) -> None:
    def store(version: Tile) -> Sequence[Value]:
        # All are computed before one is stored, since an output may replace an input.
        rows = ([version.value(x, point) for x in expressions] for point in tile.points)
        # Rows past the end of an axis repeat the last, which must not be updated twice.
        for point, values in zip(tile.points, list(rows) if is_update else rows, strict=True):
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
