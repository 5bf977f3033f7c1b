"""Functions of each element, with broadcasting and promotion."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from ....core.dtypes import BOOL, I64, DType, is_float, is_integer
from ...common.syntax import require
from ..builder import Graph, Operand, Tensor
from ..helpers import functions, transcendental
from ..movement import BitcastOp
from .arguments import aligned, by_name, common_type, dtype_from, graph_of

Formula = Callable[..., Tensor]
"""Takes tensors of one shape and one type."""


def _function(name: str, on_bools: str = "") -> Formula:
    return lambda x, *others: x.apply(on_bools if on_bools and x.dtype == BOOL else name, *others)


def _on_floats(formula: Formula, otherwise: Formula = lambda x: x) -> Formula:
    return lambda x: formula(x) if is_float(x.dtype) else otherwise(x)


def _never(x: Tensor) -> Tensor:
    return x.graph.full(x.shape, False, BOOL)


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.kind == "u":
        return a.apply("div", b)
    rest = a.apply("rem", b)
    is_rounded_up = ((rest < 0) ^ (b < 0)) & ~rest.apply("eq", 0)
    if not is_float(a.dtype):
        return a.apply("div", b) - is_rounded_up.astype(a.dtype)
    quotient = ((a - rest) / b).apply("round") - is_rounded_up.astype(a.dtype)
    return b.apply("eq", 0).select(a / b, quotient)


def _compare(function: str, *, swapped: bool = False) -> Formula:
    def formula(a: Tensor, b: Tensor) -> Tensor:
        a, b = (x.astype(np.dtype("uint8")) if x.dtype == BOOL else x for x in (a, b))
        return b.apply(function, a) if swapped else a.apply(function, b)

    return formula


def _logarithm(base: int) -> Formula:
    return functions.rounded_once(lambda x: x.apply("log") / math.log(base))


_IN_COMMON_TYPE: Mapping[str, Formula] = {
    "add": _function("add", "or"),
    "subtract": _function("sub"),
    "multiply": _function("mul", "and"),
    "floor_divide": _floor_divide,
    "remainder": functions.floor_mod,
    "fmod": _function("rem"),
    "maximum": _function("max"),
    "minimum": _function("min"),
    "fmax": lambda a, b: functions.is_nan(a).select(b, (a < b).select(b, a)),
    "fmin": lambda a, b: functions.is_nan(a).select(b, (b < a).select(b, a)),
    "bitwise_and": _function("and"),
    "bitwise_or": _function("or"),
    "bitwise_xor": _function("xor"),
    "left_shift": _function("shl"),
    "right_shift": _function("shr"),
    "invert": _function("not"),
    "positive": lambda x: x,
    "negative": _function("neg"),
    **dict.fromkeys(("abs", "absolute"), lambda x: x if x.dtype == BOOL else x.apply("abs")),
    "square": lambda x: x * x,
    "sign": functions.sign,
    **{name: _on_floats(_function(name)) for name in ("floor", "ceil", "round")},
    "trunc": functions.truncated,
    "isnan": _on_floats(functions.is_nan, _never),
    "isinf": _on_floats(lambda x: abs(x).apply("eq", math.inf), _never),
    "isfinite": _on_floats(lambda x: abs(x) < math.inf, lambda x: ~_never(x)),
}

_COMPARISONS: Mapping[str, Formula] = {
    "equal": _function("eq"),
    "not_equal": lambda a, b: ~a.apply("eq", b),
    "less": _compare("lt"),
    "less_equal": _compare("le"),
    "greater": _compare("lt", swapped=True),
    "greater_equal": _compare("le", swapped=True),
}

_IN_FLOATS: Mapping[str, Formula] = {
    **{x: _function(x) for x in ("sqrt", "exp", "log", "tanh", "erf", "sin", "cos", "lgamma")},
    **{
        x.__name__.replace("a", "arc", 1) if x.__name__[0] == "a" else x.__name__: x
        for x in (*transcendental.ELEMENTARY, transcendental.atan2, transcendental.hypot)
    },
    "fabs": _function("abs"),
    "rint": _function("round"),
    "exp2": lambda x: x.graph.apply("pow", 2, x),
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "logaddexp": functions.rounded_once(transcendental.log_add_exp),
    "sigmoid": transcendental.sigmoid,
}

_IN_BOOLS: Mapping[str, Formula] = {
    f"logical_{name}": _function(name) for name in ("not", "and", "or", "xor")
}


def _elementwise(formula: Formula, type_for: Callable[..., DType]) -> Callable[..., Tensor]:
    def function(*operands: Operand) -> Tensor:
        graph = graph_of(*operands)
        return formula(*aligned(graph, operands, type_for(graph, *operands)))

    return function


def _comparable_type(graph: Graph, *operands: Operand) -> DType:
    """A number that the tensor's type cannot hold still compares by its value."""
    if is_integer(dtype := common_type(graph, *operands)) and dtype.itemsize < 8:
        limits = np.iinfo(dtype)
        if any(isinstance(x, int) and not limits.min <= x <= limits.max for x in operands):
            return I64
    return dtype


