"""The step of a contraction: a matrix instruction, or its expansion on a CPU that lacks it."""

from __future__ import annotations

from ....core.dtypes import DType, dtype_named, is_integer
from ....core.targets.cpu import CpuTarget
from ....core.targets.matrix_instructions import (
    MatrixInstruction,
    Packing,
    instructions_for,
    packing_of,
)
from . import ir
from .instructions import Instructions
from .ir import BFLOAT, FLOAT, Value, constant


def multiply_add(
    code: Instructions, target: CpuTarget, function: str, a: Value, b: Value, total: Value
) -> Value:
    """``total + function(a, b)``."""
    packing = packing_of(function, dtype_named(total.type.element.suffix))
    assert packing is not None
    instruction = instructions_for(target, packing).get((1, total.type.lanes, packing.depth))
    if instruction:
        return _call(code, instruction, [a, b], total)
    total = expand(code, packing, [a, b], total)
    return _fence(code, total) if total.type.is_integer else total


def _call(
    code: Instructions, instruction: MatrixInstruction, words: list[Value], total: Value
) -> Value:
    packing, operands = instruction.packing, words
    if packing.depth > 1:
        number = ir.integer(packing.bits) if total.type.is_integer else BFLOAT
        numbers = ir.vector(number, total.type.lanes * packing.depth)
        operands = [code.bitcast(x, numbers) for x in words]
    if (place := instruction.accumulator_at) is None:
        products = code.intrinsic(instruction.intrinsic, total.type, operands)
        return _fence(code, code.binary("add", total, products))
    operands = [*operands[:place], total, *operands[place:]]
    return code.intrinsic(instruction.intrinsic, total.type, operands)


def expand(code: Instructions, packing: Packing, words: list[Value], total: Value) -> Value:
    """A multiplication and an addition for each place in a word."""

    def shifted(kind: str, x: Value, places: int) -> Value:
        return code.binary(kind, x, constant(x.type, places * packing.bits)) if places else x

    def widened(x: Value, dtype: DType) -> Value:
        if is_integer(dtype):
            return shifted("ashr" if dtype.kind == "i" else "lshr", x, packing.depth - 1)
        # A bf16 is the upper half of a float32.
        return code.bitcast(shifted("shl", x, packing.depth - 1), total.type) if packing.pack else x

    kind = "shl" if total.type.is_integer else "lshr"
    for pair in [[shifted(kind, x, place) for x in words] for place in range(packing.depth)]:
        factors = list(map(widened, pair, packing.operands))
        if total.type.is_integer:
            total = code.binary("add", total, code.binary("mul", *factors))
        else:
            total = code.intrinsic("fmuladd", total.type, [*factors, total], total.type)
    return total


def _fence(code: Instructions, total: Value) -> Value:
    """Keeps LLVM from regrouping a sum of i32, which would spill a tile's accumulators."""
    floats = total.type.of(FLOAT)
    fenced = code.intrinsic("arithmetic.fence", floats, [code.bitcast(total, floats)], floats)
    return code.bitcast(fenced, total.type)
