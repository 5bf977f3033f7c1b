"""A NaN or infinite weight reaches the gradient of only those inputs that it multiplied."""

import itertools

import lamina
import numpy as np
import pytest
from formula_checks import assert_close, automatic, built, interpreted
from lamina import te
from onnx_graphs import OnnxGraph


def operands(stride=1, dilation=1, groups=1, pad=1, dtype=np.float32):
    """The shape of an input, a weight, a head, and their gradient as a sum over the taps."""
    random, shape = np.random.default_rng(0), (2, 3 * groups, 7, 10)
    w = random.standard_normal((5 * groups, 3, 3, 3)).astype(dtype)
    w[0, 0, 0, 0], w[1, 1, 2, 1], w[-1, 1, 1, 2], w[-2, 2, 2, 2] = np.nan, np.inf, -np.inf, np.inf
    rows, columns = ((n + 2 * pad - 2 * dilation - 1) // stride + 1 for n in shape[2:])
    head = random.standard_normal((2, len(w), rows, columns)).astype(dtype)
    dx = np.zeros((*shape[:2], shape[2] + 2 * pad, shape[3] + 2 * pad), dtype)
    with np.errstate(invalid="ignore"):
        for o, c, r, s in itertools.product(*map(range, w.shape)):
            seen = dx[:, o // 5 * 3 + c, r * dilation :: stride, s * dilation :: stride]
            seen[:, :rows, :columns] += head[:, o] * w[o, c, r, s]
    dx = dx[:, :, pad : pad + shape[2], pad : pad + shape[3]]
    assert np.isfinite(dx[:, 0]).any() and np.isnan(dx).any() and np.isinf(dx).any()
    return shape, w, head, dx


def graph_gradient(stride=1, dilation=1, groups=1, pad=1):
    shape, w, head, dx = operands(stride, dilation, groups, pad)
    g, geometry = OnnxGraph(), {"strides": [stride] * 2, "dilations": [dilation] * 2}
    x = g.input(np.ones(shape, np.float32), "x")
    y = g.Conv(x, g.input(w, "w"), pads=[pad] * 4, group=groups, **geometry)
    return lamina.grad(g.model(g.ReduceSum(g.Mul(y, g.input(head, "head")))), "x"), g.feeds, dx


GEOMETRIES = [{}, {"stride": 2}, {"pad": 0}, {"stride": 3, "dilation": 2}, {"groups": 2}]


@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_in_a_graph(geometry):
    module, feeds, dx = graph_gradient(**geometry)
    assert_close(lamina.interpret(module, feeds)[-1], dx)


@pytest.mark.parametrize("stride", [1, 2])
def test_on_the_cpu(stride):
    module, feeds, dx = graph_gradient(stride)
    assert_close(lamina.compile(module).run(feeds)[-1], dx)


def test_on_the_gpu(gpu):
    module, feeds, dx = graph_gradient()
    assert_close(lamina.compile(module, device="cuda").run(feeds)[-1], dx)


def expression_gradient(stride):
    shape, *values, dx = operands(stride, pad=0)
    x, w, head = (te.placeholder(n) for n in (shape, *(x.shape for x in values)))
    c, r, s = axes = [te.reduce_axis((0, 3)) for _ in range(3)]

    def element(n, o, i, j):
        return te.sum(x[n, c, i * stride + r, j * stride + s] * w[o, c, r, s], axis=axes)

    return (
        [w, head],
        lamina.differentiate(te.compute(head.shape, element), [x], head).result,
        values,
        dx,
    )


@pytest.mark.parametrize("stride", [1, 2])
def test_in_a_expression(stride):
    inputs, outputs, values, dx = expression_gradient(stride)
    assert_close(interpreted(inputs, outputs, values)[0], dx)
    automatic(inputs, outputs, values)


def test_with_a_schedule_by_hand():
    inputs, (gradient,), values, _ = expression_gradient(1)
    schedule = te.create_schedule(gradient.op)
    schedule[gradient].unroll(gradient.op.reduce_axis[-1])
    built(schedule, inputs, [gradient], values)
