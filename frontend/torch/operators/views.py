"""Operators that move elements. A view is a value like any other, since the graph is functional."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....core.dtypes import DType
from ....core.index import Index, is_nonnegative, maximum, minimum
from ....dialects.common.syntax import require
from ....dialects.nn import BitcastOp, Tensor
from ....dialects.nn.axes import (
    flip,
    insert_axis,
    move_axis,
    pad_axis,
    positions,
    split,
    stride,
    take,
)
from ....dialects.nn.helpers.functions import widened
from ....dialects.nn.helpers.padding import extend, placed
from ..rules import Context, RuleTable, axis_of, per_axis, tensor_of, vjp

rule = RuleTable()


@rule("alias", "detach", "clone", "lift_fresh", "lift_fresh_copy", "_to_copy")
@rule("prims::convert_element_type", "prims::view_of", "prims::clone", "detach_copy")
@rule("prims::device_put", "_lazy_clone")
def identity(x: Tensor, *_: Any) -> Tensor:
    return x


@rule("view", "_unsafe_view", "unsqueeze", "squeeze", "squeeze.dim", "squeeze.dims")
@rule("prims::collapse_view", "prims::split_dim", "prims::squeeze", "prims::reshape")
@rule("prims::collapse", "_reshape_copy")
def reshape(x: Tensor, *_: Any, node: Context) -> Tensor:
    return x.reshape(node.shape)


@rule("expand")
def expand(x: Tensor, *_: Any, node: Context) -> Tensor:
    return x.broadcast_to(node.shape)


@rule("prims::broadcast_in_dim")
def broadcast_in_dim(x: Tensor, shape: Sequence[Index], axes: Sequence[int]) -> Tensor:
    return x.broadcast_to(shape, axes)


@rule("copy")
def copy(_: Tensor, source: Tensor, __: bool, *, node: Context) -> Tensor:
    return source.broadcast_to(node.shape)


@rule("permute", "prims::transpose")
def permute(x: Tensor, dims: Sequence[int]) -> Tensor:
    return x.transpose([axis_of(dim, x) for dim in dims])


@rule("transpose.int", "t")
def transpose(x: Tensor, first: int = 0, second: int = -1) -> Tensor:
    a, b = axis_of(first, x), axis_of(second, x)
    return x.transpose([{a: b, b: a}.get(axis, axis) for axis in range(x.rank)])


@rule("flip", "prims::rev")
def flipped(x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in dims if x.rank else ():
        x = flip(x, axis_of(dim, x))
    return x


def _from_start(x: Tensor, axis: int, index: Index) -> Index:
    """A negative index counts from the end. Any other is assumed to be zero or more."""
    require(not isinstance(index, Tensor), "an index that may be negative must be fixed")
    if is_nonnegative(-index - 1) or (index != 0 and is_nonnegative(-index)):
        x.graph.assume(-index - 1)
        return index + x.shape[axis]
    x.graph.assume(index)
    return index


def _start(x: Tensor, axis: int, start: Index | None) -> Index:
    return minimum(maximum(_from_start(x, axis, start or 0), 0), x.shape[axis])


@rule("select.int", "select_copy.int")
def select(x: Tensor, dim: int, index: Index) -> Tensor:
    return take(x, axis := axis_of(dim, x), _from_start(x, axis, index))


@rule("slice.Tensor", "slice_copy.Tensor")
def sliced(x: Tensor, dim: int, start: Index | None, _: Any, step: int, *, node: Context) -> Tensor:
    require(isinstance(step, int), "its step must be fixed")
    axis = axis_of(dim, x)
    return stride(x, axis, _start(x, axis, start), node.shape[axis], step)


@rule("split.Tensor", "split_with_sizes", "unsafe_split.Tensor", "unsafe_split_with_sizes")
@rule("split_copy.Tensor", "split_with_sizes_copy")
def split_(x: Tensor, _: Any, dim: int, *, node: Context) -> list[Tensor]:
    axis = axis_of(dim, x)
    sizes = [part.shape[axis] for part in node.results if part]
    return split(x, axis, sizes)


@rule("cat", "prims::cat")
def cat(parts: Sequence[Tensor], dim: int, *, node: Context) -> Tensor:
    kept = [x.astype(node.dtype) for x in parts if x.shape != (0,)]  # That shape joins any other.
    if not kept:
        return node.graph.full(node.shape, 0, node.dtype)
    return node.graph.concat(kept, axis_of(dim, kept[0]))


@rule("constant_pad_nd")
def pad(x: Tensor, amounts: Sequence[Index], fill: float, *, node: Context) -> Tensor:
    """A negative amount cuts."""
    require(not any(isinstance(n, Tensor) for n in amounts), "its amounts must be sizes")
    untouched = [0] * (x.rank - len(amounts) // 2)
    low, high = ([*untouched, *amounts[side::2][::-1]] for side in (0, 1))
    before, after = ([maximum(n, 0) for n in side] for side in (low, high))
    padded = x.pad(before, after, tensor_of(x.graph, fill, x.dtype))
    return padded.slice([maximum(-n, 0) for n in low], node.shape)


@rule("slice_scatter")
def slice_scatter(
    x: Tensor, part: Tensor, dim: int, start: Index | None, _: Any, step: int
) -> Tensor:
    require(isinstance(step, int), "its step must be fixed")
    axis, part = axis_of(dim, x), part.astype(x.dtype)
    first, extent = _start(x, axis, start), x.shape[axis]
    if step != 1:
        ones = x.graph.full(part.shape, 1, x.dtype)
        is_new = _spread(ones, axis, first, extent, step).apply("eq", 1)
        return is_new.select(_spread(part, axis, first, extent, step), x)
    end = first + part.shape[axis]
    parts = [x.narrow(axis, 0, first), part, x.narrow(axis, end, extent - end)]
    return x.graph.concat([y for y in parts if y.shape[axis] != 0] or [x], axis)


@rule("select_scatter")
def select_scatter(x: Tensor, part: Tensor, dim: int, index: Index) -> Tensor:
    axis = axis_of(dim, x)
    return slice_scatter(x, insert_axis(part, axis), axis, index, None, 1)


def _spread(part: Tensor, axis: int, first: Index, extent: Index, step: int) -> Tensor:
    """Zeros along ``extent``, with the part's elements ``step`` apart from ``first`` on."""
    count = part.shape[axis]
    apart = pad_axis(insert_axis(part, axis + 1), axis + 1, 0, step - 1)
    apart = apart.reshape((*part.shape[:axis], count * step, *part.shape[axis + 1 :]))
    after = maximum(extent - first - count * step, 0)
    return pad_axis(apart, axis, first, after).narrow(axis, 0, extent)


