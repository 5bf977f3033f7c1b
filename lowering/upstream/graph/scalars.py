"""The operations of ``arith`` and ``math``, as ``te`` terms."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from ....core.dtypes import BOOL, I32, I64, DType
from ....core.index import Index, floordiv, is_nonnegative, maximum, minimum, mod
from ....dialects.common import scalar
from ....dialects.te import terms
from ....dialects.te.terms import Constant, Position, Term, cast
from ....errors import UnsupportedError

Function = Callable[..., Term]


def index_of(x: Term) -> Index | None:
    """The integer as an index expression, unless it depends on data."""
    if isinstance(x, Position):
        return x.index
    return int(x.value) if isinstance(x, Constant) and x.dtype == I64 else None


def _plain(name: str) -> Function:
    return lambda *operands: terms.apply(name, *operands)


def _integer(name: str, on_indices: Callable[..., Index | None]) -> Function:
    """Arithmetic on positions stays an index expression, which the compiler can reason about."""

    def function(a: Term, b: Term) -> Term:
        x, y = index_of(a), index_of(b)
        index = None if x is None or y is None else on_indices(x, y)
        is_held = not isinstance(index, int) or abs(index) < 1 << 63
        return terms.position(index) if index is not None and is_held else a.apply(name, b)

    return function


def _if_positive(function: Callable[[Index, Index], Index]) -> Callable[..., Index | None]:
    return lambda a, b: (
        function(a, b) if b != 0 and is_nonnegative(a) and is_nonnegative(b) else None
    )


def as_unsigned(x: Term) -> Term:
    return x if x.dtype.kind != "i" else cast(x, np.dtype(f"u{x.dtype.itemsize}"))


def _unsigned(name: str) -> Function:
    return lambda a, b: cast(as_unsigned(a).apply(name, as_unsigned(b)), a.dtype)


def _is_nan(x: Term) -> Term:
    return x.apply("eq", x).apply("not")


def _ignoring_nan(name: str) -> Function:
    return lambda a, b: _is_nan(a).select(b, _is_nan(b).select(a, a.apply(name, b)))


def _floor_divide(a: Term, b: Term) -> Term:
    x, y = index_of(a), index_of(b)
    if x is not None and y is not None and y != 0 and is_nonnegative(y):
        return terms.position(floordiv(x, y))
    rest = a.apply("rem", b)
    is_rounded_up = rest.apply("eq", 0).apply("not").apply("and", _differ_in_sign(rest, b))
    return a / b - cast(is_rounded_up, a.dtype)


def _differ_in_sign(a: Term, b: Term) -> Term:
    return a.apply("lt", 0).apply("xor", b.apply("lt", 0))


def _truncate(x: Term) -> Term:
    return x.apply("lt", 0).select(x.apply("ceil"), x.apply("floor"))


def _round_away(x: Term) -> Term:
    whole = _truncate(x)
    return (x - whole).apply("abs").apply("eq", 0.5).select(x + (x - whole), x.apply("round"))


def _reciprocal(x: Term) -> Term:
    return terms.constant(1, x.dtype) / x


FUNCTIONS: dict[str, Function] = {
    **{
        x.upstream.name.partition(".")[2]: _plain(name)
        for name, x in scalar.FUNCTIONS.items()
        if x.upstream
    },
    "select": _plain("select"),
    **{f"{name}i": _plain(name) for name in ("abs", "and", "or", "xor", "shl")},
    "shrsi": _plain("shr"),
    **{f"{name}ui": _unsigned(name) for name in ("div", "max", "min", "rem", "shr")},
    "addi": _integer("add", operator.add),
    "subi": _integer("sub", operator.sub),
    "muli": _integer("mul", operator.mul),
    "divsi": _integer("div", _if_positive(floordiv)),
    "remsi": _integer("rem", _if_positive(mod)),
    "maxsi": _integer("max", maximum),
    "minsi": _integer("min", minimum),
    "floordivsi": _floor_divide,
    "maxnumf": _ignoring_nan("max"),
    "minnumf": _ignoring_nan("min"),
    "remf": _plain("rem"),
    "fma": lambda a, b, c: a * b + c,
    "fpowi": lambda a, n: a.apply("pow", cast(n, a.dtype)),
    "exp2": lambda x: terms.constant(2, x.dtype).apply("pow", x),
    "log2": lambda x: x.apply("log") / math.log(2),
    "log10": lambda x: x.apply("log") / math.log(10),
    "round": _round_away,
    "rsqrt": lambda x: _reciprocal(x.apply("sqrt")),
    "tan": lambda x: x.apply("sin") / x.apply("cos"),
    "trunc": _truncate,
}
"""By an operation's name without its dialect."""


