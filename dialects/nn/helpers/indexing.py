"""Reads and writes at indices that are data. Every front end uses them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ....core.dtypes import BOOL, I64, is_float
from ....core.index import Index, product
from ...common.syntax import require
from ..axes import flatten, move_axis, positions
from ..builder import Tensor
from ..movement import replace_extent
from ..sequential import ArgsortOp, ScanOp, ScatterOp, overwritten
from .functions import floor_mod, is_nan, where, widened


def checked(indices: Tensor, extent: Index) -> Tensor:
    """The indices counted from the start. One that is out of range fails the call."""
    return indices.graph.iota(extent).gather(0, indices)


def from_start_only(indices: Tensor, extent: Index) -> Tensor:
    """Puts a negative index out of range, where ``nn.gather`` would count it from the end."""
    wide = indices.astype(I64)
    return where(wide < 0, wide.apply("min", wide - extent), wide)


def gather_elements(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """NumPy's ``take_along_axis``. The indices may be shorter along the other axes."""
    return x.gather(
        0, *(indices if a == axis else positions(x.graph, indices.shape, a) for a in range(x.rank))
    )


def argsort(x: Tensor, axis: int, count: Index, descending: bool = False) -> Tensor:
    shape = replace_extent(x.shape, axis, count)
    order = "descending" if descending else "ascending"
    return x.graph.emit(ArgsortOp, [x], shape, I64, axis=axis, order=order)


def arg_extreme(kind: str, x: Tensor, axis: int, *, keepdims: int = 0, last: int = 0) -> Tensor:
    """Where the first, or the last, ``max`` or ``min`` lies. As in NumPy, a NaN wins."""
    require(x.shape[axis] != 0, f"axis {axis} is empty")
    wins = x.apply("eq", x.reduce(kind, [axis], keepdims=True))
    wins = wins | is_nan(x) if is_float(x.dtype) else wins
    candidates = where(wins, positions(x.graph, x.shape, axis), 0 if last else x.shape[axis])
    return candidates.reduce("max" if last else "min", [axis], keepdims=bool(keepdims))


def _last_updates(targets: np.ndarray, places: int) -> np.ndarray:
    """``[batch, place]``: the last update that lands there, or -1."""
    last = np.full((len(targets), places + 1), -1, I64)  # The extra column takes the -1s.
    batch, update = np.indices(targets.shape)
    np.maximum.at(last, (batch, targets), update)
    return last[:, :places]


def scatter_rows(x: Tensor, targets: Tensor, updates: Tensor, kind: str) -> Tensor:
    """``x[b, targets[b, u], :] = updates[b, u, :]``. A target of -1 is nowhere.

    The kinds are those of ``nn.scatter``, and ``mean``, which counts ``x`` and rounds down.
    """
    graph, places = x.graph, x.shape[1]
    if kind == "replace" and isinstance(places, int) and (data := graph.known(targets)) is not None:
        return overwritten(x, graph.constant(_last_updates(data, places)), updates)  # It can fuse.

    def scatter(kind: str, x: Tensor, updates: Tensor) -> Tensor:
        return graph.emit(ScatterOp, [x, targets, updates], x.shape, x.dtype, kind=kind)

    is_mean, kind = kind == "mean", "add" if kind == "mean" else kind
    kind = {"add": "max", "mul": "min"}.get(kind, kind) if x.dtype == BOOL else kind
    if kind not in ("add", "mul"):
        return scatter(kind, x, updates)
    result = scatter(kind, widened(x), widened(updates))
    if not is_mean:
        return result.astype(x.dtype)
    ones = (graph.full((*y.shape[:2], 1), 1, I64) for y in (x, updates))
    counts = scatter("add", *ones).astype(result.dtype)
    result = result if is_float(x.dtype) else result - floor_mod(result, counts)
    return (result / counts).astype(x.dtype)


def scatter_into_zeros(
    rows: Tensor, targets: Tensor, count: Index, kind: str = "replace"
) -> Tensor:
    """``result[targets[i, j], :] = rows[i, j, :]``, where the result has ``count`` rows."""
    length, rest = product(targets.shape), rows.shape[targets.rank :]
    zeros = rows.graph.full((1, count, product(rest)), 0, rows.dtype)
    targets, rows = targets.reshape((1, length)), rows.reshape((1, length, product(rest)))
    return scatter_rows(zeros, targets, rows, kind).reshape((count, *rest))


def bincount(targets: Tensor, count: Index) -> Tensor:
    return scatter_into_zeros(targets.graph.full(targets.shape, 1, I64), targets, count, "add")


def numbered(mask: Tensor) -> Tensor:
    """For each element in row-major order, how many before it are true, or -1 if it is false."""
    flat = flatten(mask)
    return flat.select(flat.astype(I64).emit(ScanOp, flat.shape, kind="add", axis=0) - 1, -1)


def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int, kind: str = "replace"
) -> Tensor:
    """The inverse of ``gather_elements``."""
    last = x.rank - 1
    shortfall = [0 if a == axis else x.shape[a] - indices.shape[a] for a in range(x.rank)]
    targets = checked(indices, x.shape[axis]).pad([0] * x.rank, shortfall, -1)
    updates = updates.assume_shape(indices.shape).pad([0] * x.rank, shortfall)
    x, targets, updates = (move_axis(t, axis, last) for t in (x, targets, updates))
    batch, count = product(x.shape[:-1]), targets.shape[-1]
    result = scatter_rows(
        x.reshape((batch, x.shape[-1], 1)),
        targets.reshape((batch, count)),
        updates.reshape((batch, count, 1)),
        kind,
    )
    return move_axis(result.reshape(x.shape), last, axis)


def scatter_nd(
    x: Tensor, indices: Sequence[Tensor], updates: Tensor, kind: str = "replace"
) -> Tensor:
    """NumPy's ``x[i, j] = updates``, with indices of one shape for the leading axes."""
    depth = len(indices)
    tuples = indices[0].shape if indices else updates.shape[: updates.rank - x.rank]
    targets = x.graph.full(tuples, 0, I64)
    for index, extent in zip(indices, x.shape, strict=False):
        targets = targets * extent + checked(index, extent)
    count, width = product(tuples), product(x.shape[depth:])
    result = scatter_rows(
        x.reshape((1, product(x.shape[:depth]), width)),
        targets.reshape((1, count)),
        updates.assume_shape((*tuples, *x.shape[depth:])).reshape((1, count, width)),
        kind,
    )
    return result.reshape(x.shape)
