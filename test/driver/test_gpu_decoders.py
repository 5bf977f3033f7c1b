"""A GGUF model on a GPU: its results, its memory, and the driver's work for each token."""

import gc
from collections import Counter
from itertools import pairwise

import lamina
import numpy as np
import onnx_decoder
import pytest
from decoders import reference_logits, write_decoder
from lamina.errors import InputError
from lamina.frontend.gguf.formats import BLOCK_FORMATS
from lamina.runtime.copy_kernel import COPY_KERNEL
from lamina.runtime.gpu import bounds
from lamina.runtime.gpu.array import to_device
from lamina.tools import run

IDS = np.random.default_rng(1).integers(0, 50, 24)


def assert_generates(model, expected, *ends):
    for start, end in pairwise(ends):
        wanted = expected[end - 1]
        logits = np.asarray(model(IDS[None, start:end]))
        assert np.abs(logits[0, 0] - wanted).max() < 1e-5 * np.abs(wanted).max()


def counted(driver, monkeypatch):
    calls = Counter()

    def count(name, function):
        monkeypatch.setattr(driver, name, lambda *x: calls.update([name]) or function(*x))

    for name in ("GraphLaunch", "GraphInstantiate", "GraphExecKernelNodeSetParams", "LaunchKernel"):
        count(f"cu{name}", getattr(driver, f"cu{name}"))
    return calls


def test_a_token_is_one_graph_whatever_its_position(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(bounds, "LEAST_BOUND", 8)
    path = write_decoder(tmp_path / "model.gguf", layers=2)
    model, expected = lamina.compile(path, device="cuda", kv_cache=15), reference_logits(path, IDS)
    assert COPY_KERNEL not in model._build.program.kernels
    assert_generates(model, expected, 0, 3, 4, 5)
    calls = counted(gpu, monkeypatch)
    assert_generates(model, expected, 5, 6, 7, 8, 9)
    # The other two launches check the capacity and store the length.
    assert calls == {"cuGraphLaunch": 4, "cuLaunchKernel": 8}
    assert_generates(model, expected, 9, 10, 11, 12)
    assert calls["cuGraphInstantiate"] == 1

    for ids, message in [(IDS[:4], "capacity of kv_cache"), ([50], "index 50 is out of range")]:
        with pytest.raises(InputError, match=message):
            model(np.array([ids]))
    model.save(tmp_path / "saved")
    for resumed in (model, lamina.load(tmp_path / "saved")):
        calls.clear()
        assert_generates(resumed, expected, 12, 13, 14, 15)
        assert calls["cuGraphLaunch"] >= 2
        with pytest.raises(InputError, match="capacity of kv_cache"):
            resumed(IDS[None, :1])
    model.reset()
    assert_generates(lambda ids: model(to_device(ids)), expected, 0, 1, 2, 3, 5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("architecture", "kinds", "most"),
    [("llama", list(BLOCK_FORMATS), 1.1), ("qwen2", "F16", 1.1), ("qwen3", "Q4_0", 1.2)],
)
def test_weights_keep_their_size(simulator, tmp_path, architecture, kinds, most):
    path = write_decoder(tmp_path / "model.gguf", architecture, kinds, 256)
    gc.collect()
    before = simulator.gpus[0].used_bytes
    model = lamina.compile(path, device="cuda", kv_cache=16)
    state = model._build.program.state_bytes
    assert state < 17 * 2 * 2 * 64 * 4
    assert simulator.gpus[0].used_bytes - before - state < most * path.stat().st_size
    assert_generates(model, reference_logits(path, IDS), 0, 13, 14, 15, 16)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"exc_mode": "no_sink"},
        {"num_stream": 2},
        {"num_non_cpu": 2},
        {"use_default_stream": False},
        {"params": {"tokens": 1}},
        {"config": lamina.JitConfig("O0")},
        {"config": lamina.JitConfig("O1")},
    ],
    ids=str,
)
def test_other_options(two_gpus, tmp_path, options):
    path = write_decoder(tmp_path / "model.gguf", layers=2)
    model = lamina.compile(path, device="cuda", kv_cache=16, **options)
    ends = range(5) if "params" in options else (0, 3, 4, 5, 6, 8)
    assert_generates(model, reference_logits(path, IDS), *ends)


@pytest.mark.slow
def test_the_command_line_checks_it(gpu, tmp_path, capsys):
    path = write_decoder(tmp_path / "model.gguf", "qwen3", ["F16", "Q4_0"])
    assert not run.main([str(path), "--device", "cuda", "--check", "--profile"])
    assert "agrees with the interpreter" in capsys.readouterr().out


@pytest.mark.slow
def test_on_rocm(rocm, tmp_path):
    path = write_decoder(tmp_path / "model.gguf")
    model = lamina.compile(path, device="rocm", kv_cache=16)
    assert_generates(model, reference_logits(path, IDS), 0, 3, 4, 5, 6, 8)


@pytest.mark.slow
def test_a_profile_counts_the_keys_that_there_are(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(bounds, "LEAST_BOUND", 1 << 16)
    path = write_decoder(tmp_path / "model.gguf")
    model = lamina.compile(path, device="cuda")
    model(IDS[None, :3])
    rows = [x for x in model.profile({"input_ids": IDS[None, :1]}) if "blk.0.attn" in x.nodes]
    assert 0 < max(x.flops for x in rows) < 64 * bounds.LEAST_BOUND
    assert_generates(model, reference_logits(path, IDS), 3, 4)


@pytest.mark.slow
def test_a_published_onnx_decoder(gpu, tmp_path):
    path = write_decoder(tmp_path / "model.gguf")
    model = lamina.compile(onnx_decoder.decoder(path), device="cuda", kv_cache=10)
    assert all("softmax" in x for x in model._build.program.kernels if x.startswith("matmul"))
    expected = reference_logits(path, IDS)
    for start, end in [(0, 7), (7, 8), (8, 10)]:
        if start:
            with pytest.raises(InputError, match="padded"):
                model(IDS[None, start : start + 1], np.arange(start + 1)[None].clip(0, 1))
            with pytest.raises(InputError, match="capacity"):
                model(IDS[None, start:11], np.ones((1, 11), np.int64))
        logits = model(IDS[None, start:end], np.ones((1, end), np.int64))
        np.testing.assert_allclose(logits[0, 0], expected[end - 1], atol=1e-4)
