"""Algebra that holds for real numbers, and fails for floats or integers."""

from math import inf, nan

import numpy as np
from onnx import TensorProto

_AWKWARD = [-2.5, -0.0, 0.0, 3.0, inf, -inf, nan]


def a_value_does_not_cancel_itself(g):
    x = g.input(_AWKWARD)
    return [
        g.Sub(x, x),
        g.Div(x, x),
        g.Add(g.Mul(0.0, x), 2.0),
        g.Div(0.0, x),
        g.Equal(x, x),
        g.LessOrEqual(x, x),
        g.Add(x, g.Neg(x)),
    ]


def a_negated_comparison_is_not_its_opposite(g):
    x, y = g.input(_AWKWARD), g.input(_AWKWARD[::-1])
    return [g.Not(g.Less(x, y)), g.GreaterOrEqual(x, y), g.Where(g.Greater(x, y), x, y)]


def inverse_functions_do_not_cancel(g):
    x = g.input([-4.0, 0.0, 2.0, 200.0, 3e25])
    square = g.Mul(x, x)
    return [
        g.Exp(g.Log(x)),
        g.Log(g.Exp(x)),
        g.Sqrt(square),
        g.Pow(g.Sqrt(x), 2.0),
        g.Pow(g.Pow(x, 2.0), 0.5),
        g.Div(square, x),
    ]


def sums_do_not_reassociate(g):
    x = g.input([0.25, 3.0, -7.5, 1e30])
    return [g.Sub(g.Add(x, 2.0**26), 2.0**26), g.Mul(g.Mul(x, 1e20), 1e-20)]


def the_sign_of_zero_shows_in_a_quotient(g):
    x = g.input([-0.0, 0.0, 2.0])
    zeros = [g.Add(x, 0.0), g.Add(x, -0.0), g.Sub(x, 0.0), g.Sub(x, -0.0), g.Sub(0.0, x), g.Neg(x)]
    constants = [g.Constant(value_float=0.0), g.Constant(value_float=-0.0), [0.0, -0.0, 0.0]]
    return [*map(g.Reciprocal, zeros), *(g.Div(g.Add(x, 1.0), zero) for zero in constants)]


def constants_keep_every_bit(g):
    ones, tenth = g.input([1.0] * 5), np.float32(0.1)
    one_ulp = g.Sub(g.Mul(ones, tenth), g.Mul(ones, np.nextafter(tenth, np.float32(0))))
    limits = np.finfo(np.float32)
    extremes = g.Mul(ones, [nan, -inf, inf, float(limits.min), float(limits.max)])
    doubles = g.Sub(g.Add(g.input(np.zeros(2)), np.float64(1 + 2**-45)), np.float64(1))
    return [g.Mul(one_ulp, 2.0**27), extremes, g.Mul(doubles, np.float64(2**45))]


def dividing_is_not_multiplying_by_a_reciprocal(g):
    outputs = []
    for divisor in (41.0, 47.0, 55.0, 61.0):
        multiples = g.input([divisor * n for n in range(1, 20)])
        outputs.append(g.Floor(g.Div(multiples, divisor)))
    n, d = g.input([12, 7, -30, 8]), g.input([4, 1, 7, -1])
    return [*outputs, g.Mul(n, g.Div(1, d)), g.Mul(g.Div(n, 3), 3)]


def integer_division_rounds_towards_zero(g):
    n = g.input(np.int32([-17, -16, -3, -1, 0, 1, 9, 17]))
    d = g.input(np.int32([4, -5, 2, 7, -3, -2, -4, 6]))
    eight = g.weight(np.int32(8))
    return [
        g.Div(n, d),
        g.Mod(n, d),
        g.Mod(n, d, fmod=1),
        g.Div(n, eight),
        g.Mod(n, eight),
        g.Mod(n, eight, fmod=1),
        g.Div(g.Add(g.Mul(n, eight), np.int32(5)), eight),
        g.Mul(n, g.Div(np.int32(-9), np.int32(2))),
    ]


def shape_arithmetic_rounds_towards_zero(g):
    extents = g.Shape(g.input(g.normal(3, 10), shape=["rows", "columns"]))
    shortfall = g.Sub(extents, 8)
    return [g.Div(shortfall, 2), g.Mod(shortfall, 3), g.Mod(shortfall, 3, fmod=1)]


def large_integers_are_not_doubles(g):
    offsets = [2**62, -(2**54), 2**53]
    folded = g.Sub(offsets, [1, 5, -1])
    moved = g.Add(g.input([7, -2, 0]), folded)
    return [g.Sub(moved, offsets), g.Equal(moved, offsets), g.Greater(moved, offsets)]


def unsigned_integers_wrap_and_compare_high(g):
    x = g.input(np.uint32([0, 5, 2**31, 2**32 - 1]))
    six = g.weight(np.uint32(6))
    widened = g.Cast(g.Sub(x, six), to=TensorProto.INT64)
    return [widened, g.Div(x, six), g.Less(x, six), g.Max(x, six), g.Cast(x, to=TensorProto.FLOAT)]


def a_cast_in_the_middle_loses_something(g):
    def through(x, *types):
        for code in types:
            x = g.Cast(x, to=getattr(TensorProto, code))
        return x

    floats, integers = g.input([-3.9, -0.2, 0.7, 1.0009, 1025.6]), g.input([-129, 256, 2**24 + 1])
    return [
        through(floats, "INT32", "FLOAT"),
        through(floats, "INT64", "BOOL"),
        through(floats, "BOOL", "FLOAT"),
        through(floats, "FLOAT16", "FLOAT"),
        through(integers, "INT8", "INT64"),
        through(integers, "UINT8", "BOOL"),
        through(integers, "FLOAT", "INT64"),
    ]


def clamps_do_not_always_merge(g):
    ramp = np.arange(-4.5, 5)
    x, doubles = g.input(ramp.astype(np.float32)), g.input(ramp)
    return [
        g.Clip(g.Clip(x, 2.0, 3.0), -3.0, -1.0),
        g.Clip(g.Relu(x), None, -2.0),
        g.Relu(g.Clip(x, -3.0, -1.0)),
        g.Clip(x, 1.0, -1.0),
        g.Clip(g.Relu(x), g.input(-1.0), g.input(2.0)),
        g.Clip(g.Relu(doubles), np.float64(-1), np.float64(0.1)),
    ]


def a_neutral_operand_still_broadcasts(g):
    row, number = g.random_input(5), g.input(-0.75)
    return [
        g.ReduceSum(g.Add(np.zeros((3, 1), np.float32), row), keepdims=0),
        g.MatMul(g.Div(number, [1.0]), g.normal(1, 3)),
        g.Abs(g.Mul(row, [[[1.0]]])),
        g.Pow(row, [[1.0], [1.0]]),
        g.Where([[True], [True]], row, number),
        g.Relu(g.Sub(0.0, row)),
        g.Div(1.0, row),
    ]


def an_unselected_nan_does_not_leak(g):
    x = g.input([-1.0, 0.0, 4.0])
    return [g.Where(g.Greater(x, 0.0), g.Log(x), 0.0), g.Mul(g.Log(x), [0.0, 0.0, 1.0])]


def powers_of_negative_bases(g):
    x = g.input([-2.0, -0.5, 0.0, 1.5, -inf])
    return [g.Pow(x, exponent) for exponent in (0.0, 0.5, 2.0, 3.0, -1.0, -2.0, 5)]
