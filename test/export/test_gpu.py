"""What a CUDA project does on the simulated GPUs, and that the real toolchains build it."""

import ctypes
import re

import lamina
import numpy as np
import pytest
from control_models import CASES
from decoders import reference_logits, write_decoder
from gpu_loop_programs import PROGRAMS
from lamina.runtime.registry import KERNELS
from lamina.tools.demo import DEMOS
from onnx_graphs import OnnxGraph, assert_outputs_agree, run_onnxruntime
from projects import cmake, export, needs, run
from projects.library import CallError, pointers
from projects.simulated import simulated
from sample_models import feeds_for

DEFAULT_STREAM = "the default stream"


def branches():
    g = OnnxGraph()
    x = g.random_input(5, 19)
    left, right = (g.MatMul(f(x), g.Exp(g.normal(19, 23))) for f in (g.Sin, g.Cos))
    return g.model(g.Mul(left, right), left), g.feeds


@pytest.fixture
def watch(gpu, simulator, tmp_path_factory):
    """What the GPUs do at initialisation, in a first call, and in one that repeats it."""

    def watch(*flags):
        (source, feeds), output = branches(), tmp_path_factory.mktemp("gpu") / "rt"
        folder = export(source, output, "-O0", "-frt_const_folding", *flags, device="CUDA")
        library, expected = simulated(folder, gpu), run_onnxruntime(source, feeds)
        memory, used = library.memory, [each.used_bytes for each in simulator.gpus]
        with simulator.recording() as records:
            library.create()
        stages = [records]
        with memory.holding([*feeds.values(), *map(np.zeros_like, expected)]) as (x, *ys):
            for _ in range(2):
                with simulator.recording() as records:
                    library.call("run", library.model, None, pointers([x]), pointers(ys))
                stages.append(records)
                assert_outputs_agree(
                    [memory.read(y, (5, 23), "f") for y in ys], expected, atol=1e-3
                )
        library.function("destroy")(library.model)
        assert all(x.used_bytes <= n for x, n in zip(simulator.gpus, used, strict=True))
        return stages

    return watch


def kernels(records):
    return [record for record in records if record.what.startswith("kernel")]


def streams(records):
    return {record.stream for record in records}


def test_a_call_that_repeats_the_last_is_one_graph(watch):
    setup, first, second = watch()
    assert [len(kernels(records)) for records in (setup, first, second)] == [2, 5, 5]
    assert streams(setup + first) == {DEFAULT_STREAM}
    assert [{x.in_graph for x in kernels(call)} for call in (first, second)] == [{False}, {True}]


def test_streams(watch):
    setup, first, second = watch("-fnum_stream=4", "-fcuda_init_stream=loading")
    assert len(streams(kernels(first))) == len(streams(kernels(second))) == 2
    assert DEFAULT_STREAM in streams(first) - streams(setup)


def test_no_default_stream_and_no_sink(watch):
    setup, first, second = watch("-nofuse_default_stream", "-exc_mode=no_sink")
    assert DEFAULT_STREAM not in streams(setup + first + second)
    assert not any(record.in_graph for record in second)


def test_several_gpus(watch):
    *_, second = watch("-fnum_non_cpu=3", "-fnum_stream=2")
    assert {record.gpu for record in kernels(second)} == {0, 1, 2}
    assert "a copy from a GPU to a GPU" in {record.what for record in second}


def test_reports(watch, capfd):
    watch("-fcodegen_debug", "-fcodegen_timing")
    ctypes.CDLL(None).fflush(None)
    printed = capfd.readouterr().out
    assert len(re.findall(r"^\[timing\] kernel_.*: [\d.]+ ms$", printed, re.MULTILINE)) == 12
    assert printed.count("115 x float32, min") == 6


