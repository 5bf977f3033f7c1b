"""Operators whose sizes or offsets depend on the data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from ....core.dtypes import BOOL, I64
from ....core.index import Index, free_names, product
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import flatten, insert_axis, move_axis, take
from ....dialects.nn.helpers.functions import clamp
from ....dialects.nn.helpers.indexing import from_start_only, scatter_nd
from ... import selection
from ...graph import measure
from ..operators import indexing, views
from ..rules import Context, RuleTable, axis_of, tensor_of

rule = RuleTable()

Offset: TypeAlias = "Tensor | Index | None"


@rule("nonzero")
def nonzero(x: Tensor) -> Tensor:
    return selection.nonzero(x).transpose([1, 0])


@rule("masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    shape = x.graph.broadcast_shapes(x.shape, mask.shape)
    places = selection.true_positions(mask.broadcast_to(shape))
    return flatten(x.broadcast_to(shape)).gather(0, places)


def _without_masks(x: Tensor, indices: Sequence[Tensor | None]) -> list[Tensor | None]:
    plain: list[Tensor | None] = []
    for index in indices:
        if index is None or index.dtype.name not in ("bool", "uint8"):
            plain.append(index)
            continue
        require(index.rank, "a mask of rank 0 is not supported")
        rows = selection.nonzero(index.assume_shape(x.shape[len(plain) :][: index.rank]))
        plain += [take(rows, 0, axis) for axis in range(index.rank)]
    return plain


@rule("index.Tensor")
def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    return indexing.index(x, _without_masks(x, indices))


@rule("index_put")
def index_put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool
) -> Tensor:
    """One value under one mask is a select, which measures nothing."""
    given = [index for index in indices if index is not None]
    if len(given) > 1 or given[0].dtype != BOOL or product(values.shape) != 1:
        indices = _without_masks(x, indices)
    return indexing.index_put(x, indices, values, accumulate)


@rule("repeat_interleave.Tensor")
def repeat_interleave(repeats: Tensor, size: Index | None) -> Tensor:
    size = measure(repeats.astype(I64).reduce("add", [0])) if size is None else size
    return indexing.repeated(repeats, size)


def _unique(x: Tensor, dim: int | None, node: Context, *, only_runs: bool) -> list[Tensor | None]:
    """A result that was not asked for is empty."""
    rows, axis = (flatten(x), 0) if dim is None else (x, axis_of(dim, x))
    values, _, inverse, counts = selection.unique(
        rows, axis, merges_nans=False, only_runs=only_runs
    )
    others = (inverse.reshape(x.shape) if dim is None else inverse), counts
    pairs = enumerate(zip(others, node.results[1:], strict=False), 1)
    return [values, *(node.zeros(n) if t and t.shape == (0,) else y for n, (y, t) in pairs)]


rule("_unique", "_unique2")(lambda x, *_, node: _unique(x, None, node, only_runs=False))
rule("unique_dim")(lambda x, dim, *_, node: _unique(x, dim, node, only_runs=False))
rule("unique_consecutive")(lambda x, _, __, dim, node: _unique(x, dim, node, only_runs=True))


@rule("bincount")
def bincount(x: Tensor, weights: Tensor | None, least: Index, *, node: Context) -> Tensor:
    size = measure((x.astype(I64).pad([0], [1], -1).reduce("max", [0]) + 1).apply("max", least))
    added = x.graph.full(x.shape, 1, I64) if weights is None else weights.astype(node.dtype)
    zeros = x.graph.full([size], 0, added.dtype)
    return scatter_nd(zeros, [from_start_only(x, size)], added, "add")


def _clamped(x: Tensor, axis: int, offset: Offset, default: Index) -> Tensor:
    extent = x.shape[axis]
    number = tensor_of(x.graph, default if offset is None else offset, I64)
    return clamp((number < 0).select(number + extent, number), 0, extent)


def _places(x: Tensor, axis: int, start: Offset, count: Index, step: int) -> Tensor:
    return x.graph.iota(count) * step + _clamped(x, axis, start, 0)


@rule("slice.Tensor")
def sliced(x: Tensor, dim: int, start: Offset, end: Offset, step: int, *, node: Context) -> Tensor:
    axis = axis_of(dim, x)
    count = node.shape[axis]
    is_traced = free_names(count).isdisjoint(node.binds)
    if is_traced and not isinstance(start, Tensor):
        return views.sliced(x, dim, start, end, step, node=node)
    if not is_traced:
        span = _clamped(x, axis, end, x.shape[axis]) - _clamped(x, axis, start, 0)
        count = measure((span.apply("max", 0) + (step - 1)) / step)
    return x.gather(axis, _places(x, axis, start, count, step))


@rule("select.int")
def select(x: Tensor, dim: int, place: Tensor | Index) -> Tensor:
    if isinstance(place, Tensor):
        return x.gather(axis_of(dim, x), place)
    return views.select(x, dim, place)


def _put(x: Tensor, axis: int, places: Tensor, part: Tensor) -> Tensor:
    rows, new = (move_axis(y, axis, 0) for y in (x, part.astype(x.dtype)))
    return move_axis(scatter_nd(rows, [places], new), 0, axis)


@rule("slice_scatter")
def slice_scatter(
    x: Tensor, part: Tensor, dim: int, start: Offset, end: Offset, step: int
) -> Tensor:
    if not isinstance(start, Tensor):
        return views.slice_scatter(x, part, dim, start, end, step)
    axis = axis_of(dim, x)
    return _put(x, axis, _places(x, axis, start, part.shape[axis], step), part)


@rule("select_scatter")
def select_scatter(x: Tensor, part: Tensor, dim: int, place: Tensor | Index) -> Tensor:
    if not isinstance(place, Tensor):
        return views.select_scatter(x, part, dim, place)
    return _put(x, axis := axis_of(dim, x), place.reshape([1]), insert_axis(part, axis))
