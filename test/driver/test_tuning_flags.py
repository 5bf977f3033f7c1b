"""Each of tuning's flags has an effect, given on a command line. test/autotune has the details."""

import itertools
import socket

import pytest
from lamina.autotune import session
from lamina.lowering.gpu.search_space import GpuSearchSpace
from lamina.tools import run
from onnx_graphs import OnnxGraph
from sample_models import saved
from tuning import PRODUCT, Stopwatch, records_in


@pytest.fixture
def stopwatch(monkeypatch, cache_dir):
    return Stopwatch().install(monkeypatch)


@pytest.fixture
def check(tmp_path):
    (path := tmp_path / "product.mlir").write_text(PRODUCT.format(m=13, k=24, n=40))
    return lambda *flags: run.main([str(path), "--check", *flags])


@pytest.mark.parametrize("flag", ["-fkernel_tuning", "-fkernel_tunning"])
def test_kernel_tuning(flag, check, stopwatch, cache_dir, capsys):
    assert (check(), stopwatch.timed) == (0, [])
    assert check(flag, "-fkernel_tuning_steps=1") == 0
    assert "speed-up" in capsys.readouterr().err
    assert [bool(record["choice"]) for record in records_in(cache_dir)] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cuda", "rocm"])
def test_kernel_tuning_on_a_gpu(device, check, cache_dir, monkeypatch, request):
    request.getfixturevalue("gpu" if device == "cuda" else device)
    assert check("--device", device, "-fkernel_tuning", "-fkernel_tuning_steps=1") == 0
    ((before, hardware),) = [(x["before"], x["hardware"]) for x in records_in(cache_dir)]
    assert before > 0
    assert hardware.startswith("sm_" if device == "cuda" else "gfx")

    Stopwatch().install(monkeypatch, GpuSearchSpace)
    assert check("--device", device, "-fkernel_tuning", "-fkernel_tuning_steps=2") == 0
    assert [bool(record["choice"]) for record in records_in(cache_dir)] == [True]


def test_kernel_tuning_steps(check, stopwatch):
    for steps in (1, 3):
        stopwatch.compiled.clear()
        stopwatch.rule = lambda *_: 1.0
        check("-fkernel_tuning", f"-fkernel_tuning_steps={steps}")
        assert 1 < len(stopwatch.compiled) <= 1 + steps


def test_kernel_tuning_seconds(check, stopwatch, monkeypatch, cache_dir):
    monkeypatch.setattr(session, "monotonic", itertools.count().__next__)
    check("-fkernel_tuning", "-fkernel_tuning_seconds=1")
    assert len(stopwatch.compiled) <= 2
    assert [record["budget"] for record in records_in(cache_dir)] == [{"steps": 32, "seconds": 1}]


def test_layout_tuning(stopwatch, tmp_path, cache_dir):
    g, stopwatch.rule = OnnxGraph(), lambda *_: 1.0
    path = saved(g.model(g.MaxPool(g.random_input(1, 3, 4, 5), kernel_shape=[2, 2])), tmp_path)
    assert run.main([str(path), "--check", "-flayout_tuning"]) == 0
    assert [record["subject"][:10] for record in records_in(cache_dir)] == ["the layout"]


def test_antares_codegen_server(check, caplog, cache_dir):
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{down.getsockname()[1]}"
        assert check(f"-fantares_codegen_server={address}") == 0
    assert f"carrying on without the tuning server {address}" in caplog.text