def _real_type(graph: Graph, *operands: Operand) -> DType:
    reals = {graph.promotion.real(x.dtype) for x in operands if isinstance(x, Tensor)}
    has_float = any(isinstance(x, Tensor) and is_float(x.dtype) for x in operands)
    if has_float or any(isinstance(x, float) for x in operands):
        return common_type(graph, *operands)
    return graph.promotion.common(reals, [])


def _ratio_type(graph: Graph, *operands: Operand) -> DType:
    return graph.promotion.ratio(common_type(graph, *operands))


def power(base: Operand, exponent: Operand) -> Tensor:
    """A small whole power is a product, which is faster."""
    graph = graph_of(base, exponent)
    a, b = aligned(graph, [base, exponent], common_type(graph, base, exponent))
    if type(exponent) is int and 0 < exponent <= 4:
        return functions.rounded_once(lambda x: reduce(operator.mul, [x] * exponent))(a)
    return a.apply("pow", b) if is_float(a.dtype) else functions.integer_power(a, b)


def clip(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    given = [each for each in (x, min, max) if each is not None]
    graph = graph_of(*given)
    tensors = iter(aligned(graph, given, common_type(graph, *given)))
    first, low, high = next(tensors), *(None if b is None else next(tensors) for b in (min, max))
    return functions.clamp(first, low, high)


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    graph = graph_of(condition, a, b)
    tensors = [x for x in (condition, a, b) if isinstance(x, Tensor)]
    (test,) = aligned(graph, [condition], BOOL, *tensors)
    return test.select(*aligned(graph, [a, b], common_type(graph, a, b), test))


def astype(x: Tensor, dtype: Any) -> Tensor:
    return x.astype(dtype_from(dtype))


def view(x: Tensor, dtype: Any) -> Tensor:
    """The same bits. For a type of another width, the last axis grows or shrinks."""
    dtype = dtype_from(dtype)
    if dtype.itemsize != x.dtype.itemsize:
        x = _regrouped(view(x, f"u{x.dtype.itemsize}"), np.dtype(f"u{dtype.itemsize}"))
    if dtype == BOOL:
        return view(x, "uint8").astype(BOOL)
    if x.dtype == BOOL:
        x = x.astype(np.dtype("uint8"))
    if dtype != x.dtype and (is_float(dtype) or is_float(x.dtype)):
        return x.graph.emit(BitcastOp, [x], x.shape, dtype)
    return x.astype(dtype)


def _regrouped(x: Tensor, word: DType) -> Tensor:
    """The bytes of unsigned integers in words of another size, the least significant first."""
    require(x.rank, "a scalar can only be viewed as a type of its own width")
    (*outer, last), size = x.shape, x.dtype.itemsize
    if word.itemsize < size:
        count = size // word.itemsize
        shifts = (x.graph.iota(count) * (8 * word.itemsize)).astype(x.dtype)
        pieces = x.reshape((*x.shape, 1)).apply("shr", shifts).astype(word)
        return pieces.reshape((*outer, last * count))
    count = word.itemsize // size
    fits = x.graph.unify(last % count, 0) is not None
    require(fits, f"the last axis has {last} elements, which is no multiple of {count}")
    pieces = x.reshape((*outer, last // count, count))
    return reduce(operator.or_, (pieces[..., n].astype(word) << 8 * size * n for n in range(count)))


FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: _elementwise(x, common_type) for name, x in _IN_COMMON_TYPE.items()},
    **{name: _elementwise(x, _comparable_type) for name, x in _COMPARISONS.items()},
    **{name: _elementwise(x, _real_type) for name, x in _IN_FLOATS.items()},
    **{name: _elementwise(x, lambda *_: BOOL) for name, x in _IN_BOOLS.items()},
    "divide": _elementwise(_function("div"), _ratio_type),
    **by_name(power, clip, where, astype, view),
}
