"""ONNX models with loops and conditionals. Each gives the model and several sets of feeds."""

import numpy as np
from onnx_graphs import OnnxGraph

CASES = {}


def case(make):
    def build():
        g = OnnxGraph()
        outputs, *changes = make(g)
        outputs = [outputs] if isinstance(outputs, str) else outputs
        varied = ({name: np.asarray(x) for name, x in change.items()} for change in changes)
        return g.model(*outputs), [g.feeds, *(g.feeds | change for change in varied)]

    CASES[make.__name__] = build
    return make


def loop_body(g, *states):
    """A builder, the step's number, the condition, and an input for each ``(dtype, shape)``."""
    b = g.subgraph()
    types = [(np.int64, []), (bool, []), *states]
    return b, *(b.declare(f"{b.prefix}in{n}", *type) for n, type in enumerate(types))


def branches(g, then, otherwise):
    builders = g.subgraph(), g.subgraph()
    graphs = [b.graph(*make(b)) for b, make in zip(builders, (then, otherwise), strict=True)]
    return {"then_branch": graphs[0], "else_branch": graphs[1]}


@case
def lstm_of_open_length_and_batch(g):
    x = g.input(g.normal(5, 3, 7), "x", ["length", "batch", 7])
    weights = g.normal(2, 76, 7) / 3, g.normal(2, 76, 19) / 4, g.normal(2, 152)
    outputs = g.LSTM(x, *weights, hidden_size=19, direction="bidirectional", outputs=3)
    return outputs, {"x": g.normal(1, 1, 7)}, {"x": g.normal(8, 2, 7)}


@case
def gru_with_lengths_and_weights_as_inputs(g):
    weights = g.random_input(1, 15, 2), g.random_input(1, 15, 5), g.normal(1, 30)
    x, lengths = g.random_input(4, 3, 2), g.input(np.int32([4, 1, 3]), "lengths")
    outputs = g.GRU(x, *weights, lengths, hidden_size=5, direction="reverse", outputs=2)
    return outputs, {"lengths": np.int32([2, 2, 4])}


@case
def stacked_rnns_of_which_only_the_last_state_is_used(g):
    weights = g.normal(1, 6, 6) / 3, g.normal(1, 6, 6) / 3
    first = g.Squeeze(g.RNN(g.random_input(7, 2, 6), *weights, hidden_size=6), [1])
    return (g.RNN(first, *weights, hidden_size=6, outputs=2)[1],)


@case
def scan_whose_states_swap_and_whose_stacks_repeat(g):
    b = g.subgraph()
    p, q, same, row = (b.declare(f"{b.prefix}{name}", np.float32, [3]) for name in "pqsr")
    new = b.Add(b.Mul(p, same), b.MatMul(row, g.weight(g.normal(3, 3))))
    passed = (b.Identity(x) for x in (q, new, same, b.Unsqueeze(new, [0]), new, p, row))
    states = [g.random_input(3) for _ in range(3)]
    outputs = g.Scan(
        *states,
        g.input(g.normal(3, 5), "rows", [3, "length"]),
        body=b.graph(*passed),
        num_scan_inputs=1,
        scan_input_axes=[1],
        scan_input_directions=[1],
        scan_output_directions=[1, 0, 1, 0],
        scan_output_axes=[0, 1, 0, -1],
        outputs=7,
    )
    return outputs, {"rows": g.normal(3, 2)}


@case
def loop_until_the_data_say_so(g):
    b, step, _, x, total = loop_body(g, (np.float32, ["n"]), (np.int64, []))
    halved = b.Mul(x, 0.5)
    going = b.Greater(b.ReduceMax(halved, keepdims=0), 1.0)
    body = b.graph(going, halved, b.Add(total, step))
    limit, start = g.input(100, "limit"), g.input(True, "start")
    outputs = g.Loop(limit, start, g.input([3.0, 70.0], "x", ["n"]), 0, body=body, outputs=2)
    others = {"limit": 3}, {"limit": 0}, {"limit": -1}, {"start": False}
    return outputs, *others, {"x": np.float32([0.5, 1, 9])}


@case
def loop_over_an_open_axis(g):
    x = g.input(g.normal(6, 5), "x", ["length", 5])
    b, step, going, h = loop_body(g, (np.float32, [5]))
    invariant = b.Exp(b.ReduceMean(x, [0], keepdims=0))
    h = b.Tanh(b.Add(b.MatMul(h, b.normal(5, 5)), b.Mul(b.Gather(x, step), invariant)))
    body = b.graph(b.Identity(going), h, b.Neg(h), b.Identity(step))
    outputs = g.Loop(g.Gather(g.Shape(x), 0), True, g.normal(5), body=body, outputs=3)
    return outputs, {"x": g.normal(1, 5)}


@case
def conditional_with_a_weight_inside_and_outside(g):
    x, weight = g.input(g.normal(4, 9), "x", ["n", 9]), g.weight(g.normal(9, 9))
    sides = branches(
        g,
        lambda b: (b.Relu(b.MatMul(x, weight)), b.Identity(x)),
        lambda b: (b.Identity(x), b.Expand(2.5, b.Shape(x))),
    )
    first, second = g.If(g.input([True], "c"), outputs=2, **sides)
    return (first, g.MatMul(second, weight)), {"c": [False]}


@case
def conditional_in_a_loop_in_a_loop(g):
    rows = g.random_input(4, 3, 5)
    outer, i, outer_going, total = loop_body(g, (np.float32, [5]))
    inner, j, inner_going, part = loop_body(outer, (np.float32, [5]))
    row = inner.Gather(inner.Gather(rows, i), j)
    sides = branches(inner, lambda b: [b.Add(part, row)], lambda b: [b.Mul(part, b.Cos(total))])
    chosen = inner.If(inner.Greater(inner.ReduceSum(row, keepdims=0), 0.0), **sides)
    body = inner.graph(inner.Identity(inner_going), chosen, inner.Identity(chosen))
    last, every = outer.Loop(3, True, outer.Sin(total), body=body, outputs=2)
    body = outer.graph(outer.Identity(outer_going), last, every)
    return (g.Loop(4, True, g.random_input(5), body=body, outputs=2),)


@case
def convolutions_in_a_loop(g):
    b, _, going, x = loop_body(g, (np.float32, [1, 8, 9, 11]))
    x = b.Add(x, b.Relu(b.Conv(x, b.normal(8, 8, 3, 3) / 16, b.normal(8), pads=[1] * 4)))
    return (g.Loop(3, True, g.random_input(1, 8, 9, 11), body=b.graph(b.Identity(going), x)),)


@case
def state_that_grows_is_unrolled(g):
    b, _, going, x = loop_body(g, (np.float32, ["n"]))
    body = b.graph(b.Identity(going), b.Concat(x, b.Sin(x), axis=0))
    return (g.Loop(3, True, g.random_input(3), body=body),)


@case
def count_that_decides_a_shape_is_unrolled(g):
    b, _, going, size = loop_body(g, (np.int64, [1]))
    size = g.Loop(2, True, [1], body=b.graph(b.Identity(going), b.Add(size, size)))
    return (g.Reshape(g.random_input(3, 4), g.Concat(size, [-1], axis=0)),)
