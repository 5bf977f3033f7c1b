"""Each operation of arith and math gives the interpreter's result, in vectors too, at the edges."""

import itertools

import lamina
import numpy as np
import pytest
from sampling import sampled
from scalar_programs import DTYPES, check_exact_operations, check_functions


@pytest.mark.parametrize(
    ("type", "is_parallel"), sampled([*itertools.product(DTYPES, (True, False))], 5)
)
def test_exact_operations(type, is_parallel):
    check_exact_operations(type, is_parallel)


@pytest.mark.parametrize("type", sampled(["f32", "f64"], 2))
def test_functions(type):
    check_functions(type)


@pytest.mark.parametrize(("flags", "expected"), [("", 0), ("fastmath<contract>", 2.0**-24)])
def test_a_product_is_fused_with_a_sum_only_where_both_allow_it(flags, expected):
    model = lamina.compile(f"""func.func @main(%a: memref<2xf32>) {{
        %x = affine.load %a[0] : memref<2xf32>
        %y = affine.load %a[1] : memref<2xf32>
        %p = arith.mulf %x, %x {flags} : f32
        %d = arith.subf %p, %y {flags} : f32
        affine.store %d, %a[0] : memref<2xf32>
        return }}""")
    model(a := np.float32([1 + 2**-12, 1 + 2**-11]))
    assert a[0] == expected
