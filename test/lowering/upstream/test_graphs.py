import subprocess

import lamina
import numpy as np
import pytest
from lamina.tools.arrays import random_feeds
from upstream_mlir import CASES, function, upstream_tool


def assert_computes(text, reference):
    model = lamina.compile(text)
    feeds = random_feeds(model.inputs, {"a_dim0": 4, "b_dim0": 4, "arg0_dim0": 4, "arg1_dim0": 4})
    expected = reference(*feeds.values())
    expected = expected if isinstance(expected, tuple) else [expected]
    for outputs in (model.run(feeds), lamina.interpret(text, feeds)):
        for actual, wanted in zip(outputs, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_numpy(name):
    assert_computes(*CASES[name])


@pytest.mark.slow
@pytest.mark.parametrize(
    "flag", ["--canonicalize", "--linalg-generalize-named-ops", "--mlir-print-op-generic"]
)
@pytest.mark.parametrize("name", CASES)
def test_as_upstream_prints_it(name, flag):
    text, reference = CASES[name]
    printed = subprocess.check_output([upstream_tool("mlir-opt"), flag], input=text, text=True)
    assert_computes(printed, reference)


@pytest.mark.parametrize(
    ("name", "op"), [("open batch", "nn.matmul"), ("padded strided convolution", "nn.conv")]
)
def test_products_reach_the_tuned_kernels(name, op):
    module = lamina.import_model(CASES[name][0])
    lamina.run_pipeline(module, "lamina-simplify")
    assert op in lamina.print_module(module)


SUBTRACTING = """%r = linalg.reduce ins(%x : T3x5) outs(%y : T3) dimensions = [1]
(%in: f32, %a: f32) {
  %next = arith.subf %in, %a : f32
  linalg.yield %next : f32
}"""

ASSERTING = """%c = arith.constant 0 : index
%first = tensor.extract %y[%c] : T3
%is_number = arith.cmpf ord, %first, %first : f32
cf.assert %is_number, "NaN"
%r = math.exp %y : T3"""


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (SUBTRACTING, "2:1: linalg.reduce: a graph's reduction must add.* needs a loop kernel"),
        (ASSERTING, "5:1: cf.assert: a graph can assert only on sizes"),
        ("%r = math.atan %y : T3", "2:1: math.atan: a graph has no function 'atan'"),
        (
            "%r = linalg.matvec ins(%x, %y : T3x5, T3) outs(%y : T3) -> T3",
            "2:1: linalg.matvec: .* to be 5, but found 3",
        ),
        (
            "%r = linalg.conv_1d ins(%y, %y : T3, T3) outs(%y : T3) -> T3",
            "2:1: linalg.conv_1d: .* 5, but found 3",
        ),
    ],
)
def test_errors_name_the_place(body, message):
    with pytest.raises(lamina.LaminaError, match=message):
        lamina.grad(function("(%x: T3x5, %y: T3) -> T3", body), "y")