@rule("slice_backward")
def slice_backward(
    g: Tensor, sizes: Sequence[Index], dim: int, start: Index, _: Any, step: int
) -> Tensor:
    require(isinstance(step, int), "its step must be fixed")
    whole, axis = g.graph.full(sizes, 0, g.dtype), dim % len(sizes)
    return _spread(g, axis, _start(whole, axis, start), sizes[axis], step)


@rule("select_backward")
def select_backward(g: Tensor, sizes: Sequence[Index], dim: int, index: Index) -> Tensor:
    return slice_backward(insert_axis(g, dim % len(sizes)), sizes, dim, index, None, 1)


@rule("repeat")
def tile(x: Tensor, counts: Sequence[Index], *, node: Context) -> Tensor:
    shape = (*[1] * (len(counts) - x.rank), *x.shape)
    pairs = [n for pair in zip(counts, shape, strict=True) for n in pair]
    return x.reshape(shape).broadcast_to(pairs, range(1, len(pairs), 2)).reshape(node.shape)


@rule("unfold", "unfold_copy")
def unfold(x: Tensor, dim: int, size: Index, step: Index, *, node: Context) -> Tensor:
    if not x.rank:
        return x.broadcast_to(node.shape)
    axis = axis_of(dim, x)
    window, tap = (positions(x.graph, (node.shape[axis], size), n) for n in (0, 1))
    return move_axis(x.gather(axis, window * step + tap), axis + 1, x.rank)


def _with_matrices_last(x: Tensor, first: int, second: int) -> list[int]:
    pair = [axis_of(first, x), axis_of(second, x)]
    return [*(axis for axis in range(x.rank) if axis not in pair), *pair]


@rule("diagonal", "diagonal_copy")
def diagonal(x: Tensor, offset: Index, first: int, second: int, *, node: Context) -> Tensor:
    places = x.graph.iota(node.shape[-1])
    row, column = places + maximum(-offset, 0), places + maximum(offset, 0)
    return x.transpose(_with_matrices_last(x, first, second)).gather(x.rank - 2, row, column)


@rule("diagonal_scatter")
def diagonal_scatter(x: Tensor, part: Tensor, offset: Index, first: int, second: int) -> Tensor:
    order = _with_matrices_last(x, first, second)
    matrices = x.transpose(order)
    row, column = (positions(x.graph, matrices.shape[-2:], axis) for axis in (0, 1))
    starts = [*[0] * (part.rank - 1), maximum(-offset, 0)]
    by_row = insert_axis(placed(part.astype(x.dtype), starts, matrices.shape[:-1]), part.rank)
    result = (column - row).apply("eq", offset).select(by_row, matrices)
    return result.transpose([order.index(axis) for axis in range(x.rank)])


@rule("view.dtype")
def reinterpret(x: Tensor, dtype: DType) -> Tensor:
    return x if dtype == x.dtype else x.graph.emit(BitcastOp, [x], x.shape, dtype)


@rule("replication_pad1d_backward", "replication_pad2d_backward", "replication_pad3d_backward")
def replication_pad_backward(g: Tensor, x: Tensor, amounts: Sequence[Index]) -> Tensor:
    untouched = [0] * (x.rank - len(amounts) // 2)
    low, high = ([*untouched, *per_axis(amounts[side::2][::-1], 1)] for side in (0, 1))
    return vjp(lambda x: extend(x, low, high, "edge"), widened(x), widened(g))
