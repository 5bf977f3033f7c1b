"""Reshapes, slices, pads and empty tensors."""

import numpy as np

_LARGEST, _SMALLEST = 2**63 - 1, -(2**63)


def _slice(g, x, start, end, step=1, axis=-1):
    return g.Slice(x, [start], [end], [axis], [step])


def a_pad_does_not_pass_a_function(g):
    x, amounts = g.input(np.abs(g.normal(3, 2)) + 0.5), [1, 2, 0, 1]
    return [
        g.ReduceSum(g.Pad(g.Log(x), amounts), [0]),
        g.ReduceSum(g.Cos(g.Pad(x, amounts)), [1]),
        g.Add(g.Pad(x, amounts), 3.0),
        g.ReduceMin(g.Pad(x, amounts), axes=[1]),
        g.Relu(g.Pad(x, amounts, -4.0)),
    ]


def pads_and_slices_do_not_cancel(g):
    x = g.random_input(2, 5)
    padded = g.Pad(x, [0, 2, 0, 3], 9.0)
    return [
        _slice(g, padded, 7, 10),
        _slice(g, padded, 1, 6),
        _slice(g, padded, 2, 7),
        _slice(g, padded, 9, 0, -3),
        g.Pad(padded, [1, 1, 0, 0], -9.0),
        g.Pad(_slice(g, x, 1, 4), [0, 1, 0, 1]),
        g.Pad(g.Pad(x, [0, -2, 0, 0]), [0, 2, 0, 0]),
    ]


def slices_run_backwards(g):
    x = g.random_input(3, 13)
    mirrored = _slice(g, x, -1, _SMALLEST, -1)
    return [
        g.Abs(_slice(g, x, 9, 0, -3)),
        _slice(g, mirrored, 2, _LARGEST, 4),
        _slice(g, mirrored, _LARGEST, -100, -2),
        g.Sub(x, mirrored),
        g.Concat(x, _slice(g, x, 3, 8, -1), axis=-1),
    ]


def a_slice_spans_the_parts_of_a_concat(g):
    a, b = g.random_input(2, 3), g.random_input(2, 4)
    joined = g.Concat(a, b, a, axis=1)
    left, right = g.Split(joined, [5, 5], axis=1, outputs=2)
    return [
        _slice(g, joined, 2, 9, 2),
        g.Concat(right, left, axis=1),
        g.Concat(left, right, axis=0),
        g.Concat(joined, joined, axis=0),
    ]


def a_transpose_is_not_a_reshape(g):
    x = g.random_input(2, 3, 4)
    rotated = g.Transpose(x, perm=[1, 2, 0])
    return [
        g.Transpose(rotated, perm=[1, 2, 0]),
        g.Reshape(rotated, [2, 3, 4]),
        g.Transpose(g.Reshape(g.Transpose(g.Reshape(x, [4, 6])), [4, 6])),
        g.Add(g.Reshape(g.Add(x, g.normal(3, 1)), [3, 2, 4]), g.normal(3, 1, 1)),
        g.Reshape(g.Reshape(x, [6, 4]), [0, 2, -1]),
    ]


def a_zero_extent_is_copied_or_kept(g):
    nothing = g.Reshape(g.random_input(3, 0, 4), [6, -1])
    return [g.Abs(g.Reshape(nothing, [0, 5], allowzero=1)), g.Reshape(nothing, [0, 0, 9])]


def empty_tensors_give_full_results(g):
    empty, full = g.random_input(3, 0), g.random_input(3, 2)
    return [
        g.Sub(full, g.MatMul(empty, g.random_input(0, 2))),
        g.Gemm(empty, g.normal(0, 2), [1.5, -2.0]),
        g.Mul(g.ReduceProd(g.Cos(empty), axes=[1]), full),
        g.Add(g.ReduceSum(g.Exp(empty), [1]), full),
        g.Concat(full, empty, full, axis=1),
        g.Pad(empty, [0, 2, 1, 1], -6.0),
        g.Gather(full, np.zeros(0, np.int64)),
        g.Add(empty, g.normal(3, 1)),
    ]


def indices_count_from_the_end(g):
    table, indices = g.random_input(5, 3), g.input(np.int32([[-1, 0], [2, -3]]))
    return [
        g.Gather(table, indices, axis=1),
        g.Gather(table, -2),
        g.Gather(table, [-2]),
        g.Gather(table, [0, 1, 2, 4, 3]),
        g.GatherElements(table, indices, axis=0),
    ]


def tiling_is_not_repeating(g):
    x = g.random_input(2, 1, 3)
    return [g.Tile(x, [2, 3, 2]), g.Tile(x, [1, 0, 1]), g.Expand(x, [2, 1, 4, 1]), g.Expand(x, [1])]


def equal_nodes_differ_in_an_attribute(g):
    x = g.random_input(3, 3)
    return [
        g.Sub(g.LeakyRelu(x, alpha=0.25), g.LeakyRelu(x, alpha=0.5)),
        g.Sub(g.Softmax(x, axis=0), g.Softmax(x, axis=1)),
        g.Sub(_slice(g, x, 0, 2), _slice(g, x, 1, 3)),
        g.Sub(g.Add(x, [[1.0, 2, 3]]), g.Add(x, [[1.0], [2], [3]])),
    ]


def attributes_that_later_became_inputs(g):
    g.opset = 9
    x = g.Slice(g.random_input(4, 7), starts=[1, -5], ends=[99, -1])
    bounded = g.Clip(g.Pad(x, pads=[0, 2, 1, 0], value=-3.0), max=0.25)
    _, rest = g.Split(g.Unsqueeze(bounded, axes=[0, 2]), split=[1, 5], axis=3, outputs=2)
    return [g.ReduceSum(g.Squeeze(rest, axes=[2]), axes=[1], keepdims=0)]
