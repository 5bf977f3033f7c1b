"""The corners of the scalar functions, which every back end must reproduce."""

import ctypes
from ctypes.util import find_library

import numpy as np
import pytest
from lamina import te
from lamina.core.dtypes import DTYPES, F32, I32
from lamina.dialects import nn
from lamina.dialects.common.scalar import FUNCTIONS, REDUCERS, cast, identity
from lamina.dialects.interpreter import RULES
from lamina.dialects.nn.decomposition import is_decomposable
from lamina.dialects.nn.elementwise import FUNCTION_OPS
from lamina.dialects.te import terms
from lamina.lowering.cpu.loops import functions as cpu
from lamina.lowering.gpu.source.cuda import CUDA
from lamina.lowering.gpu.source.hip import HIP
from lamina.lowering.upstream.graph.scalars import function_named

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
    for name, op in FUNCTION_OPS.items():
        assert op is getattr(nn, f"{name.title()}Op") and op in nn.NN.operations
    ruled = tuple(kind for kind in RULES if isinstance(kind, type))
    meaningless = [
        op for op in nn.NN.operations if not (is_decomposable(op) or issubclass(op, ruled))
    ]
    assert meaningless == [nn.YieldOp]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_consumer_has_the_function(name):
    function = FUNCTIONS[name]
    assert name in cpu.FUNCTIONS and name in CUDA.functions and name in HIP.functions
    if function.upstream:
        x = [terms.load(terms.TensorRef((), F32), ()) for _ in range(function.arity)]
        imported = function_named(function.upstream.name.partition(".")[2])
        assert imported(*x) is terms.apply(name, *x)
    if function.c_name:
        assert not function.accepts(I32)
        for spelling in (function.c_name, f"{function.c_name}f"):
            assert hasattr(ctypes.CDLL(find_library("m")), spelling)
    if function.c_name and function.arity == 1:
        x = te.placeholder((3,), name="x")
        assert name in te.__all__ and getattr(te, name)(x[0]).term.function == name
        assert te.einstein(f"y[i] = x[i].call(`{name}`)", {"x": x}).shape == x.shape
