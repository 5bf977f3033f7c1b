import logging

import lamina
import numpy as np
import pytest
from control_models import CASES, branches, loop_body
from lamina import InputError, InvalidModelError, UnsupportedError
from lamina.runtime.registry import KERNELS
from onnx_graphs import OnnxGraph, assert_outputs_agree, run_onnxruntime
from sampling import sampled

WAYS = {
    "O2": {},
    "O0": {"config": lamina.JitConfig(jit_level="O0")},
    "streams": {"num_stream": 3, "rt_const_folding": True, "const_folding_backend": ""},
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", sampled(CASES, 4))
def test_every_level_agrees_with_onnx_runtime(name, way, tmp_path):
    source, all_feeds = CASES[name]()
    expected = [run_onnxruntime(source, feeds) for feeds in all_feeds]

    def check(run):
        for feeds, wanted in zip(all_feeds, expected, strict=True):
            assert_outputs_agree(run(feeds), wanted)

    module = lamina.import_model(source)
    for stage in ("simplify", "plan"):
        lamina.run_pipeline(module, f"lamina-{stage}", **WAYS[way])
        module = lamina.import_model(lamina.print_module(module))
        check(lambda feeds, module=module: lamina.interpret(module, feeds))
    is_native = any(op.name in ("plan.loop", "plan.if") for op in module.walk())
    assert is_native == ("unrolled" not in name)
    model = lamina.compile(module)
    check(model.run)
    model.save(tmp_path / "model")
    check(lamina.load(tmp_path / "model", exc_mode="no_sink").run)


def lstm(length, width):
    g = OnnxGraph()
    x = g.input(g.normal(length, 1, 3), "x", ["length", 1, 3])
    weights = g.normal(1, 4 * width, 3), g.normal(1, 4 * width, width) / width**0.5
    return g.model(g.LSTM(x, *weights, hidden_size=width, name="cell")), g.feeds


def test_an_lstm_takes_two_launches_a_step(caplog):
    source, feeds = lstm(9, 16)
    model = lamina.compile(source, exc_mode="no_sink")
    launches = {}
    for length in (4, 9):
        profile = model.profile({"x": feeds["x"][:length]})
        launches[length] = sum(row.launches for row in profile)
    assert launches[9] - launches[4] == 2 * 5
    with caplog.at_level(logging.DEBUG, "lamina"):
        model.run(feeds)
    assert sum(line.startswith("launched") for line in caplog.messages) == launches[9]


def test_threads_that_share_each_step_give_the_same_bits():
    source, feeds = lstm(60, 256)
    (alone,) = lamina.compile(source, thread_num_per_node=1).run(feeds)
    assert_outputs_agree([alone], run_onnxruntime(source, feeds))
    shared = lamina.compile(source, thread_num_per_node=3)
    for _ in range(10):
        np.testing.assert_array_equal(shared.run(feeds)[0], alone)


def test_a_loop_of_no_steps_gives_its_initial_state():
    g = OnnxGraph()
    x, h = g.input(g.normal(0, 2, 3), "x", ["length", 2, 3]), g.input(g.normal(1, 2, 5), "h")
    weights = g.normal(1, 5, 3), g.normal(1, 5, 5)
    source = g.model(*g.RNN(x, *weights, None, None, h, hidden_size=5, outputs=2))
    expected = [np.empty((0, 1, 2, 5), np.float32), g.feeds["h"]]
    for dims in ({}, {"length": 0}):
        assert_outputs_agree(lamina.compile(source, params=dims).run(g.feeds), expected)


def test_only_the_work_that_runs_can_fail():
    g = OnnxGraph()
    table, index = g.random_input(4), g.input(7, "index")
    b, _, going, x = loop_body(g, (np.float32, []))
    body = b.graph(b.Identity(going), b.Add(x, b.Gather(table, index, name="pick")))
    model = lamina.compile(g.model(g.Loop(g.input(0, "limit"), True, 1.5, body=body, name="loop")))
    assert model.run(g.feeds) == [1.5]
    with pytest.raises(InputError, match=r"'loop/pick'.*index 7 is out of range for an axis of 4"):
        model.run(g.feeds | {"limit": np.array(10**12)})


def test_a_hand_written_kernel_runs_at_each_step():
    source, feeds = lstm(6, 4)
    calls = []
    lamina.register_kernel("nn.tanh", "cpu", "float32", lambda x: calls.append(1) or np.tanh(x))
    try:
        assert_outputs_agree(lamina.compile(source).run(feeds), run_onnxruntime(source, feeds))
    finally:
        KERNELS.clear()
    assert len(calls) == 2 * 6


def grows(g):
    b, _, going, x = loop_body(g, (np.float32, ["n"]))
    body = b.graph(b.Identity(going), b.Concat(x, x, axis=0))
    return g.Loop(g.input(2), True, g.random_input(3), body=body, name="it")


def stacks_until_told(g):
    b, step, going = loop_body(g)
    return g.Loop(g.input(2), True, body=b.graph(b.Identity(going), b.Identity(step)), name="it")


def never_ends(g):
    b, _, going, x = loop_body(g, (np.float32, []))
    return g.Loop(None, None, g.input(1.0), body=b.graph(b.Identity(going), x), name="it")


def differs_in_shape(g):
    x = g.random_input(3)
    sides = branches(g, lambda b: [b.Neg(x)], lambda b: [b.ReduceSum(x)])
    return g.If(g.input(True), name="it", **sides)


def differs_in_type(g):
    x = g.random_input(3)
    return g.If(g.input(True), name="it", **branches(g, lambda b: [x], lambda b: [b.IsNaN(x)]))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (grows, UnsupportedError, r"state 0, from step to step, .* one shape, got \[3\] and \[6\]"),
        (never_ends, UnsupportedError, "it never ends"),
        (differs_in_type, InvalidModelError, r"output 0 of its branches is f32\[3\] and i1\[3\]"),
    ],
)
def test_what_cannot_run_is_refused_by_name(make, error, message):
    g = OnnxGraph()
    with pytest.raises(error, match=f"node 'it': .*{message}"):
        lamina.import_model(g.model(make(g)))


@pytest.mark.parametrize("make", [stacks_until_told, differs_in_shape])
def test_a_shape_that_the_data_decide_is_measured(make):
    g = OnnxGraph()
    source = g.model(make(g))
    assert_outputs_agree(lamina.compile(source).run(g.feeds), run_onnxruntime(source, g.feeds))
