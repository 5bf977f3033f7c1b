"""Functions along axes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ....core.dtypes import BOOL
from ....core.index import product
from ...common.syntax import require
from ..axes import flatten
from ..builder import Tensor
from ..helpers import indexing
from ..helpers.functions import widened
from ..sequential import ScanOp
from .arguments import Axes, axes_of, axis_of, by_name, dtype_from


def _reduce(x: Tensor, kind: str, axis: Axes, keepdims: bool) -> Tensor:
    require(isinstance(keepdims, int), f"keepdims must be a bool, got {keepdims!r}")
    return x.reduce(kind, axes_of(axis, x.rank), keepdims=keepdims)


def _countable(x: Tensor, dtype: Any) -> Tensor:
    return x.astype(x.graph.promotion.total(x.dtype) if dtype is None else dtype_from(dtype))


def _total(kind: str) -> Callable[..., Tensor]:
    def total(x: Tensor, axis: Axes = None, keepdims: bool = False, *, dtype: Any = None) -> Tensor:
        return _reduce(_countable(x, dtype), kind, axis, keepdims)

    return total


def _extreme(kind: str, *, of_truth: bool = False) -> Callable[..., Tensor]:
    def extreme(x: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return _reduce(x.astype(BOOL) if of_truth else x, kind, axis, keepdims)

    return extreme


def _position_of(kind: str) -> Callable[..., Tensor]:
    def position(x: Tensor, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        if axis is not None:
            return indexing.arg_extreme(kind, x, axis_of(axis, x.rank), keepdims=keepdims)
        return indexing.arg_extreme(kind, flatten(x), 0).reshape([1] * x.rank * keepdims)

    return position


def _scan(kind: str) -> Callable[..., Tensor]:
    def scan(x: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
        source = _countable(flatten(x) if axis is None else x, dtype)
        return source.emit(ScanOp, source.shape, kind=kind, axis=axis_of(axis or 0, source.rank))

    return scan


def _real(x: Tensor, dtype: Any = None) -> Tensor:
    return x.astype(x.graph.promotion.ratio(x.dtype) if dtype is None else dtype_from(dtype))


def mean(x: Tensor, axis: Axes = None, keepdims: bool = False, *, dtype: Any = None) -> Tensor:
    real = _real(x, dtype)
    total = _reduce(widened(real), "add", axis, keepdims)  # It or the count may not fit 16 bits.
    return (total / product(x.shape[a] for a in axes_of(axis, x.rank))).astype(real.dtype)


def var(x: Tensor, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
    wide = widened(real := _real(x))
    centred = wide - mean(wide, axis, keepdims=True)
    count = product(x.shape[a] for a in axes_of(axis, x.rank)) - ddof
    return (_reduce(centred * centred, "add", axis, keepdims) / count).astype(real.dtype)


def std(x: Tensor, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
    real = _real(x)
    return var(widened(real), axis, ddof=ddof, keepdims=keepdims).apply("sqrt").astype(real.dtype)


def argsort(x: Tensor, axis: int = -1, descending: bool = False) -> Tensor:
    """Equal values keep their order."""
    require(isinstance(descending, int), f"descending must be a bool, got {descending!r}")
    axis = axis_of(axis, x.rank)
    return indexing.argsort(x, axis, x.shape[axis], descending)


FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "sum": _total("add"),
    "prod": _total("mul"),
    **{name: _extreme(name[-3:]) for name in ("max", "min", "amax", "amin")},
    "any": _extreme("max", of_truth=True),
    "all": _extreme("min", of_truth=True),
    "argmax": _position_of("max"),
    "argmin": _position_of("min"),
    "cumsum": _scan("add"),
    "cumprod": _scan("mul"),
    **by_name(mean, var, std, argsort),
}
