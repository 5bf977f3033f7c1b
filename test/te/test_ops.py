"""``te.ops`` against NumPy."""

import math

import lamina
import numpy as np
import pytest
from formula_checks import arrays, assert_close, automatic, interpreted, operations
from lamina import InvalidModelError, te
from lamina.dialects.common.scalar import FUNCTIONS
from numpy.lib.stride_tricks import sliding_window_view

X, Y = te.placeholder((2, 5, 3), name="x"), te.placeholder((5, 1), name="y")
PICKS = np.array([1, -1, 1])

UNARY = [
    "negative",
    "abs",
    "floor",
    "ceil",
    "round",
    "exp",
    "tanh",
    "sin",
    "cos",
    "transpose",
    "flip",
]
UNARY += ["sum", "prod", "max", "min", "mean", "cumsum", "cumprod", "argsort", "logical_not"]
BINARY = ["add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "maximum"]
BINARY += ["minimum", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal"]

CASES = {name: lambda m, x, y, name=name: getattr(m, name)(x) for name in UNARY}
CASES |= {name: lambda m, x, y, name=name: getattr(m, name)(x, y) for name in BINARY}
CASES |= {
    "operators": lambda m, x, y: -(2 - x) * y / 3 + 1 / (1 + (x > y).astype("float32")),
    "roots": lambda m, x, y: m.sqrt(m.abs(x)) + m.log(m.abs(y)) + m.power(abs(x), y) + x**2,
    "number to a power": lambda m, x, y: 2**x,
    "logic": lambda m, x, y: m.logical_xor(m.logical_and(x > 0, y), m.logical_or(x > 1, y < 0)),
    "bits": lambda m, x, y: m.bitwise_xor(
        m.bitwise_or(m.arange(5), 9), m.bitwise_and(m.invert(m.arange(5)), 6)
    ),
    "where": lambda m, x, y: m.where(x < y, m.clip(x, -0.5, 0.5), m.full((3,), 2.5)),
    "constants": lambda m, x, y: x * np.arange(3, dtype="f") + m.ones((5, 3)) - m.zeros(()),
    "reshape": lambda m, x, y: m.reshape(x, (3, -1)),
    "axes": lambda m, x, y: m.squeeze(m.expand_dims(m.transpose(x, (0, -1, 1)), -2)),
    "broadcast_to": lambda m, x, y: m.broadcast_to(y, (2, 5, 4)),
    "pad": lambda m, x, y: m.pad(m.pad(x, 1), [(0, 0), (2, 1), (0, 3)], constant_values=7),
    "concatenate": lambda m, x, y: m.stack([m.concatenate([y, y * 2, y], -1)] * 2, 1),
    "take": lambda m, x, y: m.take(x, m.asarray(PICKS), 1),
    "partial reductions": lambda m, x, y: (
        m.sum(x, (0, 2), keepdims=True) + m.max(x, 0) + m.cumsum(y, 0)
    ),
    "methods": lambda m, x, y: x.T[1:, ::-2, None].sum(-1).reshape(-1) // y.max() + np.exp(y[0, :]),
    "integer tensors": lambda m, x, y: x[:, m.asarray(PICKS), [0, 2, 1]],
    "shifts": lambda m, x, y: ((x.view("int32") >> 23) << m.arange(3, dtype="int32")) % 7,
    "matmul": lambda m, x, y: m.matmul(m.transpose(y), x),
}


def check(result, expected):
    (found,) = interpreted([X, Y], [result], arrays(X, Y))
    assert_close(found, np.asarray(expected))
    assert_close(interpreted([X, Y], [result], arrays(X, Y), "nn-raise-formulas")[0], found)


@pytest.mark.parametrize("case", CASES)
def test_it_is_numpy(case):
    check(CASES[case](te.ops, X, Y), CASES[case](np, *arrays(X, Y)))


def test_what_numpy_lacks():
    x, y = arrays(X, Y)
    erf = np.vectorize(math.erf)
    check(te.ops.erf(X) + te.ops.sigmoid(X), erf(x) + 1 / (1 + np.exp(-x)))
    check(te.ops.gelu(X), x / 2 * (1 + erf(x / 2**0.5)))
    check(te.ops.softmax(X, 1), np.exp(x) / np.exp(x).sum(1, keepdims=True))
    check(
        te.ops.layer_norm(X),
        (x - x.mean(2, keepdims=True)) / np.sqrt(x.var(2, keepdims=True) + 1e-5),
    )
    check(te.ops.slice(X, (1, 0, 1), (2, 5, 3), (1, 2, 1)), x[1:2, 0:5:2, 1:3])
    check(te.ops.pool(X, "max", 2), x[:, :4].reshape(2, 2, 2, 3).max(2))
    taps = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (0, 0)]), 5, 1)[:, ::2]
    weight = te.ops.broadcast_to(te.ops.reshape(Y, (5, 1, 1)), (5, 3, 4))
    check(
        te.ops.conv(X, weight, strides=2, padding=1),
        np.einsum("nhcr,rz,o->nho", taps, y, np.ones(4)),
    )
    added = y.copy()
    np.add.at(added, [1, 3, 1], y[:3])
    updates = te.ops.slice(Y, (0, 0), (3, 1))
    check(te.ops.scatter(Y, te.ops.asarray([1, 3, 1]), updates, "add"), added)


