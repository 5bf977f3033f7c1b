"""The scalar expressions that a user's expression is written in."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Collection, Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.utils.exceptions import VerifyException

from ..core import index as indices
from ..core.dtypes import BOOL, F32, I64, DType, is_float, working_type
from ..core.index import Index, is_nonnegative
from ..dialects.common.scalar import FUNCTIONS
from ..dialects.nn.vocabulary.arguments import dtype_from
from ..dialects.te import terms
from ..dialects.te.terms import Term
from ..errors import InvalidModelError
from .conditions import choice, holds


def as_dtype(given: Any) -> DType:
    try:
        return dtype_from(given)
    except VerifyException as error:
        raise InvalidModelError(str(error)) from None


def _operator(function: Callable[[Any, Any], Expr], *, swapped: bool = False) -> Any:
    def method(self: Expr, other: Any) -> Expr:
        if getattr(other, "shape", ()):  # A whole tensor knows how to meet a scalar.
            return NotImplemented
        return function(other, self) if swapped else function(self, other)

    return method


def _both_ways(function: Callable[[Any, Any], Expr]) -> tuple[Any, Any]:
    return _operator(function), _operator(function, swapped=True)


def as_expr(x: Any) -> Expr:
    """An integer is an index, and any other number is a float32 until it meets a value."""
    if isinstance(x, Expr):
        return x
    if isinstance(x, int | np.integer) and not isinstance(x, bool) and -(2**63) <= x < 2**63:
        return IndexExpr(int(x))
    if isinstance(x, bool | int | float | np.generic):
        return Expr(number(x, F32 if type(x) is float else as_dtype(np.asarray(x).dtype)))
    if hasattr(x, "_as_element"):
        return x._as_element()
    raise InvalidModelError(f"expected a number or an expression, got {x!r}")


def as_float(x: Any) -> Expr:
    """Integers and bools become float32."""
    given = as_expr(x)
    return given if is_float(given.dtype) else given.astype(F32)


def number(value: Any, dtype: DType) -> Term:
    try:
        with np.errstate(over="ignore"):
            return terms.constant(value, dtype)
    except (OverflowError, TypeError, ValueError):
        raise InvalidModelError(f"{value!r} is not a value of {dtype}") from None


def common_type(strong: Collection[DType], weak: Sequence[Any]) -> DType:
    """As in PyTorch: any float beats any integer, and numbers and indices take the others' type."""
    if floats := {dtype for dtype in strong if is_float(dtype)}:
        return reduce(np.promote_types, map(working_type, floats) if len(floats) > 1 else floats)
    if any(isinstance(x, float) for x in weak):
        return F32
    if all(dtype == BOOL for dtype in strong):
        return BOOL if all(isinstance(x, bool) for x in weak) else I64
    return reduce(np.promote_types, strong)


def promoted(*operands: Any) -> list[Term]:
    given = [x if isinstance(x, int | float) else as_expr(x) for x in operands]
    weak = [x for x in given if isinstance(x, int | float | IndexExpr)]
    strong = {x.dtype for x in given if not isinstance(x, int | float | IndexExpr)}
    dtype = common_type(strong, weak)
    return [terms.cast(x.term, dtype) if isinstance(x, Expr) else number(x, dtype) for x in given]


def apply(function: str, *operands: Any) -> Expr:
    """One of ``scalar.FUNCTIONS``. One that needs floats takes integers as float32."""
    parts, accepts = promoted(*operands), FUNCTIONS[function].accepts
    if not accepts(parts[0].dtype):
        if not accepts(F32) or accepts(I64):
            raise InvalidModelError(f"{function} is not defined on {parts[0].dtype}")
        parts = [terms.cast(x, F32) for x in parts]
    return Expr(terms.apply(function, *parts))


def on_indices(function: str, rule: Callable[[Index, Index], Index]) -> Callable[..., Expr]:
    """A function that keeps two indices an index, which the compiler can then reason about."""

    def combined(a: Any, b: Any) -> Expr:
        pair = _index_pair(a, b)
        return IndexExpr(rule(*pair)) if pair else apply(function, a, b)

    return combined


