"""Calls that a model's first compilation does not suit."""

import subprocess
import sys

import lamina
import numpy as np
import onnx
import pytest
from lamina.driver.compilation import Compilation
from lamina.runtime.specialisations import MOST_SPECIALISATIONS
from onnx_graphs import OnnxGraph, assert_outputs_agree, run_onnxruntime

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


@pytest.fixture
def compiled(monkeypatch):
    """What each specialisation has been compiled for."""
    facts, run = [], Compilation.run

    def recording(self, observer=None):
        facts.extend([str(self.facts)] if self.facts else [])
        return run(self, observer)

    monkeypatch.setattr(Compilation, "run", recording)
    return facts


def assert_agrees(model, proto, **feeds):
    assert_outputs_agree(model.run(feeds), run_onnxruntime(proto, feeds))


def broadcasting():
    g = OnnxGraph()
    a, b = g.declare("a", np.float32, ["n", 300]), g.declare("b", np.float32, ["m", 1])
    return g.model(g.Add(g.Mul(a, g.normal(300)), b))


def reducing():
    g = OnnxGraph()
    x, axes = g.declare("x", np.float32, ["n", 3, 4]), g.declare("axes", np.int64, [1])
    return g.model(g.Relu(g.ReduceSum(x, axes, keepdims=0)))


def test_a_specialisation_binds_only_what_broke_the_guard(compiled):
    model = lamina.compile(proto := broadcasting())
    for n, m in ((4, 4), (5, 1), (9, 1), (1, 7), (2, 1), (1, 3)):
        assert_agrees(model, proto, a=normal(n, 300), b=normal(m, 1))
    assert compiled == ["m = 1", "n = 1"]


def test_axes_that_are_an_input_take_a_specialisation_for_each_value(compiled):
    model = lamina.compile(proto := reducing())
    assert (model.stats.launches, [x.name for x in model.inputs]) == (0, ["x", "axes"])
    for n, axis in ((2, 1), (5, 1), (5, -1), (3, 1)):
        assert_agrees(model, proto, x=normal(n, 3, 4), axes=np.array([axis]))
    assert compiled == ["axes = [1]", "axes = [-1]"]
    with pytest.raises(lamina.InputError, match=r"axes = \[7\].*ReduceSum: axis 7 is out of range"):
        model(normal(2, 3, 4), [7])


def test_the_interpreter_follows_suit_but_the_ir_cannot():
    proto, feeds = reducing(), {"x": normal(2, 3, 4), "axes": np.array([0])}
    assert_outputs_agree(lamina.interpret(proto, feeds), run_onnxruntime(proto, feeds))
    with pytest.raises(lamina.UnsupportedError, match="ReduceSum: axes must be known"):
        lamina.import_model(proto)


def test_a_dimension_that_must_be_fixed_takes_a_specialisation(compiled):
    g = OnnxGraph()
    x, weight = g.declare("x", np.float32, [1, 1, "n"]), g.declare("w", np.float32, [1, 1, "k"])
    model = lamina.compile(proto := g.model(g.Conv(x, weight)))
    for n in (9, 12):
        assert_agrees(model, proto, x=normal(1, 1, n), w=normal(1, 1, 3))
    assert compiled == ["k = 3"]


def test_a_measured_extent_can_break_a_guard(compiled):
    g = OnnxGraph()
    found = g.Squeeze(g.NonZero(g.declare("x", bool, ["n"])))
    model = lamina.compile(proto := g.model(found))
    for x in ([1, 0, 1], [0, 1], [0, 0, 1], [1] * 9):
        assert_agrees(model, proto, x=np.array(x, bool))
    assert compiled == ["NonZero_0_size = 1"]


@pytest.mark.parametrize("options", [{}, {"num_stream": 2}, {"device": "cuda"}])
def test_a_call_that_starts_again_advances_the_state_once(options, compiled, request):
    if "device" in options:
        request.getfixturevalue("gpu")
    g = OnnxGraph()
    drawn = g.RandomUniform(shape=[3])
    flags = g.And(g.declare("x", bool, ["n"]), g.Greater(g.ReduceSum(drawn), -1.0))
    proto = g.model(drawn, g.Squeeze(g.NonZero(flags, name="found")))
    usual, restarted = (lamina.compile(proto, **options) for _ in range(2))
    for x in ([1, 0, 1], [0, 1, 0], [0, 1, 0], [1, 1, 0]):
        np.testing.assert_array_equal(restarted(np.array(x, bool))[0], usual(np.ones(3, bool))[0])
    assert compiled == ["found_size = 1"]


