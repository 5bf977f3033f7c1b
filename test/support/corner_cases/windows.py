"""Padding, convolution, pooling and what folds into them."""

from math import inf, nan

import numpy as np


def _spatial(top, left, bottom, right):
    return [0, 0, top, left, 0, 0, bottom, right]


def _batch_norm(g, x, channels):
    variance = np.abs(g.normal(channels)) + 0.05
    return g.BatchNormalization(
        x, g.normal(channels), g.normal(channels), g.normal(channels), variance, epsilon=0.1
    )


def written_zeros_win_a_max_pool(g):
    below_zero = g.input(-2 - np.abs(g.normal(1, 3, 5, 7)))
    written = g.Pad(below_zero, _spatial(1, 1, 1, 1))
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    return [
        g.MaxPool(written, **window),
        g.MaxPool(below_zero, pads=[1, 1, 1, 1], **window),
        g.MaxPool(written, pads=[1, 0, 1, 2], **window),
    ]


def written_zeros_count_in_an_average(g):
    padded = g.Pad(g.random_input(2, 3, 4, 5), _spatial(1, 0, 2, 1))
    window = {"kernel_shape": [3, 2], "pads": [1, 1, 0, 1]}
    return [
        g.AveragePool(padded, **window),
        g.AveragePool(padded, count_include_pad=1, **window),
        g.GlobalAveragePool(padded),
    ]


def only_spatial_zeros_are_conv_padding(g):
    x, edges = g.random_input(1, 3, 5, 6), _spatial(2, 0, 1, 1)
    kernel = g.weight(g.normal(5, 3, 3, 2))
    padded = [
        g.Pad(x, edges, -2.5),
        g.Pad(x, edges, g.input(0.75)),
        g.Pad(x, edges, mode="reflect"),
        g.Pad(x, edges, mode="edge"),
        g.Pad(x, _spatial(-1, 1, 2, -2)),
        g.Pad(x, [1, 0, 0, 0, 0, 0, 0, 0]),
    ]
    more_channels = g.Pad(x, [0, 1, 0, 0, 0, 1, 0, 0])
    convolved = [g.Conv(image, kernel, pads=[0, 1, 1, 0]) for image in padded]
    return [*convolved, g.Conv(more_channels, g.normal(2, 5, 2, 2))]


def same_padding_follows_an_explicit_pad(g):
    padded = g.Pad(g.random_input(1, 2, 6, 5), _spatial(1, 0, 0, 1))
    kernel = g.weight(g.normal(3, 2, 2, 3))
    modes = ("SAME_UPPER", "SAME_LOWER", "VALID")
    return [g.Conv(padded, kernel, auto_pad=mode, strides=[2, 2]) for mode in modes]


def padding_stays_zero_after_a_shift(g):
    """Folding what precedes a padded convolution into it would shift the padding too."""
    x, kernel = g.random_input(1, 3, 4, 5), g.weight(g.normal(2, 3, 3, 3))
    before = [_batch_norm(g, x, 3), g.Add(x, g.normal(3, 1, 1)), g.Sigmoid(x)]
    return [g.Conv(image, kernel, pads=[1, 1, 1, 1]) for image in before]


def shared_weights_meet_different_norms(g):
    x = g.random_input(2, 3, 5, 4)
    kernel, bias = g.weight(g.normal(5, 3, 3, 2)), g.weight(g.normal(5))
    first = _batch_norm(g, g.Conv(x, kernel, bias), 5)
    second = _batch_norm(g, g.Conv(g.Abs(x), kernel, bias), 5)
    return [g.Add(first, second), g.Conv(g.Neg(x), kernel), kernel]


def a_conv_is_used_before_its_norm(g):
    conv = g.Conv(g.random_input(1, 2, 4, 5), g.normal(3, 2, 1, 1), g.normal(3))
    return [g.Add(_batch_norm(g, conv, 3), conv), _batch_norm(g, g.Relu(conv), 3)]


def norms_follow_grouped_and_transposed_convs(g):
    x = g.random_input(1, 4, 5, 3)
    grouped = g.Conv(x, g.normal(6, 2, 3, 1), group=2, dilations=[2, 1])
    depthwise = g.Conv(x, g.normal(8, 1, 2, 2), g.normal(8), group=4)
    transposed = g.ConvTranspose(x, g.normal(4, 2, 3, 2), group=2, strides=[2, 1])
    return [_batch_norm(g, y, n) for y, n in ((grouped, 6), (depthwise, 8), (transposed, 4))]


