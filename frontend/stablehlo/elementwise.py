"""Functions of each element, in ``stablehlo`` and ``chlo``."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import ml_dtypes
import numpy as np

from ...core.dtypes import BOOL, F32, F64, I32, I64, is_float, is_float8, is_integer
from ...dialects.common.gamma import digamma
from ...dialects.common.scalar import identity
from ...dialects.common.syntax import require
from ...dialects.interpreter import splat_value
from ...dialects.nn import Tensor
from ...dialects.nn.helpers import functions, special, transcendental
from ...dialects.nn.helpers.functions import is_nan, rounded_once, where
from ...dialects.nn.vocabulary.arithmetic import view
from .node import Node, Rules

rule = Rules()


def _bits(x: Tensor, kind: str) -> Tensor:
    return view(x, f"{kind}{x.dtype.itemsize}")


def _width(x: Tensor) -> int:
    return 8 * x.dtype.itemsize


def _function(name: str, on_bools: str = "") -> Callable[..., Tensor]:
    return lambda x, *others: x.apply(on_bools if on_bools and x.dtype == BOOL else name, *others)


def _extreme(kind: str, a: Tensor, b: Tensor) -> Tensor:
    """JAX starts a softmax's maximum from -inf, which would hide the softmax."""
    for x, other in ((a, b), (b, a)):
        if x.shape == other.shape and splat_value(other.value) == identity(kind, x.dtype):
            return x
    return a.apply(kind, b)


def _divide(function: str, a: Tensor, b: Tensor) -> Tensor:
    """As in XLA, an integer over 0 is all ones, and leaves itself as the remainder."""
    result = a.apply(function, b)
    if is_float(a.dtype) or splat_value(b.value):
        return result
    return where(b.apply("eq", 0), ~(a * 0) if function == "div" else a, result)


def _shift_right(kind: str, a: Tensor, b: Tensor) -> Tensor:
    return _bits(a, kind).apply("shr", _bits(b, kind)).astype(a.dtype)


def _population(x: Tensor) -> Tensor:
    counts = _bits(x, "u")
    for step in (1 << n for n in range(_width(x).bit_length() - 1)):
        mask = ((1 << _width(x)) - 1) // ((1 << step) + 1)
        counts = (counts & mask) + (counts.apply("shr", step) & mask)
    return counts.astype(x.dtype)


def _leading_zeros(x: Tensor) -> Tensor:
    smeared = _bits(x, "u")
    for step in (1 << n for n in range(_width(x).bit_length() - 1)):
        smeared |= smeared.apply("shr", step)
    return _population(~smeared).astype(x.dtype)


def _round_away(x: Tensor) -> Tensor:
    whole = functions.truncated(x)
    return where(abs(x - whole) >= 0.5, whole + functions.sign(x), whole)


def _cube_root(x: Tensor) -> Tensor:
    return functions.sign(x) * abs(x).astype(F64).apply("pow", 1 / 3).astype(x.dtype)


def _next_after(a: Tensor, b: Tensor) -> Tensor:
    bits, sign = _bits(a, "i"), -(1 << _width(a) - 1)
    stepped = where((a < b) ^ (bits < 0), bits + 1, bits - 1)
    stepped = view(where(a.apply("eq", 0), (_bits(b, "i") & sign) | 1, stepped), a.dtype)
    return where(is_nan(a) | is_nan(b), math.nan, where(a.apply("eq", b), b, stepped))


