"""Real networks from Hugging Face, through both of PyTorch's exporters."""

import lamina
import numpy as np
import pytest
from lamina.dialects.settings import STAGES
from models import MODELS, VARIANTS, export, tokens
from onnx_graphs import run_onnxruntime
from sample_models import assert_close

pytestmark = pytest.mark.slow

NETWORKS = MODELS | VARIANTS


@pytest.mark.parametrize("name", NETWORKS)
def test_agrees_with_onnxruntime(name):
    path, feeds = export(name), NETWORKS[name].feeds()
    assert_close(lamina.compile(path).run(feeds), run_onnxruntime(path, feeds))


@pytest.mark.parametrize("name", ["resnet-50", "bert-base"])
def test_every_stage_round_trips_and_resumes(name):
    path, feeds = export(name), NETWORKS[name].feeds()
    expected, module = lamina.compile(path).run(feeds), lamina.import_model(path)
    for stage in STAGES:
        lamina.run_pipeline(module, f"lamina-{stage}")
        text = lamina.print_module(module)
        parsed = lamina.import_model(text)
        assert lamina.print_module(parsed) == text
        for ours, direct in zip(lamina.compile(parsed).run(feeds), expected, strict=True):
            np.testing.assert_array_equal(ours, direct, stage)


@pytest.mark.parametrize("name", ["bert-base-open", "bert-base-open-legacy"])
def test_one_compilation_serves_every_size(name, tmp_path):
    lamina.compile(path := export(name)).save(tmp_path / "saved")
    model = lamina.load(tmp_path / "saved")
    model._build.specialisations = None
    for feeds in (tokens(1, 1), tokens(3, 37), tokens(1, 128)):
        assert_close(model.run(feeds), run_onnxruntime(path, feeds))


def test_layers_share_their_kernels():
    two, twelve = (lamina.compile(export(n)).stats for n in ("bert-2-layers", "bert-base-open"))
    assert two.kernels == twelve.kernels
    assert two.launches < twelve.launches <= 100


def test_the_piper_voice():
    from huggingface_hub import hf_hub_download

    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model = lamina.compile(path := hf_hub_download("rhasspy/piper-voices", voice))
    model._build.specialisations = None
    hello_world = [20, 59, 24, 120, 27, 100, 3, 35, 120, 62, 122, 24, 17, 4]
    for phonemes in (hello_world, hello_world[:6]):
        ids = np.array([[1, 0, *(x for phoneme in phonemes for x in (phoneme, 0)), 2]])
        feeds = {"input": ids, "input_lengths": [ids.size], "scales": np.float32([0, 1, 0])}
        assert_close(model.run(feeds), run_onnxruntime(path, feeds))
