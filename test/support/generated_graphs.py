"""Graphs for each kind of kernel, in shapes that fill no tile and no vector."""

import numpy as np
from onnx_graphs import OnnxGraph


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
    "wide dense": lambda g: dense(g, 13, 38, 131),
    "dense with one row": lambda g: dense(g, rows=1, columns=203),
    "dense with one column": lambda g: dense(g, columns=1),
    "dense past the cache": lambda g: dense(g, 131, 7 * 1543, 77),
    "one filter over a transposed image": lambda g: conv(g, (2, 3, 257), 1, (1,)),
    "product of inputs": lambda g: g.MatMul(g.random_input(3, 41, 19), g.random_input(3, 19, 75)),
    "transposed product": lambda g: g.Gemm(
        g.random_input(19, 41), g.random_input(35, 19), transA=1, transB=1
    ),
    "quantised dense": lambda g: g.MatMulInteger(
        *g.DynamicQuantizeLinear(g.random_input(13, 38), outputs=3)[:1],
        np.int8(g.normal(38, 51) * 30),
    ),
    "strided conv": lambda g: conv(
        g, (2, 3, 23, 17), 21, (5, 3), strides=[2, 3], pads=[2, 0, 1, 1]
    ),
    "dilated 1-D conv": lambda g: conv(g, (1, 7, 61), 35, (3,), dilations=[4], pads=[4, 4]),
    "3-D conv": lambda g: conv(g, (1, 5, 7, 6, 9), 11, (2, 3, 2)),
    "grouped conv": lambda g: conv(g, (1, 15, 9, 11), 36, (3, 3), group=3),
    "widened groups": lambda g: conv(g, (1, 35, 9, 11), 45, (3, 2), group=5),
    "pool of a transposed image": lambda g: g.MaxPool(
        g.random_input(1, 19, 37, 43), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    ),
    "pad": lambda g: g.Pad(g.random_input(3, 11, 83), [0, 2, 3, 1, 0, 5], 1.5),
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


def assert_close(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted, rtol=0, atol=3e-5 * np.abs(wanted).max(initial=0))


def build(name):
    g = OnnxGraph()
    outputs = GRAPHS[name](g)
    return g.model(*([outputs] if isinstance(outputs, str) else outputs)), g.feeds
