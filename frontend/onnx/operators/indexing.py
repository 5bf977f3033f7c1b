"""Operators that pick elements by index."""

from __future__ import annotations

from ....core.dtypes import I64
from ....core.shapes import format_shape
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import along, insert_axis, positions, take
from ....dialects.nn.builder import small_constant
from ....dialects.nn.helpers.functions import where
from ....dialects.nn.helpers.indexing import gather_elements
from ..operands import axis_of, fixed, require_rank, scalar
from ..rules import RuleTable
from ..sizes import size

rule = RuleTable()


@rule("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = axis_of(axis, x.rank)
    constant = small_constant(indices)
    if constant is None or constant.size != 1:
        return x.gather(axis, indices)
    index, n = constant.item(), x.shape[axis]
    if isinstance(n, int):
        require(-n <= index < n, f"index {index} is out of range for an axis of {n}")
    x.graph.assume(n + index if index < 0 else n - index - 1)
    picked = x.narrow(axis, n + index if index < 0 else index, 1)
    return picked.reshape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


@rule("GatherElements")
def gather_along(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    require_rank(indices, "the indices", x.rank)
    return gather_elements(x, indices, axis_of(axis, x.rank))


@rule("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    require(batch_dims >= 0, f"batch_dims cannot be negative, got {batch_dims}")
    require_rank(indices, "the indices", batch_dims + 1, or_more=True)
    depth = fixed(indices.shape[-1], "the indices' last extent")
    require(
        0 < depth <= x.rank - batch_dims,
        f"cannot index {format_shape(x.shape)} by {format_shape(indices.shape)}",
    )
    indices = indices.assume_shape((*x.shape[:batch_dims], *indices.shape[batch_dims:]))
    batch = [positions(x.graph, indices.shape[:-1], axis) for axis in range(batch_dims)]
    return x.gather(0, *batch, *(take(indices, indices.rank - 1, n) for n in range(depth)))


@rule("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int) -> Tensor:
    axis = axis_of(axis, indices.rank + 1)
    classes = size(depth.graph, depth, "depth")
    shape = (*indices.shape[:axis], classes, *indices.shape[axis:])
    chosen = insert_axis(indices.astype(I64), axis)
    is_hot = positions(depth.graph, shape, axis).apply(
        "eq", where(chosen < 0, chosen + classes, chosen)
    )
    values = values.assume_shape([2])
    return where(is_hot, take(values, 0, 1), take(values, 0, 0))


@rule("Trilu")
def trilu(x: Tensor, k: Tensor | None = None, *, upper: int) -> Tensor:
    require_rank(x, "the input", 2, or_more=True)
    matrix = x.shape[-2:]
    diagonal = positions(x.graph, matrix, 1) - positions(x.graph, matrix, 0)
    limit = 0 if k is None else scalar(k, "k")
    return where(diagonal >= limit if upper else diagonal <= limit, x, 0)


@rule("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Tensor:
    require_rank(x, "the input", 2, or_more=True)
    require({batch_axis, time_axis} == {0, 1}, "batch_axis and time_axis must be 0 and 1")
    shape = x.shape[:2]
    time, length = positions(x.graph, shape, time_axis), along(lengths, batch_axis, shape)
    indices = {
        batch_axis: positions(x.graph, shape, batch_axis),
        time_axis: where(time < length, length - 1 - time, time),
    }
    return x.gather(0, indices[0], indices[1])
