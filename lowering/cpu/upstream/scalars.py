"""The operations of ``arith`` and ``math``, on scalars and vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects import arith, math
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr
from xdsl.ir import Operation

from ....core.dtypes import BOOL, I8, I64, DType, working_type
from ....dialects import upstream
from ....dialects.simd.builder import Value
from ....dialects.simd.ops import LIBRARY, CompareOp
from ....errors import UnsupportedError
from ....passes.affine.expressions import apply_map, definition
from ....passes.affine.reductions import IDENTITIES, allows
from ..loops import functions
from .emitter import Emitter, Item, Ramp, Rule, dtype_of, floor_divide, lanes_of

Function = Callable[..., Value]


def unsigned(x: Value) -> Value:
    return x if x.dtype == BOOL else x.view(np.dtype(f"u{x.dtype.itemsize}"))


def _on_unsigned(function: Function) -> Function:
    return lambda *xs: function(*map(unsigned, xs)).view(xs[0].dtype)


def _shift(name: str, x: Value, count: Value) -> Value:
    is_small = unsigned(count) < (bits := x.dtype.itemsize * 8)
    shifted = x.builder.binary(name, x, is_small.select(count, bits - 1))
    return shifted if name == "shr" and x.dtype.kind == "i" else is_small.select(shifted, 0)


def _ceil_divide(a: Value, b: Value) -> Value:
    rest = functions.FUNCTIONS["rem"](a, b)
    rounds_down = rest.differs(0) if a.dtype.kind == "u" else rest.differs(0) & ((rest ^ b) >= 0)
    return functions.FUNCTIONS["div"](a, b) + rounds_down.convert("zext", a.dtype)


def _integer_power(x: Value, exponent: Value) -> Value:
    x, exponent = x.builder.match(x, exponent)

    def step(_: Value, state: Sequence[Value]) -> list[Value]:
        power, square, bits = state
        return [(bits & 1).differs(0).select(power * square, power), square * square, bits >> 1]

    one = x.builder.constant(1, x.dtype, x.lanes)
    power, *_ = x.builder.loop(
        x.builder.constant(x.dtype.itemsize * 8, I64), step, [one, x, exponent]
    )
    return ((exponent < 0) & x.differs(1) & x.differs(-1)).select(0, power)


def _same(name: str) -> Function:
    """The operation itself, which has a translation to LLVM."""
    kind = next(x for x in upstream.load(name.partition(".")[0]).operations if x.name == name)
    return lambda x, *others: x.apply(kind, *others)


def _is_infinite(x: Value) -> Value:
    return x.apply(math.AbsFOp).equals(np.inf)


FUNCTIONS: dict[str, Function] = {
    **{name.removeprefix("math."): _same(name) for name in LIBRARY},
    **{
        name: _same(f"math.{name}")
        for name in ("copysign", "ctlz", "ctpop", "cttz", "fma", "trunc")
    },
    **{name: _same(f"arith.{name}") for name in ("maximumf", "maxnumf", "minimumf", "minnumf")},
    **{f"{x}f": functions.FUNCTIONS[x] for x in ("abs", "add", "div", "mul", "neg", "rem", "sub")},
    **{f"{x}i": functions.FUNCTIONS[x] for x in ("abs", "add", "and", "mul", "or", "sub", "xor")},
    **{f"{x}si": functions.FUNCTIONS[x] for x in ("div", "max", "min", "rem")},
    **{f"{x}ui": _on_unsigned(functions.FUNCTIONS[x]) for x in ("div", "max", "min", "rem")},
    "floordivsi": floor_divide,
    "ceildivsi": _ceil_divide,
    "ceildivui": _on_unsigned(_ceil_divide),
    "shli": partial(_shift, "shl"),
    "shrsi": partial(_shift, "shr"),
    "shrui": _on_unsigned(partial(_shift, "shr")),
    "ipowi": _integer_power,
    "fpowi": lambda x, n: x.apply(math.PowFOp, functions.cast(n, x.dtype)),
    "rsqrt": lambda x: 1 / x.apply(math.SqrtOp),
    "isnan": lambda x: x.differs(x),
    "isinf": _is_infinite,
    "isfinite": lambda x: x.apply(math.AbsFOp) < np.inf,
}
"""By an operation's name without its dialect."""


