"""Operators that choose elements by their values."""

from __future__ import annotations

import numpy as np

from ....dialects.nn import ArgsortOp, Tensor
from ....dialects.nn.movement import replace_extent
from ....dialects.syntax import require
from ....runtime.dtypes import I64
from ....runtime.index import is_nonnegative, product
from ..operands import Integers, axis_of, data_of, extent, require_rank
from ..rules import RuleTable
from .indexing import gather_elements
from .shapes import valid_shape

rule = RuleTable()


@rule("TopK", ignores=("sorted",))
def top_k(x: Tensor, k: Integers, *, axis: int, largest: int = 1) -> tuple[Tensor, Tensor]:
    """Ties go by index, and NaN is largest."""
    axis, graph = axis_of(axis, x.rank), x.graph
    (count,), size = valid_shape(graph, [extent(k, "k")]), x.shape[axis]
    require(not is_nonnegative(count - size - 1), f"k is {count}, but the axis has {size}")
    graph.assume(size - count)
    shape, order = replace_extent(x.shape, axis, count), "descending" if largest else "ascending"
    indices = graph.emit(ArgsortOp, [x], shape, I64, axis=axis, order=order)
    return gather_elements(x, indices, axis=axis), indices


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
