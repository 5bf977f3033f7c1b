"""``arith`` and ``math`` mean the same on scalars as on arrays, at the edges too."""

from itertools import product
from math import inf, nan

import lamina
import numpy as np
import pytest
from lamina.core.dtypes import dtype_named, is_float
from lamina.dialects import upstream
from lamina.dialects.interpreter.upstream import RULES, scalars

LEAST = -(2**31)

VALUES = [
    ("arith.addi", "i8", [127, 1], -128),
    ("arith.muli", "i64", [2**62, 6], -(2**63)),
    ("arith.addi", "i1", [1, 1], 0),
    ("arith.divsi", "i32", [-7, 2], -3),
    ("arith.divsi", "i32", [LEAST, -1], LEAST),
    ("arith.divsi", "i32", [5, 0], 0),
    ("arith.remsi", "i32", [-7, 2], -1),
    ("arith.remui", "i32", [5, 0], 0),
    ("arith.floordivsi", "i32", [-7, 2], -4),
    ("arith.ceildivsi", "i32", [-7, 2], -3),
    ("arith.divui", "i8", [-2, 2], 127),
    ("arith.ceildivui", "i64", [-1, 2], -(2**63)),
    ("arith.maxui", "i16", [-1, 5], -1),
    ("arith.maxsi", "i1", [1, 0], 0),
    ("arith.shli", "i32", [1, 32], 0),
    ("arith.shrui", "i32", [-1, 28], 15),
    ("arith.shrsi", "i32", [-8, -1], -1),
    ("arith.cmpi ult,", "i32", [-1, 1], False),
    ("arith.cmpf une,", "f32", [nan, nan], True),
    ("arith.cmpf one,", "f32", [nan, 1], False),
    ("arith.addf", "f32", [2**24, 1], 2**24),
    ("arith.addf", "bf16", [256, 1], 256),
    ("arith.mulf", "f16", [300, 300], inf),
    ("arith.divf", "f64", [-1, 0], -inf),
    ("arith.remf", "f32", [-7, 2], -1),
    ("arith.minimumf", "f32", [0.0, -0.0], -0.0),
    ("arith.maximumf", "f32", [1, nan], nan),
    ("arith.maxnumf", "f32", [nan, 1], 1),
    ("arith.extsi", "i1 to i32", [1], -1),
    ("arith.extui", "i8 to i32", [-1], 255),
    ("arith.trunci", "i32 to i1", [6], 0),
    ("arith.sitofp", "i64 to f32", [2**60 + 2**36 + 1], 2**60 + 2**37),
    ("arith.uitofp", "i8 to f16", [-1], 255),
    ("arith.fptosi", "f32 to i8", [300], 127),
    ("arith.fptosi", "f64 to i64", [nan], 0),
    ("arith.fptosi", "f64 to i64", [inf], 2**63 - 1),
    ("arith.fptoui", "f32 to i8", [-3], 0),
    ("arith.truncf", "f64 to f8E5M2", [1.125 + 2**-40], 1.25),
    ("arith.bitcast", "f32 to i32", [1], 0x3F800000),
    ("math.fma", "f64", [1 + 2**-30, 1 - 2**-30, -1], -(2**-60)),
    ("math.round", "f32", [-2.5], -3),
    ("math.roundeven", "f32", [-2.5], -2),
    ("math.rsqrt", "f32", [4], 0.5),
    ("math.log2", "f16", [8], 3),
    ("math.erf", "f64", [inf], 1),
    ("math.ctlz", "i16", [1], 15),
    ("math.cttz", "i16", [0], 16),
    ("math.ctpop", "i8", [-1], 8),
    ("math.ipowi", "i32", [-1, -3], -1),
    ("math.ipowi", "i8", [3, 5], -13),
]


def both_ways(name, types, operands):
    """The results in a loop over the elements, and on whole tensors."""
    source, _, target = types.partition(" to ")
    spelled, target = bool(target), target or ("i1" if "cmp" in name else source)
    a, b = (f"tensor<{len(operands[0])}x{x}>" for x in (source, target))
    names = "abc"[: len(operands)]

    def applied(prefix, before, after):
        listed = ", ".join(f"%{prefix}{x}" for x in names)
        return f"{name} {listed} : {before}" + f" to {after}" * spelled

    text = f"""func.func @main({", ".join(f"%{x}: {a}" for x in names)}) -> ({b}, {b}) {{
      %each = tensor.generate {{
      ^bb0(%i: index):
        {" ".join(f"%x{x} = tensor.extract %{x}[%i] : {a}" for x in names)}
        %y = {applied("x", source, target)}
        tensor.yield %y : {target} }} : {b}
      %whole = {applied("", a, b)}
      return %each, %whole : {b}, {b} }}"""
    arrays = (np.array(x, dtype_named(source)) for x in operands)
    return lamina.interpret(text, dict(zip(names, arrays, strict=True)))


def assert_identical(actual, expected):
    if is_float(actual.dtype):
        actual, expected = actual.astype(float), expected.astype(float)
    assert str(actual.tolist()) == str(expected.tolist())


@pytest.mark.parametrize(("name", "types", "operands", "expected"), VALUES)
def test_a_value(name, types, operands, expected):
    for result in both_ways(name, types, [[x] for x in operands]):
        assert_identical(result, np.array([expected], result.dtype))


INTEGER_OPERATIONS = (
    "addi subi muli divsi remsi floordivsi ceildivsi divui remui ceildivui minsi maxsi minui maxui "
    "andi ori xori shli shrui shrsi"
)
FLOAT_OPERATIONS = "addf subf mulf divf remf minimumf maximumf minnumf maxnumf"


@pytest.mark.slow
@pytest.mark.parametrize("type", ["i1", "i8", "i32", "i64", "f16", "bf16", "f32", "f64"])
def test_scalars_and_arrays_agree(type):
    if type[0] == "i":
        half = 2 ** (int(type[1:]) - 1)
        edges = [0, 1] if type == "i1" else [0, 1, -1, 2, 7, -7, 8, 64, -half, half - 1]
        names = [*INTEGER_OPERATIONS.split(), *(f"cmpi {x}," for x in ("eq", "slt", "uge"))]
    else:
        edges = [0.0, -0.0, 0.1, -3, 60000, inf, -inf, nan]
        names = [*FLOAT_OPERATIONS.split(), *(f"cmpf {x}," for x in ("olt", "ueq", "ord", "true"))]
    for name in names:
        assert_identical(
            *both_ways(f"arith.{name}", type, [*zip(*product(edges, edges), strict=True)])
        )


def test_every_operation_has_a_meaning():
    names = {op.name for x in ("arith", "math") for op in upstream.load(x).operations}
    rows = {*scalars._VECTORISED, *scalars._ONE_BY_ONE, *scalars._PREDICATES, "constant"}
    assert {x for x in names - RULES.keys() if x.partition(".")[2] not in rows} == set()
