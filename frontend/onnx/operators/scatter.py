"""Operators that write at indices."""

from __future__ import annotations

from ....core.dtypes import I64
from ....core.shapes import format_shape
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import along, positions, take
from ....dialects.nn.helpers.functions import floor_mod, where
from ....dialects.nn.helpers.indexing import checked, scatter_elements, scatter_nd
from ..operands import axis_of, fixed, require_choice, require_rank
from ..rules import RuleTable

rule = RuleTable()


def _kind(reduction: str) -> str:
    require_choice("reduction", reduction, ("none", "add", "mul", "max", "min", "mean"))
    return "replace" if reduction == "none" else reduction


@rule("ScatterElements", "Scatter")
def scatter_along(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none"
) -> Tensor:
    require_rank(indices, "the indices", x.rank)
    return scatter_elements(x, indices, updates, axis_of(axis, x.rank), _kind(reduction))


@rule("ScatterND")
def scatter_tuples(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Tensor:
    require_rank(indices, "the indices", 1, or_more=True)
    depth, tuples = fixed(indices.shape[-1], "the indices' last extent"), indices.shape[:-1]
    failure = f"cannot index {format_shape(x.shape)} by {format_shape(indices.shape)}"
    require(depth <= x.rank, failure)
    columns = [take(indices, indices.rank - 1, axis) for axis in range(depth)]
    updates = updates.assume_shape((*tuples, *x.shape[depth:]))
    return scatter_nd(x, columns, updates, _kind(reduction))


@rule("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | None = None, *, axis: int, mode: str
) -> Tensor:
    require_choice("mode", mode, ("linear", "circular"))
    require_rank(update, "the update", cache.rank)
    axis = axis_of(axis, cache.rank)
    require(axis, "axis cannot be the batch")
    graph, shape, length = cache.graph, cache.shape[: axis + 1], update.shape[axis]
    offsets = positions(graph, shape, axis)
    if starts is not None:
        starts = starts if mode == "circular" else checked(starts, shape[axis] - length + 1)
        offsets = offsets - along(starts, 0, shape)
    if mode == "circular":
        offsets = floor_mod(offsets, graph.full((), shape[axis], I64))
    is_new = (offsets >= 0) & (offsets < length)
    sources = where(is_new, offsets + shape[axis], positions(graph, shape, axis))
    outer = (positions(graph, shape, a) for a in range(axis))
    return graph.concat([cache, update], axis).gather(0, *outer, sources)
