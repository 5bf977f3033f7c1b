"""Models agree with the reference as HIP on the simulator, and as HLSL on a real driver."""

from concurrent.futures import ThreadPoolExecutor

import control_models
import corner_cases
import lamina
import models
import numpy as np
import pytest
from lamina.tools.demo import DEMOS
from onnx_graphs import OnnxGraph, assert_outputs_agree, run_onnxruntime
from random_graphs.checks import fault
from random_graphs.generator import random_case
from sample_models import assert_close, feeds_for, perceptron, rows
from sampling import sampled


@pytest.fixture(params=["rocm", "hlsl"])
def device(request):
    return request.getfixturevalue(request.param).kind


@pytest.mark.parametrize("name", sampled(DEMOS, 2))
def test_a_conv_net_and_a_transformer_block(name, device):
    model = lamina.compile(source := DEMOS[name](), device=device)
    feeds = feeds_for(model)
    assert_close(model.run(feeds), run_onnxruntime(source, feeds))


@pytest.mark.parametrize("name", sampled(corner_cases.CASES, 25))
def test_corner_cases(name, device):
    source, feeds = corner_cases.CASES[name]()
    model = lamina.compile(source, device=device)
    assert_outputs_agree(model.run(feeds), run_onnxruntime(source, feeds))


@pytest.mark.parametrize("name", sampled(control_models.CASES, 11))
def test_loops_and_conditionals(name, device):
    source, all_feeds = control_models.CASES[name]()
    model = lamina.compile(source, device=device)
    for feeds in all_feeds:
        assert_outputs_agree(model.run(feeds), run_onnxruntime(source, feeds))


@pytest.mark.parametrize("seed", sampled(range(12), 12))  # Later ones have float64's functions.
def test_random_graphs(seed, device):
    assert fault(random_case(seed), device) is None


@pytest.mark.parametrize("mode", ["sink", "no_sink"])
def test_a_saved_model_serves_every_size(device, mode, tmp_path):
    lamina.compile(perceptron(), device=device).save(tmp_path / "model.lamina")
    model = lamina.load(tmp_path / "model.lamina", exc_mode=mode)
    for size in (3, 0, 70, 3):
        assert_close(model.run(rows(size)), lamina.interpret(perceptron(), rows(size)))
    assert [row.seconds > 0 for row in model.profile(rows(3))] == [True, True]


def test_an_index_out_of_range_names_its_node(device):
    g = OnnxGraph()
    source = g.model(g.Gather(g.random_input(7, 30), g.input([1, 2], "indices"), name="lookup"))
    model = lamina.compile(source, device=device)
    for bad in (-8, 2**40):
        with pytest.raises(lamina.InputError, match=f"'lookup': index {bad} is out .* axis of 7"):
            model.run(g.feeds | {"indices": np.array([1, bad])})
    assert_close(model.run(g.feeds), lamina.interpret(source, g.feeds))


def test_weights_fold_on_the_device(device, caplog):
    g = OnnxGraph()
    source = g.model(g.Add(g.random_input(190, 230), g.Exp(g.normal(190, 230))))
    with caplog.at_level("DEBUG", "lamina"):
        model = lamina.compile(source, const_folding_backend=device)
    assert "on GPU 0" in caplog.text
    assert_close(model.run(g.feeds), lamina.interpret(source, g.feeds))


def test_march_must_be_one_of_the_devices():
    with pytest.raises(lamina.LaminaError, match="sm_90 is for the device 'cuda', and 'rocm' has"):
        lamina.compile(perceptron(), device="rocm", march="sm_90")


def test_threads_share_a_model(device):
    model, sizes = lamina.compile(perceptron(), device=device), [3, 70, 1, 300] * 3
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda size: model.run(rows(size)), sizes))
    for size, result in zip(sizes, results, strict=True):
        assert_close(result, lamina.interpret(perceptron(), rows(size)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["minilm-short", "resnet-18-small"])
def test_real_models(name, device):
    path, feeds = models.export(name), models.VARIANTS[name].feeds()
    assert_close(lamina.compile(path, device=device).run(feeds), run_onnxruntime(path, feeds))
