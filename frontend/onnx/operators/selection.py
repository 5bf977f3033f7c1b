"""Operators that choose elements by their values."""

from __future__ import annotations

import numpy as np

from ....dialects.nn import Tensor
from ....dialects.syntax import require
from ....runtime.dtypes import I32, I64, is_float
from ....runtime.index import is_nonnegative, product
from ..axes import insert_axis, move_axis, positions
from ..operands import Integers, axis_of, data_of, extent, require_rank
from ..rules import RuleTable
from .arithmetic import is_nan, where
from .indexing import gather_elements
from .shapes import valid_shape

rule = RuleTable()


@rule("TopK", ignores=("sorted",))
def top_k(x: Tensor, k: Integers, *, axis: int, largest: int = 1) -> tuple[Tensor, Tensor]:
    """Ranks each element by counting those that beat it. Ties go by index, and NaN is largest."""
    axis, graph = axis_of(axis, x.rank), x.graph
    (count,), size = valid_shape(graph, [extent(k, "k")]), x.shape[axis]
    require(not is_nonnegative(count - size - 1), f"k is {count}, but the axis has {size}")
    graph.assume(size - count)
    rows = move_axis(x, axis, x.rank - 1)
    own, other = insert_axis(rows, x.rank), insert_axis(rows, x.rank - 1)
    wins, loses = (_is_less(own, other), _is_less(other, own))[:: 1 if largest else -1]
    is_earlier = positions(graph, (size, size), 1) < positions(graph, (size, size), 0)
    ranks = (wins | (~loses & is_earlier)).astype(I32).reduce("add", [x.rank])
    grid = (count, size)
    has_rank = insert_axis(ranks, x.rank - 1).astype(I64).apply("eq", positions(graph, grid, 0))
    indices = where(has_rank, positions(graph, grid, 1), 0).reduce("add", [x.rank])
    indices = move_axis(indices, x.rank - 1, axis)
    return gather_elements(x, indices, axis=axis), indices


def _is_less(a: Tensor, b: Tensor) -> Tensor:
    return (a < b) | (is_nan(b) & ~is_nan(a)) if is_float(a.dtype) else a < b


@rule("NonZero")
def nonzero(x: Tensor) -> Tensor:
    return x.graph.constant(np.argwhere(data_of(x, "the input")).T.astype(I64))


@rule("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    require_rank(condition, "the condition", 1)
    kept = x.graph.constant(np.flatnonzero(data_of(condition, "the condition")).astype(I64))
    if axis is None:
        return x.reshape([product(x.shape)]).gather(0, kept)
    return x.gather(axis_of(axis, x.rank), kept)
