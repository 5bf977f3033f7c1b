"""Small whole models, for the tests of the driver and the tools."""

import numpy as np
import onnx
from lamina.tools.arrays import random_feeds, relative_error
from lamina.tools.demo import onnx_model

ADD_EXP = """
func.func @main(%x: tensor<3x5xf32>, %y: tensor<3x5xf32>) -> tensor<3x5xf32> {
  %e = nn.exp %x : tensor<3x5xf32>
  %sum = nn.add %e, %y : tensor<3x5xf32>
  func.return %sum : tensor<3x5xf32>
}
"""


def perceptron():
    graph = """
    perceptron (float[batch, 19] x) => (float[batch, 7] y) {
        product = MatMul(x, w1)
        biased = Add(product, b1)
        hidden = Gelu(biased)
        y = MatMul(hidden, w2)
    }"""
    return onnx_model(graph, w1=(19, 23), b1=(23,), w2=(23, 7))


def rows(count, width=19):
    return {"x": np.random.default_rng(count).standard_normal((count, width), np.float32)}


def saved(model, folder, *, external=False):
    folder.mkdir(exist_ok=True)
    path = folder / "model.onnx"
    options = {"save_as_external_data": external, "location": "weights.bin", "size_threshold": 0}
    onnx.save(onnx.ModelProto.FromString(model.SerializeToString()), path, **options)
    return path


def feeds_for(model):
    return random_feeds(model.inputs, {})


def assert_close(actual, expected):
    for ours, reference in zip(actual, expected, strict=True):
        assert relative_error(ours, reference) <= 1e-4
