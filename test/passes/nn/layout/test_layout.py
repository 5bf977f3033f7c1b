"""What real networks put between two convolutions, as the importer gives it."""

import lamina
import numpy as np
import pytest
from lamina.dialects import nn
from lamina.dialects.entry import main_function
from onnx_graphs import OnnxGraph, assert_outputs_agree


def conv(g, x, inputs=8, outputs=8):
    return g.Conv(x, g.normal(outputs, inputs, 3, 3) / 8, g.normal(outputs), pads=[1, 1, 1, 1])


def squeeze_and_excite(g, x):
    squeezed = g.Relu(g.Conv(g.GlobalAveragePool(x), g.normal(3, 8, 1, 1)))
    return g.Mul(x, g.HardSigmoid(g.Conv(squeezed, g.normal(8, 3, 1, 1))))


def convnext(g, x):
    rows = g.LayerNormalization(g.Transpose(x, perm=[0, 2, 3, 1]), g.normal(8))
    return g.Add(x, g.Transpose(g.Gelu(g.MatMul(rows, g.normal(8, 8))), perm=[0, 3, 1, 2]))


def tokens(g, x):
    rows = g.Transpose(g.Reshape(x, [0, 8, -1]), perm=[0, 2, 1])
    mixed = g.Transpose(g.MatMul(rows, g.normal(8, 8)), perm=[0, 2, 1])
    return g.Add(g.Reshape(mixed, [-1, 8, 6, 10]), x)


def exported_group_norm(g, x):
    ones = np.ones(2, np.float32)
    groups = g.InstanceNormalization(g.Reshape(x, [0, 2, -1]), ones, ones * 0)
    return g.Mul(g.Reshape(groups, g.Shape(x)), g.normal(8, 1, 1))


def channel_shuffle(g, x):
    swapped = g.Transpose(g.Reshape(x, [0, 2, 4, 6, 10]), perm=[0, 2, 1, 3, 4])
    return g.Reshape(swapped, [0, 8, 6, 10])


def split_and_join(g, x):
    a, b = g.Split(x, axis=1, num_outputs=2, outputs=2)
    return g.Concat(conv(g, b, 4, 4), a, axis=1)


def resized(mode):
    return lambda g, x: g.Resize(x, None, [1.0, 1.0, 2.0, 2.0], mode=mode)


BLOCKS = {  # With the transposes that are the block's own work.
    "squeeze_and_excite": (squeeze_and_excite, 0),
    "convnext": (convnext, 0),
    "tokens": (tokens, 0),
    "split_and_join": (split_and_join, 0),
    "swish": (lambda g, x: g.Mul(x, g.Sigmoid(x)), 0),
    "prelu": (lambda g, x: g.PRelu(x, g.normal(8, 1, 1)), 0),
    "average_pool": (lambda g, x: g.AveragePool(x, kernel_shape=[3, 3], pads=[1, 1, 1, 1]), 0),
    "reflection": (lambda g, x: g.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1], mode="reflect"), 0),
    "nearest": (resized("nearest"), 0),
    "linear": (resized("linear"), 0),
    "instance_norm": (lambda g, x: g.InstanceNormalization(x, g.normal(8), g.normal(8)), 0),
    "group_norm": (lambda g, x: g.GroupNormalization(x, *g.normal(2, 8), num_groups=2), 0),
    "exported_group_norm": (exported_group_norm, 2),  # It mixes channels with positions.
    "channel_shuffle": (channel_shuffle, 1),
    "pixel_shuffle": (lambda g, x: g.DepthToSpace(conv(g, x, 8, 32), blocksize=2, mode="CRD"), 1),
    "deconvolution": (lambda g, x: g.ConvTranspose(x, g.normal(8, 8, 2, 2), strides=[2, 2]), 1),
}


@pytest.mark.parametrize("batch", [1, "batch"])
@pytest.mark.parametrize("name", BLOCKS)
def test_only_the_input_and_the_output_are_transposed(name, batch):
    block, own = BLOCKS[name]
    g = OnnxGraph(opset=21)
    x = g.input(g.normal(1 if batch == 1 else 2, 3, 6, 10), shape=[batch, 3, 6, 10])
    module = lamina.import_model(g.model(conv(g, block(g, g.Relu(conv(g, x, 3))))))
    expected = lamina.interpret(module, g.feeds)
    lamina.run_pipeline(module, "nn-fold-constants,nn-canonicalize,nn-layout,nn-hoist-constants")
    assert_outputs_agree(lamina.interpret(module, g.feeds), expected)
    transposes = [op for op in main_function(module).body.ops if isinstance(op, nn.TransposeOp)]
    assert len(transposes) <= 2 + own
