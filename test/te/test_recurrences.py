"""``te.scan``, and reductions whose bounds come from data, against loops in Python."""

from itertools import pairwise

import lamina
import numpy as np
import pytest
from formula_checks import arrays, assert_close, automatic, built, interpreted
from lamina import InputError, InvalidModelError, UnsupportedError, te


@pytest.fixture(params=["cpu", "cuda"])
def target(request):
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param


def running_sum(steps):
    x, state = te.placeholder((steps, 3), name="x"), te.scan_state((steps, 3))
    first = te.compute((1, 3), lambda _, i: x[0, i])
    return x, te.scan(
        first, te.compute(x.shape, lambda t, i: state[t - 1, i] + x[t, i]), state, [x]
    )


def test_a_scan_is_a_loop_that_serves_every_length(target):
    x, y = running_sum(te.var("steps"))
    assert "nn.loop" in lamina.print_module(te.to_module([x], [y]))
    kernel = automatic([x], [y], arrays(x, steps=4), target)
    for steps in (1, 9):
        X, Y = arrays(x, y, steps=steps)
        kernel(X, Y)
        assert_close(Y, X.cumsum(0))


def test_a_scan_stands_between_stages_that_are_scheduled_by_hand():
    x, y = running_sum(5)
    z = te.compute((5,), lambda t: y[t, 0] * y[t, 2])
    schedule = te.create_schedule(z.op)
    schedule[z].parallel(z.op.axis[0])
    built(schedule, [x], [z], arrays(x))
    with pytest.raises(InvalidModelError, match="scan is a scan, so it has no loops"):
        schedule[y].parallel(y.op.axis[0])


def test_a_cell_has_several_stages_states_and_lags():
    x, w = te.placeholder((7, 4), name="x"), te.placeholder((4, 4), name="w")
    h, c, k = te.scan_state((7, 4), name="h"), te.scan_state((7,), name="c"), te.reduce_axis((0, 4))
    mixed = te.compute((7, 4), lambda t, i: te.sum(h[t - 1, k] * w[k, i], axis=k))
    new_h = te.compute(
        (7, 4),
        lambda t, i: (
            te.tanh(mixed[t, i]) + te.if_then_else(t < 6, x[t + 1, i], h[t - 2, (i + t) % 4])
        ),
    )
    new_c = te.compute((7,), lambda t: c[t - 2] + new_h[t, 0] * t)
    results = te.scan([x[:2], te.ops.ones(2)], [new_h, new_c], [h, c])
    X, W = arrays(x, w)
    H, C = X.copy(), np.ones(7, np.float32)
    for t in range(2, 7):
        H[t] = np.tanh(H[t - 1] @ W) + (X[t + 1] if t < 6 else np.roll(H[t - 2], -t))
        C[t] = C[t - 2] + H[t, 0] * t
    for found, wanted in zip(interpreted([x, w], results, [X, W]), [H, C], strict=True):
        assert_close(found, wanted)
    automatic([x, w], results, [X, W])


def test_a_scan_has_a_gradient_as_a_graph():
    x, y = running_sum(4)
    backward = lamina.grad(te.to_module([x], [y]), "x")
    *_, found = lamina.interpret(backward, {"x": arrays(x)[0]})
    assert found.tolist() == [[n] * 3 for n in (4, 3, 2, 1)]
    with pytest.raises(UnsupportedError, match=r"comes from te\.scan"):
        lamina.differentiate(y)


@pytest.mark.parametrize(
    ("message", "update"),
    [
        ("state can only be read at t - 1", lambda s: lambda t: s[t]),
        ("state can only be read at t - 1", lambda s: lambda t: s[t - 2]),
        ("does not fit", lambda s: lambda t: s[t - 1] > 0),
    ],
)
def test_a_wrong_scan_is_refused(message, update):
    state = te.scan_state((5,))
    with pytest.raises(InvalidModelError, match=message):
        te.scan(te.ops.ones(1), te.compute((5,), update(state)), state)


def test_a_placeholder_that_is_read_as_a_state_points_to_scan_state():
    state = te.placeholder((5,))
    with pytest.raises(InvalidModelError, match=r"out of range.*te\.scan_state"):
        te.compute((5,), lambda t: state[t - 1])


LENGTHS = np.array([3, 0, 7, 1, 0, 2, 9, 4, 4, 1, 5])


def sparse_product(*columns):
    """CSR, times a vector or a matrix."""
    rows, stored = te.var("rows"), te.var("stored")
    starts = te.placeholder((rows + 1,), "int32", "starts")
    picks, values = te.placeholder((stored,), "int32"), te.placeholder((stored,), name="values")
    x = te.placeholder((6, *columns), name="x")

    def element(i, *j):
        k = te.reduce_axis((starts[i], starts[i + 1]), "k")
        return 1 + te.sum(values[k] * x[(picks[k], *j)], axis=k)

    V, X = arrays(values, x, stored=LENGTHS.sum())
    S, P = np.int32([0, *LENGTHS.cumsum()]), np.int32(np.arange(len(V)) * 5 % 6)
    wanted = np.float32([1 + V[a:b] @ X[P[a:b]] for a, b in pairwise(S)])
    y = te.compute((rows, *columns), element, "y")
    return [starts, picks, values, x, y], [S, P, V, X], wanted


@pytest.mark.parametrize("columns", [(), (12,)])
def test_a_sparse_product(columns, target):
    args, data, wanted = sparse_product(*columns)
    kernel = lamina.build(te.create_schedule(args[-1].op), args, target, polyhedral=True)
    kernel(*data, found := np.zeros_like(wanted))
    assert_close(found, wanted)
    data[0][-1] += 1
    with pytest.raises(InputError, match="index 36 is out of range"):
        kernel(*data, found)


def test_rows_of_different_lengths_can_share_a_vector():
    args, data, wanted = sparse_product()
    schedule, y = te.create_schedule(args[-1].op), args[-1]
    outer, inner = schedule[y].split(y.op.axis[0], 8)
    schedule[y].parallel(outer), schedule[y].vectorize(inner)
    lamina.build(schedule, args)(*data, found := np.zeros_like(wanted))
    assert_close(found, wanted)


def test_bounds_from_data_nest_and_survive_as_text():
    x, ends = te.placeholder((5, 6), name="x"), te.placeholder((5,), "int64", "ends")
    row, column = te.reduce_axis((1, ends[0])), te.reduce_axis((0, 2))
    inner = te.reduce_axis((column, ends[row]))
    y = te.compute((), lambda: te.max(x[row, inner], axis=[row, column, inner]))
    X, E = arrays(x)[0], np.array([4, 2, -3, 5, 99])
    module = lamina.import_model(lamina.print_module(te.to_module([x, ends], [y])))
    assert lamina.interpret(module, {"x": X, "ends": E})[0] == max(*X[1, :2], *X[3, :5])
    automatic([x, ends], [y], [X, E])
    with pytest.raises(UnsupportedError, match="bounds come from data has no gradient"):
        lamina.differentiate(y)
