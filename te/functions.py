"""The scalar functions of an expression."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from ..core import index as indices
from ..core.dtypes import BOOL, I32, is_float
from ..dialects.common.scalar import FUNCTIONS
from ..errors import InvalidModelError
from .conditions import choice
from .expressions import (
    Expr,
    apply,
    as_dtype,
    as_expr,
    as_float,
    floor_divide,
    number,
    on_indices,
    promoted,
)


def const(value: Any, dtype: Any = None) -> Expr:
    """A number of this type: by default bool, int32 or float32."""
    if isinstance(value, Expr):
        return value.astype(dtype or value.dtype)
    if dtype is None:
        dtype = I32 if type(value) is int else as_expr(value).dtype
    return Expr(number(value, as_dtype(dtype)))


def as_condition(x: Any) -> Expr:
    if (condition := as_expr(x)).dtype != BOOL:
        raise InvalidModelError(
            f"a condition must be a bool, and {condition!r} is {condition.dtype}"
        )
    return condition


def if_then_else(condition: Any, then: Any, otherwise: Any) -> Expr:
    """Only the chosen side needs its indices in range."""
    return Expr(choice(as_condition(condition).term, *promoted(then, otherwise)))


def all(*conditions: Any) -> Expr:
    return reduce(lambda rest, x: x & rest, map(as_condition, reversed(conditions)), const(True))


def any(*conditions: Any) -> Expr:
    return reduce(lambda rest, x: x | rest, map(as_condition, reversed(conditions)), const(False))


maximum = on_indices("max", indices.maximum)
minimum = on_indices("min", indices.minimum)


def floordiv(a: Any, b: Any) -> Expr:
    return floor_divide(a, b)[0]


def floormod(a: Any, b: Any) -> Expr:
    return floor_divide(a, b)[1]


def truncdiv(a: Any, b: Any) -> Expr:
    """Rounds towards zero, as in C."""
    quotient = apply("div", a, b)
    return trunc(quotient) if is_float(quotient.dtype) else quotient


def fmod(a: Any, b: Any) -> Expr:
    """Has the sign of ``a``, as in C."""
    return apply("rem", a, b)


def _unary(function: str) -> Callable[[Any], Expr]:
    return lambda x: apply(function, x)


UNARY = {name: _unary(name) for name, x in FUNCTIONS.items() if x.c_name and x.arity == 1}
"""``exp``, ``sqrt`` and the other functions of one float, under their names in ``nn``."""


def abs(x: Any) -> Expr:
    return as_expr(x).__abs__()


def trunc(x: Any) -> Expr:
    return if_then_else(as_expr(x) < 0, apply("ceil", x), apply("floor", x))


def rsqrt(x: Any) -> Expr:
    return 1 / apply("sqrt", x)


def sigmoid(x: Any) -> Expr:
    return 1 / (1 + apply("exp", -as_float(x)))  # An integer could wrap when it is negated.


def tan(x: Any) -> Expr:
    return apply("sin", x) / apply("cos", x)


def log2(x: Any) -> Expr:
    return apply("log", x) * (1 / math.log(2))


def log10(x: Any) -> Expr:
    return apply("log", x) * (1 / math.log(10))


def isnan(x: Any) -> Expr:
    return ~apply("eq", x, x)


def isinf(x: Any) -> Expr:
    return abs(x) >= math.inf


def isfinite(x: Any) -> Expr:
    return abs(x) < math.inf
