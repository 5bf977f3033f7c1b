"""Each routine, and each decomposition, against the interpreter."""

import lamina
import numpy as np
import pytest
from lamina.core.dtypes import DTYPES, I64, is_float
from lamina.core.index import evaluate, minimum, symbol
from lamina.dialects import nn
from lamina.dialects.common.types import tensor_type
from lamina.dialects.entry import make_main
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

M, N, K = map(symbol, "mnk")
SIZES = [{"m": 3, "n": 37, "k": 21}, {"m": 1, "n": 1, "k": 1}, {"m": 2, "n": 0, "k": 3}]
SIZES += [{"m": 0, "n": 5, "k": 0}, {"m": 5, "n": 9, "k": 0}, {"m": 2, "n": 60, "k": 50}]


def values(rng, shape, dtype):
    """Small whole numbers, so that there are ties and a sum is exact in any order."""
    return rng.integers(-2, 3, shape).astype(dtype)


def extreme_values(rng, shape, dtype):
    if is_float(dtype):
        pool = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-3, -1e-3, 1.5, -1.5, -2.5]
    else:
        pool = [0, 1] if dtype.kind == "b" else [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 7]
    return np.array(pool, dtype)[rng.integers(len(pool), size=shape)]


def check(kind, types, result, fill, /, *, decomposed=True, device="cpu", **properties):
    block = Block(arg_types=[tensor_type(*type) for type in types])
    graph = nn.Graph(block.add_op)
    y = graph.emit(kind, list(map(graph, block.args)), *result, **properties)
    names = [f"x{n}" for n in range(len(types))]
    module = ModuleOp([make_main(block, names, [("y", y.value)])])
    ways = [lamina.compile(module, device=device, thread_num_per_node=3).run]
    if decomposed:
        parallel = module.clone()
        lamina.run_pipeline(parallel, "nn-decompose{sequential=true}")
        assert kind.name not in lamina.print_module(parallel)
        ways.append(lambda feeds: lamina.interpret(parallel, feeds))
    rng = np.random.default_rng(0)
    for sizes in SIZES:
        shapes = [[evaluate(extent, sizes) for extent in shape] for shape, _ in types]
        feeds = dict(zip(names, fill(rng, *shapes), strict=True))
        (expected,) = lamina.interpret(module, feeds)
        for run in ways:
            (actual,) = run(feeds)
            assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
            wide = np.float64 if is_float(actual.dtype) else actual.dtype
            np.testing.assert_array_equal(actual.astype(wide), expected.astype(wide), str(sizes))


@pytest.mark.parametrize(
    ("kind", "name", "shape", "axis"),
    [
        ("add", "f32", (M, N, K), 1),
        ("add", "i64", (M, N), 1),
        ("add", "f16", (33, 3), 0),
        ("add", "f32", (7, 3000, 19), 1),
        ("mul", "i8", (2, 11, 32), 1),
        ("mul", "f64", (1, 5), 0),
        ("max", "f32", (N, 5), 0),
        ("min", "i1", (3, 0, 2), 2),
        ("max", "i1", (3, 9), 1),
    ],
)
def test_scan(kind, name, shape, axis):
    dtype, make = DTYPES[name], extreme_values if kind == "max" else values
    type = shape, dtype
    check(nn.ScanOp, [type], type, lambda rng, s: [make(rng, s, dtype)], kind=kind, axis=axis)


@pytest.mark.parametrize(
    ("order", "name", "shape", "axis", "count"),
    [
        ("descending", "f32", (M, N, K), 1, minimum(N, K)),
        ("ascending", "f32", (M, N), 1, N),
        ("ascending", "f64", (3, 41), 1, 1),
        ("descending", "bf16", (41, 3), 0, 2),
        ("ascending", "f16", (1,), 0, 1),
        ("descending", "i64", (2, 33), 1, 33),
        ("ascending", "i64", (2, 32), 1, 32),
        ("descending", "ui64", (19,), 0, 8),
        ("ascending", "ui8", (19,), 0, 9),
        ("descending", "i1", (19,), 0, 15),
        ("ascending", "i8", (5, 4), 0, 0),
        # These are long enough for the radix sort.
        ("descending", "f32", (2, 70), 1, 70),
        ("ascending", "f64", (70, 2), 0, 50),
        ("descending", "bf16", (70,), 0, 70),
        ("ascending", "i8", (70,), 0, 70),
        ("descending", "ui16", (70,), 0, 70),
        ("descending", "ui64", (70,), 0, 70),
        ("descending", "i1", (70,), 0, 70),
    ],
)
def test_argsort(order, name, shape, axis, count):
    dtype, result = DTYPES[name], ((*shape[:axis], count, *shape[axis + 1 :]), I64)

    def fill(rng, shape):
        return [extreme_values(rng, shape, dtype)]

    check(nn.ArgsortOp, [(shape, dtype)], result, fill, axis=axis, order=order)


@pytest.mark.parametrize("count", [50, 20_011])
def test_argsort_of_long_rows(count):
    def fill(rng, shape):
        return [rng.standard_normal(shape, np.float32)]

    types, result = [((3, 20_011), DTYPES["f32"])], ((3, count), I64)
    check(nn.ArgsortOp, types, result, fill, decomposed=False, axis=1, order="descending")


@pytest.mark.parametrize(
    ("kind", "name", "batch", "places", "count", "width"),
    [
        ("replace", "f32", M, N, K, 19),
        ("add", "f32", 2, M, N, K),
        ("add", "i32", 2, 1009, 50, 67),
        ("replace", "f16", 1, 1, 1, 1),
        ("mul", "i8", 3, 5, 9, 16),
        ("max", "bf16", 3, 5, 9, 3),
        ("min", "i1", 3, 5, 9, 1),
        ("replace", "i64", 2, 0, 3, 2),
        ("add", "f64", 2, 3, 0, 2),
    ],
)
def test_scatter(kind, name, batch, places, count, width):
    dtype, make = DTYPES[name], extreme_values if kind in ("max", "replace") else values
    result = (batch, places, width), dtype
    types = [result, ((batch, count), I64), ((batch, count, width), dtype)]

    def fill(rng, shape, targets, updates):
        places = rng.integers(-1, shape[1] + 1, targets)
        places[rng.random(targets) < 0.1] = -(2**63)
        return [make(rng, shape, dtype), places, make(rng, updates, dtype)]

    check(nn.ScatterOp, types, result, fill, kind=kind)


@pytest.mark.parametrize(
    ("name", "part", "whole"),
    [("f32", (M, minimum(K, N), K), (M, N, K)), ("i8", (2, K), (3, K + 20)), ("bf16", (), ())],
)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.slow)])
def test_update_slice(request, device, name, part, whole):
    if device == "cuda":
        request.getfixturevalue("gpu")
    dtype = DTYPES[name]
    types = [(part, dtype), ((len(part),), I64), (whole, dtype)]

    def fill(rng, update, starts, destination):
        starts = rng.choice([-(2**63), -1, 0, 1, 2, 7, 2**63 - 1], starts)
        return [extreme_values(rng, update, dtype), starts, values(rng, destination, dtype)]

    check(nn.UpdateSliceOp, types, (whole, dtype), fill, device=device)
