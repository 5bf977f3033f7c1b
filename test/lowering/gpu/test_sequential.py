"""Sorts, scans and scatters of long or open axes, which take a loop of launches."""

import lamina
import numpy as np
import pytest
from lamina.core.index import estimate, product
from lamina.dialects.common.types import is_tensor, shape_of
from onnx_graphs import OnnxGraph, assert_outputs_agree

pytestmark = pytest.mark.usefixtures("gpu")


def integers(g, low, high, shape, dtype, is_open):
    values = g.rng.integers(low, high, shape).astype(dtype)
    return g.input(values, shape=["n" if is_open and n == 300 else n for n in shape])


def sort(g, is_open):
    x = integers(g, -9, 9, (2, 300), np.float32, is_open)
    return g.TopK(x, np.array([200]), outputs=2)


def scan(g, is_open):
    return [g.CumSum(integers(g, -9, 9, (2, 300), np.float32, is_open), np.array(1))]


def scatter(reduction):
    def build(g, is_open):
        x = integers(g, -9, 9, (400, 3), np.float32, False)
        targets = integers(g, -400, 400, (300, 1), np.int64, is_open)
        updates = integers(g, -9, 9, (300, 3), np.float32, is_open)
        return [g.ScatterND(x, targets, updates, reduction=reduction)]

    return build


@pytest.mark.parametrize(
    ("build", "is_open"),
    [(sort, False), (scan, True), (scatter("add"), True), (scatter("none"), False)],
    ids=["sort", "scan", "scatter add", "scatter"],
)
def test_it_agrees_with_the_interpreter(build, is_open):
    g = OnnxGraph()
    source = g.model(*build(g, is_open))
    results = lamina.compile(source, device="cuda").run(g.feeds)
    assert_outputs_agree(results, lamina.interpret(source, g.feeds), rtol=0, atol=0)


def log_scan(g, is_open):
    return [g.LogCumSumExp(integers(g, -9, 9, (2, 300), np.float32, is_open), axis=1)]


@pytest.mark.parametrize("build", [sort, scan, log_scan, scatter("add")])
def test_no_tensor_is_quadratic(build):
    g = OnnxGraph(opset=29)
    module = lamina.import_model(g.model(*build(g, True)))
    lamina.run_pipeline(module, "nn-decompose{sequential=true}")
    sizes = (product(shape_of(x)) for op in module.walk() for x in op.results if is_tensor(x))
    assert max(estimate(size, 10**6) for size in sizes) < 10**7
