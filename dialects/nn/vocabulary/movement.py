"""Functions that move elements, or that fill a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....core.index import Index, ceildiv
from ...common.syntax import require
from .. import axes as moves
from ..builder import Operand, Tensor
from ..helpers import indexing
from ..reductions import require_reducer
from .arguments import Axes, aligned, axes_of, axis_of, by_name, common_type, dtype_from, per_axis
from .subscripts import getitem


def copy(x: Tensor) -> Tensor:
    """A tensor never changes, so it is its own copy."""
    return x


def full_like(x: Tensor, fill_value: Operand, dtype: Any = None) -> Tensor:
    return aligned(x.graph, [fill_value], x.dtype if dtype is None else dtype_from(dtype), x)[0]


def zeros_like(x: Tensor, dtype: Any = None) -> Tensor:
    return full_like(x, 0, dtype)


def ones_like(x: Tensor, dtype: Any = None) -> Tensor:
    return full_like(x, 1, dtype)


def reshape(x: Tensor, shape: Sequence[Index] | Index) -> Tensor:
    return x.reshape(shape)


def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    return x.transpose(None if axes is None else [axis_of(a, x.rank) for a in axes])


def swapaxes(x: Tensor, axis1: int, axis2: int) -> Tensor:
    a, b = axis_of(axis1, x.rank), axis_of(axis2, x.rank)
    return x.transpose([{a: b, b: a}.get(axis, axis) for axis in range(x.rank)])


def moveaxis(x: Tensor, source: int, destination: int) -> Tensor:
    return moves.move_axis(x, axis_of(source, x.rank), axis_of(destination, x.rank))


def ravel(x: Tensor) -> Tensor:
    return moves.flatten(x)


def broadcast_to(x: Tensor, shape: Sequence[Index] | Index) -> Tensor:
    return x.broadcast_to(shape if isinstance(shape, Sequence) else [shape])


def expand_dims(x: Tensor, axis: int) -> Tensor:
    return moves.insert_axis(x, axis_of(axis, x.rank + 1))


def squeeze(x: Tensor, axis: Axes = None) -> Tensor:
    gone = [a for a in axes_of(axis, x.rank) if axis is not None or x.shape[a] == 1]
    return x.reshape([extent for a, extent in enumerate(x.shape) if a not in gone])


def flip(x: Tensor, axis: Axes = None) -> Tensor:
    for each in axes_of(axis, x.rank):
        x = moves.flip(x, each)
    return x


def slice_(
    x: Tensor, start: Sequence[Index], stop: Sequence[Index], step: int | Sequence[int] = 1
) -> Tensor:
    """``x[start[0]:stop[0]:step[0], ...]``, with positive steps and no counting from the end."""
    steps = per_axis(step, x.rank)
    require(len(start) == len(stop) == len(steps) == x.rank, f"needs {x.rank} starts and stops")
    require(min(steps, default=1) > 0, "steps must be positive")
    return x.slice(
        start, [ceildiv(b - a, n) for a, b, n in zip(start, stop, steps, strict=True)], steps
    )


def pad(x: Tensor, pad_width: Any, constant_values: float = 0) -> Tensor:
    """``pad_width`` is a number, a pair (before, after), or a pair for each axis."""
    is_number = isinstance(constant_values, int | float)
    require(is_number, f"it pads with one number, got {constant_values!r}")
    widths = np.array(pad_width, object)
    require(widths.shape in ((), (2,), (1, 2), (x.rank, 2)), f"needs {x.rank} pairs of widths")
    low, high = np.broadcast_to(widths, (x.rank, 2)).T.tolist()
    return x.pad(low, high, constant_values)


def promoted(*tensors: Tensor) -> list[Tensor]:
    dtype = common_type(tensors[0].graph, *tensors)
    return [x.astype(dtype) for x in tensors]


def concatenate(arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
    return arrays[0].graph.concat(promoted(*arrays), axis_of(axis, arrays[0].rank))


def stack(arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
    return moves.stack(promoted(*arrays), axis_of(axis, arrays[0].rank + 1))


def take(x: Tensor, indices: Tensor | Sequence[int] | int, axis: int | None = None) -> Tensor:
    source = moves.flatten(x) if axis is None else x
    return getitem(source, (*[slice(None)] * axis_of(axis or 0, source.rank), indices))


def take_along_axis(x: Tensor, indices: Tensor, axis: int = -1) -> Tensor:
    require(indices.dtype.kind in "iu", "needs integer indices")
    require(indices.rank == x.rank, f"the indices need {x.rank} axes, got {indices.rank}")
    axis, graph = axis_of(axis, x.rank), x.graph
    own = (moves.positions(graph, (n, *[1] * (x.rank - 1 - a)), 0) for a, n in enumerate(x.shape))
    return x.gather(0, *(indices if a == axis else each for a, each in enumerate(own)))


def scatter(x: Tensor, indices: Tensor, updates: Tensor, kind: str = "replace") -> Tensor:
    """``x`` with ``x[indices] = updates``, or with ``kind`` add, mul, max or min, ``ufunc.at``.

    As in ``take``, a negative index counts from the end, and one out of range fails the call.
    """
    require(x.rank and indices.rank == 1, "needs an axis, and a vector of indices")
    require(indices.dtype.kind in "iu", "needs integer indices")
    if kind != "replace":
        require_reducer(kind, x.dtype)
    return indexing.scatter_nd(x, [indices], updates.reshape([*indices.shape, *x.shape[1:]]), kind)


FUNCTIONS = by_name(
    *(copy, full_like, zeros_like, ones_like),
    *(reshape, transpose, swapaxes, moveaxis, ravel, broadcast_to, expand_dims, squeeze),
    *(getitem, flip, slice_, pad, concatenate, stack, take, take_along_axis, scatter),
)
