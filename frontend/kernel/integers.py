"""Python's integers, as values of the type ``index``.

Each has an index expression beside it, from which follow its range and its sign. An operation is
checked for overflow only where those do not rule it out.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, UnitAttr, f64, i1, i64
from xdsl.ir import SSAValue

from ...core import index as algebra
from ...core.index import Index, is_nonnegative, names_in
from ...dialects.upstream.cf import SHOW_OPERANDS
from ...errors import UnsupportedError
from ...lowering.upstream.builder import INDEX
from .code import Code, limits_of

LEAST, MOST = -(1 << 63), (1 << 63) - 1
_CHECKED = (1 << 63) - (1 << 50)
"""What a checked result stays within, so that a size can be added to it without a check."""
_LONGEST_EXPRESSION = 300
"""In characters. A proof may take time exponential in the number of minima and maxima."""
_TOO_LARGE = "a Python integer must fit in 64 bits here: to let it wrap, use np.uint64"

Integer: TypeAlias = "int | Int"


@dataclass(frozen=True)
class Int:
    code: Code
    value: SSAValue
    index: Index

    def __add__(self, other: Integer) -> Integer:
        return self if other == 0 else _arithmetic("add", self, other)

    def __sub__(self, other: Integer) -> Integer:
        return self if other == 0 else _arithmetic("sub", self, other)

    def __rsub__(self, other: int) -> Integer:
        return _arithmetic("sub", other, self)

    def __mul__(self, other: Integer) -> Integer:
        return self if other == 1 else _arithmetic("mul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Integer:
        return 0 - self

    def __floordiv__(self, other: Integer) -> Integer:
        return floor_divide(self, other)

    def __rfloordiv__(self, other: int) -> Integer:
        return floor_divide(other, self)

    def __mod__(self, other: Integer) -> Integer:
        return remainder(self, other)

    def __rmod__(self, other: int) -> Integer:
        return remainder(other, self)


def index_of(x: Integer) -> Index:
    return x if isinstance(x, int) else x.index


def limits(x: Integer) -> tuple[int, int]:
    if isinstance(x, int):
        return x, x
    low, high = limits_of(x.index) or (LEAST, MOST)
    return max(low, LEAST), min(high, MOST)


def value_of(code: Code, x: Integer) -> SSAValue:
    if isinstance(x, Int):
        return x.value
    if not LEAST <= x <= MOST:
        raise UnsupportedError(_TOO_LARGE)
    return code.pure("arith.constant", [], INDEX, value=IntegerAttr(int(x), INDEX))


def within(code: Code, value: SSAValue, low: int = LEAST, high: int = MOST) -> Integer:
    """An integer of which only the range is known."""
    low, high = max(low, LEAST), min(high, MOST)
    if low >= high:
        return low
    x = Int(code, value, code.name_for(value, low, high))
    code.scopes[code.depth_of(value)].known[x.index] = x
    return x


def between(x: Integer, least: Integer, most: Integer) -> Integer:
    """The same integer, of which the caller knows more than its arithmetic shows."""
    if isinstance(x, Int):
        x = within(code := x.code, x.value, limits(least)[0], limits(most)[1])
        code.scopes[-1].facts += [index_of(x) - index_of(least), index_of(most) - index_of(x)]
    return x


def is_size(index: Index) -> bool:
    """Whether it depends on nothing but the shapes of the arguments."""
    return all(name.kind == "symbol" for name in names_in(index))


def at_least(a: Integer, b: Integer) -> bool:
    """Whether ``a >= b`` is proven."""
    excess = index_of(a) - index_of(b)
    return excess >= 0 if isinstance(excess, int) else _code(a, b).proves(excess)


def _code(*operands: Integer) -> Code:
    return next(x.code for x in operands if isinstance(x, Int))


def _emit(name: str, *operands: Integer) -> SSAValue:
    code = _code(*operands)
    return code.pure(name, [value_of(code, x) for x in operands], INDEX)


def _exact(name: str, a: Integer, b: Integer, index: Index) -> Integer:
    if isinstance(index, int):
        return index
    if known := (code := _code(a, b)).recall(index):
        return known
    result = Int(code, _emit(name, a, b), index)
    is_long = len(str(index)) > _LONGEST_EXPRESSION
    return within(code, result.value, *limits(result)) if is_long else result


def _arithmetic(name: str, a: Integer, b: Integer) -> Integer:
    code, function = _code(a, b), getattr(operator, name)
    index, ends = (
        function(index_of(a), index_of(b)),
        [function(x, y) for x in limits(a) for y in limits(b)],
    )
    is_linear = name != "mul" or isinstance(a, int) or isinstance(b, int)
    low, high = (limits_of(index) if is_linear else None) or (min(ends), max(ends))
    low, high = max(low, min(ends)), min(high, max(ends))
    if isinstance(index, int):
        return index
    if low < LEAST or high > MOST:
        _require_small(code, code.pure(f"arith.{name}f", [_real(code, a), _real(code, b)], f64))
        low, high, is_linear = max(low, -_CHECKED), min(high, _CHECKED), False
    if is_linear or is_size(index):
        return _exact(f"arith.{name}i", a, b, index)
    return within(code, _emit(f"arith.{name}i", a, b), low, high)


def _real(code: Code, x: Integer) -> SSAValue:
    return code.pure("arith.sitofp", [code.pure("arith.index_cast", [value_of(code, x)], i64)], f64)


def _require_small(code: Code, real: SSAValue) -> None:
    limit = code.pure("arith.constant", [], f64, value=FloatAttr(float(_CHECKED - (1 << 20)), f64))
    less = IntegerAttr(arith.CMPF_COMPARISON_OPERATIONS.index("olt"), 64)
    magnitude = code.pure("math.absf", [real], f64)
    code.require(code.pure("arith.cmpf", [magnitude, limit], i1, predicate=less), _TOO_LARGE)


def truncated(code: Code, real: SSAValue) -> Integer:
    """Of a float64, which must be finite."""
    _require_small(code, real)
    whole = code.pure("arith.index_cast", [code.pure("arith.fptosi", [real], i64)], INDEX)
    return within(code, whole, -_CHECKED, _CHECKED)


def compare(a: Integer, predicate: str, b: Integer) -> SSAValue:
    code, number = _code(a, b), IntegerAttr(arith.CMPI_COMPARISON_OPERATIONS.index(predicate), 64)
    return code.pure("arith.cmpi", [value_of(code, a), value_of(code, b)], i1, predicate=number)


def require(a: Integer, predicate: str, b: Integer, message: str) -> None:
    """The error shows both integers."""
    code = _code(a, b)
    operands = [value_of(code, x) for x in (a, b)]
    if not code.recall(key := (predicate, *operands)):
        check = code.require(code.builder().compare(operands[0], predicate, operands[1]), message)
        code.scopes[-1].known[key], check.attributes[SHOW_OPERANDS] = True, UnitAttr()


def require_at_least(a: Integer, b: Integer, message: str) -> None:
    if at_least(a, b):
        return
    if isinstance(a, int) and isinstance(b, int):
        raise UnsupportedError(message)
    _code(a, b).require(compare(a, "sge", b), message)
    _code(a, b).scopes[-1].facts.append(index_of(a) - index_of(b))


def require_nonzero(x: Integer, message: str) -> None:
    if isinstance(x, int):
        require_at_least(abs(x), 1, message)
    elif not at_least(x, 1):
        x.code.require(compare(x, "ne", 0), message)


def select(code: Code, condition: SSAValue, a: Integer, b: Integer) -> SSAValue:
    return code.pure("arith.select", [condition, value_of(code, a), value_of(code, b)], INDEX)


def minimum(a: Integer, b: Integer) -> Integer:
    if at_least(a, b) or at_least(b, a):
        return b if at_least(a, b) else a
    return _exact("arith.minsi", a, b, algebra.minimum(index_of(a), index_of(b)))


def maximum(a: Integer, b: Integer) -> Integer:
    if at_least(a, b) or at_least(b, a):
        return a if at_least(a, b) else b
    return _exact("arith.maxsi", a, b, algebra.maximum(index_of(a), index_of(b)))


def floor_divide(a: Integer, b: Integer) -> Integer:
    require_nonzero(b, "an integer is divided by zero")
    if isinstance(b, int) and b > 0:
        return a if b == 1 else _exact("arith.floordivsi", a, b, index_of(a) // b)
    if isinstance(b, int):
        return -a // -b
    low, high = limits(a)
    if at_least(a, 0) and at_least(b, 0):
        return within(b.code, _emit("arith.divui", a, b), 0, high)
    most = max(limits(-a if low == LEAST else a)[1], high, -low)  # The least / -1 would not fit.
    return within(b.code, _emit("arith.floordivsi", a, b), -most, most)


def remainder(a: Integer, b: Integer) -> Integer:
    require_nonzero(b, "an integer is divided by zero")
    code, (low, high) = _code(a, b), limits(b)
    if isinstance(b, Int) and at_least(a, 0) and at_least(b, 0):
        return within(code, _emit("arith.remui", a, b), 0, high - 1)
    whole = code.pure("arith.muli", [_emit("arith.floordivsi", a, b), value_of(code, b)], INDEX)
    rest = code.pure("arith.subi", [value_of(code, a), whole], INDEX)
    if isinstance(b, int) and b > 0:
        return index if isinstance(index := index_of(a) % b, int) else Int(code, rest, index)
    return within(code, rest, 0 if at_least(b, 0) else low + 1, max(high - 1, 0))


def ceil_divide(a: Integer, b: Integer) -> Integer:
    """By a positive number."""
    return a if b == 1 else (a - 1) // b + 1


def count_of(start: Integer, stop: Integer, step: Integer) -> Integer:
    """``len(range(start, stop, step))``."""
    require_nonzero(step, "the step of a range cannot be zero")
    if at_least(step, 0):
        return maximum(ceil_divide(stop - start, step), 0)
    return maximum(-((start - stop) // step), 0)


def shift_left(a: Integer, count: Integer) -> Integer:
    require_at_least(count, 0, "a shift's count cannot be negative")
    if isinstance(count, int) and count < 63:
        return a * (1 << count)
    code, value = _code(a, count), _emit("arith.shli", a, count)
    low, high = (x << min(limits(count)[1], 64) for x in limits(a))
    result = within(code, value, min(low, 0), max(high, 0))
    if low < LEAST or high > MOST:
        back = code.pure("arith.shrsi", [value, value_of(code, count)], INDEX)
        code.require(compare(within(code, back), "eq", a), _TOO_LARGE)
    return result


def shift_right(a: Integer, count: Integer) -> Integer:
    require_at_least(count, 0, "a shift's count cannot be negative")
    if isinstance(count, int) and count < 63:
        return a // (1 << count)
    low, high = limits(a)
    return within(_code(a, count), _emit("arith.shrsi", a, count), min(low, 0), max(high, 0))


def power(base: Integer, exponent: Integer) -> Integer:
    require_at_least(exponent, 0, "the exponent of an integer cannot be negative: use a float")
    if isinstance(exponent, int) and exponent <= 4:
        return base * power(base, exponent - 1) if exponent else 1
    code = _code(base, exponent)
    _require_small(code, code.pure("math.powf", [_real(code, base), _real(code, exponent)], f64))
    operands = [code.pure("arith.index_cast", [value_of(code, x)], i64) for x in (base, exponent)]
    value = code.pure("arith.index_cast", [code.pure("math.ipowi", operands, i64)], INDEX)
    return within(code, value, 0 if is_nonnegative(index_of(base)) else -_CHECKED, _CHECKED)


def _bitwise(name: str) -> Callable[[Integer, Integer], Integer]:
    def function(a: Integer, b: Integer) -> Integer:
        ranges: Sequence[tuple[int, int]] = limits(a), limits(b)
        bits = max((~x if x < 0 else x).bit_length() for ends in ranges for x in ends)
        masks = [high for low, high in ranges if low >= 0]
        low, high = (0 if len(masks) == 2 else -(1 << bits)), (1 << bits) - 1
        if name == "and" and masks:
            low, high = 0, min(masks)
        return within(_code(a, b), _emit(f"arith.{name}i", a, b), low, high)

    return function


FUNCTIONS: dict[str, Callable[..., Integer]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": floor_divide,
    "remainder": remainder,
    "power": power,
    "left_shift": shift_left,
    "right_shift": shift_right,
    **{f"bitwise_{name}": _bitwise(name) for name in ("and", "or", "xor")},
    "negative": lambda x: -x,
    "positive": lambda x: x,
    "invert": lambda x: -1 - x,
    "absolute": lambda x: maximum(maximum(x, -x), 0),
}
"""Python's operators, by the names of NumPy's."""
