"""Matrix products, and what folds into or merges with them."""

from math import inf

import numpy as np


def a_transpose_that_moves_nothing(g):
    a, b = g.random_input(5, 5), g.random_input(5, 5)
    same_a, same_b = (g.Transpose(x, perm=[0, 1]) for x in (a, b))
    return [g.MatMul(same_a, b), g.Gemm(a, same_b, g.normal(5)), g.Gemm(same_a, b, transA=1)]


def transposes_of_other_axes(g):
    block, matrix, vector = g.random_input(4, 4, 4), g.random_input(4, 4), g.random_input(4)
    orders = ([1, 0, 2], [2, 1, 0], [1, 2, 0], [0, 2, 1])
    moved = [g.Transpose(block, perm=order) for order in orders]
    flipped = g.Transpose(matrix)
    return [
        *(g.MatMul(x, matrix) for x in moved),
        *(g.MatMul(block, x) for x in moved),
        g.MatMul(flipped, vector),
        g.MatMul(vector, flipped),
        g.MatMul(g.Transpose(vector), vector),
    ]


def gemm_scales_its_terms_apart(g):
    a, b = g.random_input(3, 5), g.weight(g.normal(7, 5))
    plain = g.Gemm(a, b, g.normal(3, 1), transB=1, alpha=-0.5, beta=3.0)
    twice_turned = g.Gemm(g.Transpose(a), g.Transpose(b), g.normal(7), transA=1, beta=0.25)
    return [g.Add(g.Mul(plain, 1.5), g.normal(7)), g.Relu(twice_turned)]


def what_is_added_to_a_product_may_not_be_a_bias(g):
    a = g.random_input(4, 3)
    shapes = [(4,), (4, 1), (4, 4), (), (2, 1, 4)]
    sums = [g.Add(g.MatMul(a, g.normal(3, 4)), g.normal(*shape)) for shape in shapes]
    column = g.MatMul(a, g.normal(3, 1))
    return [*sums, g.Add(column, g.normal(5)), g.Sub(g.normal(4), g.MatMul(a, g.normal(3, 4)))]


def a_factor_folds_only_along_columns(g):
    a, weight = g.random_input(3, 3), g.weight(g.normal(3, 3))
    factors = [g.normal(3), g.normal(3, 1), inf, 0.0]
    after = [g.Mul(g.MatMul(a, weight), factor) for factor in factors]
    before = [g.MatMul(g.Mul(a, factor), weight) for factor in factors[:2]]
    return [*after, *before]


def a_factor_that_overflows_the_weights(g):
    small = g.input(np.abs(g.normal(2, 3)) * 1e-30)
    return [g.Mul(g.MatMul(small, np.abs(g.normal(3, 5)) * 1e20), 1e25)]


def integer_products_keep_their_rounding(g):
    a = g.input(g.rng.integers(-9, 10, (3, 5), np.int32))
    product = g.MatMul(a, g.rng.integers(-9, 10, (5, 2), np.int32))
    wide = g.MatMul(g.input([[2**40 + 1, 3]]), [[2**15 + 1], [1]])
    return [g.Div(product, np.int32(4)), wide]


def siblings_that_cannot_merge(g):
    x = g.random_input(2, 3, 5)
    first = g.Add(g.MatMul(x, g.normal(5, 5)), g.normal(5))
    depends_on_first = g.MatMul(x, g.Transpose(first, perm=[0, 2, 1]))
    return [
        depends_on_first,
        g.MatMul(x, g.normal(5, 7)),
        g.Add(g.MatMul(x, g.normal(5, 3)), g.normal(3, 1)),
        g.MatMul(x, g.normal(2, 5, 4)),
        g.MatMul(g.normal(4, 3), x),
        g.Add(g.MatMul(x, g.normal(5, 5)), first),
    ]


def batches_broadcast_both_ways(g):
    left, right = g.random_input(3, 1, 2, 5), g.random_input(4, 5, 7)
    return [g.MatMul(left, right), g.MatMul(g.normal(5), right), g.MatMul(left, g.normal(1, 5, 1))]


def zero_weights_still_meet_infinity(g):
    x = g.input([[1, inf, 2], [3, 4, 5]])
    return [g.MatMul(x, np.zeros((3, 2), np.float32)), g.MatMul(x, np.eye(3, dtype=np.float32))]