@pytest.mark.slow
@pytest.mark.parametrize("name", DEMOS)
def test_small_networks_on_two_gpus(gpu, simulator, tmp_path, name):
    source = DEMOS[name]()
    feeds = feeds_for(lamina.compile(source))
    folder = export(source, tmp_path / "rt", "-fnum_non_cpu=2", "-fnum_stream=2", device="CUDA")
    with simulated(folder, gpu) as library:
        assert_outputs_agree(library.run(feeds), run_onnxruntime(source, feeds), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "dims"),
    [
        ("cholesky", {"a_dim0": 14, "a_dim1": 14}),
        ("time_steps_from_a_scalar", {"a_dim0": 300, "b_dim0": 300}),
        ("tiles_of_f16", {"n": 75, "d": 70}),
    ],
)
def test_loop_kernels(gpu, simulator, tmp_path, name, dims):
    text, feeds = PROGRAMS[name]
    (source := tmp_path / "loops.mlir").write_text(text)
    theirs = {name: np.array(x) for name, x in feeds.items()}
    wanted = lamina.compile(text, device="cuda").run(theirs) or list(theirs.values())
    with simulated(export(source, tmp_path / "rt", device="CUDA"), gpu) as library:
        np.testing.assert_array_equal(library.run(feeds, **dims)[0], wanted[0])
        if name == "cholesky":
            with pytest.raises(
                CallError, match=r"affine.load: index 3 is out of range for an axis"
            ):
                library.run({"a": np.eye(4, 3)}, a_dim0=4, a_dim1=3)
        if name == "tiles_of_f16":
            with pytest.raises(CallError, match=r"need \d+ bytes of shared memory"):
                library.run({"a": np.eye(1, 900, 0, "e"), "b": np.eye(900, dtype="e")}, n=1, d=900)


@pytest.mark.slow
def test_a_decoder_keeps_its_cache(gpu, simulator, tmp_path):
    path, ids = write_decoder(tmp_path / "model.gguf"), np.arange(6)[None]
    expected = reference_logits(path, ids[0])
    with simulated(export(path, tmp_path / "rt", "-fkv_cache=5", device="CUDA"), gpu) as library:
        for start, end in [(0, 3), (3, 4), (4, 5)]:
            with pytest.raises(CallError, match="capacity of kv_cache"):
                library.run({"input_ids": ids[:, start:]}, tokens=6 - start)
            (logits,) = library.run({"input_ids": ids[:, start:end]}, tokens=end - start)
            np.testing.assert_allclose(logits[0, 0], expected[end - 1], atol=1e-4)


HALVE = """
#include <cuda_fp16.h>
__device__ float half_of(float x) { return x / 2; }
__global__ void halve(const float* x, float* y, long long n) {
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i < n) y[i] = half_of(x[i]);
}"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "device",
    [pytest.param(x, marks=needs("cmake", y)) for x, y in [("CUDA", "nvcc"), ("ROCm", "hipcc")]],
)
@pytest.mark.parametrize("name", [*DEMOS, "loop_over_an_open_axis"])
def test_the_toolchain_builds_it(tmp_path, device, name):
    source = DEMOS[name]() if name in DEMOS else CASES[name]()[0]
    flags = [] if name in DEMOS else ["-fkernels_as_files", "-fkernels_files_number=2"]
    folder = cmake(export(source, tmp_path / "rt", *flags, device=device))
    exported = run("nm", "-D", "--defined-only", "-j", folder / "librt.so").split()
    assert "rt_run" in exported and not [x for x in exported if x.startswith("kernel_0")]
    assert re.search(
        "Summary|no GPU can be used", run("sh", "-c", "./main_test || true", cwd=folder)
    )


@pytest.mark.slow
@needs("cmake", "nvcc")
def test_two_hand_written_kernels_from_one_source(tmp_path):
    g = OnnxGraph()
    lamina.register_kernel("nn.tanh", "cuda", "float32", HALVE)
    try:
        source = g.model(*(g.Tanh(g.random_input(size)) for size in (3, 5)))
        folder = export(source, tmp_path / "rt", device="CUDA")
    finally:
        KERNELS.clear()
    assert len(list(cmake(folder).glob("hand_written/*.cu"))) == 2
