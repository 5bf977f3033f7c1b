"""``nn.Tensor`` against NumPy: the same source gives the same values, shapes and types."""

import random

import lamina
import numpy as np
import pytest
from lamina import te
from lamina.core.index import symbol
from lamina.dialects import nn
from lamina.dialects.common.types import tensor_type
from lamina.dialects.entry import make_main
from lamina.dialects.nn import tracing, vocabulary
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.utils.exceptions import VerifyException

X = np.random.default_rng(0).normal(size=(2, 5, 4)).astype(np.float32)
N = np.array([-7, 0, 3, 100], np.int8)


def module_of(function, *arrays, shapes=None):
    shapes = shapes or [x.shape for x in arrays]
    block = Block(arg_types=[tensor_type(s, x.dtype) for s, x in zip(shapes, arrays, strict=True)])
    graph = nn.Graph(block.add_op)
    results = [(f"y{n}", y.value) for n, y in enumerate(function(*map(graph, block.args)))]
    return ModuleOp(
        [make_main(block, [f"x{n}" for n in range(len(arrays))], results, graph.guards)]
    )


def check(function, *arrays, shapes=None):
    module = module_of(function, *arrays, shapes=shapes)
    found = lamina.interpret(module, {f"x{n}": x for n, x in enumerate(arrays)})
    with np.errstate(all="ignore"):
        wanted = function(*arrays)
    for number, (a, b) in enumerate(zip(found, map(np.asarray, wanted), strict=True)):
        assert (number, a.shape, a.dtype) == (number, b.shape, b.dtype)
        tolerance = 8 * np.finfo(b.dtype).eps if b.dtype.kind == "f" else 0
        np.testing.assert_allclose(a, b, tolerance, tolerance, err_msg=f"result {number}")


UFUNCS = [x for name in vocabulary.FUNCTIONS if isinstance(x := getattr(np, name, 0), np.ufunc)]


@pytest.mark.parametrize("ufunc", [x for x in UFUNCS if not x.signature], ids=lambda x: x.__name__)
def test_a_ufunc_is_numpys(ufunc):
    counts = np.array([[0], [1], [3], [70]], np.uint8)
    special = np.array([[np.nan], [-np.inf], [0], [-2]], np.float32)
    for operands in ([X[0, 0], special], [N, counts], [N.astype(np.int32), X[0, :, :1]], [N, 3]):
        try:
            with np.errstate(all="ignore"):
                ufunc(*operands[: ufunc.nin])
        except TypeError:
            continue
        arrays = [x for x in operands if isinstance(x, np.ndarray)]
        numbers = operands[len(arrays) :]
        check(lambda *xs, rest=numbers: [ufunc(*[*xs, *rest][: ufunc.nin])], *arrays)


