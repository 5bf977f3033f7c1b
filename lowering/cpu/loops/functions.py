"""The scalar functions and casts of ``dialects.scalar``, on scalars and vectors.

A narrower float is held as an f32, and rounded after each operation.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from xdsl.dialects import arith, math

from ....core.dtypes import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    I8,
    U16,
    U32,
    DType,
    is_float8,
    storage_type,
    type_info,
    working_type,
)
from ....core.targets.matrix_instructions import PACKINGS, packing_of
from ....dialects.common import scalar
from ....dialects.simd.builder import Value
from ....dialects.simd.ops import MULTIPLY_ADDS, CallOp
from . import float8


def from_storage(x: Value, dtype: DType) -> Value:
    if dtype == BF16:
        return (x.convert("zext", U32) << 16).view(F32)
    if dtype == F16:
        return x.convert("from_half", F32)
    if format := type_info(dtype).format:
        return float8.widen(x, format)
    return x.differs(0) if dtype == BOOL else x


def to_storage(x: Value, dtype: DType) -> Value:
    if dtype == BF16:
        bits = x.view(U32)
        to_even = bits + ((bits >> 16) & 1) + 0x7FFF
        return (x.differs(x).select(bits | 0x400000, to_even) >> 16).convert("trunc", U16)
    if dtype == F16:
        return x.convert("to_half", U16)
    if format := type_info(dtype).format:
        return float8.narrow(x, format)
    return x.convert("zext", I8) if dtype == BOOL else x


def rounded(x: Value, dtype: DType) -> Value:
    return x if working_type(dtype) == dtype else from_storage(to_storage(x, dtype), dtype)


def cast(x: Value, dtype: DType) -> Value:
    source, wide = x.dtype, working_type(dtype)
    if source == wide:
        return rounded(x, dtype)
    if dtype == BOOL:
        return x.differs(0)
    if source == F64 and is_float8(dtype):
        x = float8.round_to_odd(x)
    grows = source == BOOL or source.itemsize < wide.itemsize
    if wide.kind == "f":
        kind = {"f": "fpext" if grows else "fptrunc", "i": "sitofp"}.get(source.kind, "uitofp")
        return rounded(x.convert(kind, wide), dtype)
    if source.kind == "f":
        limits = scalar.saturating_type(dtype)
        return cast(x.convert("fptosi" if limits.kind == "i" else "fptoui", limits), dtype)
    if grows:
        return x.convert("sext" if source.kind == "i" else "zext", dtype)
    return x.view(dtype) if source.itemsize == dtype.itemsize else x.convert("trunc", dtype)


def _divide(name: str, a: Value, b: Value) -> Value:
    """Integers avoid the two divisions that trap: by zero, and the least value by -1."""
    if a.dtype.kind == "f":
        return a.builder.binary(name, a, b)
    traps = b.equals(0) | b.equals(-1) if a.dtype.kind == "i" else b.equals(0)
    result = a.builder.binary(name, a, traps.select(1, b))
    return traps.select(a * b if name == "div" else 0, result)


def shift(name: str, a: Value, count: Value) -> Value:
    """LLVM leaves a shift by the width or more undefined."""
    last, unsigned = 8 * a.dtype.itemsize - 1, count.view(np.dtype(f"u{a.dtype.itemsize}"))
    shifted = a.builder.binary(name, a, a.builder.binary("min", unsigned, last).view(a.dtype))
    keeps_sign = name == "shr" and a.dtype.kind == "i"
    return shifted if keeps_sign else (unsigned <= last).select(shifted, 0)


def _extreme(name: str, a: Value, b: Value) -> Value:
    if a.dtype.kind != "f":
        return a.builder.binary(name, a, b)
    # The first choice is one instruction. The second folds away when b is a constant.
    return b.differs(b).select(b, (a < b if name == "max" else b < a).select(b, a))


def _absolute(x: Value) -> Value:
    return x.apply(math.AbsFOp) if x.dtype.kind == "f" else (x < 0).select(0 - x, x)


def _pack(function: str, *numbers: Value) -> Value:
    packing = packing_of(function, numbers[0].dtype)
    assert packing is not None
    if packing.accumulator.kind == "f":
        fields = [to_storage(x, packing.operands[0]).convert("zext", packing.word) for x in numbers]
    else:
        fields = [*(x & (1 << packing.bits) - 1 for x in numbers[:-1]), numbers[-1]]
    word = fields[0]
    for place, field in enumerate(fields[1:], 1):
        word |= field << place * packing.bits
    return word


def multiply_add(function: str, a: Value, b: Value, total: Value) -> Value:
    """``total + function(a, b)`` as one operation, for a packing's ``multiply``."""
    lanes = max(x.lanes for x in (a, b, total))
    operands = [x.spread(lanes) for x in (a, b, total)]
    return a.builder.emit(MULTIPLY_ADDS[function], operands, total.dtype, lanes)


def _multiply(function: str, a: Value, b: Value) -> Value:
    packing = packing_of(function, a.dtype)
    assert packing is not None
    return multiply_add(function, a, b, a.builder.constant(0, packing.accumulator))


def _call(function: scalar.ScalarFunction, x: Value, *others: Value) -> Value:
    if function.upstream is None:
        return x.apply(CallOp, *others, callee=function.c_name)
    return x.apply(function.upstream, *others)


def _binary(name: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: a.builder.binary(name, a, b)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "neg": lambda x: x.apply(arith.NegfOp) if x.dtype.kind == "f" else 0 - x,
    "abs": _absolute,
    "not": lambda x: ~x,
    **{name: partial(_call, x) for name, x in scalar.FUNCTIONS.items() if x.c_name},
    **{x.pack: partial(_pack, x.pack) for x in PACKINGS if x.pack},
    **{x.multiply: partial(_multiply, x.multiply) for x in PACKINGS if x.depth > 1},
    "div": lambda a, b: _divide("div", a, b),
    "rem": lambda a, b: _divide("rem", a, b),
    "shl": partial(shift, "shl"),
    "shr": partial(shift, "shr"),
    "max": lambda a, b: _extreme("max", a, b),
    "min": lambda a, b: _extreme("min", a, b),
    **{name: _binary(name) for name in ("add", "sub", "mul", "and", "or", "xor", "eq", "lt", "le")},
}


def bitcast(x: Value, source: DType, dtype: DType) -> Value:
    return from_storage(to_storage(x, source).view(storage_type(dtype)), dtype)


def apply(function: str, dtype: DType, *operands: Value) -> Value:
    if function == "cast":
        return cast(operands[0], dtype)
    if function == "select":
        return operands[0].select(operands[1], operands[2])
    return rounded(FUNCTIONS[function](*operands), dtype)


def across_lanes(reducer: str, x: Value) -> Value:
    """The reduction of a vector's lanes."""
    while x.lanes > 1:
        low, high = range(x.lanes // 2), range(x.lanes // 2, x.lanes)
        x = FUNCTIONS[reducer](x.shuffle(x, low), x.shuffle(x, high))
    return x.extract(0) if x.lanes else x
