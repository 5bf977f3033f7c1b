"""``nn.attention`` on the CPU, against its decomposition."""

import math

import lamina
import numpy as np
import pytest
from lamina.core.index import evaluate, symbol
from lamina.dialects import nn
from lamina.dialects.common.types import tensor_type
from lamina.dialects.entry import make_main
from lamina.dialects.nn.attention import GUARDS, MASKINGS, attention
from onnx_graphs import OnnxGraph, assert_outputs_agree
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block


def module_of(feeds, names=None, **properties):
    """An extent that ``names`` lists is symbolic."""
    shapes = ([(names or {}).get(n, n) for n in x.shape] for x in feeds.values())
    block = Block(arg_types=map(tensor_type, shapes, (x.dtype for x in feeds.values())))
    graph = nn.Graph(block.add_op)
    y = attention(**dict(zip(feeds, map(graph, block.args), strict=True)), **properties)
    return ModuleOp([make_main(block, list(feeds), [("y", y.value)], graph.guards)])


def operands(rng, queries, keys, group=1, depth=12, width=20, dtype=np.float32):
    shapes = (2, 2 * group, queries, depth), (2, 2, keys, depth), (2, 2, keys, width)
    arrays = (rng.standard_normal(shape).astype(dtype) for shape in shapes)
    return dict(zip(("query", "key", "value"), arrays, strict=True))


def spoiled(rng, feeds, name):
    x = feeds[name].copy()
    x.flat[rng.integers(x.size, size=2)] = rng.choice([np.nan, np.inf, -np.inf], 2)
    return feeds | {name: x}


def random_case(seed):
    rng = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    queries, keys = one_of(1, 5, 37, 150, 301), one_of(7, 128, 290, 531)
    dtype = one_of(np.float32, np.float32, np.float64, np.float16)
    feeds = operands(rng, queries, keys, one_of(1, 3), width=one_of(16, 20), dtype=dtype)
    shapes = (2, 1, 1, keys), (queries, keys), (*feeds["query"].shape[1:3], keys)
    if one_of(0, 0, 1):
        feeds["bias"] = rng.standard_normal(one_of(*shapes)).astype(dtype)
    if one_of(0, 0, 1):
        feeds["mask"] = rng.random(one_of(*shapes)) < one_of(0.01, 0.7, 1)
    names = one_of({}, {keys: symbol("m")}, {queries: symbol("n"), keys: symbol("m")})
    names.pop(1, None)
    causal = one_of(None, 0, -3, names.get(keys, keys) - names.get(queries, queries))
    properties = {
        "scale": one_of(0.3, 1.5),
        "softcap": one_of(0, 0, 2.5),
        "causal": causal,
        "window": None if causal is None else one_of(None, None, 40),
        "fill": one_of(-math.inf, -math.inf, -1e9, -3.0),
        "masking": one_of(*MASKINGS),
        "guard": one_of(None, *GUARDS),
    }
    return rng, feeds, module_of(feeds, names, **properties)


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(n, marks=pytest.mark.slow) for n in range(3, 40))]
)
def test_it_keeps_the_meaning_of_its_decomposition(seed):
    rng, feeds, module = random_case(seed)
    model, tolerance = lamina.compile(module), 2e-3 if feeds["key"].itemsize == 2 else 2e-5
    floats = (name for name, x in feeds.items() if x.dtype != bool)
    for given in (feeds, *(spoiled(rng, feeds, name) for name in floats)):
        assert_outputs_agree(
            model.run(given), lamina.interpret(module, given), tolerance, tolerance
        )


def test_a_skipped_block_still_shows_what_is_not_finite():
    feeds = operands(np.random.default_rng(0), 300, 300)
    model = lamina.compile(module_of(feeds, scale=0.3, causal=0, masking="add"))
    feeds["value"][0, 0, 299, 3], feeds["key"][1, 1, 299, 0] = np.inf, np.nan
    expected = np.zeros((2, 2, 300, 20), bool)
    expected[0, 0, :299, 3] = expected[1, 1] = True
    np.testing.assert_array_equal(np.isnan(model.run(feeds)[0]), expected)


@pytest.mark.parametrize(
    ("keys", "depth"), [(41, 7), pytest.param(531, 12, marks=pytest.mark.slow)]
)
def test_products_in_bf16(keys, depth):
    feeds = operands(np.random.default_rng(0), 37, keys, group=2, depth=depth)
    module = module_of(feeds, scale=0.25, causal=keys - 37)
    (exact,) = lamina.interpret(module, feeds)
    lamina.run_pipeline(module, "nn-bf16-products{always=true}")
    for (rounded,) in (lamina.interpret(module, feeds), lamina.compile(module).run(feeds)):
        assert 1e-4 < np.abs(rounded - exact).max() < 2e-2


def test_the_gradient_is_that_of_the_decomposition():
    feeds = operands(rng := np.random.default_rng(0), 4, 6, group=2, dtype=np.float64)
    module = module_of(feeds, scale=0.3, softcap=2, causal=-1, window=3, guard="empty_rows")
    _, *gradients = lamina.interpret(lamina.grad(module, list(feeds)), feeds)
    for (name, x), gradient in zip(feeds.items(), gradients, strict=True):
        step = rng.standard_normal(x.shape) * 1e-6
        up, down = (lamina.interpret(module, feeds | {name: x + h})[0].sum() for h in (step, -step))
        assert (gradient * step).sum() == pytest.approx((up - down) / 2, rel=1e-6)


def test_no_keys_give_zeros():
    feeds = operands(rng := np.random.default_rng(0), 1, 9)
    model = lamina.compile(module_of(feeds, {9: symbol("m")}, scale=1))
    np.testing.assert_array_equal(model.run(operands(rng, 1, 0))[0], np.zeros((2, 2, 1, 20)))


def standard(g, q, k, v):
    return g.Attention(q, k, v, is_causal=1)


def as_pytorch_exports_it(g, q, k, v):
    length, zero, factor = g.Shape(q, start=2, end=3), np.float32(0), 64**-0.25
    ones = g.Expand(np.array(True), g.Concat(length, length, axis=0))
    mask = g.Where(g.Trilu(ones, upper=0), zero, np.finfo(np.float32).min)
    scores = g.MatMul(g.Mul(q, factor), g.Mul(g.Transpose(k, perm=[0, 1, 3, 2]), factor))
    weights = g.Softmax(g.Add(scores, mask))
    return g.MatMul(g.Where(g.IsNaN(weights), zero, weights), v)


@pytest.mark.parametrize(
    ("form", "length"),
    [(standard, 16384), (as_pytorch_exports_it, 16384), (as_pytorch_exports_it, "n")],
)
def test_its_memory_does_not_grow_with_the_length(form, length):
    g = OnnxGraph(opset=23)
    operands = [g.declare(name, np.float32, (1, 12, length, 64)) for name in "qkv"]
    program = lamina.compile(g.model(form(g, *operands)))._build.program
    scratch = max(evaluate(x.scratch_bytes, {"n": 16384}) for x in program.launches)
    assert evaluate(program.arena_bytes, {"n": 16384}) < 1 << 20 and scratch < 1 << 18
    assert len(program.launches) == 2  # The first tells whether blocks may be skipped.
