"""Two small ONNX models with seeded weights, which need no download."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper


def onnx_model(graph: str, **weights: tuple[int, ...]) -> onnx.ModelProto:
    """Parses a graph in ONNX's text syntax, and gives it seeded weights of these shapes."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> {graph}')
    random = np.random.default_rng(0)
    for name, shape in weights.items():
        # Keeps activations near unit size, for a convolution's filters or a matrix.
        fan_in = math.prod(shape[1:]) if len(shape) > 2 else math.prod(shape[:-1])
        weight = random.standard_normal(shape, np.float32) / np.float32(math.sqrt(fan_in))
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    return model


def conv_net() -> onnx.ModelProto:
    graph = """
    conv_net (float[1, 3, 64, 64] image) => (float[1, 10] probabilities) {
        stem = Conv <pads = [1, 1, 1, 1]> (image, stem_filters, stem_bias)
        active = Relu(stem)
        pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (active)
        inner = Conv <pads = [1, 1, 1, 1]> (pooled, block_filters, block_bias)
        residual = Add(inner, pooled)
        block = Relu(residual)
        mean = GlobalAveragePool(block)
        features = Flatten(mean)
        logits = MatMul(features, classifier)
        probabilities = Softmax(logits)
    }"""
    return onnx_model(
        graph,
        stem_filters=(32, 3, 3, 3),
        stem_bias=(32,),
        block_filters=(32, 32, 3, 3),
        block_bias=(32,),
        classifier=(32, 10),
    )


def transformer_block() -> onnx.ModelProto:
    graph = """
    transformer_block (float[1, 64, 128] tokens) => (float[1, 64, 128] hidden)
    <int64[4] split = {1, 64, 4, 32}, int64[3] merge = {1, 64, 128}, float scale = {0.17678}> {
        q = MatMul(tokens, query)
        k = MatMul(tokens, key)
        v = MatMul(tokens, value)
        q_split = Reshape(q, split)
        k_split = Reshape(k, split)
        v_split = Reshape(v, split)
        q_heads = Transpose <perm = [0, 2, 1, 3]> (q_split)
        k_heads = Transpose <perm = [0, 2, 3, 1]> (k_split)
        v_heads = Transpose <perm = [0, 2, 1, 3]> (v_split)
        scores = MatMul(q_heads, k_heads)
        scaled = Mul(scores, scale)
        attention = Softmax(scaled)
        heads = MatMul(attention, v_heads)
        by_token = Transpose <perm = [0, 2, 1, 3]> (heads)
        context = Reshape(by_token, merge)
        residual = Add(context, tokens)
        normal = LayerNormalization(residual, gain, shift)
        wide = MatMul(normal, up)
        active = Gelu(wide)
        narrow = MatMul(active, down)
        hidden = Add(narrow, residual)
    }"""
    square = dict.fromkeys(("query", "key", "value"), (128, 128))
    return onnx_model(graph, **square, gain=(128,), shift=(128,), up=(128, 512), down=(512, 128))


DEMOS: Mapping[str, Callable[[], onnx.ModelProto]] = {
    "conv net": conv_net,
    "transformer block": transformer_block,
}