def only_a_vector_along_channels_is_a_bias(g):
    x = g.random_input(3, 3, 3, 3)
    shapes = [(3,), (3, 1), (3, 1, 1), (3, 1, 1, 1), (1, 3, 3, 3), (2, 1, 1, 1, 1)]
    return [
        g.add(operator, g.Conv(x, g.normal(3, 3, 1, 1), g.normal(3)), g.normal(*shape))
        for operator in ("Add", "Mul")
        for shape in shapes
    ]


def only_finite_factors_fold_into_weights(g):
    x = g.random_input(1, 4, 3, 5)

    def conv():
        return g.Conv(x, g.normal(3, 4, 2, 3), g.normal(3))

    def channels(*values):
        return np.float32(values).reshape(3, 1, 1)

    return [
        g.Mul(conv(), channels(-inf, 0.5, nan)),
        g.Div(conv(), channels(0.0, 3.0, -0.0)),
        g.Div(channels(1.0, 2.0, 3.0), g.Add(g.Abs(conv()), 1.0)),
        g.Sub(channels(1.0, 2.0, 3.0), conv()),
    ]


def a_negative_factor_turns_a_max_around(g):
    x, signs = g.random_input(1, 2, 5, 4), np.float32([-1.5, 2]).reshape(2, 1, 1)
    conv = g.Conv(x, g.normal(2, 2, 2, 1))
    pooled = g.MaxPool(g.Conv(x, g.normal(2, 2, 1, 2)), kernel_shape=[2, 2])
    return [g.Mul(g.Relu(conv), signs), g.Mul(pooled, signs)]


def pointwise_convs_that_are_not_matmuls(g):
    x, kernel = g.random_input(2, 4, 5, 7), g.weight(g.normal(6, 4, 1, 1))
    return [
        g.Conv(x, kernel, strides=[2, 3]),
        g.Conv(x, kernel, g.normal(6), pads=[1, 0, 0, 2]),
        g.Conv(x, g.normal(6, 2, 1, 1), group=2),
        g.Conv(x, g.normal(3, 4, 2, 2), strides=[2, 2]),
        g.Conv(x, g.normal(3, 4, 2, 2), strides=[2, 2], dilations=[2, 1]),
        g.Conv(x, g.random_input(3, 4, 5, 7)),
    ]


def an_overhanging_window_counts_only_what_it_covers(g):
    g.opset = 19
    x = g.input(g.normal(1, 3, 8, 5) - 9)
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 1, 1, 1], "ceil_mode": 1}
    return [
        g.MaxPool(x, **window),
        g.AveragePool(x, **window),
        g.AveragePool(x, count_include_pad=1, **window),
        g.MaxPool(x, kernel_shape=[2, 2], strides=[3, 2], dilations=[2, 1], ceil_mode=1),
    ]


def channel_axes_change_with_the_layout(g):
    x = g.Conv(g.random_input(2, 3, 4, 5), g.normal(4, 3, 1, 2))
    joined = g.Concat(x, g.Softmax(x, axis=1), axis=1)
    halves = g.Split(joined, [3, 5], axis=1, outputs=2)
    return [
        g.Conv(halves[0], g.normal(2, 3, 3, 3), pads=[1, 1, 1, 1]),
        g.Flatten(halves[1]),
        g.ReduceMax(x, axes=[1, 3], keepdims=0),
        g.PRelu(x, g.normal(4)),
        g.ArgMax(x, axis=2),
    ]


def resizing_reads_at_the_scale_it_was_given(g):
    g.opset = 19
    x, scales = g.Abs(g.random_input(1, 2, 7, 3)), [1, 1, 1.25, 2.5]
    floored = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    corners = {"coordinate_transformation_mode": "align_corners", "mode": "linear"}
    return [
        g.Resize(x, None, scales, mode="linear"),
        g.Resize(x, None, scales, **floored),
        g.Resize(x, None, None, [1, 2, 4, 8], **corners),
        g.Resize(x, None, [1, 1, 0.5, 2.0]),
    ]
