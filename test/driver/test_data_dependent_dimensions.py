"""Shapes that the data decide, through the interpreter and compiled code, against the oracle."""

import lamina
import numpy as np
import pytest
from lamina.dialects.verification import verify
from onnx_graphs import OnnxGraph, assert_outputs_agree, run_onnxruntime
from sampling import sampled

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def nonzero_rows(g):
    x = g.declare("x", np.float32, ["n", 5])
    rows = g.Gather(g.NonZero(g.Greater(g.ReduceSum(x, [1], keepdims=0), 0.0)), 0)
    kept = g.Relu(g.MatMul(g.Gather(x, rows), g.normal(5, 3)))
    return [kept, g.ReduceSum(kept, [0]), g.Tanh(x)], [
        {"x": normal(7, 5)},
        {"x": normal(40, 5)},
        {"x": -abs(normal(3, 5))},
        {"x": normal(0, 5)},
    ]


def nonzero_twice(g):
    x = g.declare("x", np.float32, [3, "n", 2])
    large = g.GatherND(x, g.Transpose(g.NonZero(g.Greater(x, 0.0))))
    return [g.Compress(large, g.Less(large, 1.0)), g.NonZero(x)], [
        {"x": np.round(normal(3, n, 2), 0) / 2} for n in (1, 4, 33)
    ]


def unique(g):
    x = g.declare("x", np.float32, ["n", 3])
    kinds = ({}, {"sorted": 0}, {"axis": 0}, {"axis": 0, "sorted": 0}, {"axis": -1})
    outputs = [y for kind in kinds for y in g.Unique(x, outputs=4, **kind)]
    return outputs, [{"x": RNG.integers(0, 2, (n, 3)).astype(np.float32)} for n in (1, 2, 19)]


def suppression(g):
    boxes, scores = g.declare("b", np.float32, [2, "n", 4]), g.declare("s", np.float32, [2, 3, "n"])
    floor = g.declare("floor", np.float32, [1])
    outputs = [
        g.NonMaxSuppression(boxes, scores, [5], [0.2], floor),
        g.NonMaxSuppression(boxes, scores, [2**63 - 1], [0.1], center_point_box=1),
    ]
    return outputs, [
        {"b": abs(normal(2, n, 4)), "s": normal(2, 3, n), "floor": np.float32([floor])}
        for n, floor in ((30, 0), (7, -9), (5, 9), (1, 0))
    ]


def padded_lengths(g):
    """As a speech model expands its durations."""
    lengths = g.declare("lengths", np.int64, ["batch"])
    longest = g.ReduceMax(lengths, keepdims=0)
    mask = g.Less(g.Range(0, longest, 1), g.Unsqueeze(lengths, [1]))
    shape = g.Concat(g.Shape(lengths), [3], g.Unsqueeze(g.Add(longest, 2), [0]), axis=0)
    ramp = g.Expand(g.normal(3, 1), shape)
    outputs = [mask, g.Conv(ramp, g.normal(4, 3, 3)), g.ConstantOfShape(shape)]
    return outputs, [{"lengths": ints(*x)} for x in ((3, 9, 4), (1,), (40, 0))]


def float_range(g):
    bounds = [g.declare(name, np.float32, []) for name in "abc"]
    cases = ((0.5, 4, 0.75), (3, -2, -1.5), (1, 0, 1))
    return [g.Range(*bounds)], [dict(zip("abc", np.float32(x), strict=True)) for x in cases]


def reshape(g):
    x, shape = g.declare("x", np.float32, ["n", 6]), g.declare("shape", np.int64, [3])
    return [g.Transpose(g.Reshape(x, shape))], [
        {"x": normal(4, 6), "shape": ints(*shape)} for shape in ((3, 4, 2), (0, -1, 3), (-1, 1, 1))
    ]


def slices(g):
    x = g.declare("x", np.float32, [7, "n"])
    first, last = g.declare("first", np.int64, [2]), g.declare("last", np.int64, [2])
    outputs = [g.Slice(x, first, last, [0, 1], steps) for steps in ([1, 2], [-2, -1])]
    bounds = (((1, 0), (5, 99)), ((-2, -1), (-99, 2)), ((99, 3), (2**62, -(2**63))))
    return [*outputs, g.Slice(x, [0, 2], last)], [
        {"x": normal(7, 9), "first": ints(*a), "last": ints(*b)} for a, b in bounds
    ]


def top_tile_split_pad(g):
    x, k = g.declare("x", np.float32, [3, 8]), g.declare("k", np.int64, [1])
    pair = g.Concat(k, g.Sub([8], k), axis=0)
    outputs = [*g.TopK(x, k, outputs=2), g.Tile(x, pair), *g.Split(x, pair, axis=1, outputs=2)]
    outputs += [g.Pad(x, g.Concat(pair, pair, axis=0)), g.OneHot([0, 1], k, [0.0, 1.0])]
    return outputs, [{"x": normal(3, 8), "k": ints(k)} for k in (3, 1, 8)]


def growing_stack(g):
    """The loop doubles until it passes a bound, and stacks every step."""
    body = g.subgraph()
    body.declare("step", np.int64, [])
    body.declare("going", bool, [])
    doubled = body.Mul(body.declare("state", np.float32, [2]), 2.0)
    going = body.Less(body.ReduceMax(doubled, keepdims=0), 100.0)
    graph = body.graph(going, doubled, body.Neg(doubled))
    x = g.declare("x", np.float32, [2])
    last, stack = g.Loop(None, np.array(True), x, body=graph, outputs=2)
    return [last, stack], [{"x": np.float32([1, x])} for x in (1, 30, 500)]