def _index_pair(a: Any, b: Any) -> tuple[Index, Index] | None:
    x, y = as_expr(a), as_expr(b)
    return (x.index, y.index) if isinstance(x, IndexExpr) and isinstance(y, IndexExpr) else None


def _comparison(function: str, rule: Callable[[Index, Index], list[Index]]) -> Callable[..., Expr]:
    def compared(a: Any, b: Any) -> Expr:
        pair = _index_pair(a, b)
        return Expr(holds(rule(*pair))) if pair else apply(function, a, b)

    return compared


def _logical(function: str) -> Callable[..., Expr]:
    def combined(a: Any, b: Any) -> Expr:
        x, y = promoted(a, b)
        if x.dtype != BOOL:
            return apply(function, a, b)
        decided = number(function == "or", BOOL)
        return Expr(choice(x, decided, y) if function == "or" else choice(x, y, decided))

    return combined


def _shift(function: str, rule: Callable[[Index, int], Index]) -> Callable[..., Expr]:
    """An index stays one, if it is shifted by a number that is far from its width."""

    def shifted(a: Any, b: Any) -> Expr:
        if (pair := _index_pair(a, b)) and isinstance(count := pair[1], int) and 0 <= count < 32:
            return IndexExpr(rule(pair[0], 1 << count))
        return apply(function, a, b)

    return shifted


def _true_divide(a: Any, b: Any) -> Expr:
    if not is_float(promoted(a, b)[0].dtype):
        raise InvalidModelError(
            f"cannot tell how to round {_brief(a)} / {_brief(b)}: for integers, "
            "write //, te.truncdiv or .astype('float32')"
        )
    return apply("div", a, b)


def _brief(x: Any) -> str:
    return repr(as_expr(x))


def floor_divide(a: Any, b: Any) -> tuple[Expr, Expr]:
    """The quotient and the remainder, as in Python."""
    if pair := _index_pair(a, b):
        if pair[1] == 0:
            raise InvalidModelError(f"cannot divide {_brief(a)} by 0")
        if is_nonnegative(pair[1]):
            return IndexExpr(indices.floordiv(*pair)), IndexExpr(indices.mod(*pair))
    x, y = promoted(a, b)
    rest = apply("rem", Expr(x), Expr(y)).term
    differs = rest.apply("lt", 0).apply("xor", y.apply("lt", 0))
    is_off = differs.apply("and", rest.apply("eq", 0).apply("not"))
    quotient = ((x - rest) / y).apply("round") if is_float(x.dtype) else x / y
    return Expr(is_off.select(quotient - 1, quotient)), Expr(is_off.select(rest + y, rest))


def power(base: Any, exponent: Any) -> Expr:
    """A small whole power is a product, which is faster and also defined on integers."""
    if type(exponent) is int and 0 < exponent <= 4:
        return reduce(_multiply, [as_expr(base)] * exponent)
    return apply("pow", base, exponent)


_multiply = on_indices("mul", lambda a, b: a * b)
_less = _comparison("lt", lambda a, b: [b - a - 1])
_less_equal = _comparison("le", lambda a, b: [b - a])
_equal = _comparison("eq", lambda a, b: [a - b, b - a])