def test_a_mean_of_halves_may_have_a_sum_that_is_too_large_for_one():
    x, values = te.placeholder((3, 701), "float16"), np.full((3, 701), 100, np.float16)
    (found,) = interpreted([x], [te.ops.mean(x, 1)], [values])
    assert (found.dtype, found.tolist()) == (np.float16, [100] * 3)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "bool"])
def test_the_sigmoid_of_integers_does_not_wrap(dtype):
    x, values = te.placeholder((3,), dtype), np.array([0, 3, 128]).astype(dtype)
    (found,) = interpreted([x], [te.ops.sigmoid(x)], [values])
    assert_close(found, 1 / (1 + np.exp(-values.astype(float))))


def test_an_elementwise_function_is_one_stage_in_the_type_of_its_elements():
    counts = te.placeholder((3,), "int32")
    for result in (X % counts, te.ops.where(counts, X, X.shape[0]), te.ops.hypot(counts, X)):
        assert (result.dtype, set(result.op.input_tensors)) == (np.float32, {X, counts})
    assert [x.dtype for x in (counts / 2, counts * 0.5, counts.mean())] == [np.float32] * 3
    assert (counts.sum().dtype, (counts * te.const(2, "int64")).dtype) == (np.int32, np.int64)


def test_a_running_sum_counts_bools():
    check(te.ops.cumsum(X > 0, 1), np.cumsum(arrays(X, Y)[0] > 0, 1))


def test_an_empty_tensor_can_be_reshaped():
    assert te.ops.reshape(te.placeholder((3, 0)), (0, 5)).shape == (0, 5)


def test_a_scatter_counts_from_the_end_and_refuses_an_index_out_of_range():
    x, ids, updates = te.placeholder((4,)), te.placeholder((2,), "int32"), te.placeholder((2,))
    model = lamina.compile(te.to_module([x, ids, updates], [te.ops.scatter(x, ids, updates)]))
    assert model(np.zeros(4), [-1, 1], [5.0, 7.0]).tolist() == [0, 7, 0, 5]
    for index in (4, -5):
        with pytest.raises(lamina.InputError, match=f"index {index} is out of range"):
            model(np.zeros(4), [0, index], [5.0, 7.0])


def test_every_scalar_function_has_an_operation():
    renamed = {
        "neg": "negative",
        "not": "invert",
        "sub": "subtract",
        "mul": "multiply",
        "div": "divide",
    }
    renamed |= {"rem": "fmod", "pow": "power", "eq": "equal", "lt": "less", "le": "less_equal"}
    renamed |= {name: f"bitwise_{name}" for name in ("and", "or", "xor")}
    renamed |= {"shl": "left_shift", "shr": "right_shift"}
    assert [name for name in FUNCTIONS if not hasattr(te.ops, renamed.get(name, name))] == []


def test_a_product_is_one_stage_and_raises_to_what_it_was():
    x, w = te.placeholder((te.var("batch"), 4, 6), name="x"), te.placeholder((6, 9), name="w")
    y = x @ w
    assert (y.op.input_tensors, len(y.op.reduce_axis)) == ([x, w], 1)
    assert "nn.matmul" in operations([x, w], [y])
    automatic([x, w], [te.ops.softmax(y)], arrays(x, w, batch=3))


@pytest.mark.parametrize(
    ("message", "call"),
    [
        (r"te.ops.add: shapes \[2, 5, 3\] and \[4\] do not broadcast", lambda: X + te.ops.ones(4)),
        ("te.ops.matmul: inner dimensions must match", lambda: X @ Y),
        ("te.ops.sum: no axis 3 among 3", lambda: te.ops.sum(X, 3)),
        ("te.ops.reshape: cannot reshape", lambda: te.ops.reshape(X, (4, -1))),
        ("te.ops.reshape: -1 could be any extent", lambda: te.ops.reshape(X, (0, -1))),
        ("te.ops.softmax: x must be a tensor, got 3.0", lambda: te.ops.softmax(3.0)),
        ("te.ops.matmul: b must be a tensor, got 2", lambda: X @ 2),
        ("te.ops.conv: weight must be a tensor", lambda: te.ops.conv(X, weight=1)),
        ("te.ops.scatter: indices must be a tensor", lambda: te.ops.scatter(Y, [1], Y)),
        ("te.ops.stack: arrays must be a list of tensors", lambda: te.ops.stack([Y, 1])),
        ("te.ops.stack: arrays must be a list of tensors", lambda: te.ops.stack([])),
        ("te.ops.stack: arrays must be a list of tensors", lambda: te.ops.stack(Y)),
    ],
)
def test_a_wrong_call_is_named(message, call):
    with pytest.raises(InvalidModelError, match=message):
        call()
