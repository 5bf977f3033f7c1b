"""Small models to train, and batches for them."""

import numpy as np
from onnx_graphs import OnnxGraph


def linear(dtype=np.float32):
    """``x @ w.T + b``, whose gradients are easy to write down."""
    g = OnnxGraph()
    w, b = g.weight(g.normal(3, 5).astype(dtype), "w"), g.weight(g.normal(3).astype(dtype), "b")
    return g.model(g.Gemm(g.declare("x", dtype, ["batch", 5]), w, b, transB=1))


def linear_batch(seed, size=7, dtype=np.float32):
    rng = np.random.default_rng(seed)
    x, target = rng.standard_normal((size, 5)), rng.standard_normal((size, 3))
    return {"x": x.astype(dtype), "target": target.astype(dtype)}


def conv_net(*, regularised, seed=0, batch=6):
    """With ``regularised``, it has a batch norm and a dropout."""
    g = OnnxGraph(seed=seed)
    x = g.declare("x", np.float32, [batch, 2, 7, 5])
    x = g.Conv(x, g.weight(g.normal(4, 2, 3, 3) / 4, "conv"), pads=[1] * 4)
    if regularised:
        values = {"scale": 1 + g.normal(4) / 9, "shift": g.normal(4), "mean": g.normal(4)}
        values["variance"] = 1 + g.normal(4) ** 2
        x = g.BatchNormalization(x, *(g.weight(value, name) for name, value in values.items()))
    x = g.Flatten(g.Tanh(x))
    x = g.Dropout(x, 0.25) if regularised else x
    head = g.weight(g.normal(3, 140) / 12, "head.weight"), g.weight(g.normal(3), "head.bias")
    return g.model(g.Gemm(x, *head, transB=1))


def image_batch(seed, size=6):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((size, 2, 7, 5), np.float32)
    return {"x": x, "target": rng.integers(0, 3, size)}


def assert_same_bits(a, b):
    assert list(a) == list(b)
    for name in a:
        np.testing.assert_array_equal(a[name], b[name], name)


def embedding():
    """Seven tokens into five classes, with a dropout."""
    g = OnnxGraph()
    words = g.Gather(g.weight(g.normal(7, 4), "table"), g.declare("ids", np.int64, [2]))
    return g.model(g.MatMul(g.Dropout(words, 0.25), g.weight(g.normal(4, 5), "head")))


def variables_of(trainer):
    return {name: trainer._state.read(name) for name in trainer._state.names}
