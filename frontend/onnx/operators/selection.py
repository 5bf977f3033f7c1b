"""Operators that choose elements by their values."""

from __future__ import annotations

from ....core.index import is_nonnegative
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import flatten
from ....dialects.nn.helpers.indexing import argsort, gather_elements
from ... import selection
from ..operands import Integers, axis_of, require_rank
from ..rules import RuleTable
from ..sizes import size

rule = RuleTable()


@rule("TopK", ignores=("sorted",))
def top_k(x: Tensor, k: Integers, *, axis: int, largest: int = 1) -> tuple[Tensor, Tensor]:
    """Ties go by index, and NaN is largest."""
    axis = axis_of(axis, x.rank)
    count, extent = size(x.graph, k, "k"), x.shape[axis]
    require(not is_nonnegative(count - extent - 1), f"k is {count}, but the axis has {extent}")
    x.graph.assume(extent - count)
    indices = argsort(x, axis, count, descending=bool(largest))
    return gather_elements(x, indices, axis), indices


rule("NonZero")(selection.nonzero)


@rule("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    require_rank(condition, "the condition", 1)
    x, axis = _flat_or_along(x, axis)
    return x.gather(axis, selection.true_positions(condition))


def _flat_or_along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (flatten(x), 0) if axis is None else (x, axis_of(axis, x.rank))


@rule("Unique")
def unique(x: Tensor, *, sorted: int, axis: int | None = None) -> tuple[Tensor, ...]:
    return selection.unique(*_flat_or_along(x, axis), is_sorted=bool(sorted))
