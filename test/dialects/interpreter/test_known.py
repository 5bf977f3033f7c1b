import numpy as np
import pytest
from lamina.core.dtypes import F32
from lamina.core.index import symbol
from lamina.dialects import nn
from lamina.dialects.common.arrays import Array
from lamina.dialects.common.types import tensor_type
from lamina.dialects.interpreter import KnownValues, constant_value
from xdsl.ir import Block

N = symbol("n")


@pytest.fixture
def graph():
    return nn.Graph(Block().add_op)


def test_shape_arithmetic_is_symbolic(graph):
    shape = graph.extents([N, 12, 64])
    rows = shape.reduce("mul", [0]) / 768
    assert KnownValues().get(rows.value).item() == N
    assert constant_value(rows.value) is None
    assert constant_value(shape.narrow(0, 1, 2).value).tolist() == [12, 64]


def test_what_depends_on_a_sign_stays_unknown(graph):
    rest = graph.extents([N - 3])
    assert KnownValues().get((rest / 2).value) is None
    assert KnownValues().get((rest < 0).value) is None
    assert KnownValues().get((rest < -3).value).tolist() == [False]


def test_a_weight_is_not_read_for_an_operation_on_an_input(graph, tmp_path):
    weight = graph.constant(Array(F32, (100,), "0", (tmp_path / "missing", 0)))
    x = graph(Block(arg_types=[tensor_type([100], F32)]).args[0])
    assert constant_value((weight * -x).value) is None


def test_a_long_chain_needs_no_recursion(graph):
    x = graph.constant(np.array(0))
    for _ in range(2000):
        x = x + 1
    assert constant_value(x.value) == 2000
