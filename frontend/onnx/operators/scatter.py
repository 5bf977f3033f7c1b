"""Operators that write at indices."""

from __future__ import annotations

import numpy as np

from ....dialects.nn import ScatterOp, Tensor
from ....dialects.nn.axes import along, move_axis, positions, take
from ....dialects.nn.sequential import overwritten
from ....dialects.syntax import require
from ....runtime.dtypes import BOOL, I64, is_float
from ....runtime.index import Index, product
from ....runtime.shapes import format_shape
from ..operands import axis_of, fixed, known, require_choice, require_rank
from ..rules import RuleTable, widened
from .arithmetic import mod, where

rule = RuleTable()


def _checked(indices: Tensor, extent: Index) -> Tensor:
    """The indices counted from the start. One that is out of range fails the call."""
    return indices.graph.iota(extent).gather(0, indices)


def _last_updates(targets: np.ndarray, places: int) -> np.ndarray:
    """``[batch, place]``: the last update that lands there, or -1."""
    last = np.full((len(targets), places + 1), -1, I64)  # The extra column takes the -1s.
    batch, update = np.indices(targets.shape)
    np.maximum.at(last, (batch, targets), update)
    return last[:, :places]


def _scatter(x: Tensor, targets: Tensor, updates: Tensor, reduction: str) -> Tensor:
    """``x[b, targets[b, u], :] = updates[b, u, :]``. A target of -1 is nowhere."""
    require_choice("reduction", reduction, ("none", "add", "mul", "max", "min", "mean"))
    graph, places = x.graph, x.shape[1]
    if reduction == "none" and isinstance(places, int) and (data := known(targets)) is not None:
        return overwritten(x, graph.constant(_last_updates(data, places)), updates)  # It can fuse.

    def scatter(kind: str, x: Tensor, updates: Tensor) -> Tensor:
        return graph.emit(ScatterOp, [x, targets, updates], x.shape, x.dtype, kind=kind)

    kind = {"none": "replace", "mean": "add"}.get(reduction, reduction)
    kind = {"add": "max", "mul": "min"}.get(kind, kind) if x.dtype == BOOL else kind
    if kind not in ("add", "mul"):
        return scatter(kind, x, updates)
    result = scatter(kind, widened(x), widened(updates))
    if reduction != "mean":
        return result.astype(x.dtype)
    ones = (graph.full((*y.shape[:2], 1), 1, I64) for y in (x, updates))
    counts = scatter("add", *ones).astype(result.dtype)
    result = result if is_float(x.dtype) else result - mod(result, counts, fmod=0)
    return (result / counts).astype(x.dtype)


@rule("ScatterElements", "Scatter")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none"
) -> Tensor:
    require_rank(indices, "the indices", x.rank)
    axis, last = axis_of(axis, x.rank), x.rank - 1
    shortfall = [0 if a == axis else x.shape[a] - indices.shape[a] for a in range(x.rank)]
    targets = _checked(indices, x.shape[axis]).pad([0] * x.rank, shortfall, -1)
    updates = updates.assume_shape(indices.shape).pad([0] * x.rank, shortfall)
    x, targets, updates = (move_axis(t, axis, last) for t in (x, targets, updates))
    batch, count = product(x.shape[:-1]), targets.shape[-1]
    result = _scatter(
        x.reshape((batch, x.shape[-1], 1)),
        targets.reshape((batch, count)),
        updates.reshape((batch, count, 1)),
        reduction,
    )
    return move_axis(result.reshape(x.shape), last, axis)


@rule("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    require_rank(indices, "the indices", 1, or_more=True)
    depth, tuples = fixed(indices.shape[-1], "the indices' last extent"), indices.shape[:-1]
    failure = f"cannot index {format_shape(x.shape)} by {format_shape(indices.shape)}"
    require(depth <= x.rank, failure)
    targets = x.graph.full(tuples, 0, I64)
    for axis, extent in enumerate(x.shape[:depth]):
        targets = targets * extent + _checked(take(indices, indices.rank - 1, axis), extent)
    count, width = product(tuples), product(x.shape[depth:])
    result = _scatter(
        x.reshape((1, product(x.shape[:depth]), width)),
        targets.reshape((1, count)),
        updates.assume_shape((*tuples, *x.shape[depth:])).reshape((1, count, width)),
        reduction,
    )
    return result.reshape(x.shape)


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
        starts = starts if mode == "circular" else _checked(starts, shape[axis] - length + 1)
        offsets = offsets - along(starts, 0, shape)
    if mode == "circular":
        offsets = mod(offsets, graph.full((), shape[axis], I64), fmod=0)
    is_new = (offsets >= 0) & (offsets < length)
    sources = where(is_new, offsets + shape[axis], positions(graph, shape, axis))
    outer = (positions(graph, shape, a) for a in range(axis))
    return graph.concat([cache, update], axis).gather(0, *outer, sources)
