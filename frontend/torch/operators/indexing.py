"""Operators that read or write at indices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ....core.dtypes import BOOL, I64, is_float
from ....core.index import Index, product
from ....dialects.common.scalar import identity
from ....dialects.common.syntax import require
from ....dialects.nn import ScanOp, Tensor
from ....dialects.nn.axes import flatten, insert_axis, move_axis, pad_axis, take
from ....dialects.nn.helpers.functions import widened
from ....dialects.nn.helpers.indexing import (
    bincount,
    checked,
    from_start_only,
    gather_elements,
    numbered,
    scatter_elements,
    scatter_into_zeros,
    scatter_nd,
)
from ....dialects.nn.helpers.padding import placed
from ....errors import UnsupportedError
from ....passes.nn.axes import sorting_order
from ..rules import Context, RuleTable, axis_of, tensor_of
from .pointwise import floor_divide

rule = RuleTable()


@rule("embedding")
def embedding(table: Tensor, indices: Tensor, *_: Any) -> Tensor:
    return table.gather(0, from_start_only(indices, table.shape[0]))


@rule("embedding_dense_backward")
def embedding_backward(
    g: Tensor, indices: Tensor, rows: Index, padding_idx: Index, scale_by_frequency: bool
) -> Tensor:
    targets = flatten(indices.astype(I64))
    targets = targets.apply("eq", padding_idx).select(-1, targets)
    g = widened(g).reshape((*targets.shape, g.shape[-1]))
    total = scatter_into_zeros(g, targets, rows, "add")
    if not scale_by_frequency:
        return total
    return total / insert_axis(bincount(targets, rows), 1).apply("max", 1).astype(g.dtype)


def _ranked(x: Tensor) -> Tensor:
    """These operators take a tensor of rank 0 as a vector."""
    return x if x.rank else x.reshape([1])


@rule("gather")
def gather(x: Tensor, dim: int, indices: Tensor, _: bool, *, node: Context) -> Tensor:
    if 0 in indices.shape:
        return x.graph.full(node.shape, 0, x.dtype)
    x, axis = _ranked(x), axis_of(dim, x)
    picked = gather_elements(x, from_start_only(_ranked(indices), x.shape[axis]), axis)
    return picked.reshape(node.shape)


@rule("index_select")
def index_select(x: Tensor, dim: int, indices: Tensor, *, node: Context) -> Tensor:
    x, axis = _ranked(x), axis_of(dim, x)
    return x.gather(axis, from_start_only(indices, x.shape[axis])).reshape(node.shape)


@rule("index.Tensor", "_unsafe_index.Tensor")
def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """As in NumPy, the axes of the indices come first unless they are neighbours."""
    picks = {axis: i for axis, i in enumerate(indices) if i is not None}
    require(all(i.dtype.kind == "i" for i in picks.values()), "a mask is not supported")
    if max(picks) - min(picks) < len(picks):
        return x.gather(min(picks), *picks.values())
    order = [*picks, *(axis for axis in range(x.rank) if axis not in picks)]
    return x.transpose(order).gather(0, *picks.values())


@rule("index_put", "_unsafe_index_put", "_index_put_impl")
def index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool, *_: Any
) -> Tensor:
    """Of several values for one place, the last stays."""
    picks = {axis: i for axis, i in enumerate(indices) if i is not None}
    first, values = min(picks), values.astype(x.dtype)
    if len(picks) == 1 and picks[first].dtype == BOOL and product(values.shape) == 1:
        mask, value = picks[first], values.reshape(())
        mask = mask.broadcast_to(x.shape, range(first, first + mask.rank))
        require(not accumulate or x.dtype != BOOL, "it cannot add truth values under a mask")
        return mask.select(x + value if accumulate else value, x)
    require(all(i.dtype.kind == "i" for i in picks.values()), "a mask is not supported")
    tuples = x.graph.broadcast_shapes(*(i.shape for i in picks.values()))
    others = [axis for axis in range(x.rank) if axis not in picks]
    rest = [x.shape[axis] for axis in others]
    before = first if max(picks) - first < len(picks) else 0
    shape = (*rest[:before], *tuples, *rest[before:])
    values = values.reshape(values.shape[max(values.rank - len(shape), 0) :]).broadcast_to(shape)
    picked = range(before, before + len(tuples))
    values = values.transpose([*picked, *(a for a in range(len(shape)) if a not in picked)])
    order = [*picks, *others]
    places = [i.broadcast_to(tuples) for i in picks.values()]
    result = scatter_nd(x.transpose(order), places, values, "add" if accumulate else "replace")
    return result.transpose(sorting_order(order))


@rule("put")
def put(x: Tensor, indices: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    flat, places, updates = map(flatten, (x, indices, values))
    return index_put(flat, [places], updates, accumulate).reshape(x.shape)


_Scatter = Callable[[Tensor, Tensor, str], Tensor]
"""Lands updates in a tensor, by one of ``nn.scatter``'s kinds."""

_KINDS = {"sum": "add", "mean": "add", "prod": "mul", "multiply": "mul"}
_KINDS |= {"amax": "max", "amin": "min"}


