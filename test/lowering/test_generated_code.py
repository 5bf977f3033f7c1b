"""Generated code against the interpreter, on shapes that fill no tile and no vector."""

import lamina
import numpy as np
import pytest
from lamina.passes.nn.bf16_products import Bf16ProductsPass
from lamina.runtime.dtypes import BF16
from lamina.runtime.target import Target
from onnx_graphs import OnnxGraph, run_interpreter


def dense(g, rows=37, depth=29, columns=53):
    x = g.random_input(rows, depth)
    return g.Relu(g.Add(g.MatMul(x, g.normal(depth, columns)), g.normal(columns)))


def conv(g, shape, outputs, window, group=1, **attributes):
    weight = g.normal(outputs, shape[1] // group, *window)
    return g.Conv(g.random_input(*shape), weight, g.normal(outputs), group=group, **attributes)


def attention(g, length=23):
    q, k, v = (g.random_input(2, length, 3, 20) for _ in range(3))
    q, k, v = (g.Transpose(x, perm=p) for x, p in ((q, HEADS), (k, [0, 2, 3, 1]), (v, HEADS)))
    scores = g.Add(g.Mul(g.MatMul(q, k), 0.2), g.random_input(2, 1, 1, length))
    return g.Transpose(g.MatMul(g.Softmax(scores), v), perm=HEADS)


def inverted_residual(g):
    wide = g.Relu(conv(g, (2, 13, 31, 45), 88, (1, 1)))
    return g.Conv(wide, g.normal(88, 1, 3, 3), group=88, pads=[1] * 4, strides=[2, 1])


def adam(g):
    weight, gradient, mean, square = (g.random_input(40_003) for _ in range(4))
    mean = g.Add(g.Mul(mean, 0.9), g.Mul(gradient, 0.1))
    square = g.Add(g.Mul(g.Abs(square), 0.99), g.Mul(gradient, gradient))
    return g.Sub(weight, g.Div(mean, g.Sqrt(square))), mean, square


HEADS = [0, 2, 1, 3]
GRAPHS = {
    "dense": dense,
    "dense with one row": lambda g: dense(g, rows=1, columns=203),
    "dense with one column": lambda g: dense(g, columns=1),
    "dense past the cache": lambda g: dense(g, 131, 7 * 1543, 77),
    "one filter over a transposed image": lambda g: conv(g, (2, 3, 257), 1, (1,)),
    "product of inputs": lambda g: g.MatMul(g.random_input(3, 41, 19), g.random_input(3, 19, 75)),
    "transposed product": lambda g: g.Gemm(
        g.random_input(19, 41), g.random_input(35, 19), transA=1, transB=1
    ),
    "strided conv": lambda g: conv(
        g, (2, 3, 23, 17), 21, (5, 3), strides=[2, 3], pads=[2, 0, 1, 1]
    ),
    "dilated 1-D conv": lambda g: conv(g, (1, 7, 61), 35, (3,), dilations=[4], pads=[4, 4]),
    "3-D conv": lambda g: conv(g, (1, 5, 7, 6, 9), 11, (2, 3, 2)),
    "grouped conv": lambda g: conv(g, (1, 15, 9, 11), 36, (3, 3), group=3),
    "depthwise conv": lambda g: conv(g, (1, 21, 15, 19), 21, (7, 7), group=21, pads=[3] * 4),
    "depthwise multiplier": lambda g: conv(g, (1, 5, 8, 7), 15, (3, 3), group=5),
    "small-tile Winograd": lambda g: conv(g, (1, 203, 9, 7), 179, (3, 3), pads=[1] * 4),
    "large-tile Winograd": lambda g: g.Relu(conv(g, (2, 45, 29, 23), 51, (3, 3), pads=[1] * 4)),
    "pointwise into depthwise": inverted_residual,
    "conv into pool": lambda g: g.MaxPool(
        conv(g, (1, 3, 45, 39), 19, (3, 3)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    ),
    "attention": attention,
    "layer norm": lambda g: g.LayerNormalization(g.random_input(3, 67, 203), g.normal(203)),
    "softmax over columns": lambda g: g.Softmax(g.random_input(3, 67, 203), axis=1),
    "sum of everything": lambda g: g.ReduceSum(g.Abs(g.random_input(7, 11, 131))),
    "largest of each column": lambda g: g.ReduceMax(g.random_input(7, 11, 131), [0, 1]),
    "transpose": lambda g: g.Transpose(g.random_input(3, 37, 53), perm=[2, 0, 1]),
    "concat": lambda g: g.Concat(*(g.random_input(5, n) for n in (3, 16, 1, 21)), axis=1),
    "gather": lambda g: g.Gather(g.random_input(5, 37), g.input(np.arange(-9, 12)), axis=1),
    "several outputs": adam,
}

# Narrower targets run here too, and have other tiles. Without FMA is a path of its own.
CPUS = [cpu for cpu in ("haswell", "x86-64-v2") if not Target.named(cpu).missing_features()]


def assert_close(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted, rtol=0, atol=3e-5 * np.abs(wanted).max(initial=0))


def build(name):
    g = OnnxGraph()
    outputs = GRAPHS[name](g)
    return g.model(*([outputs] if isinstance(outputs, str) else outputs)), g.feeds


@pytest.mark.parametrize("name", GRAPHS)
def test_agrees_with_the_interpreter(name):
    model, feeds = build(name)
    assert_close(lamina.compile(model).run(feeds), run_interpreter(model, feeds))


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("name", ["dense", "attention", "transpose", "pointwise into depthwise"])
def test_other_cpus_agree(name, cpu):
    model, feeds = build(name)
    assert_close(lamina.compile(model, mcpu=cpu).run(feeds), run_interpreter(model, feeds))


@pytest.mark.parametrize("name", GRAPHS)
def test_schedules_for_avx512_agree(name, monkeypatch, cache_dir):
    """LLVM splits vectors that the host lacks, so these tiles can be checked on any machine."""
    monkeypatch.setattr(Target, "vector_bytes", 64)
    monkeypatch.setattr(Target, "vector_registers", 32)
    model, feeds = build(name)
    assert_close(lamina.compile(model).run(feeds), run_interpreter(model, feeds))


@pytest.mark.parametrize("name", ["dense", "attention", "large-tile Winograd", "layer norm"])
def test_plain_schedules_agree(name):
    model, feeds = build(name)
    compiled = lamina.compile(model, kernel_selection=False)
    assert_close(compiled.run(feeds), run_interpreter(model, feeds))


def test_open_dimensions_serve_every_remainder():
    g = OnnxGraph()
    x = g.declare("x", np.float32, ["batch", "length", 20])
    y = g.LayerNormalization(g.MatMul(x, g.normal(20, 27)), g.normal(27))
    scores = g.Softmax(g.MatMul(y, g.Transpose(y, perm=[0, 2, 1])))
    model = g.model(g.MatMul(scores, y), g.ReduceMax(y, [1]))
    compiled = lamina.compile(model)
    for batch, length in [(1, 1), (0, 5), (2, 0), *((3, n) for n in range(2, 36)), (1, 301)]:
        feeds = {"x": g.normal(batch, length, 20)}
        for got, wanted in zip(compiled.run(feeds), run_interpreter(model, feeds), strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4)


def test_winograd_serves_open_heights_and_widths():
    g = OnnxGraph()
    x = g.declare("x", np.float32, [1, 40, "height", "width"])
    model = g.model(g.Conv(x, g.normal(48, 40, 3, 3), pads=[1] * 4))
    compiled = lamina.compile(model)
    for size in [(1, 1), (4, 8), (13, 6), (35, 19)]:
        feeds = {"x": g.normal(1, 40, *size)}
        assert_close(compiled.run(feeds), run_interpreter(model, feeds))


def test_bf16_products_round_their_operands_and_nothing_else():
    g = OnnxGraph()
    weight = g.normal(38, 131)
    model = g.model(g.MatMul(g.random_input(13, 38), weight))
    passes = {"before:layout": [Bf16ProductsPass(always=True)]}
    x, weight = (a.astype(BF16).astype(np.float32) for a in (g.feeds["x0"], weight))
    assert_close(lamina.compile(model, passes=passes).run(g.feeds), [x @ weight])
    module = lamina.import_model(model)
    for stages in ("nn-bf16-products{always=true}", "lamina-fuse,lamina-kernels"):
        lamina.run_pipeline(module, stages)
        assert_close(lamina.interpret(module, g.feeds), [x @ weight])


def test_the_bits_do_not_depend_on_the_threads():
    model, feeds = build("dense past the cache")
    one, three = (lamina.compile(model, thread_num_per_node=n).run(feeds)[0] for n in (1, 3))
    np.testing.assert_array_equal(one, three)
