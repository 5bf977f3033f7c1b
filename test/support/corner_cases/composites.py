"""Softmax, norms, activations and attention, at their limits and in near misses."""

from math import inf

import numpy as np

_LOWEST = float(np.finfo(np.float32).min)


def _spelled_norm(g, x, *, axis=-1, spread_axis=None, keepdims=1, power=2.0):
    deviation = g.Sub(x, g.ReduceMean(x, axes=[axis], keepdims=keepdims))
    axes = [axis if spread_axis is None else spread_axis]
    variance = g.ReduceMean(g.Pow(deviation, power), axes=axes, keepdims=keepdims)
    return g.Div(deviation, g.Sqrt(g.Add(variance, 1e-3)))


def _attend(g, queries, keys, values, mask, axis=-1):
    scores = g.Div(g.MatMul(queries, g.Transpose(keys, perm=[0, 2, 1])), 1.5)
    weights = g.Softmax(g.Add(scores, mask), axis=axis)
    return g.MatMul(weights, values), weights


def softmax_far_from_zero(g):
    logits = g.Add(g.input([[2, -1, 0, 0.25, 4, -3, 1]]), [[3000.0], [-3000.0], [_LOWEST]])
    spread = g.input([[1, -200, 3, -inf], [90, 0, -90, 89]])
    return [g.Softmax(logits), g.Softmax(spread), g.LogSoftmax(g.input([[1.0, -200, 3]]))]


def softmax_flattens_before_opset_13(g):
    g.opset = 11
    x = g.random_input(2, 3, 5)
    return [g.Softmax(x), g.Softmax(x, axis=0), g.LogSoftmax(x, axis=-2)]


def near_misses_of_softmax(g):
    x, other = g.random_input(4, 4), g.random_input(4, 4)
    powers = g.Exp(g.Sub(x, g.ReduceMax(x, axes=[1])))
    return [
        g.Div(powers, g.ReduceSum(powers, [0])),
        g.Div(powers, g.ReduceSum(powers, [1], keepdims=0)),
        g.Div(powers, g.ReduceSum(g.Exp(other), [1])),
        g.Div(powers, g.ReduceSum(powers, [1])),
        powers,
    ]


def attention_with_masked_keys(g):
    mask = np.zeros((5, 37), np.float32)
    mask[1, :32] = mask[2, 1:] = mask[3, :] = -inf
    mask[4, :] = _LOWEST
    inputs = (g.random_input(2, length, 3) for length in (5, 37, 37))
    return [_attend(g, *inputs, g.input(mask))[0]]


def near_misses_of_attention(g):
    queries, keys, values = (g.random_input(3, 3, 3) for _ in range(3))
    over_queries, _ = _attend(g, queries, keys, values, g.normal(3), axis=1)
    mixed, weights = _attend(g, keys, queries, values, g.normal(3, 1, 1))
    more_batches, _ = _attend(g, values, keys, queries, g.normal(2, 1, 3, 3))
    return [over_queries, mixed, weights, more_batches, g.MatMul(values, weights)]


def masked_rows_are_cleared_after_softmax(g):
    mask = g.input([[0, -inf, 0], [-inf, -inf, -inf]])
    weights = g.Softmax(g.Add(g.random_input(2, 3), mask))
    values = g.random_input(3, 5)
    return [g.MatMul(g.Where(g.IsNaN(weights), fill, weights), values) for fill in (0.0, 0.5)]


def activations_saturate(g):
    g.opset = 20
    x = g.input([-3e4, -120, -20, -0.5, -1e-4, 0, 1e-4, 0.5, 20, 120, 3e4])
    names = ("Tanh", "Sigmoid", "Gelu", "Erf", "Softplus", "Mish", "Elu", "HardSwish")
    return [*(g.add(name, x) for name in names), g.Gelu(x, approximate="tanh")]


def near_misses_of_gelu(g):
    x, other = g.random_input(3, 5), g.random_input(3, 5)

    def spelled(outside=x, root=2**0.5, one=1.0, half=0.5):
        return g.Mul(g.Mul(outside, g.Add(g.Erf(g.Div(x, root)), one)), half)

    return [
        spelled(),
        spelled(outside=other),
        spelled(root=1.4),
        spelled(one=-1.0),
        spelled(half=[[[0.5]]]),
        spelled(half=[0.5, 0.5, 0.5, 0.5, 2.0]),
    ]


def norms_of_rows_far_from_zero(g):
    # Eight small integers, so that the mean is exact in any order.
    rows = g.input([[4.0, -7, 1, 0, 6, -3, -2, 1], [3.0] * 8])
    x, scale, shift = g.Add(rows, [[50021.0], [-8191.0]]), g.normal(8), g.normal(8)
    return [g.LayerNormalization(x, scale, shift), g.Mul(_spelled_norm(g, x), scale)]


def near_misses_of_layer_norm(g):
    variants = [{}, {"keepdims": 0}, {"axis": 0}, {"spread_axis": 1}, {"power": 4.0}]
    norms = [_spelled_norm(g, g.random_input(3, 3, 3), **variant) for variant in variants]
    return [g.Add(g.Mul(norm, g.normal(3)), g.normal(3, 1)) for norm in norms]


def a_norm_spans_several_axes(g):
    x = g.random_input(2, 3, 5)
    return [
        *g.LayerNormalization(x, g.normal(3, 5), axis=1, epsilon=0.5, outputs=3),
        g.InstanceNormalization(x, g.normal(3), g.normal(3)),
    ]


def a_reduction_is_read_along_another_axis(g):
    square, single = g.random_input(5, 5), g.random_input(1, 1, 1)
    row_peaks = g.ReduceMax(square, axes=[1], keepdims=0)
    column_sums = g.ReduceSum(g.Exp(square), [0], keepdims=0)
    return [
        g.Mul(g.Sub(square, row_peaks), g.Transpose(square)),
        g.Div(single, column_sums),
        g.ReduceMin(g.Add(g.Unsqueeze(row_peaks, [1]), column_sums), axes=[1]),
    ]


def reductions_do_not_always_merge(g):
    x = g.random_input(3, 5, 2)
    counts = g.input([[1, 2, 2], [0, 0, 1], [7, 7, -20]])
    return [
        g.ReduceSum(g.ReduceMax(x, axes=[0], keepdims=0), [0]),
        g.ReduceSum(g.ReduceSum(x, [0], keepdims=0), [1]),
        g.ReduceSum(x, noop_with_empty_axes=1),
        g.ReduceMax(g.Neg(g.Abs(x)), axes=[1]),
        g.ReduceSum(g.Expand(x, [4, 1, 1, 1]), [0]),
        g.ReduceMean(g.ReduceMean(counts, axes=[1]), axes=[0]),
    ]


def ties_go_to_the_chosen_end(g):
    x = g.input([[1.0, 5, 5, 1, 2], [-inf] * 5])
    return [g.ArgMax(x, axis=1), g.ArgMax(x, axis=1, select_last_index=1), g.ArgMin(x, axis=1)]
