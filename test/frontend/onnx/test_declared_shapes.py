"""Inputs whose declared shapes say too little, or too much."""

import lamina
import numpy as np
import pytest
from onnx_graphs import OnnxGraph, assert_outputs_agree, run_onnxruntime


def assert_agrees(run, proto, **shapes):
    feeds = {name: OnnxGraph().normal(*shape) for name, shape in shapes.items()}
    assert_outputs_agree(run(feeds), run_onnxruntime(proto, feeds))


def interpreted(proto):
    return lambda feeds: lamina.interpret(proto, feeds)


def pair(a, b, node="Add"):
    g = OnnxGraph()
    return g.model(g.add(node, g.declare("a", np.float32, a), g.declare("b", np.float32, b)))


def test_one_specialisation_serves_every_pair_of_sizes_for_one_name(caplog, tmp_path):
    g = OnnxGraph()
    proto = g.model(g.Transpose(g.declare("x", np.float32, ["dynamic", "dynamic"])))
    lamina.compile(proto).save(tmp_path / "model")
    model = lamina.load(tmp_path / "model")
    with caplog.at_level("INFO", "lamina"):
        for shape in ((3, 3), (3, 5), (7, 2)):
            assert_agrees(model.run, proto, x=shape)
    assert caplog.text.count("compiling a specialisation for several sizes for dynamic") == 1


def test_axes_of_one_name_may_broadcast_but_must_suit_the_nodes():
    proto = pair(["n", 3], ["n", 3])
    assert_agrees(interpreted(proto), proto, a=(4, 3), b=(1, 3))
    with pytest.raises(lamina.InputError, match=r"Add: shapes \[4, 3\] and \[2, 3\] do not"):
        assert_agrees(interpreted(proto), proto, a=(4, 3), b=(2, 3))
    with pytest.raises(lamina.InputError, match=r"'b' must have shape \[n, 3\], got \[1, 2\]"):
        assert_agrees(interpreted(proto), proto, a=(4, 3), b=(1, 2))


def test_a_model_may_need_two_sizes_for_one_name():
    g = OnnxGraph()
    past, mask = (g.declare(name, np.float32, ["length"]) for name in ("past", "mask"))
    proto = g.model(g.Mul(g.Concat(past, [1.0], axis=0), mask))
    for length in (4, 1):
        assert_agrees(interpreted(proto), proto, past=(3,), mask=(length,))


def test_an_unranked_input_takes_a_specialisation_for_each_rank(caplog, tmp_path):
    lamina.compile(proto := pair(None, [3])).save(tmp_path / "model")
    model = lamina.load(tmp_path / "model")
    assert [x.shape for x in model.inputs] == [("...",), (3,)]
    with caplog.at_level("INFO", "lamina"):
        for shape in ((2, 3), (5, 3), ()):
            assert_agrees(model.run, proto, a=shape, b=(3,))
    assert caplog.text.count("compiling a specialisation") == 2
    with pytest.raises(lamina.UnsupportedError, match="input 'a': it has no rank"):
        lamina.import_model(proto)


def test_an_unranked_input_may_hold_axes_or_have_a_default():
    g = OnnxGraph()
    x, axes = g.declare("x", np.float32, None), g.declare("axes", np.int64, None)
    scale = g.declare(g.weight(g.normal(99), "scale"), np.float32, None)
    proto = g.model(g.Mul(g.ReduceSum(x, axes), scale))
    feeds = {"x": g.normal(2, 3), "axes": np.array([1])}
    for given in (feeds, feeds | {"scale": g.normal(4)}):
        assert_outputs_agree(lamina.interpret(proto, given), run_onnxruntime(proto, given))
