"""The scalar functions that ``nn`` and ``te`` share: one row each, and the casts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from math import erf, inf, pi, sqrt
from typing import Any

import ml_dtypes
import numpy as np
from xdsl.dialects import arith, math
from xdsl.ir import Operation

from ...core.dtypes import BOOL, F64, I32, I64, DType, is_float, is_float8, is_integer, working_type
from .derivatives import Partial, of_abs, of_base, of_exponent, of_factor, unless_unused
from .gamma import digamma, lgamma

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


@dataclass(frozen=True)
class ScalarFunction:
    """A function of operands of one type, which gives that type or, as a predicate, a bool."""

    summary: str
    numpy: Callable[..., Any]
    """Its meaning, which the interpreter runs."""
    upstream: type[Operation] | None = None
    """MLIR's operation for floats."""
    c_name: str = ""
    """In C's maths library, for a function of floats alone. The back ends call that."""
    partials: tuple[Partial, ...] = ()
    """One for each operand, or none if it is constant between its jumps."""
    _: KW_ONLY
    arity: int = 1
    accepts: Callable[[DType], bool] = _is_real
    is_predicate: bool = False
    cost: int = 1
    """Roughly how many vector instructions it takes."""
    has_finite_slope: bool = False
    """Where its operands are finite. Then its partials leave ``unless_unused`` out, and get it
    only where a select may have discarded the result."""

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


def _transcendental(
    summary: str,
    numpy: Callable[..., Any],
    upstream: type[Operation] | None,
    c_name: str,
    *partials: Partial,
    cost: int = 20,
    has_finite_slope: bool = False,
) -> ScalarFunction:
    """Its meaning is computed in float64, so that the reference is rounded once."""
    return ScalarFunction(
        summary,
        lambda *operands: numpy(*(x.astype(F64) for x in operands)),
        upstream,
        c_name,
        partials,
        arity=len(partials),
        cost=cost,
        has_finite_slope=has_finite_slope,
    )


_unary = partial(ScalarFunction, accepts=_is_number)
_binary = partial(ScalarFunction, arity=2, accepts=_is_number)
_bitwise = partial(ScalarFunction, arity=2, accepts=_is_bits)
_shift = partial(ScalarFunction, arity=2, accepts=is_integer, cost=2)
_predicate = partial(_binary, is_predicate=True)

