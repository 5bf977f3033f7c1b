"""Operators that read or write at indices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....dialects.nn import ScatterOp, Tensor
from ....dialects.nn.axes import positions
from ....dialects.syntax import require
from ....runtime.dtypes import I64, working_type
from ....runtime.index import Index, product
from ..rules import RuleTable, axis_of

rule = RuleTable()


def _from_start_only(indices: Tensor, extent: Index) -> Tensor:
    """A negative index must fail the call, where ``nn.gather`` would count from the end."""
    indices = indices.astype(I64)
    return (indices < 0).select(indices - extent, indices)


@rule("embedding")
def embedding(table: Tensor, indices: Tensor, *_: Any) -> Tensor:
    return table.gather(0, _from_start_only(indices, table.shape[0]))


@rule("embedding_dense_backward")
def embedding_backward(
    g: Tensor, indices: Tensor, rows: Index, padding_idx: Index, scale_by_frequency: bool
) -> Tensor:
    require(not scale_by_frequency, "scale_grad_by_freq is not supported")
    count, width, wide = product(indices.shape), g.shape[-1], working_type(g.dtype)
    targets = indices.astype(I64).reshape((1, count))
    targets = targets.apply("eq", padding_idx).select(-1, targets)
    zeros = g.graph.full((1, rows, width), 0, wide)
    operands = [zeros, targets, g.astype(wide).reshape((1, count, width))]
    return g.graph.emit(ScatterOp, operands, zeros.shape, wide, kind="add").reshape((rows, width))


@rule("gather")
def gather(x: Tensor, dim: int, indices: Tensor, _: bool) -> Tensor:
    require(x.rank == indices.rank > 0, "its indices must have the input's rank")
    axis = axis_of(dim, x)
    picks = [positions(x.graph, indices.shape, other) for other in range(x.rank)]
    picks[axis] = _from_start_only(indices, x.shape[axis])
    return x.gather(0, *picks)


@rule("index.Tensor", "_unsafe_index.Tensor")
def index(x: Tensor, indices: Sequence[Tensor | None]) -> Tensor:
    """As in NumPy, the axes of the indices come first unless they are neighbours."""
    picks = {axis: i for axis, i in enumerate(indices) if i is not None}
    require(all(i.dtype.kind == "i" for i in picks.values()), "a mask is not supported")
    if max(picks) - min(picks) < len(picks):
        return x.gather(min(picks), *picks.values())
    order = [*picks, *(axis for axis in range(x.rank) if axis not in picks)]
    return x.transpose(order).gather(0, *picks.values())
