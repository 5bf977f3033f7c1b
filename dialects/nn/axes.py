"""Small moves of axes, which many rules share."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from ...core.index import Index, product
from ...core.shapes import Shape
from .builder import Graph, Tensor
from .movement import replace_extent


def flatten(x: Tensor) -> Tensor:
    return x.reshape([product(x.shape)])


def insert_axis(x: Tensor, axis: int) -> Tensor:
    return x.reshape((*x.shape[:axis], 1, *x.shape[axis:]))


def merge_axes(x: Tensor, axis: int) -> Tensor:
    """Joins ``axis`` and the next."""
    shape = x.shape
    return x.reshape((*shape[:axis], shape[axis] * shape[axis + 1], *shape[axis + 2 :]))


def repeat(x: Tensor, axis: int, count: int) -> Tensor:
    """Each element along ``axis``, ``count`` times in a row."""
    copies = (*x.shape[: axis + 1], count, *x.shape[axis + 1 :])
    return merge_axes(insert_axis(x, axis + 1).broadcast_to(copies), axis)


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    order = [axis for axis in range(x.rank) if axis != source]
    return x.transpose([*order[:target], source, *order[target:]])


def along(vector: Tensor, axis: int, shape: Shape) -> Tensor:
    """Repeats a vector to ``shape``, where it runs along ``axis``."""
    return vector.assume_shape([shape[axis]]).broadcast_to(shape, [axis])


def positions(graph: Graph, shape: Shape, axis: int) -> Tensor:
    """Each element's own index along ``axis``."""
    return along(graph.iota(shape[axis]), axis, shape)


def take(x: Tensor, axis: int, index: Index) -> Tensor:
    """``x[..., index, ...]``, without the axis."""
    return x.narrow(axis, index, 1).reshape((*x.shape[:axis], *x.shape[axis + 1 :]))


def split(x: Tensor, axis: int, sizes: Sequence[Index]) -> list[Tensor]:
    starts = accumulate(sizes, initial=0)
    return [x.narrow(axis, start, size) for start, size in zip(starts, sizes, strict=False)]


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return parts[0].graph.concat([insert_axis(part, axis) for part in parts], axis)


def stride(x: Tensor, axis: int, start: Index, size: Index, step: int) -> Tensor:
    steps = [step if other == axis else 1 for other in range(x.rank)]
    starts = replace_extent((0,) * x.rank, axis, start)
    return x.slice(starts, replace_extent(x.shape, axis, size), steps)


def flip(x: Tensor, axis: int) -> Tensor:
    return stride(x, axis, x.shape[axis] - 1, x.shape[axis], -1)


def pad_axis(x: Tensor, axis: int, low: Index, high: Index, fill: Tensor | float = 0) -> Tensor:
    zeros = (0,) * x.rank
    return x.pad(replace_extent(zeros, axis, low), replace_extent(zeros, axis, high), fill)
