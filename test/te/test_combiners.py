"""Reductions with a combiner, on every path that an expression can take."""

import lamina
import numpy as np
import pytest
from formula_checks import arrays, assert_close, automatic, built, interpreted
from lamina import te
from lamina.errors import InvalidModelError
from lamina.tools import opt


def larger(a, b):
    return tuple(te.if_then_else(a[1] >= b[1], x, y) for x, y in zip(a, b, strict=True))


def pooled(a, b):
    count = a[0] + b[0]
    step, share = b[1] - a[1], b[0] / te.maximum(count, 1)
    return count, a[1] + step * share, a[2] + b[2] + step * step * a[0] * share


def composed(f, g):
    """Of affine functions, which do not commute."""
    return f[0] * g[0], f[1] * g[0] + g[1]


argmax = te.comm_reducer(larger, lambda index, value: (te.const(-1, index), -np.inf))
welford = te.comm_reducer(pooled, lambda *_: (0, 0, 0))
compose = te.comm_reducer(composed, lambda *_: (1, 0))


def first_largest(rows, columns, axis):
    x = te.placeholder((rows, columns), name="x")
    k = te.reduce_axis((0, x.shape[axis]))
    return x, te.compute(
        (x.shape[1 - axis],), lambda i: argmax((k, x[i, k] if axis else x[k, i]), axis=k)
    )


@pytest.mark.parametrize(("length", "axis"), [(70, 0), (70, 1), (te.var("n"), 1)])
def test_ties_keep_their_order_in_one_launch(length, axis):
    x, outputs = first_largest(19, length, axis)
    model, X = lamina.compile(te.to_module([x], outputs)), np.round(arrays(x, n=70)[0])
    where, largest = model(X)
    assert (where.tolist(), largest.tolist()) == (X.argmax(axis).tolist(), X.max(axis).tolist())
    assert model.stats.launches == 1


def test_a_variance_in_one_pass_over_two_axes():
    x = te.placeholder((3, 5, 41), name="x")
    j, k = te.reduce_axis((0, 5)), te.reduce_axis((0, 41))

    def variance(i):
        count, _, squares = welford((1.0, x[i, j, k], 0.0), axis=[j, k], where=k >= i)
        return squares / count

    (X,) = arrays(x)
    expected = np.float32([X[i, :, i:].var() for i in range(3)])
    y = te.compute((3,), variance)
    assert_close(interpreted([x], [y], [X])[0], expected)
    automatic([x], [y], [X])


def test_the_gradient_of_a_recurrence():
    a, b = (te.placeholder((2, 40), "float64", name) for name in "ab")
    k = te.reduce_axis((0, 40))
    last = te.compute((2,), lambda i: compose((a[i, k], b[i, k]), axis=k)[1])
    A, B = arrays(a, b)
    later = np.cumprod(np.insert(A[:, :0:-1], 0, 1, axis=1), axis=1)[:, ::-1]
    y, gradient = lamina.interpret(
        lamina.grad(te.to_module([a, b], last), wrt=["b"]), {"a": A, "b": B}
    )
    assert_close(y, (later * B).sum(1))
    assert_close(gradient, later)


@pytest.mark.parametrize("is_scheduled", [False, True])
def test_on_the_gpu(gpu, is_scheduled):
    x, outputs = first_largest(19, 70, 1)
    X, schedule = np.round(arrays(x)[0]), te.create_schedule(outputs[0].op)
    if is_scheduled:
        schedule[outputs[0]].bind(outputs[0].op.axis[0], te.thread_axis("threadIdx.x"))
    built(schedule, [x], outputs, [X], "cuda", polyhedral=not is_scheduled)


def test_linalg_has_it_as_one_generic(tmp_path):
    x, outputs = first_largest(3, 20, 1)
    (tmp_path / "te.mlir").write_text(str(te.to_module([x], outputs[0])))
    assert opt.main([str(tmp_path / "te.mlir"), "-t", "linalg", "-o", str(tmp_path / "out")]) == 0
    text, X = (tmp_path / "out").read_text(), np.round(arrays(x)[0])
    assert text.count('"reduction"') == 1
    assert lamina.interpret(text, {"x": X})[0].tolist() == X.argmax(1).tolist()


def test_a_combiner_cannot_reduce():
    x, k, r = te.placeholder((9,), name="x"), te.reduce_axis((0, 9)), te.reduce_axis((0, 9))
    strange = te.comm_reducer(lambda a, b: te.sum(a * x[r], axis=r) + b, lambda _: 0)
    with pytest.raises(InvalidModelError, match="a combiner cannot test a position, or reduce"):
        te.compute((), lambda: strange(x[k], axis=k))