def total_order(x: Tensor) -> Tensor:
    """Integers that are ordered as the floats are, from -NaN through -0 and 0 to NaN."""
    bits = _bits(x, "i")
    return where(bits < 0, bits ^ (1 << _width(x) - 1) - 1, bits)


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{x: _function(x) for x in ("abs", "ceil", "floor", "log", "not", "sqrt", "tanh", "xor")},
    **{f"chlo.{x.__name__}": x for x in transcendental.ELEMENTARY},
    "add": _function("add", "or"),
    "atan2": transcendental.atan2,
    "cbrt": _cube_root,
    "clamp": lambda low, x, high: functions.clamp(x, low, high),
    "cosine": _function("cos"),
    "count_leading_zeros": _leading_zeros,
    "divide": partial(_divide, "div"),
    "exponential": _function("exp"),
    "exponential_minus_one": transcendental.expm1,
    "imag": lambda x: x.graph.full(x.shape, 0, x.dtype),
    "is_finite": lambda x: abs(x) < math.inf,
    "log_plus_one": transcendental.log1p,
    "logistic": rounded_once(transcendental.sigmoid),
    "maximum": partial(_extreme, "max"),
    "minimum": partial(_extreme, "min"),
    "multiply": _function("mul", "and"),
    "negate": _function("neg"),
    "or": _function("or"),
    "popcnt": _population,
    "power": lambda a, b: a.apply("pow", b) if is_float(a.dtype) else functions.integer_power(a, b),
    "real": lambda x: x,
    "remainder": partial(_divide, "rem"),
    "round_nearest_afz": rounded_once(_round_away),
    "round_nearest_even": _function("round"),
    "rsqrt": rounded_once(lambda x: 1 / x.apply("sqrt")),
    "select": where,
    "shift_left": _function("shl"),
    "shift_right_arithmetic": partial(_shift_right, "i"),
    "shift_right_logical": partial(_shift_right, "u"),
    "sign": functions.sign,
    "sine": _function("sin"),
    "subtract": _function("sub"),
    **dict.fromkeys(("tan", "@mhlo.tan"), transcendental.tan),
    **dict.fromkeys(("chlo.erf", "@mhlo.erf"), _function("erf")),
    "chlo.digamma": digamma,
    "chlo.erf_inv": special.erfinv,
    "chlo.erfc": special.erfc,
    "chlo.is_inf": lambda x: abs(x).apply("eq", math.inf),
    "chlo.is_neg_inf": lambda x: x.apply("eq", -math.inf),
    "chlo.is_pos_inf": lambda x: x.apply("eq", math.inf),
    "chlo.lgamma": _function("lgamma"),
    "chlo.next_after": _next_after,
    "chlo.square": lambda x: x * x,
}


def _on_operands(function: Callable[..., Tensor], node: Node, *operands: Tensor) -> Tensor:
    if is_float8(dtype := operands[-1].dtype) and function not in (where, _next_after):
        result = function(*(x.astype(F32) for x in operands))
        return result.astype(dtype) if result.dtype == F32 else result
    return function(*operands)


rule.update({name: partial(_on_operands, function) for name, function in _FUNCTIONS.items()})


@rule("and")
def and_(node: Node, a: Tensor, b: Tensor) -> Tensor:
    """JAX's floor division of extents has a test that is false whatever its other half is."""
    is_flag = a.dtype == BOOL and not (a.rank or b.rank)
    is_false = is_flag and any(node.graph.fixed(x) == [False] for x in (a, b))
    return node.graph.full((), False, BOOL) if is_false else a & b


@rule("compare")
def compare(node: Node, a: Tensor, b: Tensor) -> Tensor:
    a, b = (comparable(x, node.get("compare_type")) for x in (a, b))
    match direction := node.get("comparison_direction"):
        case "EQ" | "NE":
            return a.apply("eq", b) if direction == "EQ" else ~a.apply("eq", b)
        case "LT" | "LE":
            return a.apply(direction.lower(), b)
    return b.apply("lt" if direction == "GT" else "le", a)


def comparable(x: Tensor, compare_type: str | None) -> Tensor:
    if compare_type == "TOTALORDER" and is_float(x.dtype):
        return total_order(x)
    return x.astype(I32) if x.dtype == BOOL else x.astype(F32) if is_float8(x.dtype) else x


@rule("convert")
def convert(node: Node, x: Tensor) -> Tensor:
    if is_float(x.dtype) and is_integer(node.dtype) and node.dtype.itemsize < 4:
        limits = np.iinfo(node.dtype)  # XLA saturates, where nn would wrap.
        x = functions.clamp(x.astype(I32), limits.min, limits.max)
    return x.astype(node.dtype)


@rule("bitcast_convert")
def bitcast_convert(node: Node, x: Tensor) -> Tensor:
    require((x.dtype == BOOL) == (node.dtype == BOOL), "a bool cannot be read as another type")
    if node.dtype.itemsize < x.dtype.itemsize:
        return view(x.reshape((*x.shape, 1)), node.dtype)
    y = view(x, node.dtype)
    return y.reshape(x.shape[:-1]) if node.dtype.itemsize > x.dtype.itemsize else y


@rule("reduce_precision")
def reduce_precision(node: Node, x: Tensor) -> Tensor:
    """Rounds the mantissa to even. What the exponent cannot hold becomes infinite or zero."""
    own, exponent, y = ml_dtypes.finfo(x.dtype), node.get("exponent_bits"), x
    if (dropped := own.nmant - node.get("mantissa_bits")) > 0:
        bits = _bits(x, "i").astype(I64)
        bits += (bits.apply("shr", dropped) & 1) + ((1 << dropped - 1) - 1)
        y = view((bits & -(1 << dropped)).astype(_bits(x, "i").dtype), x.dtype)
    if exponent < own.nexp:
        bias = (1 << exponent - 1) - 1
        y = where(abs(y) >= 2.0 ** (bias + 1), y * math.inf, y)
        y = where(abs(y) < 2.0 ** (1 - bias), y * 0, y)
    return where(is_nan(x), x, y)