def counted_stack(g):
    """The count is data, and each step reads a row by its number."""
    x, count = g.declare("x", np.float32, [9, 2]), g.declare("count", np.int64, [])
    body = g.subgraph()
    step = body.Unsqueeze(body.declare("step", np.int64, []), [0])
    going = body.Identity(body.declare("going", bool, []))
    graph = body.graph(going, body.Slice(x, step, body.Add(step, 1)))
    return [g.Loop(count, np.array(True), body=graph)], [
        {"x": normal(9, 2), "count": np.int64(n)} for n in (4, 9, 1)
    ]


def branches(g):
    x, flag = g.declare("x", np.float32, ["n", 3]), g.declare("flag", bool, [])
    then, otherwise = g.subgraph(), g.subgraph()
    longer = then.graph(then.Concat(x, then.Neg(x), axis=0))
    wider = otherwise.graph(otherwise.MatMul(x, g.normal(3, 5)))
    chosen = g.If(flag, then_branch=longer, else_branch=wider)
    return [g.Softmax(chosen)], [
        {"x": normal(n, 3), "flag": np.array(n % 2 == 0)} for n in (4, 5, 1)
    ]


CASES = [
    nonzero_rows,
    nonzero_twice,
    unique,
    suppression,
    padded_lengths,
    float_range,
    reshape,
    slices,
    top_tile_split_pad,
    growing_stack,
    counted_stack,
    branches,
]


def built(case):
    g = OnnxGraph()
    outputs, calls = case(g)
    return g.model(*outputs), calls


def assert_runs_like_onnxruntime(run, proto, calls):
    for feeds in calls:
        assert_outputs_agree(run(feeds), run_onnxruntime(proto, feeds))


@pytest.mark.parametrize("case", sampled(CASES, 3))
def test_one_compilation_serves_any_data(case, tmp_path):
    proto, calls = built(case)
    module = lamina.import_model(proto)
    verify(module)
    assert_runs_like_onnxruntime(lambda feeds: lamina.interpret(module, feeds), proto, calls)
    lamina.run_pipeline(module, "lamina-plan")
    planned = lamina.import_model(lamina.print_module(module))
    assert_runs_like_onnxruntime(lambda feeds: lamina.interpret(planned, feeds), proto, calls)
    lamina.compile(planned).save(
        tmp_path / "model.lamina"
    )  # From IR, so it has no specialisations.
    assert_runs_like_onnxruntime(lamina.load(tmp_path / "model.lamina").run, proto, calls * 2)


@pytest.mark.parametrize("case", sampled([nonzero_rows, suppression, growing_stack, branches], 4))
def test_on_the_gpu(case, gpu):
    proto, calls = built(case)
    assert_runs_like_onnxruntime(lamina.compile(proto, device="cuda").run, proto, calls)


def test_on_the_gpu_a_loop_s_result_outlives_a_measure(gpu):
    g = OnnxGraph()
    x = g.input(np.float32([[2, 3, 4], [1, 0, 0], [1, 0, 0]]))
    proto = g.model(*g.Unique(x, axis=0, outputs=4))
    assert_runs_like_onnxruntime(lamina.compile(proto, device="cuda").run, proto, [g.feeds] * 3)


def test_on_two_gpus_with_the_outputs_left_there(two_gpus):
    from lamina.runtime.gpu.array import to_device

    proto, calls = built(nonzero_rows)
    model = lamina.compile(proto, device="cuda", num_non_cpu=2)

    def run(feeds):
        return [np.asarray(y) for y in model.run({"x": to_device(feeds["x"])})]

    assert_runs_like_onnxruntime(run, proto, calls)


@pytest.mark.parametrize(
    "options",
    [
        {"config": lamina.JitConfig("O0", "no_sink")},
        {"num_stream": 3, "stream_assign_policy": "kernel_prof_based", "rt_const_folding": True},
    ],
)
def test_under_other_options(options):
    proto, calls = built(padded_lengths)
    assert_runs_like_onnxruntime(lamina.compile(proto, **options).run, proto, calls)


def test_a_profile_counts_the_measured_work():
    proto, _ = built(nonzero_rows)
    x = np.ones((6, 5), np.float32)
    x[:2] = -1
    flops = {
        entry.flops
        for entry in lamina.compile(proto).profile({"x": x})
        if "MatMul" in str(entry.nodes)
    }
    assert flops == {4 * 3 * (2 * 5 + 1)}


def test_the_known_part_of_a_shape_stays_known():
    shape = lamina.compile(built(padded_lengths)[0]).outputs[2].shape
    assert shape[:2] == ("batch", 3)


def test_a_bad_extent_names_its_node():
    g = OnnxGraph()
    model = lamina.compile(g.model(g.ConstantOfShape(g.declare("s", np.int64, [2]), name="fill")))
    with pytest.raises(
        lamina.InputError, match="node 'fill': an extent cannot be negative, got -3"
    ):
        model(ints(2, -3))
    for huge in (2**24, 2**62):
        with pytest.raises(lamina.DeviceError, match="out of memory"):
            model(ints(huge, huge))
    assert model(ints(2, 3)).shape == (2, 3)


def test_a_shape_that_does_not_fit_is_an_input_error():
    model = lamina.compile(built(reshape)[0])
    with pytest.raises(lamina.InputError, match=r"Reshape.*\[4, 6\].*\[5, 5, 2\]"):
        model(normal(4, 6), ints(5, 5, 2))
