"""Selections whose sizes depend on the data, and so are measured."""

from __future__ import annotations

import numpy as np

from ..core.dtypes import BOOL, I64, is_float
from ..core.index import maximum, product
from ..dialects.nn import ScanOp, Tensor, tracing
from ..dialects.nn.axes import flatten, move_axis, stack
from ..dialects.nn.helpers.indexing import argsort, numbered, scatter_into_zeros
from .graph import measure, source_graph


def true_positions(mask: Tensor) -> Tensor:
    """Where a mask is true, as row-major offsets in order."""
    graph, length = mask.graph, product(mask.shape)
    if (data := graph.known(mask)) is not None:
        return graph.constant(np.flatnonzero(data).astype(I64))
    found = source_graph(graph).measures.positions
    if mask.value not in found:
        flat = flatten(mask)
        count, targets = measure(flat.astype(I64).reduce("add", [0])), numbered(flat)
        found[mask.value] = scatter_into_zeros(graph.iota(length), targets, count)
    return found[mask.value]


def nonzero(x: Tensor) -> Tensor:
    """A row of indices for each axis."""
    offsets = true_positions(x.astype(BOOL))
    if not x.rank:
        return x.graph.full((0, *offsets.shape), 0, I64)
    strides = (maximum(product(x.shape[axis + 1 :]), 1) for axis in range(x.rank))
    pairs = zip(strides, x.shape, strict=True)
    return stack([(offsets / step).apply("rem", maximum(n, 1)) for step, n in pairs], 0)


def unique(
    x: Tensor,
    axis: int,
    *,
    is_sorted: bool = True,
    merges_nans: bool = True,
    only_runs: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The distinct slices, where each first stands, which of them each slice is, and their counts.

    It sorts the slices so that equal ones are neighbours, unless it merges ``only_runs`` of them.
    """
    graph, length = x.graph, x.shape[axis]
    rows = move_axis(x, axis, 0)
    rows = rows.reshape((length, product(rows.shape[1:])))
    place = graph.iota(length)
    order = place if only_runs else _lexical_order(rows)
    own, previous = rows.gather(0, order), rows.gather(0, order.gather(0, place - 1))
    is_equal = own.apply("eq", previous)
    if merges_nans and is_float(x.dtype):
        is_equal |= ~(own.apply("eq", own) | previous.apply("eq", previous))
    is_first = place.apply("eq", 0) | ((~is_equal).astype(I64).reduce("add", [1]) > 0)
    starts = true_positions(is_first)
    (count,) = starts.shape
    firsts = order.gather(0, starts)
    runs = is_first.astype(I64).emit(ScanOp, [length], kind="add", axis=0) - 1
    inverse = scatter_into_zeros(runs, order, length)
    counts = starts.pad([0], [1], length).narrow(0, 1, count) - starts
    if not is_sorted:
        by_appearance = argsort(firsts, 0, count)
        firsts, counts = firsts.gather(0, by_appearance), counts.gather(0, by_appearance)
        inverse = scatter_into_zeros(graph.iota(count), by_appearance, count).gather(0, inverse)
    return x.gather(axis, firsts), firsts, inverse, counts


def _lexical_order(rows: Tensor) -> Tensor:
    """A stable sort by each column, from the last to the first."""
    graph, (length, width) = rows.graph, rows.shape
    if width == 1:
        return argsort(rows.reshape([length]), 0, length)

    def sort_by(order: Tensor, column: Tensor) -> list[Tensor]:
        return [order.gather(0, argsort(column.gather(0, order), 0, length))]

    initial, columns = [graph.iota(length)], [rows.transpose([1, 0])]
    return tracing.loop(graph, sort_by, width, initial, columns, backward=True)[0]
