"""The scalar functions that ``nn`` and ``te`` share: their types and their meaning."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from ...core.dtypes import BOOL, F64, I32, I64, DType, is_float, is_float8, is_integer, working_type

Kinds = Callable[[DType], bool]

DROPPED_BITS = (1 << 29) - 1
"""Those of a float64's mantissa that a float32 lacks."""


def _is_ordered(dtype: DType) -> bool:
    return not is_float8(dtype)


def _is_number(dtype: DType) -> bool:
    return _is_ordered(dtype) and dtype != BOOL


def _is_real(dtype: DType) -> bool:
    return _is_ordered(dtype) and is_float(dtype)


def _is_bits(dtype: DType) -> bool:
    return not is_float(dtype)


def _is_any(dtype: DType) -> bool:
    return True


@dataclass(frozen=True)
class ScalarFunction:
    """A function of operands of one type, which gives that type or, as a predicate, a bool."""

    arity: int
    accepts: Kinds
    numpy: Callable[..., Any]
    is_predicate: bool = False

    def __call__(self, *operands: np.ndarray) -> np.ndarray:
        dtype = operands[0].dtype
        with np.errstate(all="ignore"):
            result = self.numpy(*(x.astype(working_type(dtype), copy=False) for x in operands))
            return np.asarray(result).astype(BOOL if self.is_predicate else dtype, copy=False)


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Integers round towards zero, and give zero when divided by zero."""
    return a / b if is_float(a.dtype) else (a - np.fmod(a, b)) // b


def _maximum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where((a < b) | (b != b), b, a)


def _minimum(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where((b < a) | (b != b), b, a)


def _precisely(function: Callable[..., Any]) -> Callable[..., Any]:
    """In float64, so that the reference is rounded once."""
    return lambda *operands: function(*(x.astype(F64) for x in operands))


FUNCTIONS: dict[str, ScalarFunction] = {
    "neg": ScalarFunction(1, _is_number, np.negative),
    "abs": ScalarFunction(1, _is_number, np.abs),
    "not": ScalarFunction(1, _is_bits, np.invert),
    "sqrt": ScalarFunction(1, _is_real, np.sqrt),
    "floor": ScalarFunction(1, _is_real, np.floor),
    "ceil": ScalarFunction(1, _is_real, np.ceil),
    "round": ScalarFunction(1, _is_real, np.rint),
    "exp": ScalarFunction(1, _is_real, _precisely(np.exp)),
    "log": ScalarFunction(1, _is_real, _precisely(np.log)),
    "tanh": ScalarFunction(1, _is_real, _precisely(np.tanh)),
    "erf": ScalarFunction(1, _is_real, _precisely(np.vectorize(math.erf, [F64]))),
    "sin": ScalarFunction(1, _is_real, _precisely(np.sin)),
    "cos": ScalarFunction(1, _is_real, _precisely(np.cos)),
    "add": ScalarFunction(2, _is_number, np.add),
    "sub": ScalarFunction(2, _is_number, np.subtract),
    "mul": ScalarFunction(2, _is_number, np.multiply),
    "div": ScalarFunction(2, _is_number, _divide),
    "rem": ScalarFunction(2, _is_number, np.fmod),
    "pow": ScalarFunction(2, _is_real, _precisely(np.power)),
    "max": ScalarFunction(2, _is_ordered, _maximum),
    "min": ScalarFunction(2, _is_ordered, _minimum),
    "and": ScalarFunction(2, _is_bits, np.bitwise_and),
    "or": ScalarFunction(2, _is_bits, np.bitwise_or),
    "xor": ScalarFunction(2, _is_bits, np.bitwise_xor),
    "eq": ScalarFunction(2, _is_any, np.equal, is_predicate=True),
    "lt": ScalarFunction(2, _is_number, np.less, is_predicate=True),
    "le": ScalarFunction(2, _is_number, np.less_equal, is_predicate=True),
}

REDUCERS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}
"""The functions that can reduce an axis."""


def identity(reducer: str, dtype: DType) -> np.ndarray:
    """What a reduction over nothing gives."""
    if reducer in ("add", "mul"):
        return np.array(reducer == "mul", dtype)
    if is_integer(dtype):
        limits = ml_dtypes.iinfo(dtype)
        return np.array(limits.min if reducer == "max" else limits.max, dtype)
    if dtype == BOOL:
        return np.array(reducer == "min")
    return np.array(-math.inf if reducer == "max" else math.inf, dtype)


def saturating_type(dtype: DType) -> DType:
    """A float becomes an integer by saturating at this type's limits, and then wrapping."""
    return I32 if dtype.itemsize < 4 else dtype


def round_to_odd(x: np.ndarray) -> np.ndarray:
    """Cuts a float64 to float32's precision, and sets the last bit if that was inexact.

    Rounding the result to a narrower type is then the same as rounding ``x``.
    """
    bits = x.view(I64)
    return np.asarray((bits | (bits & DROPPED_BITS) + DROPPED_BITS) & ~DROPPED_BITS).view(F64)


def cast(x: np.ndarray, dtype: DType) -> np.ndarray:
    """Floats round towards zero to integers, and NaN becomes 0. Integers wrap."""
    with np.errstate(all="ignore"):
        x = x.astype(working_type(x.dtype), copy=False)
        if x.dtype == F64 and is_float8(dtype):
            x = round_to_odd(x)
        if is_float(x.dtype) and is_integer(dtype):
            wide = saturating_type(dtype)
            limits = np.iinfo(wide)
            inside = np.where(x != x, 0, x).astype(wide)
            inside = np.where(x <= float(limits.min), wide.type(limits.min), inside)
            x = np.where(x >= float(limits.max), wide.type(limits.max), inside)
        return x.astype(working_type(dtype), copy=False).astype(dtype, copy=False)
