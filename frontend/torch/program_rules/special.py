"""Operators that ``torch.compile`` leaves to PyTorch's own kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....core.dtypes import F64, I64
from ....core.index import Index, product
from ....dialects.nn import Tensor
from ....dialects.nn.axes import flatten, positions
from ....dialects.nn.helpers.determinant import determinant
from ....dialects.nn.helpers.functions import widened
from ....dialects.nn.helpers.indexing import bincount
from ....errors import UnsupportedError
from ..rules import RuleTable, tensor_of

rule = RuleTable()

_LARGEST_MATRIX = 256
"""Each step of its elimination is unrolled."""
_TAIL, _TERMS = 3, 24
"""Past there ``1 - erf`` loses its digits, and so many terms of a continued fraction have all."""


@rule("lamina::as_strided")
def as_strided(
    x: Tensor, sizes: Sequence[Index], strides: Sequence[Index], offset: Index | None
) -> Tensor:
    """Of a tensor that is contiguous, and starts its storage."""
    places = x.graph.full(sizes, offset or 0, I64)
    for axis, stride in enumerate(strides):
        places += positions(x.graph, tuple(sizes), axis) * stride
    return flatten(x).gather(0, places)


def _determinant(x: Tensor) -> Tensor:
    if not isinstance(size := x.shape[-1], int) or size > _LARGEST_MATRIX:
        raise UnsupportedError(f"its matrices must have a fixed size of at most {_LARGEST_MATRIX}")
    return determinant(x, size)


@rule("det", "linalg_det")
def det(x: Tensor) -> Tensor:
    return _determinant(widened(x))


@rule("logdet")
def logdet(x: Tensor) -> Tensor:
    return _determinant(x.astype(F64)).apply("log")


@rule("erfc")
def erfc(x: Tensor) -> Tensor:
    x = x.astype(F64)
    fraction = far = x.apply("max", _TAIL)
    for term in range(_TERMS, 0, -1):
        fraction = far + term / 2 / fraction
    tail = (-far * far).apply("exp") / (fraction * math.sqrt(math.pi))
    return (x > _TAIL).select(tail, 1 - x.apply("erf"))


@rule("histc")
def histc(x: Tensor, bins: int, least: float, most: float) -> Tensor:
    """Equal bounds stand for those of the data."""
    graph, x = x.graph, widened(x).reshape((1, product(x.shape)))
    low, high = (tensor_of(graph, bound, x.dtype) for bound in (least, most))
    if least == most:
        low, high = (x.reduce(kind, [0, 1]) for kind in ("min", "max"))
        margin = low.apply("eq", high).astype(x.dtype)
        low, high = low - margin, high + margin
    places = ((x - low) * bins / (high - low)).astype(I64).apply("min", bins - 1)
    return bincount(((x >= low) & (x <= high)).select(places, -1), bins)
