"""Products, and the layers of a network."""

from __future__ import annotations

from collections.abc import Sequence

from ...common.syntax import require
from ..axes import flatten, insert_axis
from ..builder import Tensor
from ..composites import SoftmaxOp
from ..helpers.functions import gelu, standardised
from .arguments import Axes, axes_of, axis_of, by_name, per_axis
from .movement import promoted


def matmul(a: Tensor, b: Tensor) -> Tensor:
    a, b = promoted(a, b)
    return a @ b


def dot(a: Tensor, b: Tensor) -> Tensor:
    require(b.rank <= 2, "the second operand has at most 2 axes: for batches, use matmul")
    return matmul(a, b) if a.rank and b.rank else a * b


def outer(a: Tensor, b: Tensor) -> Tensor:
    return insert_axis(flatten(a), 1) * flatten(b)


def conv(
    x: Tensor,
    weight: Tensor,
    strides: int | Sequence[int] = 1,
    padding: int | Sequence[int] = 0,
    dilations: int | Sequence[int] = 1,
) -> Tensor:
    """``[N, spatial..., C]`` with ``[window..., C / groups, O]``."""
    amounts = [0, *per_axis(padding, x.rank - 2), 0]
    require(
        len(amounts) == x.rank, "needs a batch axis, a channel axis and a padding for each other"
    )
    steps = (per_axis(given, x.rank - 2) for given in (strides, dilations))
    return x.pad(amounts, amounts).conv(weight, *steps)


def pool(
    x: Tensor,
    kind: str,
    window: int | Sequence[int],
    strides: int | Sequence[int] | None = None,
    dilations: int | Sequence[int] = 1,
) -> Tensor:
    """Reduces windows of ``[N, spatial..., C]`` by add, mul, max or min. By default they abut."""
    sizes = (window, window if strides is None else strides, dilations)
    return x.pool(kind, *(per_axis(given, x.rank - 2) for given in sizes))


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    return x.emit(SoftmaxOp, x.shape, axis=axis_of(axis, x.rank))


def layer_norm(x: Tensor, axis: Axes = -1, epsilon: float = 1e-5) -> Tensor:
    """With no scale or shift."""
    return standardised(x, axes_of(axis, x.rank), epsilon)


FUNCTIONS = by_name(matmul, dot, outer, conv, pool, softmax, layer_norm, gelu)