class Expr:
    """A scalar, with Python's operators. ``&``, ``|`` and ``~`` join conditions."""

    __array_ufunc__ = None  # Or a NumPy scalar on the left would make an array of it.

    def __init__(self, term: Term) -> None:
        self.term = term

    @property
    def dtype(self) -> DType:
        return self.term.dtype

    def astype(self, dtype: Any) -> Expr:
        return Expr(terms.cast(self.term, as_dtype(dtype)))

    def view(self, dtype: Any) -> Expr:
        """The same bits, as another type of that width."""
        dtype = as_dtype(dtype)
        if dtype.itemsize != self.dtype.itemsize or BOOL in (dtype, self.dtype):
            raise InvalidModelError(f"cannot view {self!r}, which is {self.dtype}, as {dtype}")
        return Expr(terms.bitcast(self.term, dtype))

    __add__, __radd__ = _both_ways(on_indices("add", lambda a, b: a + b))
    __sub__, __rsub__ = _both_ways(on_indices("sub", lambda a, b: a - b))
    __mul__, __rmul__ = _both_ways(_multiply)
    __truediv__, __rtruediv__ = _both_ways(_true_divide)
    __floordiv__, __rfloordiv__ = _both_ways(lambda a, b: floor_divide(a, b)[0])
    __mod__, __rmod__ = _both_ways(lambda a, b: floor_divide(a, b)[1])
    __pow__, __rpow__ = _both_ways(power)
    __and__, __rand__ = _both_ways(_logical("and"))
    __or__, __ror__ = _both_ways(_logical("or"))
    __xor__, __rxor__ = _both_ways(lambda a, b: apply("xor", a, b))
    __lshift__, __rlshift__ = _both_ways(_shift("shl", operator.mul))
    __rshift__, __rrshift__ = _both_ways(_shift("shr", indices.floordiv))
    __lt__, __gt__ = _both_ways(_less)
    __le__, __ge__ = _both_ways(_less_equal)
    __eq__, __ne__ = _operator(_equal), _operator(lambda a, b: ~_equal(a, b))
    __hash__ = object.__hash__

    def __neg__(self) -> Expr:
        return apply("neg", self)

    def __abs__(self) -> Expr:
        return apply("abs", self)

    def __invert__(self) -> Expr:
        if self.dtype != BOOL:
            return apply("not", self)
        return Expr(choice(self.term, number(False, BOOL), number(True, BOOL)))

    def __bool__(self) -> bool:
        if not isinstance(self.term, terms.Constant):
            raise InvalidModelError(
                f"{self!r} is not known until the kernel runs: in place of Python's if, and, or, "
                "max and min, write te.if_then_else, te.all, te.any, te.maximum and te.minimum"
            )
        return bool(self.term.value)

    def __repr__(self) -> str:
        return show(self.term)


class IndexExpr(Expr):
    """An integer that depends on positions and symbolic dimensions alone."""

    def __init__(self, index: Index) -> None:
        super().__init__(terms.position(index))
        self.index = index

    def __neg__(self) -> Expr:
        return IndexExpr(-self.index)

    def __abs__(self) -> Expr:
        return IndexExpr(indices.maximum(self.index, -self.index))


def show_index(index: Index | str) -> str:
    """With each variable's name as the user gave it, without the number that makes it unique."""
    return re.sub(r"#\d+", "", str(index))


_SHOWN = 4
"""Levels of an expression."""

_PRECEDENCE = {"add": 0, "sub": 0, "mul": 1, "div": 1}


def show(term: Term, depth: int = _SHOWN) -> str:
    parts = [show(part, depth - 1) if depth else "..." for part in term.parts]
    match term:
        case terms.Constant():
            return str(term.value)
        case terms.Position():
            text = show_index(term.index)
            return f"({text})" if " " in text and depth < _SHOWN else text
        case terms.Load():
            picks = iter(parts)
            at = (next(picks) if isinstance(x, Term) else show_index(x) for x in term.indices)
            return f"{getattr(term.tensor, 'name', 'tensor')}[{', '.join(at)}]"
        case terms.If():
            test = " & ".join(f"({show_index(x)} >= 0)" for x in term.nonnegative)
            return test if parts == ["True", "False"] else f"if({test}, {', '.join(parts)})"
        case terms.Apply(function="add" | "sub" | "mul" | "div"):
            level = _PRECEDENCE[term.function]
            left, right = (_PRECEDENCE.get(getattr(x, "function", ""), 2) for x in term.parts)
            a, b = parts
            sign = "+-*/"[list(_PRECEDENCE).index(term.function)]
            return f"{f'({a})' if left < level else a} {sign} {f'({b})' if right <= level else b}"
        case terms.Reduce():
            axes = ", ".join(f"{show_index(name)} < {extent}" for name, extent in term.axes)
            return f"reduce({term.kind}, {axes}, {parts[0]})"
        case terms.Apply():
            return f"{term.function}({', '.join(parts)})"
        case _:
            return f"{type(term).__name__.lower()}({', '.join(parts)})"
