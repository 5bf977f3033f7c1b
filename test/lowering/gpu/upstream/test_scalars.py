"""Each operation of arith and math gives the interpreter's result on a GPU."""

import numpy as np
import pytest
from gpu_loop_programs import assert_agrees, ptx_of
from scalar_programs import DTYPES, check_exact_operations, check_functions

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.slow
@pytest.mark.parametrize("type", DTYPES)
def test_exact_operations(type):
    check_exact_operations(type, is_parallel=True, device="cuda")


@pytest.mark.slow
@pytest.mark.parametrize("type", ["f32", "f64"])
def test_functions(type):
    check_functions(type, device="cuda")


@pytest.mark.slow
@pytest.mark.parametrize("bits", [8, 32, 64])
@pytest.mark.parametrize("name", ["mulsi", "mului", "addui"])
def test_extended_arithmetic(name, bits):
    type = f"i{bits}"
    second = "i1" if name == "addui" else type
    text = f"""func.func @main(%a: memref<50x{type}>, %b: memref<50x{type}>,
        %c: memref<50x{second}>) {{
        affine.parallel (%i) = (0) to (50) {{
          %x = affine.load %a[%i] : memref<50x{type}>
          %y = affine.load %b[%i] : memref<50x{type}>
          %low, %high = arith.{name}_extended %x, %y : {type}{", i1" * (name == "addui")}
          affine.store %low, %a[%i] : memref<50x{type}>
          affine.store %high, %c[%i] : memref<50x{second}> }}
        return }}"""
    a, b = np.frombuffer(np.random.default_rng(0).bytes(800), DTYPES[type])[:100].reshape(2, 50)
    assert_agrees(text, {"a": a, "b": b, "c": np.zeros(50, DTYPES[second])})


@pytest.mark.parametrize(("flags", "is_fused"), [("", False), ("fastmath<contract>", True)])
def test_a_product_is_fused_with_a_sum_only_where_both_allow_it(flags, is_fused):
    ptx = ptx_of(f"""func.func @main(%a: memref<2xf32>) {{
        %x = affine.load %a[0] : memref<2xf32>
        %y = affine.load %a[1] : memref<2xf32>
        %p = arith.mulf %x, %x {flags} : f32
        %d = arith.addf %p, %y {flags} : f32
        affine.store %d, %a[0] : memref<2xf32>
        return }}""")
    # ptxas fuses no instruction that names its rounding.
    assert ("fma.rn.f32" in ptx, "mul.rn.f32" in ptx) == (is_fused, not is_fused)