def _reduced(scatter: _Scatter, x: Tensor, updates: Tensor, how: str, counts_x: bool) -> Tensor:
    graph, kind, x, updates = x.graph, _KINDS.get(how, how), widened(x), widened(updates)
    if not counts_x:
        x = scatter(x, graph.full(updates.shape, identity(kind, x.dtype), x.dtype), "replace")
    result = scatter(x, updates, kind)
    if how != "mean":
        return result
    own, ones = graph.full(x.shape, counts_x, I64), graph.full(updates.shape, 1, I64)
    counts = scatter(own, ones, "add").apply("max", 1)
    if is_float(x.dtype):
        return result / counts.astype(x.dtype)
    return floor_divide(result.astype(I64), counts)


@rule("scatter.src", "scatter.value", "scatter.reduce", "scatter.value_reduce")
@rule("scatter_reduce.two")
def scatter(
    x: Tensor, dim: int, indices: Tensor, source: Any, how: str = "replace", counts_x: bool = True
) -> Tensor:
    if 0 in indices.shape:
        return x
    rows, axis = _ranked(x), axis_of(dim, x)
    places = from_start_only(_ranked(indices), rows.shape[axis])
    updates = tensor_of(x.graph, source, x.dtype)
    if updates.rank:
        updates = updates.slice([0] * places.rank, places.shape)

    def land(y: Tensor, updates: Tensor, kind: str) -> Tensor:
        return scatter_elements(y, places, updates, axis, kind)

    return _reduced(land, rows, updates.broadcast_to(places.shape), how, counts_x).reshape(x.shape)


rule("scatter_add")(partial(scatter, how="add"))


@rule("index_reduce", "index_copy")
def index_reduce(
    x: Tensor,
    dim: int,
    indices: Tensor,
    source: Tensor,
    how: str = "replace",
    counts_x: bool = True,
) -> Tensor:
    rows, axis = _ranked(x), axis_of(dim, x)
    places = from_start_only(_ranked(indices), rows.shape[axis])

    def land(y: Tensor, updates: Tensor, kind: str) -> Tensor:
        y, updates = (move_axis(t, axis, 0) for t in (y, updates))
        return move_axis(scatter_nd(y, [places], updates, kind), 0, axis)

    return _reduced(land, rows, _ranked(source), how, counts_x).reshape(x.shape)


@rule("index_add")
def index_add(x: Tensor, dim: int, indices: Tensor, source: Tensor, alpha: Any) -> Tensor:
    source = widened(source)
    if alpha != 1:
        source = source * tensor_of(x.graph, alpha, source.dtype)
    return index_reduce(x, dim, indices, source, "add")


@rule("repeat_interleave.Tensor")
def repeat_positions(counts: Tensor, total: Index | None) -> Tensor:
    if total is None or total == 0:
        raise UnsupportedError("its size depends on data")
    return repeated(counts, total)


def repeated(counts: Tensor, total: Index) -> Tensor:
    """Each position as often as its count. Counts that do not add up to ``total`` fail the call."""
    counts = counts.astype(I64)
    ends = counts.emit(ScanOp, counts.shape, kind="add", axis=0)
    is_valid = counts.reduce("add", [0]).apply("eq", total) & (counts.reduce("min", [0]) >= 0)
    return _how_many_reached(ends, total) + checked(~is_valid, 1)


def _how_many_reached(marks: Tensor, count: Index) -> Tensor:
    """For each of ``count`` positions, the number of marks that are not beyond it."""
    return bincount(marks, count).emit(ScanOp, [count], kind="add", axis=0)


@rule("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor, *, node: Context) -> Tensor:
    mask, flat = mask.broadcast_to(node.shape), flatten(source)
    # The false elements read one that is put in front, since the source may be empty.
    picked = pad_axis(flat, 0, 1, 0).gather(0, numbered(mask) + 1)
    return mask.select(picked.reshape(node.shape), x)


@rule("masked_scatter_backward")
def masked_scatter_backward(g: Tensor, mask: Tensor, sizes: Sequence[Index]) -> Tensor:
    targets = numbered(mask.broadcast_to(g.shape))
    return scatter_into_zeros(flatten(g), targets, product(sizes)).reshape(sizes)


@rule("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(*arguments: Any, node: Context) -> list[Tensor | None]:
    """Also the bag of each index, the size of each bag and the index of each maximum.

    PyTorch leaves out those that its gradient will not read.
    """
    table, indices, offsets, _, mode, _, weights, has_end, padding_idx = arguments
    (bags, _), (count,) = node.shape, indices.shape
    require(bags != 0, "it needs a bag")
    owners = _how_many_reached(offsets.astype(I64).narrow(0, 0, bags), count) - 1
    counts = ~indices.apply("eq", padding_idx)
    if has_end:  # Whether what follows the last offset counts depends on PyTorch's kernel.
        counts &= checked(~take(offsets, 0, bags).apply("eq", count), 1).apply("eq", 0)
    targets = counts.select(owners, -1)
    rows, sizes = widened(embedding(table, indices)), bincount(targets, bags)
    require(mode in (0, 1), "the mode 'max' is not supported")
    rows = rows if weights is None else rows * insert_axis(widened(weights), 1)
    y = scatter_into_zeros(rows, targets, bags, "add")
    if mode == 1:
        y = y / insert_axis(sizes, 1).apply("max", 1).astype(y.dtype)
    pairs = zip((owners, sizes, sizes), node.results[1:], strict=True)
    return [y, *(traced and placed(x, [0], traced.shape) for x, traced in pairs)]
