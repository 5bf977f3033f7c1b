"""Antares' notation."""

import numpy as np
import pytest
from formula_checks import arrays, assert_close, interpreted
from lamina import InvalidModelError, te

X, W = te.placeholder((4, 6), name="x"), te.placeholder((5, 6), name="w")

CASES = {
    "out[B, J] +=! x[B, K] * w[J, K]": lambda x, w: x @ w.T,
    "m[B] >=! x[B, K]; e[B, K] = (x[B, K] - m[B]).call(`exp`); s[] +=! e[B, K];": lambda x, w: (
        np.exp(x - x.max(1, keepdims=True)).sum()
    ),
    "out[B, T] <=! x[B, T * 2 + W] where T in 2, W in 3": lambda x, w: np.stack(
        [x[:, :3].min(1), x[:, 2:5].min(1)], 1
    ),
    "out[B, T] = x[B, T - 1].when([T >= 1, T < 7], const(0.0)) where T in 8": lambda x, w: np.pad(
        x, [(0, 0), (1, 1)]
    ),
    "out[T] = const(-1).when([T<1, T>5], w[0, T], merge_op=`any`) where T in 7": lambda x, w: np.r_[
        -1, w[0, 1:], -1
    ],
    "out[B, K] = (x[B, K] * 3).cast(`int32`) / 2 + K % 2": lambda x, w: (
        np.trunc(np.trunc(x * 3) / 2) + np.arange(6) % 2
    ),
    "out[K] = x[0, K].call(`max`, [const(0).cast(x[0, 0].dtype())])\n + w[K / 2, K]": lambda x, w: (
        np.maximum(x[0], 0) + w[np.arange(6) // 2, np.arange(6)]
    ),
    "out[K] = (K - 3) / 2 where K in 6": lambda x, w: (np.arange(6) - 3) // 2,
    "t[] +=! x[B, K]; out[B] = x[B, 0].when(0 < B < 3, t[])": lambda x, w: np.r_[
        x.sum(), x[1:3, 0], x.sum()
    ],
}


@pytest.mark.parametrize("text", CASES)
def test_it_means_what_it_says(text):
    values = arrays(X, W)
    (result,) = interpreted([X, W], [te.einstein(text, {"x": X, "w": W})], values)
    assert_close(result, np.asarray(CASES[text](*values)))


def test_an_input_may_be_a_description():
    y = te.einstein("y[N] +=! x[N, M]", {"x": {"dtype": "int32", "shape": [4, 8]}})
    assert (y.name, y.shape, y.dtype) == ("y", (4,), "int32")
    assert [x.shape for x in te.placeholders_of(y)] == [(4, 8)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no statement"),
        ("out[B] *= x[B, K]", "expected name"),
        ("out[B] = x[B, K]", "K is not on the left"),
        ("out[B, T] = x[B, T + 1]", "add 'where T in"),
        ("out[B] +=! x[B, K] * w[B, K]", "B runs along axes of 4 and 5"),
        ("out[T] = x[0, T + 1] where T in 6", r"'out\[T\] = .*': x\[0, T \+ 1\] is out of range"),
        ("out[T] = x[0, T] where T = 6", "expected 'index in extent'"),
        ("out[B, B] = x[B, 0]", "distinct names"),
        ("x[B] = w[B, 0]", "already defined"),
        ("out[B] = xs[B, 0]", "did you mean 'x'"),
        ("out[B] = x[B, 0].call(`expp`)", "did you mean 'exp'"),
        ("out[B] = x[B, 0].call(`max`)", "takes 2 operands"),
        ("out[B] = x[B, 0] +", "cannot parse"),
        ("out[B] = x[B, 0] + print(1)", "not part of the notation"),
        ("out[B] = x[B, 0].__class__()", "cannot call .__class__"),
        ("out[B] = x[B, 0] + 1 / 0", "by 0"),
        ("out[B] = x[B, 0]" + " + 1.0" * 3000, "too deeply|cannot parse"),
    ],
    ids=lambda text: text[:30],
)
def test_wrong_text_is_refused_and_never_run(text, message):
    with pytest.raises(InvalidModelError, match=message):
        te.einstein(text, {"x": X, "w": W})
