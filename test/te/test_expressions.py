"""What expressions mean, against NumPy, and what they refuse."""

import lamina
import numpy as np
import pytest
from formula_checks import (
    arrays,
    assert_close,
    automatic,
    built,
    convolution,
    interpreted,
    layer_norm,
    matmul,
    operations,
)
from lamina import InputError, InvalidModelError, te
from numpy.lib.stride_tricks import sliding_window_view

X = np.array([-7.5, -2, -0.25, 0.5, 3, 9.75], np.float32)
N = np.array([-7, -2, 1, 5, 3, 9], np.int32)

SCALARS = {
    "arithmetic": (lambda x, n, i: 2 - x * 3 / (n + 0.5), lambda x, n, i: 2 - x * 3 / (n + 0.5)),
    "floor division": (lambda x, n, i: n // -2 + n % 3, lambda x, n, i: n // -2 + n % 3),
    "real floor division": (lambda x, n, i: x // 2 + x % -4, lambda x, n, i: x // 2 + x % -4),
    "index division": (
        lambda x, n, i: (i - 3) // 2 + (i - 3) % 4,
        lambda x, n, i: (i - 3) // 2 + (i - 3) % 4,
    ),
    "truncation": (
        lambda x, n, i: te.truncdiv(n, 2) + te.fmod(n, 3) + te.trunc(x),
        lambda x, n, i: np.trunc(n / 2) + np.fmod(n, 3) + np.trunc(x),
    ),
    "powers": (lambda x, n, i: n**3 + 2**x, lambda x, n, i: n**3 + 2**x),
    "conditions": (
        lambda x, n, i: te.if_then_else(((i < 2) | (x > 4)) & ~(i == 1), x, i),
        lambda x, n, i: np.where(((i < 2) | (x > 4)) & ~(i == 1), x, i),
    ),
    "extremes": (
        lambda x, n, i: te.maximum(x, 0) + te.minimum(i, 3) + abs(2 - i),
        lambda x, n, i: np.maximum(x, 0) + np.minimum(i, 3) + abs(2 - i),
    ),
    "functions": (
        lambda x, n, i: te.sigmoid(x) + te.tan(x) + te.log2(i + 1) + te.log10(abs(x)),
        lambda x, n, i: 1 / (1 + np.exp(-x)) + np.tan(x) + np.log2(i + 1) + np.log10(abs(x)),
    ),
    "tests": (
        lambda x, n, i: te.isnan(te.sqrt(x)) ^ te.isinf(1 / (x - 3)) ^ te.isfinite(x),
        lambda x, n, i: (x < 0) ^ (x == 3) ^ True,
    ),
}


@pytest.mark.parametrize("case", SCALARS)
def test_scalars_mean_what_they_do_in_numpy(case):
    ours, theirs = SCALARS[case]
    x, n = te.placeholder((6,), name="x"), te.placeholder((6,), "int32", "n")
    y = te.compute((6,), lambda i: ours(x[i], n[i], i))
    assert_close(interpreted([x, n], [y], [X, N])[0], theirs(X, N, np.arange(6)))


def test_numbers_and_indices_take_the_type_of_a_value():
    half, byte = te.placeholder((), "float16"), te.placeholder((), "int8")
    k = te.reduce_axis((0, 4))
    assert [
        x.dtype for x in (half() * 2.5 + k, byte() + k, byte() * 0.5, half() * byte(), k * 2)
    ] == [
        "float16",
        "int8",
        "float32",
        "float16",
        "int64",
    ]


def test_matmul_and_convolution():
    a, b, c = matmul()
    A, B = arrays(a, b)
    assert_close(interpreted([a, b], [c], [A, B])[0], A @ B)
    automatic([a, b], [c], [A, B])
    x, w, y = convolution(stride=2)
    X, W = arrays(x, w)
    patches = sliding_window_view(np.pad(X, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    expected = np.einsum("nchwrs,ocrs->nohw", patches[:, :, ::2, ::2], W)
    assert_close(interpreted([x, w], [y], [X, W])[0], expected)
    automatic([x, w], [y], [X, W])


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_layer_norm_in_five_stages_is_one_kernel(target, request):
    if target == "cuda":
        request.getfixturevalue("gpu")
    x, gain, y = layer_norm(te.var("rows"))
    X, G = values = arrays(x, gain, rows=19)
    expected = (X - X.mean(1, keepdims=True)) / np.sqrt(X.var(1, keepdims=True) + 1e-5) * G
    assert_close(interpreted([x, gain], [y], values)[0], expected)
    assert automatic([x, gain], [y], values, target).model.stats.launches == 1


def test_a_formula_that_is_no_operation_still_fuses():
    x = te.placeholder((9, 16), name="x")
    e = te.compute(x.shape, lambda i, j: te.exp(x[i, j]))
    turned = te.compute(x.shape, lambda i, j: te.if_then_else(j < 8, -e[i, j + 8], e[i, j - 8]))
    y = te.compute(x.shape, lambda i, j: te.tanh(turned[i, j]))
    assert "te.compute" in operations([x], [y])
    assert automatic([x], [y], arrays(x)).model.stats.launches == 1


def test_formulas_that_differ_only_inside_get_their_own_kernels():
    x = te.placeholder((9,), name="x")
    first, second = (te.compute((9,), lambda i, n=n: x[(i + n) % 9]) for n in (1, 2))
    assert (
        automatic([x], [first, second], arrays(x), kernel_fusion_level=0).model.stats.kernels == 2
    )


def test_reductions_with_ranges_masks_and_starts():
    x, k = te.placeholder((7,), name="x"), te.reduce_axis((2, 6))

    def running(i):
        upto = te.reduce_axis((0, i + 1))
        return te.max(x[upto], axis=upto)

    outputs = [
        te.compute((7,), running),
        te.compute((), lambda: te.sum(x[k], axis=k, where=x[k] > 0, init=10)),
        te.compute((), lambda: te.sum(x[k] > 0, axis=k)),
        te.compute((), lambda: te.prod(x[k], axis=k) - te.min(x[k], axis=k)),
    ]
    (X,) = arrays(x)
    part = X[2:6]
    expected = [
        np.maximum.accumulate(X),
        10 + part[part > 0].sum(),
        (part > 0).sum(),
        part.prod() - part.min(),
    ]
    for result, wanted in zip(interpreted([x], outputs, [X]), expected, strict=True):
        assert_close(result, np.asarray(wanted))
    automatic([x], outputs, [X])


@pytest.mark.parametrize("length", [1, 5, 300, "open"])
def test_a_reducer_of_tuples_finds_the_first_largest(length):
    def larger(a, b):
        return tuple(te.if_then_else(a[1] >= b[1], x, y) for x, y in zip(a, b, strict=True))

    argmax = te.comm_reducer(larger, lambda index, value: (te.const(-1, index), -np.inf))
    extent = te.var("n") if length == "open" else length
    x, k = te.placeholder((3, extent), name="x"), te.reduce_axis((0, extent))
    outputs = te.compute((3,), lambda i: argmax((k, x[i, k]), axis=k))
    X = np.round(arrays(x, n=300)[0])
    where, largest = interpreted([x], outputs, [X])
    assert (where.tolist(), largest.tolist()) == (X.argmax(1).tolist(), X.max(1).tolist())
    if length == 300:
        automatic([x], outputs, [X])


def test_a_reducer_that_is_built_in_needs_no_tree():
    product = te.comm_reducer(lambda a, b: a * b, lambda dtype: te.const(1, dtype))
    either = te.comm_reducer(te.any, lambda dtype: False)
    x, k = te.placeholder((3, 40), name="x"), te.reduce_axis((0, 40))
    y, z = te.compute((3,), lambda i: (product(x[i, k], axis=k), either(x[i, k] > 2, axis=k)))
    assert y.op.input_tensors == [x]
    (X,) = arrays(x)
    Y, Z = interpreted([x], [y, z], [X])
    assert_close(Y, X.prod(1))
    assert Z.tolist() == (X > 2).any(1).tolist()


def test_an_index_from_data_is_checked_only_where_it_is_used():
    table, ids = te.placeholder((5, 3), name="table"), te.placeholder((4,), "int32", "ids")
    plain = te.compute((4, 3), lambda i, j: table[ids[i], j], "plain")
    guarded = te.compute((4, 3), lambda i, j: te.if_then_else(ids[i] < 5, table[ids[i], j], 0))
    values = [*arrays(table), np.array([4, -1, 9, 0], np.int32)]
    automatic([table, ids], [guarded], values)
    kernel = lamina.build(te.create_schedule(plain.op), [table, ids, plain], polyhedral=True)
    with pytest.raises(InputError, match=r"plain.*index 9 is out of range"):
        kernel(*values, np.empty((4, 3), np.float32))


def test_open_extents_that_may_not_fit_are_checked_at_each_call():
    x, m = te.placeholder((te.var("n"),), name="x"), te.var("m")
    prefix = te.compute((m,), lambda i: x[i + 1], "prefix")
    squares = te.compute((m,), lambda i: te.if_then_else(i != 2, x[i * i - 1 + 1 // (i + 1)], 0))
    for y in (prefix, squares):
        kernel = lamina.build(te.create_schedule(y.op), [x, y], polyhedral=True)
        result = np.empty(2, np.float32)
        kernel(X, result)
        assert result.tolist() == (X[1:3] if y is prefix else X[[0, 0]]).tolist()
        with pytest.raises(InputError):
            kernel(X, np.empty(6, np.float32))


A = te.placeholder((8, 6), name="a")
V = te.placeholder((te.var("n"),), name="v")
K = te.reduce_axis((0, 7), "k")

REFUSED = {
    r"c: a\[i \+ 1, j\] is out of range: .* reaches 8, and axis 0 has extent 8": lambda i, j: A[
        i + 1, j
    ],
    r"a\[i, j - 2\] is out of range: index j - 2 reaches -1": lambda i, j: te.if_then_else(
        j > 0, A[i, j - 2], 0
    ),
    r"a\[i, k\] is out of range: index k reaches 6": lambda i, j: te.sum(A[i, K], axis=K),
    r"reaches 8": lambda i, j: te.if_then_else(A[i, j] > 0, A[i + 1, j], 0),
    r"index \(i \* j\) mod 9 reaches 8": lambda i, j: A[i * j % 9, j],
    "needs 2 indices, got 1": lambda i, j: A[i] + 1,
    "needs 2 indices, got 3": lambda i, j: A[i, j, 0],
    "must be an integer": lambda i, j: A[i, A[i, j]],
    "k is no axis of this tensor": lambda i, j: A[K, j],
    "runs over a te.reduce_axis, got j": lambda i, j: te.sum(A[i, j], axis=j),
    "write te.if_then_else": lambda i, j: A[i, j] if i < j else 0,
    "cannot tell how to round i / 2": lambda i, j: A[i / 2, j],
    "cannot divide i by 0": lambda i, j: A[i // 0, j],
    "a condition must be a bool": lambda i, j: te.if_then_else(A[i, j], 1, 0),
    "300 is not a value of int8": lambda i, j: A[i, j].astype("int8") + 300,
    "expected a number or an expression, got None": lambda i, j: None,
    "nested over 160 deep": lambda i, j: sum(A[i, j] * n for n in range(999)),
    "needs a function that takes 2 indices": lambda i: A[i, 0],
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_wrong_formula_is_refused_where_it_is_written(message):
    with pytest.raises(InvalidModelError, match=message):
        te.compute((8, 6), REFUSED[message], "c")


@pytest.mark.parametrize("index", [lambda i: i + 1, lambda i: 2 * i, lambda i: i - 1])
def test_an_open_tensor_that_is_too_short_is_refused(index):
    with pytest.raises(InvalidModelError, match="out of range"):
        te.compute(V.shape, lambda i: V[index(i)])


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((-1,), "float32"), ((2.5,), "float32"), ((2,), "complex64"), (("n",), "int8")],
)
def test_a_wrong_placeholder_is_refused(shape, dtype):
    with pytest.raises(InvalidModelError):
        te.placeholder(shape, dtype)


@pytest.mark.slow
def test_the_deepest_formula_compiles_and_has_a_gradient():
    x = te.placeholder((160,), name="x")
    y = te.compute((3,), lambda i: sum(x[i + n] * n for n in range(150)))
    outputs = [y, *lamina.differentiate(y, [x], te.ops.ones((3,)))]
    built(te.create_schedule([z.op for z in outputs]), [x], outputs, arrays(x))
    assert "nn.add" in operations([x], outputs)


def test_a_module_needs_an_input_for_each_open_dimension():
    x = te.placeholder((2 * te.var("n"),))
    with pytest.raises(InvalidModelError, match="'n' is the extent of no input's axis"):
        te.to_module([x], x + 1)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_shifts_and_bit_casts_of_elements(target, request):
    if target == "cuda":
        request.getfixturevalue("gpu")
    x, n = te.placeholder((9,), "float32"), te.placeholder((9,), "int16")

    def elements(i):
        bits = x[i].view("uint32")
        high = (bits >> 16).astype("uint16")
        halves = (high.view("bfloat16").astype("float32"), high.view("float16").view("int16"))
        return (bits << 1).view("float32"), *halves, -300 >> n[i], n[i] << n[i >> 1], high >> 3

    results = te.compute((9,), elements)
    X = np.array([1.5, -2, 0, -0.0, 3e30, 1e-40, 7, -9.25, 100], np.float32)
    N = np.array([0, 1, 15, 16, 17, -1, 300, -32768, 4], np.int16)
    high = (X.view("uint32") >> 16).astype("uint16")
    wanted = [(X.view("uint32") << 1).view("f"), (high.astype("uint32") << 16).view("f")]
    wanted += [high.view("int16"), -300 >> N, N << N[np.arange(9) >> 1], high >> 3]
    found = [np.empty_like(y) for y in wanted]
    schedule = te.create_schedule(results[0].op)
    lamina.build(schedule, [x, n, *results], target, polyhedral=True)(X, N, *found)
    for got in (found, interpreted([x, n], results, [X, N])):
        assert [y.tobytes() for y in got] == [y.tobytes() for y in wanted]
