"""Each operation of arith and math on edge values, compiled and interpreted."""

import itertools

import lamina
import ml_dtypes
import numpy as np
from lamina.dialects.simd.ops import LIBRARY
from xdsl.dialects import arith

DTYPES = {
    **{f"i{n}": np.dtype(f"int{n}") for n in (8, 16, 32, 64)},
    **{f"f{n}": np.dtype(f"float{n}") for n in (16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "i1": np.dtype(bool),
}
ON_INTEGERS = [
    *(f"{name}i" for name in ("add", "sub", "mul", "and", "or", "xor", "shl", "floordivs")),
    *(f"{name}{sign}i" for name in ("div", "rem", "ceildiv", "max", "min", "shr") for sign in "su"),
]
ON_FLOATS = ["addf", "subf", "mulf", "divf", "remf", "maximumf", "minimumf"]


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "i":
        limits = np.iinfo(dtype)
        return np.array([limits.min, -7, -1, 0, 1, 2, 7, limits.bits, limits.max], dtype)
    return np.array([-np.inf, -300, -2.5, -0.0, 0.0, 0.3, 1, 2.5, 6e4, np.inf, np.nan]).astype(
        dtype
    )


def exact_lines(type):
    """Each with its result's type."""
    is_float, bits = "f" in type, DTYPES[type].itemsize * (1 if type == "i1" else 8)
    for name in ON_FLOATS if is_float else ON_INTEGERS:
        yield f"arith.{name} %x, %y : {type}", type
    for predicate in (
        arith.CMPF_COMPARISON_OPERATIONS if is_float else arith.CMPI_COMPARISON_OPERATIONS
    ):
        yield f"arith.cmp{'f' if is_float else 'i'} {predicate}, %x, %y : {type}", "i1"
    unary = "absf ceil floor round roundeven trunc sqrt" if is_float else "absi ctlz cttz ctpop"
    yield from ((f"math.{name} %x : {type}", type) for name in unary.split())
    if type != "i1":
        yield f"math.{'copysign' if is_float else 'ipowi'} %x, %y : {type}", type
    for other, dtype in DTYPES.items():
        wider = dtype.itemsize * (1 if other == "i1" else 8) - bits
        if is_float != ("f" in other):
            names = (["fptosi", "fptoui"] if is_float else ["sitofp", "uitofp"]) * (other != "i1")
            names += ["bitcast"] * (not wider)
        elif is_float:
            names = ["extf" if wider > 0 else "truncf"] * bool(wider)
        else:
            names = ["extsi", "extui"] if wider > 0 else ["trunci"] * bool(wider)
        yield from ((f"arith.{name} %x : {type} to {other}", other) for name in names)


def results(type, lines, is_parallel, **options):
    x, y = np.array([*itertools.product(edges(DTYPES[type]), repeat=2)], DTYPES[type]).T.copy()
    arguments = "".join(f", %r{n}: memref<?x{result}>" for n, (_, result) in enumerate(lines))
    body = "\n".join(
        f"%v{n} = {line}\naffine.store %v{n}, %r{n}[%i] : memref<?x{result}>"
        for n, (line, result) in enumerate(lines)
    )
    loop = (
        f"affine.parallel (%i) = (0) to ({x.size})"
        if is_parallel
        else f"affine.for %i = 0 to {x.size}"
    )
    text = f"""func.func @main(%a: memref<?x{type}>, %b: memref<?x{type}>{arguments}) {{ {loop} {{
        %x = affine.load %a[%i] : memref<?x{type}>
        %y = affine.load %b[%i] : memref<?x{type}>
        {body} }} return }}"""
    ours, theirs = (
        {f"r{n}": np.zeros(x.size, DTYPES[t]) for n, (_, t) in enumerate(lines)} for _ in "ab"
    )
    lamina.compile(text, **options or {"polyhedral_scheduling": False}).run(
        {"a": x, "b": y, **ours}
    )
    lamina.interpret(text, {"a": x, "b": y, **theirs})
    return zip(lines, ours.values(), theirs.values(), strict=True)


def check_exact_operations(type, is_parallel, **options):
    for (line, _), actual, expected in results(type, [*exact_lines(type)], is_parallel, **options):
        np.testing.assert_array_equal(actual.astype("g"), expected.astype("g"), err_msg=line)
        if actual.dtype.kind not in "ib":
            signs = (np.signbit(x[x == x]) for x in (actual, expected))
            np.testing.assert_array_equal(*signs, err_msg=line)


def check_functions(type, **options):
    binary = ("math.atan2", "math.powf", "arith.maxnumf", "arith.minnumf")
    names = [*LIBRARY, "math.rsqrt", *binary[2:]]
    lines = [(f"{x} %x{', %y' * (x in binary)} : {type}", type) for x in names]
    for (line, _), actual, expected in results(type, lines, is_parallel=True, **options):
        limit = 8 * np.finfo(actual.dtype).eps
        np.testing.assert_allclose(actual, expected, rtol=limit, atol=1e-37, err_msg=line)
