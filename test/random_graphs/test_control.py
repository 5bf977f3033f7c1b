"""Random nests of loops and conditionals, whose states swap, repeat, stand still and go unused."""

import lamina
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from lamina.core.dtypes import I64
from lamina.core.index import symbol
from lamina.dialects import nn
from lamina.dialects.common.types import tensor_type
from lamina.dialects.entry import make_main
from lamina.dialects.nn import tracing
from lamina.dialects.verification import verify
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

N = symbol("n")


class Grower:
    """Every value in a scope is a vector of three integers, so any can stand for any other."""

    def __init__(self, draw, graph, rows):
        self.draw, self.graph, self.rows = draw, graph, rows

    def pick(self, scope, least=1, most=None):
        size = self.draw(st.integers(least, most or least))
        return [scope[-1 - self.draw(st.integers(0, len(scope) - 1))] for _ in range(size)]

    def flag(self, scope):
        a, b = self.pick(scope, 2)
        return (a - b).reduce("add", [0]) > -1

    def grow(self, scope, depth):
        scope = list(scope)
        makers = [self.arithmetic] * 2 + [self.loop, self.loop, self.conditional] * (depth < 2)
        for _ in range(self.draw(st.integers(1, 3))):
            scope += self.draw(st.sampled_from(makers))(scope, depth + 1)
        return scope

    def arithmetic(self, scope, depth):
        a, b = self.pick(scope, 2)
        weight = self.graph.constant(np.arange(9).reshape(3, 3) - 4)
        return [a + b, a * 3 - b, a @ (weight * 2), self.graph.full([3], 5, I64)]

    def conditional(self, scope, depth):
        count = self.draw(st.integers(1, 3))
        blocks = [
            tracing.trace(self.graph, lambda: self.pick(self.grow(scope, depth), count))
            for _ in range(2)
        ]
        return tracing.choose(self.flag(scope), *blocks)

    def loop(self, scope, depth):
        conditional, backward = self.draw(st.booleans()), self.draw(st.booleans())
        initial, flags = self.pick(scope, 1, 3), [self.flag(scope)] * conditional
        scanned = [self.rows] * self.draw(st.integers(0, 2))
        count = N if scanned else self.draw(st.sampled_from([N, 0, 1, 3]))

        def step(*arguments):
            inside = self.grow([*scope, *arguments[len(flags) :]], depth)
            stacked = 0 if conditional else self.draw(st.integers(0, 2))
            states = self.pick([*inside, *arguments[len(flags) :]], len(initial))
            return [self.flag(inside) for _ in flags] + states + self.pick(inside + states, stacked)

        body = tracing.trace_step(self.graph, step, flags + initial, scanned)
        how = {"backward": backward, "conditional": conditional}
        results = tracing.loop(self.graph, body, count, flags + initial, scanned, **how)
        order = self.graph.iota(count) + 1  # Tells each row of a stack from the others.
        return [x if x.rank == 1 else order @ x for x in results[len(flags) :]]


@st.composite
def modules(draw):
    block = Block(arg_types=[tensor_type(shape, I64) for shape in ([N, 3], [3], [3])])
    graph = nn.Graph(block.add_op)
    rows, *scope = map(graph, block.args)
    grower = Grower(draw, graph, rows)
    results = grower.pick(grower.grow(scope + grower.loop(scope, 1), 0), 2, 4)
    outputs = [(f"y{number}", x.value) for number, x in enumerate(results)]
    return ModuleOp([make_main(block, ["rows", "a", "b"], outputs)])


@settings(max_examples=15)
@given(modules(), st.sampled_from([1, 2]), st.booleans())
def test_the_plan_and_its_code_mean_what_the_graph_does(module, streams, is_simplified):
    verify(module)
    rng = np.random.default_rng(0)
    shapes = ({"rows": (n, 3), "a": 3, "b": 3} for n in (0, 1, 4))
    all_feeds = [{name: rng.integers(-9, 9, size) for name, size in x.items()} for x in shapes]
    expected = [lamina.interpret(module, feeds) for feeds in all_feeds]
    plain = "nn-fuse,nn-to-te,te-inline,plan-build,plan-assign-memory"
    lamina.run_pipeline(module, "lamina-plan" if is_simplified else plain, num_stream=streams)
    model = lamina.compile(module)
    for feeds, wanted in zip(all_feeds, expected, strict=True):
        np.testing.assert_array_equal(lamina.interpret(module, feeds), wanted)
        np.testing.assert_array_equal(model.run(feeds), wanted)