def apply(name: str, dtype: DType, *operands: Value) -> Value:
    if operands[0].dtype == BOOL and name in ("ctlz", "cttz"):
        return ~operands[0]
    if operands[0].dtype == BOOL and name not in ("andi", "ori", "xori"):
        kind = "zext" if name.endswith(("ui", "ctpop")) else "sext"
        return FUNCTIONS[name](*(x.convert(kind, I8) for x in operands)).convert("trunc", BOOL)
    result = FUNCTIONS[name](*operands)
    return functions.rounded(result, dtype) if result.dtype.kind == "f" else result


def identity(e: Emitter, reducer: str, dtype: DType, lanes: int = 0) -> Value:
    number = IDENTITIES[reducer]
    if isinstance(number, str):
        number = int(number == "min") if dtype == BOOL else getattr(np.iinfo(dtype), number)
    return e.builder.constant(number, working_type(dtype), lanes)


def _function(name: str, e: Emitter, op: Operation) -> Item:
    is_index = any(isinstance(e.items[x], Ramp) for x in op.operands) and definition(op)
    if is_index:
        return _item(e, e.integer(is_index))
    dtype = dtype_of(op.results[0].type)
    if name in ("addf", "subf") and dtype == working_type(dtype) and (fused := _fused(e, op)):
        return fused
    return apply(name, dtype, *(e[x] for x in op.operands))


def _fused(e: Emitter, op: Operation) -> Value | None:
    """A multiplication and this sum as one operation, if both allow it."""
    for place in (1, 0):
        product = op.operands[place].owner
        if isinstance(product, arith.MulfOp) and all(allows(x, "contract") for x in (op, product)):
            parts = [e[op.operands[1 - place]], e[product.lhs]]
            if op.name == "arith.subf":
                parts[place] = FUNCTIONS["negf"](parts[place])
            return parts[1].muladd(e[product.rhs], parts[0])
    return None


def _item(e: Emitter, x: int | Value | Ramp) -> Item:
    return e.value(x) if isinstance(x, int) else x


def _cast(name: str, e: Emitter, op: Operation) -> Item:
    x, dtype = e[op.operands[0]], dtype_of(op.results[0].type)
    if x.dtype == dtype == working_type(dtype):
        return e.items[op.operands[0]]
    if dtype == BOOL:
        return functions.cast(x, I64).convert("trunc", BOOL)
    if name in ("extui", "uitofp", "index_castui"):
        x = unsigned(x)
    elif x.dtype == BOOL:
        x = x.convert("sext", I8)
    if name in ("fptosi", "fptoui"):
        return x.convert(name, dtype)
    return functions.cast(x, dtype)


def _bitcast(e: Emitter, op: Operation) -> Value:
    source, dtype = dtype_of(op.operands[0].type), dtype_of(op.results[0].type)
    if source == dtype:
        return e[op.operands[0]]
    bits = functions.to_storage(e[op.operands[0]], source)
    return functions.from_storage(bits, dtype) if working_type(dtype) != dtype else bits.view(dtype)


def _compare_integers(e: Emitter, op: arith.CmpiOp) -> Value:
    predicate, (a, b) = (
        arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data],
        e.builder.match(e[op.lhs], e[op.rhs]),
    )
    if "g" in predicate:
        predicate, a, b = predicate.replace("g", "l"), b, a
    return e.builder.emit(CompareOp, [a, b], BOOL, a.lanes, predicate=predicate)


_ORDERED: dict[str, Function] = {
    "eq": lambda a, b: a.equals(b),
    "gt": lambda a, b: a > b,
    "ge": lambda a, b: a >= b,
    "lt": lambda a, b: a < b,
    "le": lambda a, b: a <= b,
    "ne": lambda a, b: (a < b) | (a > b),
    "rd": lambda a, b: a.equals(a) & b.equals(b),
}
_OPPOSITES = {"eq": "ne", "gt": "le", "ge": "lt", "lt": "ge", "le": "gt", "ne": "eq", "no": "rd"}


