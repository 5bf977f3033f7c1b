"""The operators and methods of a NumPy array, for the tensors of ``nn`` and of ``te``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np

from ...errors import UnsupportedError

T = TypeVar("T", bound="ArrayMethods")


def _operator(name: str, *, swapped: bool = False) -> Callable[[T, Any], T]:
    def method(self: T, other: Any) -> T:
        if not self._takes(other):
            return NotImplemented
        return self._call(name, *((other, self) if swapped else (self, other)))

    return method


def _both_ways(name: str) -> tuple[Callable[[T, Any], T], Callable[[T, Any], T]]:
    return _operator(name), _operator(name, swapped=True)


def _method(name: str) -> Any:
    return lambda self, *args, **kwargs: self._call(name, self, *args, **kwargs)


class ArrayMethods:
    """Each is the function of ``nn.vocabulary`` that has its name."""

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _takes(self, other: object) -> bool:
        """If not, an operator leaves the work to its other operand."""
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method != "__call__" or kwargs:
            what = f" with {min(kwargs)}=" if method == "__call__" else f".{method}"
            raise UnsupportedError(f"np.{ufunc.__name__}{what} is not supported on a tensor")
        if not all(map(self._takes, inputs)):
            return NotImplemented
        return self._call(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if (name := function.__name__) in ("shape", "ndim"):
            return getattr(self, name)
        # np.linalg.matmul and np.emath.sqrt are other functions than those of the same names.
        place = function.__module__.removeprefix("numpy").removeprefix(".")
        return self._call(f"{place}.{name}" if place else name, *args, **kwargs)

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("subtract")
    __mul__, __rmul__ = _both_ways("multiply")
    __truediv__, __rtruediv__ = _both_ways("divide")
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("remainder")
    __pow__, __rpow__ = _both_ways("power")
    __matmul__, __rmatmul__ = _both_ways("matmul")
    __lshift__, __rlshift__ = _both_ways("left_shift")
    __rshift__, __rrshift__ = _both_ways("right_shift")
    __and__, __rand__ = _both_ways("bitwise_and")
    __or__, __ror__ = _both_ways("bitwise_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")

    def __neg__(self) -> Self:
        return self._call("negative", self)

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self._call("abs", self)

    def __invert__(self) -> Self:
        return self._call("invert", self)

    @property
    def T(self) -> Self:
        return self._call("transpose", self)

    def astype(self, dtype: Any) -> Self:
        return self._call("astype", self, dtype)

    def reshape(self, *shape: Any) -> Self:
        return self._call("reshape", self, shape[0] if len(shape) == 1 else shape)

    def transpose(self, *axes: Any) -> Self:
        is_listed = len(axes) == 1 and not isinstance(axes[0], int)
        return self._call("transpose", self, axes[0] if is_listed else axes or None)

    def mean(self, axis: Any = None, **kwargs: Any) -> Self:
        return self._call("mean", self, axis, **kwargs)

    sum, prod, max, min = _method("sum"), _method("prod"), _method("max"), _method("min")
    any, all, var, std = _method("any"), _method("all"), _method("var"), _method("std")
    argmax, argmin, argsort = _method("argmax"), _method("argmin"), _method("argsort")
    cumsum, cumprod, dot = _method("cumsum"), _method("cumprod"), _method("dot")
    view, copy, clip, round = _method("view"), _method("copy"), _method("clip"), _method("round")
    squeeze, swapaxes, take = _method("squeeze"), _method("swapaxes"), _method("take")
    ravel = flatten = _method("ravel")
