"""The corners of the scalar functions, which every back end must reproduce."""

import numpy as np
import pytest
from lamina.core.dtypes import DTYPES
from lamina.dialects import nn
from lamina.dialects.common.scalar import FUNCTIONS, REDUCERS, cast, identity
from lamina.dialects.interpreter import RULES
from lamina.dialects.nn.decomposition import is_decomposable
from lamina.dialects.nn.elementwise import FUNCTION_OPS

NAN, INF, LOWEST = np.nan, np.inf, -(2**31)


@pytest.mark.parametrize(
    ("name", "dtype", "operands", "expected"),
    [
        ("div", "i32", [[-7, 7, 5, LOWEST], [2, -2, 0, -1]], [-3, -3, 0, LOWEST]),
        ("rem", "i32", [[-7, 7, 5, LOWEST], [2, -2, 0, -1]], [-1, 1, 0, 0]),
        ("add", "ui8", [[250], [10]], [4]),
        ("max", "f32", [[NAN, 1, -0.0, 0.0], [1, NAN, 0.0, -0.0]], [NAN, NAN, -0.0, 0.0]),
        ("min", "f32", [[NAN, 1, -INF], [1, NAN, 0]], [NAN, NAN, -INF]),
        ("round", "f32", [[0.5, 1.5, 2.5, -0.4]], [0.0, 2, 2, -0.0]),
        ("add", "f16", [[2048], [1]], [2048]),
        ("not", "i1", [[True, False]], [False, True]),
    ],
)
def test_functions(name, dtype, operands, expected):
    result = FUNCTIONS[name](*(np.array(x, DTYPES[dtype]) for x in operands))
    assert result.tobytes() == np.array(expected, DTYPES[dtype]).tobytes()


@pytest.mark.parametrize(
    ("values", "source", "target", "expected"),
    [
        ([-2.75, NAN, INF, -1e30], "f32", "i32", [-2, 0, 2**31 - 1, LOWEST]),
        ([-1.0, 1e30], "f32", "ui64", [0, 2**64 - 1]),
        ([300.0, -1.0], "f32", "ui8", [44, 255]),
        ([257, -1], "i32", "ui8", [1, 255]),
        ([0.4, -0.0, NAN], "f32", "i1", [True, False, True]),
    ],
)
def test_casts(values, source, target, expected):
    assert cast(np.array(values, DTYPES[source]), DTYPES[target]).tolist() == expected


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_an_identity_changes_nothing(dtype):
    x = np.array([0, 1, -3]).astype(dtype)
    for name in REDUCERS:
        if FUNCTIONS[name].accepts(dtype):
            np.testing.assert_array_equal(FUNCTIONS[name](x, identity(name, dtype)), x)


def test_every_function_has_an_operation_and_every_operation_a_meaning():
    assert set(FUNCTION_OPS) == set(FUNCTIONS)
    meaningless = [
        op for op in nn.NN.operations if not (is_decomposable(op) or issubclass(op, tuple(RULES)))
    ]
    assert meaningless == [nn.YieldOp]
