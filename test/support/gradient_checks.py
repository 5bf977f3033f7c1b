"""Compares gradients with central differences in float64, on the interpreter."""

from functools import partial

import lamina
import numpy as np
from lamina.core.dtypes import F64
from lamina.core.index import evaluate, symbol
from lamina.dialects import nn
from lamina.dialects.common.types import tensor_type
from lamina.dialects.entry import make_main
from lamina.dialects.interpreter import interpret_module
from lamina.dialects.verification import verify
from lamina.passes.training.autodiff import gradients
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

STEP = 1e-6
DIMENSIONS = {"n": 3, "h": 7, "w": 6}
N, H, W = map(symbol, DIMENSIONS)


def random_feeds(shapes, seed=0, dtype=F64):
    rng = np.random.default_rng(seed)
    sizes = [[evaluate(extent, DIMENSIONS) for extent in shape] for shape in shapes]
    return {f"x{n}": rng.standard_normal(size).astype(dtype) for n, size in enumerate(sizes)}


def scrambled_sum(x):
    """A scalar in which every element counts differently, and not linearly."""
    count = x.graph.iota(np.prod(x.shape, dtype=object) if x.shape else 1).reshape(x.shape)
    wave = (x * 0.3 + count.astype(x.dtype).apply("sin")).apply("sin")
    return (wave * wave).reduce("add", range(x.rank))


def differentiated(function, shapes, order, dtype=F64):
    """A module that gives a scalar and its gradients. Each order's scalar sums the last's."""
    body = Block(arg_types=[tensor_type(shape, dtype) for shape in shapes])
    graph = nn.Graph(body.add_op)
    results = function(*map(graph, body.args))
    results = [results] if isinstance(results, nn.Tensor) else results
    for _ in range(order):
        first, *others = map(scrambled_sum, results)
        total = sum(others, first)
        found = dict(gradients(graph, {total.value: graph.full((), 1, dtype)}, body.args))
        results = [found[argument] for argument in body.args]
    outputs = [(f"y{n}", x.value) for n, x in enumerate([total, *results])]
    names = [f"x{n}" for n in range(len(shapes))]
    module = ModuleOp([make_main(body, names, outputs, graph.guards)])
    verify(module)
    return module


def assert_matches_differences(module, feeds, of=0):
    """The last outputs are the gradients of the sum of output ``of``. Two directions each."""
    rng, run = np.random.default_rng(1), partial(interpret_module, module)
    for name, gradient in zip(feeds, run(feeds)[-len(feeds) :], strict=True):
        assert gradient.shape == feeds[name].shape
        for direction in rng.standard_normal((2, *gradient.shape)):
            ahead, behind = (
                run(feeds | {name: feeds[name] + step * direction})[of].sum()
                for step in (STEP, -STEP)
            )
            slope = (ahead - behind) / (2 * STEP)
            terms = gradient * direction
            assert abs(terms.sum() - slope) < 1e-7 * (1 + np.abs(terms).sum()), name


def assert_compiles_alike(module, feeds, tolerance=1e-4, **options):
    expected = interpret_module(module, feeds)
    for got, wanted in zip(lamina.compile(module, **options).run(feeds), expected, strict=True):
        np.testing.assert_allclose(got, wanted, 0, tolerance * np.abs(wanted).max(initial=1e-3))
