"""The operations of ``arith`` and ``math``. Where a graph means the same, its terms serve."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Operation, SSAValue

from ....core.dtypes import BOOL, F32, F64, I8, U64, DType, is_float
from ....dialects.common.types import dtype_of, element_dtype
from ....dialects.simd.ops import LIBRARY
from ....dialects.te import terms
from ....dialects.te.terms import Term
from ....errors import UnsupportedError
from ....passes.affine.expressions import apply_map
from ....passes.affine.reductions import allows
from ...upstream.graph import scalars as graph
from .emitter import Emitter, Item, Rule

Function = Callable[..., SSAValue]
"""Takes the emitter and the operands."""


def _terms(function: Callable[..., Term]) -> Function:
    return lambda e, *operands: e.evaluate(function, *operands)


def _math(name: str) -> Function:
    return lambda e, *operands: e.b.math(name, *operands)


def _on_unsigned(function: Function) -> Function:
    def on_signed(e: Emitter, *operands: SSAValue) -> SSAValue:
        result = function(e, *(e.evaluate(graph.as_unsigned, x) for x in operands))
        return e.b.cast(result, element_dtype(operands[0].type))

    return on_signed


def _extreme(kind: str, a: Term, b: Term) -> Term:
    """Of two zeros, the negative one is the less."""
    x, y = (terms.bitcast(side, np.dtype(f"u{a.dtype.itemsize}")) for side in (a, b))
    either = terms.bitcast(x.apply("and" if kind == "max" else "or", y), a.dtype)
    return a.apply("eq", b).select(either, a.apply(kind, b))


def _ceil_divide(a: Term, b: Term) -> Term:
    rest = a.apply("rem", b)
    have_one_sign = rest.apply("lt", 0).apply("eq", b.apply("lt", 0))
    return a / b + terms.cast(rest.apply("eq", 0).apply("not").apply("and", have_one_sign), a.dtype)


def _trailing_zeros(e: Emitter, x: SSAValue) -> SSAValue:
    return e.b.math("count_ones", e.evaluate(lambda x: x.apply("and", -x) - 1, x))


FUNCTIONS: dict[str, Function] = {
    **{name: _terms(function) for name, function in graph.FUNCTIONS.items()},
    **{name.removeprefix("math."): _math(function) for name, function in LIBRARY.items()},
    **{name: _math(name) for name in ("copysign", "fma", "trunc")},
    **{f"{x}imumf": _terms(partial(_extreme, x)) for x in ("max", "min")},
    "ceildivsi": _terms(_ceil_divide),
    "ceildivui": _on_unsigned(_terms(_ceil_divide)),
    "ctpop": _on_unsigned(_math("count_ones")),
    "ctlz": _on_unsigned(_math("leading_zeros")),
    "cttz": _on_unsigned(_trailing_zeros),
    "ipowi": _math("integer_power"),
    "isnan": _terms(lambda x: x.apply("eq", x).apply("not")),
    "isinf": _terms(lambda x: x.apply("abs").apply("eq", np.inf)),
    "isfinite": _terms(lambda x: x.apply("abs").apply("lt", np.inf)),
}
"""By an operation's name without its dialect."""


def apply(e: Emitter, name: str, *operands: SSAValue) -> SSAValue:
    if element_dtype(operands[0].type) != BOOL or name in ("andi", "ori", "xori"):
        return FUNCTIONS[name](e, *operands)
    if name in ("ctlz", "cttz", "ctpop"):
        return operands[0] if name == "ctpop" else e.b.apply("not", operands[0])
    widen = partial(graph.convert, "extui" if name.endswith("ui") else "extsi", dtype=I8)
    wide = FUNCTIONS[name](e, *(e.evaluate(widen, x) for x in operands))
    return e.evaluate(partial(graph.convert, "trunci", dtype=BOOL), wide)


def number(e: Emitter, value: float, dtype: DType) -> SSAValue:
    """An integer wraps."""
    given = np.array(value) if is_float(dtype) else np.array(int(value) % (1 << 64), U64)
    return e.b.constant(given.astype(dtype), dtype)


