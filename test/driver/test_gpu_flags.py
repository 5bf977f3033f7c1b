"""Each option for GPUs has an effect that shows in what the simulated GPUs do."""

import gc
import json
import re

import lamina
import numpy as np
import pytest
from lamina.runtime.registry import KERNELS
from onnx_graphs import OnnxGraph
from sample_models import assert_close, perceptron, rows, saved

pytestmark = pytest.mark.usefixtures("gpu")

DEFAULT_STREAM = "the default stream"
UNFUSED = {"kernel_fusion_level": 0}


def branches():
    g = OnnxGraph()
    x = g.random_input(5, 19)
    left, right = (g.MatMul(f(x), g.normal(19, 23)) for f in (g.Sin, g.Cos))
    return g.model(g.Mul(left, right)), g.feeds


def constant_operand():
    g = OnnxGraph()
    return g.model(g.Add(g.random_input(19, 23), g.Exp(g.normal(19, 23)))), g.feeds


@pytest.fixture
def watch(simulator):
    """What the GPUs do while a model is compiled, and then while it gives the right answer."""

    def watch(make=branches, device="cuda", **options):
        source, feeds = make()
        with simulator.recording() as compiling:
            model = lamina.compile(source, device=device, **options)
        with simulator.recording() as running:
            assert_close(model.run(feeds), lamina.interpret(source, feeds))
        return compiling, running

    return watch


def kernels(records):
    return [record for record in records if record.what.startswith("kernel")]


def streams(records):
    return {record.stream for record in records}


def test_sink_is_one_graph(watch):
    for mode in ("auto", "sink", "no_sink"):
        assert {x.in_graph for x in kernels(watch(exc_mode=mode)[1])} == {mode != "no_sink"}


@pytest.mark.parametrize("mode", ["sink", "no_sink"])
@pytest.mark.parametrize("policy", ["naive", "kernel_prof_based"])
def test_branches_run_on_streams_of_their_own(watch, mode, policy):
    options = {"exc_mode": mode, "stream_assign_policy": policy, **UNFUSED}
    assert len(streams(kernels(watch(**options)[1]))) == 1
    compiling, running = watch(num_stream=4, **options)
    assert len(streams(kernels(running))) == 2
    assert bool(kernels(compiling)) == (policy == "kernel_prof_based")


def test_use_default_stream(watch):
    compiling, running = watch(exc_mode="no_sink")
    assert streams(compiling + running) == {DEFAULT_STREAM}
    compiling, running = watch(exc_mode="no_sink", use_default_stream=False)
    assert compiling and DEFAULT_STREAM not in streams(compiling + running)


def test_cuda_init_stream(watch):
    options = {"const_folding_backend": "", "rt_const_folding": True, **UNFUSED}
    compiling, running = watch(constant_operand, cuda_init_stream="loading", **options)
    assert len(kernels(compiling)) == len(kernels(running)) == 1
    assert DEFAULT_STREAM in streams(running) - streams(compiling)


@pytest.mark.parametrize("mode", ["sink", "no_sink"])
def test_num_non_cpu(watch, mode):
    running = watch(num_non_cpu=2, exc_mode=mode, **UNFUSED)[1]
    assert {record.gpu for record in kernels(running)} == {0, 1}
    assert "a copy from a GPU to a GPU" in {record.what for record in running}
    with pytest.raises(lamina.DeviceError, match="needs 9 GPUs, and this process sees 4: lower"):
        watch(num_non_cpu=9)


def test_each_gpu_holds_only_its_own_weights(simulator):
    g = OnnxGraph()
    x, bias = g.random_input(1, 256), g.weight(g.normal(256))
    for _ in range(2):
        x = g.Tanh(g.Add(g.MatMul(x, g.normal(256, 256) / 16), bias))
    source = g.model(x)
    gc.collect()
    before = [gpu.used_bytes for gpu in simulator.gpus]
    model = lamina.compile(source, device="cuda", num_non_cpu=2)
    grown = [gpu.used_bytes - used for gpu, used in zip(simulator.gpus, before, strict=True)]
    assert grown == [257 * 256 * 4] * 2 + [0, 0]
    assert_close(model.run(g.feeds), lamina.interpret(source, g.feeds))


def test_gpus_that_are_not_peers_copy_outside_a_graph(watch, simulator, monkeypatch):
    monkeypatch.setattr(simulator.gpus[1], "has_peer_access", False)
    running = watch(num_non_cpu=2, **UNFUSED)[1]
    assert {(x.gpu, x.in_graph) for x in kernels(running)} == {(0, False), (1, False)}


