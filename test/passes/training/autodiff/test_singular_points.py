"""Gradients where an operator's expression has an infinite slope, or divides by zero."""

import lamina
import numpy as np
import pytest
from onnx_graphs import OnnxGraph


def gradient(build, x):
    g = OnnxGraph()
    return lamina.interpret(lamina.grad(g.model(build(g, g.input(x, "x"))), "x"), g.feeds)[-1]


NORMS = {
    "ReduceL2": lambda g, x: g.ReduceL2(x, [2]),
    "LpPool": lambda g, x: g.LpPool(x, kernel_shape=[2]),
    "GlobalLpPool": lambda g, x: g.GlobalLpPool(x),
    "ReduceSumSquare": lambda g, x: g.Sqrt(g.ReduceSumSquare(x, [2])),
    "Pow": lambda g, x: g.Pow(g.ReduceSum(g.Pow(x, 2.0), [2]), 0.5),
}


@pytest.mark.parametrize("name", NORMS)
def test_a_norm_of_zeros_has_no_gradient(name):
    x = np.float32([[[0, 0], [3, 4], [1e-30, 0]]])
    np.testing.assert_allclose(gradient(NORMS[name], x), [[[0, 0], [0.6, 0.8], [0, 0]]], 1e-6)


def test_a_deviation_of_zero_has_no_gradient():
    def deviation(g, x):
        centred = g.Sub(x, g.ReduceMean(x))
        return g.Sqrt(g.ReduceMean(g.Mul(centred, centred)))

    assert gradient(deviation, np.float32([2, 2])).tolist() == [0, 0]


def test_an_unselected_value_spreads_no_nan():
    def entropy(g, x):
        return g.Where(g.Greater(x, 0.0), g.Mul(x, g.Log(x)), 0.0)

    def masked_error(g, x):
        error = g.Tanh(g.Sub(x, target := [np.nan, 1.0]))
        return g.Where(g.IsNaN(target), 0.0, g.Add(g.Mul(error, error), error))

    for build in (entropy, masked_error):
        assert gradient(build, np.float32([0, 1])).tolist() == [0, 1]


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_the_gradient_of_any_determinant_is_its_cofactors(size):
    x = np.random.default_rng(0).choice([-1.0, 0.0, 0.0, 1.0, 2.0], (300, size, size))
    cofactors = np.empty_like(x)
    for i, j in np.ndindex(size, size):
        cofactors[:, i, j] = (-1) ** (i + j) * np.linalg.det(np.delete(np.delete(x, i, 1), j, 2))
    np.testing.assert_allclose(gradient(lambda g, x: g.Det(x), x), cofactors, atol=1e-12)


SMOOTH = ["Asin", "Acos", "Asinh", "Atan", "Atanh", "Sinh", "Cosh", "Softplus", "Softsign", "Mish"]


@pytest.mark.parametrize("name", [*SMOOTH, "LogSoftmax", "ReduceLogSumExp", "Elu", "Gelu"])
def test_the_seams_of_a_smooth_expression_do_not_show(name):
    g, x = (
        OnnxGraph(),
        np.array([0, 0.5, 0.5, -0.5] + [1, 1, -1] * (name[:4] not in ("Asin", "Acos", "Atan"))),
    )
    module = lamina.grad(g.model(g.Mul(g.add(name, g.input(x, "x")), x + 2)), "x")
    steps = np.eye(x.size) * 1e-7
    ahead, behind = (
        np.array([lamina.interpret(module, {"x": y})[0].sum() for y in x + h])
        for h in (steps, -steps)
    )
    slopes = lamina.interpret(module, g.feeds)[-1]
    np.testing.assert_allclose(slopes, (ahead - behind) / 2e-7, 1e-6, 1e-6)