def test_a_measured_extent_that_must_be_fixed_is_guessed(compiled):
    g = OnnxGraph()
    x = g.declare("x", np.float32, [1, 1, 99])
    window = g.Compress(x, g.Reshape(g.Greater(x, 0.0), [-1]), axis=2, name="taps")
    model = lamina.compile(proto := g.model(g.Conv(x, window)))
    for taps in (1, 3, 3):
        signs = RNG.permutation(np.where(np.arange(99) < taps, 1, -1)).astype(np.float32)
        assert_agrees(model, proto, x=abs(normal(1, 1, 99)) * signs)
    assert compiled == ["taps_size = 3"]


def test_branches_of_two_ranks_are_two_specialisations(compiled):
    g = OnnxGraph()
    x, then, otherwise = g.declare("x", np.float32, ["n"]), g.subgraph(), g.subgraph()
    branches = then.graph(then.NonZero(x)), otherwise.graph(otherwise.ArgMax(x, keepdims=0))
    is_positive = g.Greater(g.ReduceSum(x), 0.0)
    chosen = g.If(is_positive, then_branch=branches[0], else_branch=branches[1], name="choice")
    model = lamina.compile(proto := g.model(chosen))
    for x in ([1, 0, 1], [-1, -2], [3], [0, -2, -1]):
        assert_agrees(model, proto, x=np.float32(x))
    assert compiled == ["choice_taken = 0"]


@pytest.mark.parametrize("reads_past", ["then_branch", "else_branch"])
def test_a_branch_need_not_suit_the_calls_that_skip_it(reads_past):
    """As in a decoder that is exported with and without its cache, under one ``If``."""
    g = OnnxGraph()
    past, cached, fresh = g.declare("past", np.float32, ["n"]), g.subgraph(), g.subgraph()
    branches = dict.fromkeys(["then_branch", "else_branch"], fresh.graph(fresh.ReduceSum(past)))
    branches[reads_past] = cached.graph(cached.Gather(past, [-1]))
    model = lamina.compile(proto := g.model(g.If(g.declare("flag", bool, []), **branches)))
    for length in (0, 3):
        flag = np.bool_((length > 0) == (reads_past == "then_branch"))
        assert_agrees(model, proto, past=normal(length), flag=flag)


def test_a_growing_state_is_unrolled_for_its_trip_count(compiled):
    g = OnnxGraph()
    body = g.subgraph()
    body.declare("step", np.int64, [])
    going = body.Identity(body.declare("going", bool, []))
    state = body.declare("state", np.float32, [None])
    graph = body.graph(going, body.Concat(state, body.Neg(state), axis=0))
    count, x = g.declare("count", np.int64, []), g.declare("x", np.float32, [2])
    model = lamina.compile(proto := g.model(g.Loop(count, np.array(True), x, body=graph)))
    for count in (2, 0, 2):
        assert_agrees(model, proto, count=np.int64(count), x=normal(2))
    assert compiled == ["count = 2", "count = 0"]


def test_the_specialisations_used_last_are_kept(compiled, caplog):
    g = OnnxGraph()
    model = lamina.compile(g.model(g.Unsqueeze(g.input(np.ones([1] * 9, bool)), g.input([0]))))
    axes = [*range(MOST_SPECIALISATIONS), 0, MOST_SPECIALISATIONS, 0, 1]
    for axis in axes:
        model(np.ones([1] * 9, bool), [axis])
    assert compiled == [f"x1 = [{axis}]" for axis in (*range(MOST_SPECIALISATIONS + 1), 1)]
    assert caplog.text.count("needs another") == 1


def test_a_loaded_model_imports_the_compiler_only_for_a_specialisation(tmp_path):
    source, saved = tmp_path / "source" / "model.onnx", tmp_path / "model.lamina"
    source.parent.mkdir()
    onnx.save(broadcasting(), source, save_as_external_data=True, location="weights")
    lamina.compile(source).save(tmp_path / "first.lamina")
    lamina.load(tmp_path / "first.lamina").save(saved)
    for file in source.parent.iterdir():
        file.unlink()
    script = (
        "import sys, numpy, lamina\n"
        "model = lamina.load(sys.argv[1])\n"
        "for m in (2, 1):\n"
        "    print(model(numpy.zeros((2, 300)), numpy.ones((m, 1))).sum(), 'xdsl' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, saved], text=True)
    assert output.split() == ["600.0", "False", "600.0", "True"]


def test_a_model_without_code_can_be_saved(tmp_path):
    lamina.compile(proto := reducing(), params={"n": 2}).save(tmp_path / "model.lamina")
    model = lamina.load(tmp_path / "model.lamina")
    assert_agrees(model, proto, x=normal(2, 3, 4), axes=np.array([2]))


def test_specialisations_on_the_gpu(gpu):
    model = lamina.compile(proto := reducing(), device="cuda")
    assert_agrees(model, proto, x=normal(2, 3, 4), axes=np.array([1]))