def test_folded_state_reaches_every_gpu(watch):
    def late_constant():
        g = OnnxGraph()
        return g.model(
            g.Add(g.Sin(g.Cos(g.random_input(19, 23))), g.Exp(g.normal(19, 23)))
        ), g.feeds

    options = {"const_folding_backend": "", "rt_const_folding": True, **UNFUSED}
    assert kernels(watch(late_constant, num_non_cpu=2, **options)[1])[-1].gpu == 1


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_constants_fold_on_the_gpu(watch, device):
    assert not kernels(watch(constant_operand, device)[0])
    compiling, running = watch(constant_operand, device, const_folding_backend="CUDA", **UNFUSED)
    assert (len(kernels(compiling)), len(kernels(running))) == (1, device == "cuda")


def test_march(simulator, monkeypatch, tmp_path):
    path = saved(perceptron(), tmp_path)
    expected = lamina.interpret(path, rows(3))
    newer = lamina.compile(path, device="cuda", march="sm_90")
    newer.save(tmp_path / "newer")
    for use in (lambda: newer.run(rows(3)), lambda: lamina.load(tmp_path / "newer")):
        with pytest.raises(lamina.DeviceError, match=r"for sm_90, .* 8\.0: .* march='sm_80'"):
            use()
    lamina.compile(path, device="cuda").save(tmp_path / "older")
    monkeypatch.setattr(simulator.gpus[0], "capability", (9, 0))
    for name in ("newer", "older"):  # The older one loads its PTX.
        assert_close(lamina.load(tmp_path / name).run(rows(3)), expected)
    module = lamina.import_model(path)
    lamina.run_pipeline(module, "lamina-layout", default_device="cuda")
    assert 'arch = "sm_90"' in lamina.print_module(module)
    with pytest.raises(lamina.LaminaError, match="laid out for sm_90, so it cannot go on for the"):
        lamina.compile(module, device="cpu")


def test_kernels_are_timed_on_the_gpu(watch, caplog):
    compiling, _ = watch(enable_kernel_profiling=True, min_log_level=1, **UNFUSED)
    assert kernels(compiling) and caplog.text.count(" takes ") == 4


def test_a_cache_entry_holds_the_code_and_how_to_launch_it(cache_dir):
    def compiled():
        stats = lamina.compile(constant_operand()[0], device="cuda", march="sm_80").stats
        return stats.cache_hits, stats.cache_misses

    assert [compiled(), compiled()] == [(0, 1), (1, 0)]
    (cubin,) = cache_dir.rglob("*.cubin")
    entry = json.loads(cubin.with_suffix(".json").read_text())
    assert f".entry {entry['kernelName']}(" in cubin.with_suffix(".ptx").read_text()
    assert all(entry[f"{name}.{axis}"] >= 1 for name in ("blockIdx", "threadIdx") for axis in "xyz")
    for suffix in (".cubin", ".ptx", ".cu", ".json"):
        with cubin.with_suffix(suffix).open("ab") as file:
            file.write(b"!")
        assert [compiled(), compiled()] == [(0, 1), (1, 0)]


def test_the_model_cache_keeps_devices_apart(tmp_path, simulator):
    path = saved(perceptron(), tmp_path)
    for device, gpus in [("cpu", 1), ("cuda", 1), ("cuda", 2)] * 2:
        model = lamina.compile(path, device=device, num_non_cpu=gpus)
        with simulator.recording() as records:
            model.run(rows(3))
        assert len({record.gpu for record in records}) == gpus * (device == "cuda")


def test_rocm_fixed_kernels(rocm):
    g = OnnxGraph()
    source, tiles = g.model(g.Conv(g.random_input(1, 9, 11, 13), g.normal(37, 9, 3, 3))), []
    for flag in (True, False):
        module, options = lamina.import_model(source), {"rocm_fixed_kernels": flag}
        lamina.run_pipeline(
            module, "lamina-schedule", default_device="rocm", march="gfx90a", **options
        )
        tiles += re.findall("product (tile .*) unit", lamina.print_module(module))
        model = lamina.compile(module, device="rocm")
        assert_close(model.run(g.feeds), lamina.interpret(source, g.feeds))
    assert tiles[0] == "tile [32, 32, 32] workers [16, 16]" != tiles[1]


