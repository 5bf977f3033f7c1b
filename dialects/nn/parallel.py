"""Scans, sorts and searches as loops of a few parallel steps, at any extent."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...core.dtypes import I64
from ...core.index import Index
from .axes import along, positions
from .builder import Graph, Tensor
from .tracing import loop

Join = Callable[[Tensor, Tensor], Tensor]

_BITS = 40
"""Of the longest axis that fits in memory."""


def _for_each_bit(
    graph: Graph,
    largest: Index,
    numbers: Callable[[int], Sequence[int]],
    step: Callable[..., Sequence[Tensor]],
    initial: Sequence[Tensor],
    *,
    backward: bool = False,
) -> list[Tensor]:
    """A ``step`` on the states for each of the ``numbers`` of each bit that ``largest`` needs."""
    table = [numbers(bit) for bit in range(_BITS)]
    # Each quotient is 0 or 1. With a minimum in its place, proofs would try every case.
    limit = 2 ** (_BITS + 1)
    count = sum(len(row) * ((largest - 2**bit + limit) // limit) for bit, row in enumerate(table))
    rows = graph.constant(np.concatenate(table, dtype=I64)).narrow(0, 0, count)
    return loop(graph, step, count, initial, [rows], backward=backward)


def doubling_scan(x: Tensor, axis: int, join: Join, segments: Tensor | None = None) -> Tensor:
    """Hillis and Steele's scan. It starts again with each run of equal ``segments``, which are
    sorted, and have the first axes of ``x``."""
    graph, extent = x.graph, x.shape[axis]

    def step(totals: Tensor, distance: Tensor) -> list[Tensor]:
        source = graph.iota(extent) - distance
        joins, source = along(source >= 0, axis, x.shape), source.apply("max", 0)
        if segments is not None:
            is_same = segments.gather(axis, source).apply("eq", segments)
            joins &= is_same.broadcast_to(x.shape, range(segments.rank))
        return [joins.select(join(totals.gather(axis, source), totals), totals)]

    return _for_each_bit(graph, extent - 1, lambda bit: [2**bit], step, [x])[0]


def bitonic_sort(
    x: Tensor, axis: int, precedes: Callable[[Tensor, Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """The sorted values, and where each came from. Equal values keep their order.

    Each merge starts by mirroring, so that every comparison puts the earlier value first. An
    element with no partner then stays, and the extent need not be a power of two.
    """
    graph, extent = x.graph, x.shape[axis]

    def step(values: Tensor, origins: Tensor, flipped: Tensor) -> list[Tensor]:
        own = graph.iota(extent)
        partner = ((own ^ flipped) < extent).select(own ^ flipped, own)
        others, their_origins = values.gather(axis, partner), origins.gather(axis, partner)
        wins_tie = ~precedes(values, others) & (their_origins < origins)
        swaps = (precedes(others, values) | wins_tie) ^ along(partner < own, axis, x.shape)
        return [swaps.select(others, values), swaps.select(their_origins, origins)]

    def merge(bit: int) -> list[int]:
        return [2 ** (bit + 1) - 1, *(2**lower for lower in reversed(range(bit)))]

    initial = [x, positions(graph, x.shape, axis)]
    values, origins = _for_each_bit(graph, extent - 1, merge, step, initial)
    return values, origins


def last_at_most(rows: Tensor, limits: Tensor) -> Tensor:
    """For each limit, the last position in its sorted row that is not above it, or else 0."""
    graph, last = rows.graph, rows.shape[1] - 1

    def step(found: Tensor, distance: Tensor) -> list[Tensor]:
        further = (found + distance).apply("min", last)
        values = rows.gather(0, positions(graph, limits.shape, 0), further)
        return [(values <= limits).select(further, found)]

    start = graph.full(limits.shape, 0, I64)
    return _for_each_bit(graph, last, lambda bit: [2**bit], step, [start], backward=True)[0]