CASES = {
    "operators": lambda x, n: [x // 0.3, n // -2, n % 3, x % -1, 2**x, n**3, x @ x[0].T, +x, x / n],
    "promotion": lambda x, n: [
        x + n,
        n * 0.5,
        n < 2.5,
        np.float32(2) * x,
        N * x,
        (n > 0) + (n < 5),
    ],
    "bits": lambda x, n: [n << 2, n >> 9, 1 << n, n >> n, 6 & n, ~n | 1, np.less(n, 300)],
    "equality": lambda x, n: [n == 3, n != n[::-1], np.where(x == x.max(), 1, 0), (n == 0).sum()],
    "views": lambda x, n: [x.view("uint32"), x.view(np.int8), n.view("int16"), n.view("float32")],
    "totals": lambda x, n: [x.sum(), n.sum(), x.prod(axis=(0, -1)), n.cumsum(), np.cumprod(x, 1)],
    "extremes": lambda x, n: [x.max(1, keepdims=True), x.min(), x.argmax(-1), x.argmin(), n.any()],
    "moments": lambda x, n: [x.mean(0), n.mean(), x.var(1, ddof=1), np.std(x), (x > 0).all(0)],
    "shapes": lambda x, n: [x.T, x.reshape(-1), x.reshape(4, -1), x.transpose(0, -1, 1), x.ravel()],
    "moves": lambda x, n: [x.swapaxes(0, 2), np.moveaxis(x, 0, -1), np.flip(x, 1), np.pad(n, 2)],
    "joins": lambda x, n: [np.concatenate([x[0, 0], n]), np.stack((n, N), -1), np.outer(n, x)],
    "fills": lambda x, n: [np.zeros_like(x), np.full_like(n, 2.5, "f"), np.ones_like(n) * n.size],
    "choices": lambda x, n: [np.where(n, x, 0), np.clip(n, 0, 2.5), x.clip(max=0), x.astype("i4")],
    "picks": lambda x, n: [np.take(x, [1, -1], 1), np.take_along_axis(x, x.argsort(1)[:1], 1)],
}


@pytest.mark.parametrize("case", CASES)
def test_it_reads_like_numpy(case):
    check(CASES[case], X, N)


def random_key(rng):
    def bound():
        return rng.choice([None, rng.randint(-7, 7)])

    kinds = [
        lambda: rng.randint(-2, 1),
        lambda: slice(bound(), bound(), rng.choice([None, 2, -1, -3])),
        lambda: slice(bound(), bound()),
        lambda: rng.choice([[1, -1, 0], np.array([[0], [-2]])]),
    ]
    key = [rng.choice(kinds)() for _ in range(rng.randint(0, 3))]
    for extra in rng.sample([None, None, ...], rng.randint(0, 2)):
        key.insert(rng.randint(0, len(key)), extra)
    return tuple(key)


@pytest.mark.parametrize("shape", [X.shape, (symbol("a"), symbol("b"), 4)], ids=str)
def test_subscripts_are_numpys(shape):
    rng = random.Random(0)
    keys = [random_key(rng) for _ in range(150)]
    check(lambda x: [x[key] for key in keys], X, shapes=[shape])


def test_equality_as_a_truth_value_compares_the_values_and_builds_nothing():
    block = Block(arg_types=[tensor_type([2], X.dtype)] * 2)
    graph = nn.Graph(block.add_op)
    a, b = map(graph, block.args)
    assert a == graph(a.value) and a != b and a != 1 and b not in [a] and {a: 1}[graph(a.value)]
    assert block.is_empty


def test_a_comparison_that_a_loop_uses_first_is_built_outside_it():
    def counted(n):
        is_zero = n == 0
        return [*tracing.loop(n.graph, lambda total: [total + is_zero], 3, [n]), is_zero]

    assert lamina.interpret(module_of(counted, N), {"x0": N})[0].tolist() == [-7, 3, 3, 100]


def test_te_ops_takes_the_same_tensors():
    module = module_of(lambda x: [te.ops.exp(x) * te.ops.full((4,), 2), te.ops.softmax(x)], X)
    assert {"nn.exp", "nn.softmax"} <= {op.name for op in module.walk()}
    np.testing.assert_allclose(lamina.interpret(module, {"x0": X})[0], 2 * np.exp(X), 1e-6)


@pytest.mark.parametrize(
    ("message", "function"),
    [
        ("index 2 is out of range for an axis of 2", lambda x: x[2]),
        ("4 indices are too many for 3 axes", lambda x: x[0, 0, 0, 0]),
        ("a mask would give a shape that depends on data", lambda x: x[x > 0]),
        ("shl is not defined on float32", lambda x: x << 1),
        ("300 is not a value of uint8", lambda x: np.add(x.astype("uint8"), 300)),
        ("np.sort is not supported on a tensor", np.sort),
        ("np.linalg.norm is not supported", np.linalg.norm),
        ("np.exp with out= is not supported", lambda x: np.exp(x, out=x)),
        ("unexpected keyword argument 'initial'", lambda x: x.max(initial=0)),
    ],
)
def test_what_it_lacks_is_named(message, function):
    with pytest.raises((VerifyException, lamina.UnsupportedError), match=message):
        module_of(lambda x: [function(x)], X)