FUNCTIONS: dict[str, ScalarFunction] = {
    "neg": _unary("-x.", np.negative, arith.NegfOp, partials=(lambda g, y, x: -g,)),
    "abs": _unary("The magnitude of x.", np.abs, math.AbsFOp, partials=(of_abs,)),
    "not": ScalarFunction("Every bit inverted.", np.invert, accepts=_is_bits),
    "sqrt": ScalarFunction(
        "The square root.",
        np.sqrt,
        math.SqrtOp,
        "sqrt",
        (lambda g, y, x: unless_unused(g, g * 0.5 / y),),
        cost=6,
    ),
    "floor": ScalarFunction("Rounds down.", np.floor, math.FloorOp, "floor"),
    "ceil": ScalarFunction("Rounds up.", np.ceil, math.CeilOp, "ceil"),
    "round": ScalarFunction(
        "Rounds to the nearest integer, and halves to even.", np.rint, math.RoundEvenOp, "rint"
    ),
    "exp": _transcendental(
        "e to the power x.", np.exp, math.ExpOp, "exp", lambda g, y, x: unless_unused(g, g * y)
    ),
    "log": _transcendental(
        "The natural logarithm.", np.log, math.LogOp, "log", lambda g, y, x: unless_unused(g, g / x)
    ),
    "tanh": _transcendental(
        "The hyperbolic tangent.",
        np.tanh,
        math.TanhOp,
        "tanh",
        lambda g, y, x: g * (1 - y * y),
        has_finite_slope=True,
    ),
    "erf": _transcendental(
        "The error function.",
        np.vectorize(erf, [F64]),
        math.ErfOp,
        "erf",
        lambda g, y, x: g * (2 / sqrt(pi)) * (-(x * x)).apply("exp"),
        has_finite_slope=True,
    ),
    "sin": _transcendental(
        "The sine.",
        np.sin,
        math.SinOp,
        "sin",
        lambda g, y, x: g * x.apply("cos"),
        has_finite_slope=True,
    ),
    "cos": _transcendental(
        "The cosine.",
        np.cos,
        math.CosOp,
        "cos",
        lambda g, y, x: -g * x.apply("sin"),
        has_finite_slope=True,
    ),
    "lgamma": _transcendental(
        "The logarithm of the magnitude of the gamma function.",
        lgamma,
        None,
        "lgamma",
        lambda g, y, x: unless_unused(g, g * digamma(x)),
        cost=200,
    ),
    "add": _binary(
        "a + b. Integers wrap.", np.add, arith.AddfOp, partials=(lambda g, y, a, b: g,) * 2
    ),
    "sub": _binary(
        "a - b. Integers wrap.",
        np.subtract,
        arith.SubfOp,
        partials=(lambda g, y, a, b: g, lambda g, y, a, b: -g),
    ),
    "mul": _binary(
        "a * b. Integers wrap.",
        np.multiply,
        arith.MulfOp,
        partials=(of_factor, lambda g, y, a, b: of_factor(g, y, b, a)),
        has_finite_slope=True,
    ),
    "div": _binary(
        "a / b. Integers round towards zero, and give 0 when b is 0.",
        _divide,
        arith.DivfOp,
        partials=(
            lambda g, y, a, b: unless_unused(g, g / b),
            lambda g, y, a, b: unless_unused(g, -g * y / b),
        ),
        cost=6,
    ),
    "rem": _binary(
        "The remainder, with the sign of a. Integers give 0 when b is 0.",
        np.fmod,
        partials=(lambda g, y, a, b: g, lambda g, y, a, b: g * ((y - a) / b).apply("round")),
        cost=200,
        has_finite_slope=True,
    ),
    "pow": _transcendental(
        "a to the power b.", np.power, math.PowFOp, "pow", of_base, of_exponent, cost=200
    ),
    # A tie goes to b. Neither reads a, so a ReLU keeps only its result for the backward pass.
    "max": _binary(
        "The larger operand, or NaN if either is.",
        _maximum,
        arith.MaximumfOp,
        partials=(
            lambda g, y, a, b: y.apply("le", b).select(0, g),
            lambda g, y, a, b: y.apply("le", b).select(g, 0),
        ),
        accepts=_is_ordered,
    ),
    "min": _binary(
        "The smaller operand, or NaN if either is.",
        _minimum,
        arith.MinimumfOp,
        partials=(
            lambda g, y, a, b: b.apply("le", y).select(0, g),
            lambda g, y, a, b: b.apply("le", y).select(g, 0),
        ),
        accepts=_is_ordered,
    ),
    "and": _bitwise("Bitwise and.", np.bitwise_and),
    "or": _bitwise("Bitwise or.", np.bitwise_or),
    "xor": _bitwise("Bitwise exclusive or.", np.bitwise_xor),
    "shl": _shift(
        "a shifted left by b bits. A negative b, or one of the width or more, gives 0.",
        np.left_shift,
    ),
    "shr": _shift(
        "a shifted right by b bits, filled with its sign. A negative b, or one of the width or "
        "more, leaves only that fill.",
        np.right_shift,
    ),
    "eq": _predicate("a == b.", np.equal, accepts=lambda dtype: True),
    "lt": _predicate("a < b.", np.less),
    "le": _predicate("a <= b.", np.less_equal),
}
"""Each is an operation of ``nn``, under its name."""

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
    return np.array(-inf if reducer == "max" else inf, dtype)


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