def function_named(name: str) -> Function:
    if name not in FUNCTIONS:
        raise UnsupportedError(f"a graph has no function '{name}'")
    return FUNCTIONS[name]


SIGNED_CASTS = ("extf", "extsi", "fptosi", "index_cast", "sitofp", "truncf", "trunci")
UNSIGNED_CASTS = ("extui", "fptoui", "index_castui", "uitofp")


def convert(name: str, x: Term, dtype: DType) -> Term:
    if dtype == BOOL:
        return cast(cast(x, I64).apply("and", 1), BOOL)
    if x.dtype == BOOL and name in SIGNED_CASTS:
        return x.select(terms.constant(-1, dtype), 0)
    if name in ("fptosi", "fptoui") and dtype.itemsize < 4:  # nn saturates only at 32 bits.
        limits = np.iinfo(dtype if name == "fptosi" else f"u{dtype.itemsize}")
        x = cast(x, I32).apply("max", limits.min).apply("min", limits.max)
    elif name == "fptoui":
        x = cast(x, np.dtype(f"u{dtype.itemsize}"))
    return cast(as_unsigned(x) if name in UNSIGNED_CASTS else x, dtype)


def _compare(relation: str, a: Term, b: Term) -> Term:
    if relation in ("gt", "ge"):
        return b.apply(relation.replace("g", "l"), a)
    if relation == "ne":  # Ordered: false for a NaN.
        return a.apply("lt", b).apply("or", b.apply("lt", a))
    return a.apply(relation, b)


def compare_integers(predicate: str, a: Term, b: Term) -> Term:
    if predicate in ("eq", "ne"):
        return a.apply("eq", b) if predicate == "eq" else a.apply("eq", b).apply("not")
    if a.dtype == BOOL:
        a, b = (convert("extui" if predicate[0] == "u" else "extsi", x, I64) for x in (a, b))
    return _compare(predicate[1:], *(map(as_unsigned, (a, b)) if predicate[0] == "u" else (a, b)))


def compare_floats(predicate: str, a: Term, b: Term) -> Term:
    if predicate in ("false", "true"):
        return terms.constant(predicate == "true", BOOL)
    is_unordered = _is_nan(a).apply("or", _is_nan(b))
    if predicate in ("ord", "uno"):
        return is_unordered if predicate == "uno" else is_unordered.apply("not")
    ordered = _compare(predicate[1:], a, b)
    return ordered if predicate[0] == "o" else ordered.apply("or", is_unordered)


def conditions_of(condition: Term) -> Sequence[Index] | None:
    """Expressions that are all zero or more just where it holds, if it compares only positions."""
    if not isinstance(condition, terms.Apply):
        return None
    if condition.function == "and":
        first, second = map(conditions_of, condition.operands)
        return None if first is None or second is None else [*first, *second]
    if condition.function not in ("eq", "le", "lt"):
        return None
    a, b = map(index_of, condition.operands)
    if a is None or b is None:
        return None
    return {"eq": [b - a, a - b], "le": [b - a], "lt": [b - a - 1]}[condition.function]
