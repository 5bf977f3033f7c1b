"""Small graphs of plain ONNX operators: the fusion set, and a sweep of awkward shapes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import onnx
from lamina.tools.demo import onnx_model

Shape = tuple[int, ...]


def graph(
    inputs: dict[str, Shape],
    nodes: str,
    outputs: tuple[str, ...] = ("y",),
    constants: dict[str, float | list[int]] | None = None,
    **weights: Shape,
) -> onnx.ModelProto:
    arguments = ", ".join(f"float{list(shape)} {name}" for name, shape in inputs.items())
    results = ", ".join(f"float[] {name}" for name in outputs)
    model = onnx_model(f"benchmark ({arguments}) => ({results}) {{ {nodes} }}", **weights)
    for name, value in (constants or {}).items():
        array = np.array(value, np.int64 if isinstance(value, list) else np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return onnx.shape_inference.infer_shapes(model)


def feeds_of(model: onnx.ModelProto, open_extent: int = 1) -> dict[str, np.ndarray]:
    random = np.random.default_rng(1)

    def feed(tensor: onnx.TypeProto.Tensor) -> np.ndarray:
        shape = [dimension.dim_value or open_extent for dimension in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        return random.standard_normal(shape, np.float32).astype(dtype, copy=False)

    return {value.name: feed(value.type.tensor_type) for value in model.graph.input}


def residual_layer_norm(rows: int, width: int) -> onnx.ModelProto:
    nodes = """
        biased = Add(x, bias)
        total = Add(biased, residual)
        mean = ReduceMean(total, last)
        centred = Sub(total, mean)
        square = Pow(centred, two)
        variance = ReduceMean(square, last)
        padded = Add(variance, epsilon)
        deviation = Sqrt(padded)
        normal = Div(centred, deviation)
        scaled = Mul(normal, gain)
        y = Add(scaled, shift)"""
    inputs = dict.fromkeys(("x", "residual"), (rows, width))
    vectors = dict.fromkeys(("bias", "gain", "shift"), (width,))
    return graph(inputs, nodes, ("y",), {"last": [-1], "two": 2.0, "epsilon": 1e-5}, **vectors)


def masked_softmax(heads: int, length: int) -> onnx.ModelProto:
    nodes = "scaled = Mul(x, scale) masked = Add(scaled, mask) y = Softmax(masked)"
    inputs = {"x": (heads, length, length), "mask": (1, 1, length)}
    return graph(inputs, nodes, constants={"scale": 0.125})


def bias_gelu(rows: int, width: int) -> onnx.ModelProto:
    nodes = """
        biased = Add(x, bias)
        scaled = Div(biased, root_two)
        error = Erf(scaled)
        gate = Add(error, one)
        gated = Mul(biased, gate)
        y = Mul(gated, half)"""
    constants = {"root_two": 2**0.5, "one": 1.0, "half": 0.5}
    return graph({"x": (rows, width)}, nodes, ("y",), constants, bias=(width,))


def adam_update(size: int) -> onnx.ModelProto:
    # A second moment is never negative, and the random input is.
    nodes = """
        old_m = Mul(m, beta1)
        add_m = Mul(gradient, rest1)
        new_m = Add(old_m, add_m)
        positive_v = Abs(v)
        old_v = Mul(positive_v, beta2)
        square = Mul(gradient, gradient)
        add_v = Mul(square, rest2)
        new_v = Add(old_v, add_v)
        root = Sqrt(new_v)
        padded = Add(root, epsilon)
        direction = Div(new_m, padded)
        step = Mul(direction, rate)
        new_weight = Sub(weight, step)"""
    inputs = dict.fromkeys(("weight", "gradient", "m", "v"), (size,))
    constants = {"beta1": 0.9, "rest1": 0.1, "beta2": 0.999, "rest2": 0.001}
    constants |= {"epsilon": 1e-8, "rate": 1e-3}
    return graph(inputs, nodes, ("new_weight", "new_m", "new_v"), constants)


def lstm(steps: int, width: int) -> onnx.ModelProto:
    nodes = f"bias = Mul(b, tenth) y = LSTM <hidden_size = {width}> (x, w, r, bias)"
    gates = (1, 4 * width, width)
    inputs = {"x": (steps, 1, width)}
    return graph(inputs, nodes, ("y",), {"tenth": 0.1}, w=gates, r=gates, b=(1, 8 * width))


def conv(
    image: Shape, filters: int, size: int, stride: int = 1, dilation: int = 1, groups: int = 1
) -> onnx.ModelProto:
    """With a bias and a ReLU, over as many axes as ``image`` has after its channels."""
    axes = len(image) - 2
    pads = [dilation * (size - 1) // 2] * 2 * axes
    nodes = f"""
        filtered = Conv <strides = {[stride] * axes}, dilations = {[dilation] * axes},
                         pads = {pads}, group = {groups}> (x, w, b)
        y = Relu(filtered)"""
    return graph({"x": image}, nodes, w=(filters, image[1] // groups, *[size] * axes), b=(filters,))


def linear(rows: int, depth: int, columns: int) -> onnx.ModelProto:
    nodes = "product = MatMul(x, w) y = Add(product, b)"
    return graph({"x": (rows, depth)}, nodes, w=(depth, columns), b=(columns,))


def attention(
    batch: int, heads: int, queries: int, keys: int, key_heads: int | None = None, width: int = 64
) -> onnx.ModelProto:
    """With fewer ``key_heads`` than ``heads``, they are repeated as PyTorch's exporters do it."""
    key_heads = key_heads or heads
    repeat = """
        {0}_apart = Unsqueeze({0}, group_axis)
        {0}_repeated = Expand({0}_apart, grouped)
        {0}_heads = Reshape({0}_repeated, merged)"""
    nodes = f"""{repeat.format("k")} {repeat.format("v")}
        k_columns = Transpose <perm = [0, 1, 3, 2]> (k_heads)
        scores = MatMul(q, k_columns)
        scaled = Mul(scores, scale)
        weights = Softmax(scaled)
        y = MatMul(weights, v_heads)"""
    inputs = {"q": (batch, heads, queries, width)}
    inputs |= dict.fromkeys(("k", "v"), (batch, key_heads, keys, width))
    constants = {
        "group_axis": [2],
        "grouped": [batch, key_heads, heads // key_heads, keys, width],
        "merged": [batch, heads, keys, width],
        "scale": width**-0.5,
    }
    return graph(inputs, nodes, ("y",), constants)


def rms_norm(rows: int, width: int) -> onnx.ModelProto:
    nodes = """
        square = Pow(x, two)
        mean = ReduceMean(square, last)
        padded = Add(mean, epsilon)
        root = Sqrt(padded)
        inverse = Reciprocal(root)
        normal = Mul(x, inverse)
        y = Mul(normal, gain)"""
    constants = {"two": 2.0, "last": [-1], "epsilon": 1e-6}
    return graph({"x": (rows, width)}, nodes, ("y",), constants, gain=(width,))


def rotary(heads: int, length: int, width: int) -> onnx.ModelProto:
    nodes = """
        low = Slice(x, start, middle, last)
        high = Slice(x, middle, end, last)
        negated = Neg(high)
        rotated = Concat <axis = -1> (negated, low)
        along = Mul(x, cosines)
        across = Mul(rotated, sines)
        y = Add(along, across)"""
    constants = {"start": [0], "middle": [width // 2], "end": [width], "last": [-1]}
    tables = dict.fromkeys(("cosines", "sines"), (length, width))
    return graph({"x": (1, heads, length, width)}, nodes, ("y",), constants, **tables)


def gated_mlp(rows: int, width: int, hidden: int) -> onnx.ModelProto:
    nodes = """
        gate = MatMul(x, w_gate)
        up = MatMul(x, w_up)
        sigmoid = Sigmoid(gate)
        silu = Mul(gate, sigmoid)
        gated = Mul(silu, up)
        y = MatMul(gated, w_down)"""
    wide = (width, hidden)
    return graph({"x": (rows, width)}, nodes, w_gate=wide, w_up=wide, w_down=(hidden, width))


FUSION: dict[str, Callable[[], onnx.ModelProto]] = {
    "layer-norm": partial(residual_layer_norm, 2048, 768),
    "softmax": partial(masked_softmax, 12, 384),
    "gelu": partial(bias_gelu, 512, 3072),
    "adam": partial(adam_update, 1_000_000),
    "lstm": partial(lstm, 100, 256),
}

SWEEP: dict[str, Callable[[], onnx.ModelProto]] = {
    "one-operator": partial(graph, {"x": (1, 8)}, "y = Relu(x)"),
    "conv-3x3": partial(conv, (1, 64, 56, 56), 64, 3),
    "conv-batch-8": partial(conv, (8, 128, 28, 28), 128, 3),
    "conv-grouped": partial(conv, (1, 256, 28, 28), 256, 3, groups=32),
    "conv-groups-of-4": partial(conv, (1, 128, 56, 56), 128, 3, groups=32),
    "conv-strided": partial(conv, (1, 64, 57, 57), 128, 3, stride=2),
    "conv-dilated": partial(conv, (1, 128, 33, 33), 128, 3, dilation=4),
    "conv-1d": partial(conv, (1, 80, 3000), 384, 3),
    "conv-stem": partial(conv, (1, 3, 224, 224), 64, 7, stride=2),
    "conv-odd-channels": partial(conv, (1, 19, 45, 45), 37, 3),
    "depthwise-3x3": partial(conv, (1, 144, 56, 56), 144, 3, groups=144),
    "depthwise-7x7": partial(conv, (1, 96, 56, 56), 96, 7, groups=96),
    "linear-large": partial(linear, 1024, 1024, 1024),
    "linear-odd": partial(linear, 197, 771, 1003),
    "linear-one-token": partial(linear, 1, 2048, 2048),
    "attention-odd": partial(attention, 1, 12, 197, 197),
    "attention-long": partial(attention, 1, 6, 1500, 1500),
    "attention-batch-16": partial(attention, 16, 12, 64, 64),
    "attention-grouped": partial(attention, 1, 16, 256, 256, key_heads=4),
    "attention-one-token": partial(attention, 1, 16, 1, 1024, key_heads=4),
    "rms-norm": partial(rms_norm, 512, 2048),
    "rotary": partial(rotary, 16, 512, 64),
    "gated-mlp": partial(gated_mlp, 64, 576, 1536),
    "gated-mlp-one-token": partial(gated_mlp, 1, 576, 1536),
}
