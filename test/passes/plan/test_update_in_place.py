"""Whatever a graph does with its state, updating it in place changes no value."""

import lamina
import numpy as np
import pytest
from lamina.dialects.common.arrays import Array
from lamina.dialects.common.types import tensor_type
from lamina.dialects.entry import make_main
from lamina.dialects.nn import Graph
from lamina.dialects.nn.axes import flip
from lamina.dialects.state import editing_state
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

SIDE, STATES = 19, 3
STEPS = [
    lambda a, b: a - b,
    lambda a, b: (a * b).apply("tanh"),
    lambda a, b: a - (a @ b) / SIDE,
    lambda a, b: a - (b @ b) / SIDE,
    lambda a, b: a.transpose([1, 0]) + b,
    lambda a, b: flip(a, 1),
    lambda a, b: a - b.mean([0], keepdims=True),
    lambda a, b: a - a.mean([1], keepdims=True),
    lambda a, b: a.reshape([SIDE * SIDE]).apply("sin").reshape(a.shape),
]


def grow(seed, states):
    """An output, and then the next value of each state."""
    rng, values = np.random.default_rng(seed), list(states)
    for _ in range(5):
        a, b = (values[n] for n in rng.integers(len(values), size=2))
        values.append(STEPS[rng.integers(len(STEPS))](a, b))
    return [values[n].value for n in rng.integers(len(values), size=1 + STATES)]


def pure(seed):
    block = Block(arg_types=[tensor_type((SIDE, SIDE), np.dtype(np.float32))] * STATES)
    results = grow(seed, map(Graph(block.add_op), block.args))
    outputs = [(f"out{n}", value) for n, value in enumerate(results)]
    return ModuleOp([make_main(block, list(map(str, range(STATES))), outputs)])


def stateful(seed, first):
    main = make_main(block := Block(), [], [("out", Graph(block.add_op).iota(1).value)])
    with editing_state(main) as state:
        arguments = [state.add(name, Array.of(x), x.shape) for name, x in first.items()]
        graph = Graph(lambda op: block.insert_op_before(op, block.last_op))
        block.last_op.operands[0], *following = grow(seed, map(graph, arguments))
        for argument, value in zip(arguments, following, strict=True):
            state.update(argument, value)
    return ModuleOp([main])


@pytest.mark.parametrize(
    ("device", "seed"), [*(("cpu", n) for n in range(16)), *(("cuda", n) for n in range(16, 19))]
)
def test_random_graphs(device, seed, request):
    if device == "cuda":
        request.getfixturevalue("gpu")
    rng = np.random.default_rng(seed)
    values = {str(n): rng.standard_normal((SIDE, SIDE), np.float32) for n in range(STATES)}
    model = lamina.compile(stateful(seed, values), device=device, num_stream=1 + seed % 2)
    for _ in range(2):
        output, *following = lamina.interpret(pure(seed), values)
        values = dict(zip(values, following, strict=True))
        actual = [model(), *model.weights.values()]
        np.testing.assert_allclose(actual, [output, *following], rtol=1e-4, atol=1e-4)