def _compare_floats(e: Emitter, op: arith.CmpfOp) -> Value:
    predicate, a, b = (
        arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data],
        e[op.lhs],
        e[op.rhs],
    )
    if predicate in ("false", "true"):
        return e.builder.constant(predicate == "true", BOOL, lanes_of(op.result.type))
    order, relation = predicate[0], predicate[1:]
    return _ORDERED[relation](a, b) if order == "o" else ~_ORDERED[_OPPOSITES[relation]](a, b)


def _select(e: Emitter, op: Operation) -> Item:
    condition, *choices = op.operands
    if isinstance(e.items[choices[0]], Value | Ramp):
        return e[condition].select(*(e[x] for x in choices))
    sides = (partial(e.flatten, [e.items[x]]) for x in choices)
    return e.unflatten(e.builder.branch(e[condition], *sides), op.result_types)[0]


def vector_of(e: Emitter, elements: Sequence[Value]) -> Value:
    result = elements[0].spread(len(elements))
    for lane, element in enumerate(elements):
        result = result if element is elements[0] else result.insert(element, lane)
    return result


def _constant(e: Emitter, op: arith.ConstantOp) -> Value:
    dtype, lanes = working_type(dtype_of(op.result.type)), lanes_of(op.result.type)
    if isinstance(op.value, IntegerAttr | FloatAttr):
        return e.builder.constant(op.value.value.data, dtype)
    if not (lanes and isinstance(op.value, DenseIntOrFPElementsAttr)):
        raise UnsupportedError(f"a constant of {op.result.type} is not supported in loops")
    return vector_of(e, [e.builder.constant(x, dtype) for x in op.value.get_values()])


def _poison(e: Emitter, op: Operation) -> Value:
    (type,) = op.result_types
    return e.builder.constant(0, working_type(dtype_of(type)), lanes_of(type))


def _add_extended(e: Emitter, op: Operation) -> list[Value]:
    a, b = (e[x] for x in op.operands)
    return [total := a + b, unsigned(total) < unsigned(a)]


def _multiply_extended(is_signed: bool, e: Emitter, op: Operation) -> list[Value]:
    """By halves, since no type is twice as wide as the widest."""
    a, b = (unsigned(e[x]) for x in op.operands)
    half, dtype = a.dtype.itemsize * 4, dtype_of(op.results[0].type)
    low = (1 << half) - 1
    middle = (a >> half) * (b & low) + ((a & low) * (b & low) >> half)
    high = (a >> half) * (b >> half) + (middle >> half)
    high += (a & low) * (b >> half) + (middle & low) >> half
    if is_signed:
        high -= (a.view(dtype) < 0).select(b, 0) + (b.view(dtype) < 0).select(a, 0)
    return [(a * b).view(dtype), high.view(dtype)]


def _extreme(kind: str, e: Emitter, op: Any) -> Value:
    return e.value(e.extreme(kind, list(map(e.size, apply_map(op.map.data, op.operands)))))


_CASTS = (
    *("extf", "extsi", "extui", "fptosi", "fptoui", "index_cast", "index_castui"),
    *("sitofp", "truncf", "trunci", "uitofp"),
)

RULES: dict[str, Rule] = {
    **{f"{x}.{name}": partial(_function, name) for name in FUNCTIONS for x in ("arith", "math")},
    **{f"arith.{name}": partial(_cast, name) for name in _CASTS},
    "arith.bitcast": _bitcast,
    "arith.cmpi": _compare_integers,
    "arith.cmpf": _compare_floats,
    "arith.select": _select,
    "arith.constant": _constant,
    "arith.addui_extended": _add_extended,
    "arith.mulsi_extended": partial(_multiply_extended, True),
    "arith.mului_extended": partial(_multiply_extended, False),
    "affine.apply": lambda e, op: _item(e, e.integer(apply_map(op.map.data, op.operands)[0])),
    "affine.min": partial(_extreme, "min"),
    "affine.max": partial(_extreme, "max"),
    "ub.poison": _poison,
}