def _function(name: str, e: Emitter, op: Operation) -> SSAValue:
    operands = [e[x] for x in op.operands]
    if name in ("addf", "subf") and allows(op, "contract") and dtype_of(operands[0]) in (F32, F64):
        for side, source in enumerate(x.owner for x in op.operands):
            if isinstance(source, arith.MulfOp) and allows(source, "contract"):
                (x, y), z = (e[x] for x in source.operands), operands[1 - side]
                if name == "subf":
                    x, z = (e.b.apply("neg", x), z) if side else (x, e.b.apply("neg", z))
                return e.b.math("fma", x, y, z)
    return apply(e, name, *operands)


def _cast(name: str, e: Emitter, op: Operation) -> SSAValue:
    convert = partial(graph.convert, name, dtype=element_dtype(op.results[0].type))
    return e.evaluate(convert, e[op.operands[0]])


def _bitcast(e: Emitter, op: Operation) -> SSAValue:
    dtype = element_dtype(op.results[0].type)
    return e.evaluate(lambda x: terms.bitcast(x, dtype), e[op.operands[0]])


def _compare_integers(e: Emitter, op: arith.CmpiOp) -> SSAValue:
    predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
    return e.evaluate(partial(graph.compare_integers, predicate), e[op.lhs], e[op.rhs])


def _compare_floats(e: Emitter, op: arith.CmpfOp) -> SSAValue:
    predicate = arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data]
    return e.evaluate(partial(graph.compare_floats, predicate), e[op.lhs], e[op.rhs])


def _select(e: Emitter, op: Operation) -> Item:
    condition, *choices = op.operands
    if isinstance(e.items[choices[0]], SSAValue):
        return e.b.apply("select", *(e[x] for x in op.operands))
    sides = (partial(e.flatten, [e.items[x]]) for x in choices)
    return e.unflatten(e.b.branch(e[condition], *sides), op.result_types)[0]


def _constant(e: Emitter, op: arith.ConstantOp) -> SSAValue:
    if not isinstance(op.value, IntegerAttr | FloatAttr):
        raise UnsupportedError(f"a constant of {op.result.type} is not supported in loops")
    return number(e, op.value.value.data, element_dtype(op.result.type))


def _add_extended(e: Emitter, op: Operation) -> list[SSAValue]:
    total = apply(e, "addi", a := e[op.operands[0]], e[op.operands[1]])
    return [total, e.evaluate(partial(graph.compare_integers, "ult"), total, a)]


def _multiply_extended(is_signed: bool, e: Emitter, op: Operation) -> list[SSAValue]:
    def signed(high: Term, a: Term, b: Term) -> Term:
        return high - a.apply("lt", 0).select(b, 0) - b.apply("lt", 0).select(a, 0)

    factors = [e[x] for x in op.operands]
    if element_dtype(op.results[0].type) == BOOL:
        return [apply(e, "muli", *factors), number(e, 0, BOOL)]
    high = _on_unsigned(_math("mul_high"))(e, *factors)
    return [apply(e, "muli", *factors), e.evaluate(signed, high, *factors) if is_signed else high]


def _map(kind: str, e: Emitter, op: Any) -> SSAValue:
    return e.extreme(kind, apply_map(op.map.data, op.operands))


RULES: dict[str, Rule] = {
    **{f"{x}.{name}": partial(_function, name) for name in FUNCTIONS for x in ("arith", "math")},
    **{f"arith.{x}": partial(_cast, x) for x in (*graph.SIGNED_CASTS, *graph.UNSIGNED_CASTS)},
    "arith.bitcast": _bitcast,
    "arith.cmpi": _compare_integers,
    "arith.cmpf": _compare_floats,
    "arith.select": _select,
    "arith.constant": _constant,
    "arith.addui_extended": _add_extended,
    "arith.mulsi_extended": partial(_multiply_extended, True),
    "arith.mului_extended": partial(_multiply_extended, False),
    "affine.apply": partial(_map, "min"),
    "affine.min": partial(_map, "min"),
    "affine.max": partial(_map, "max"),
    "ub.poison": lambda e, op: number(e, 0, element_dtype(op.results[0].type)),
}