def test_rocm_candidate_kernels(rocm):
    g = OnnxGraph()
    table, x = g.random_input(3, 1, 12), g.declare("x", np.float32, ["batch", 12])
    source = g.model(g.Expand(table, g.Shape(x)))
    for options in ({}, {"rocm_candidate_kernels": False}, {"antares_mode": True}):
        model = lamina.compile(source, device="rocm", **options)
        assert model.stats.library_kernels == (not options)
        for feeds in (g.feeds | rows(count, 12) for count in (0, 1, 8, 91)):
            np.testing.assert_array_equal(*model.run(feeds), *lamina.interpret(source, feeds))


def test_o0_takes_no_rocm_preset_or_candidate(rocm):
    g = OnnxGraph()
    table, x = g.random_input(3, 1, 12), g.declare("x", np.float32, ["batch", 12])
    conv = g.Conv(g.random_input(1, 9, 11, 13), g.normal(37, 9, 3, 3))
    source, kernels = g.model(conv, g.Expand(table, g.Shape(x))), []
    for flag in (True, False):
        module = lamina.import_model(source)
        options = {"rocm_fixed_kernels": flag, "rocm_candidate_kernels": flag, "march": "gfx90a"}
        config = lamina.JitConfig("O0", default_device="rocm", **options)
        lamina.run_pipeline(module, "lamina-schedule", config=config)
        kernels.append([str(op) for op in module.ops])
    assert kernels[0] == kernels[1]


HALVE = """
__device__ float half_of(float x) { return x / 2; }
extern "C" __global__ void __launch_bounds__(256) halve(const float* x, float* y, long long n) {
    long long i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = half_of(x[i]);
}"""
ROW_NUMBERS = """
__global__ void rows(const float*, float* y, long long elements, long long batch) {
    y[blockIdx.x * blockDim.x + threadIdx.x] = batch - blockIdx.x;
}"""


@pytest.fixture
def tanh_of_rows():
    g = OnnxGraph()
    yield g.model(g.Neg(g.Tanh(g.declare("x", np.float32, ["batch", 19]), name="squash")))
    KERNELS.clear()


def test_a_hand_written_kernel_replaces_its_operation(tanh_of_rows, tmp_path):
    lamina.register_kernel("tanh", "CUDA", "float32", HALVE)
    assert lamina.compile(tanh_of_rows).stats.library_kernels == 0
    lamina.compile(tanh_of_rows, device="cuda").save(tmp_path / "model")
    model = lamina.load(tmp_path / "model")
    assert model.stats.library_kernels == 1
    for count in (0, 3, 40):
        np.testing.assert_array_equal(model.run(rows(count))[0], rows(count)["x"] / -2)


def test_a_hand_written_kernel_chooses_its_grid(tanh_of_rows):
    launch = {"grid": lambda node: node.outputs[0].extents[0], "block": (19, 1)}
    lamina.register_kernel("tanh", "cuda", "float32", ROW_NUMBERS, **launch)
    result = lamina.compile(tanh_of_rows, device="cuda")(rows(3)["x"])
    np.testing.assert_array_equal(result, np.repeat([[-3], [-2], [-1]], 19, 1))


@pytest.mark.parametrize(
    ("source", "launch", "message"),
    [
        (HALVE.replace("half_of(x[i])", "oops"), {}, r'(?s)kernel\.cu\(5\).*"oops" is undefined'),
        ("void f() {}", {}, "defines no '__global__ void' function"),
        ("__global__ void f(float* x) {}", {}, "must take 2 pointers"),
        (HALVE, {"block": 2048}, "1 to 1024 threads, got 2048"),
        (HALVE, {"grid": "wide"}, "its grid must be one to three integers"),
    ],
)
def test_a_hand_written_kernel_that_cannot_build_names_its_node(
    tanh_of_rows, source, launch, message
):
    lamina.register_kernel("tanh", "cuda", "float32", source, **launch)
    with pytest.raises(lamina.LaminaError, match=message) as caught:
        lamina.compile(tanh_of_rows, device="cuda")
    assert "'squash'" in str(caught.value)


def test_compiling_resumes_from_the_text_of_any_stage():
    module, expected = lamina.import_model(perceptron()), lamina.interpret(perceptron(), rows(3))
    for stage in ("fuse", "plan", "loops"):
        lamina.run_pipeline(module, f"lamina-{stage}", default_device="cuda", num_stream=2)
        text = lamina.print_module(module)
        assert_close(lamina.interpret(text, rows(3)), expected)
        assert_close(lamina.compile(text, device="cuda").run(rows(3)), expected)
