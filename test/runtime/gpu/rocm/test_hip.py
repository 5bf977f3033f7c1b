"""The HIP runtime on the simulator, and its declarations against ROCm's own."""

import ctypes
import gc
import os
import subprocess
import sys
from pathlib import Path

import lamina
import numpy as np
import pytest
from lamina.runtime.gpu.array import to_device
from lamina.runtime.gpu.rocm import bindings, library
from lamina.runtime.gpu.rocm.hiprtc import compile_hip, has_hiprtc
from lamina.runtime.registry import KERNELS
from lamina.runtime.system import dlpack
from onnx_graphs import OnnxGraph
from sample_models import assert_close, perceptron, rows
from sampling import sampled

needs_hiprtc = pytest.mark.skipif(not has_hiprtc(), reason="it needs hiprtc")


@pytest.fixture
def simulation(rocm):
    if rocm.api.simulator is None:
        pytest.skip("it looks inside the simulator")
    return rocm.api.simulator


def two_branches():
    g = OnnxGraph()
    x = g.declare("x", np.float32, ["batch", 19])
    return g.model(g.Mul(g.Sin(x), g.Cos(x)), x)


@pytest.mark.parametrize("mode", sampled(["sink", "no_sink"], 2))
def test_streams_graphs_and_several_gpus(mode, simulation):
    gc.collect()
    before, source = len(simulation.objects), two_branches()
    options = {"num_stream": 2, "num_non_cpu": 2, "kernel_fusion_level": 0}
    model = lamina.compile(
        source, device="rocm", exc_mode=mode, use_default_stream=False, **options
    )
    with simulation.recording() as records:
        assert_close(model.run(rows(3)), lamina.interpret(source, rows(3)))
    kernels = {(x.gpu, x.in_graph) for x in records if x.what.startswith("kernel")}
    assert kernels == {(0, mode == "sink"), (1, mode == "sink")}
    inputs = [rows(3)["x"] + n for n in range(3)]
    results = [model(to_device(x, "rocm")) for x in inputs]
    for x, result in zip(inputs, results, strict=True):
        assert_close(list(map(np.asarray, result)), lamina.interpret(source, {"x": x}))
    assert result[0].__dlpack_device__() == (dlpack.ROCM, 0)
    del model, result, results
    gc.collect()
    assert len(simulation.objects) == before and simulation.current.ordinal == 0


@pytest.mark.parametrize(("arch", "shuffles"), [("gfx90a", 6), ("gfx1100", 5)])
def test_a_wave_is_as_wide_as_the_target_says(arch, shuffles, simulation):
    g = OnnxGraph()
    source = g.model(g.ReduceSum(g.random_input(1024, 63), [1]))
    model = lamina.compile(source, device="rocm", march=arch)
    assert_close(model.run(g.feeds), lamina.interpret(source, g.feeds))
    (kernel,) = model._build.program.kernels.values()
    assert kernel.code.kernel.source.count("__shfl_xor(") == shuffles


def test_narrow_waves_refuse_code_for_wide_ones(simulation, rocm, monkeypatch):
    monkeypatch.setattr(rocm, "arch", "gfx1151")
    model = lamina.compile(perceptron(), device="rocm", march="gfx90a")
    with pytest.raises(lamina.DeviceError, match=r"64 threads, .* gfx1151, with 32: .*'gfx1201'"):
        model.run(rows(3))


@pytest.fixture
def squash():
    g = OnnxGraph()
    yield g.model(g.Tanh(g.random_input(128), name="squash")), g.feeds
    KERNELS.clear()


def test_a_hand_written_kernel_spans_a_wave(squash, simulation):
    source = """__global__ void mirror(const float* x, float* y) {
        y[threadIdx.x] = __shfl(x[threadIdx.x], warpSize - 1 - threadIdx.x % warpSize);
    }"""
    lamina.register_kernel("tanh", "ROCm", "float32", source, block=128)
    (x,), (y,) = squash[1].values(), lamina.compile(squash[0], device="rocm").run(squash[1])
    np.testing.assert_array_equal(y, x.reshape(2, 64)[:, ::-1].ravel())


@needs_hiprtc
def test_a_kernel_that_hiprtc_rejects_names_its_node(squash, rocm):
    lamina.register_kernel("tanh", "rocm", "float32", "__global__ void f(float*, float*) { oops; }")
    with pytest.raises(lamina.LaminaError, match=r"(?s)'squash'.*hiprtc failed.*'oops'"):
        lamina.compile(squash[0], device="rocm")


def test_exhausted_memory_says_what_to_do(simulation, monkeypatch):
    monkeypatch.setattr(simulation.gpus[0], "memory_bytes", 0)
    with pytest.raises(lamina.DeviceError, match=r"gfx90a\) is out of memory: the model's weights"):
        lamina.compile(perceptron(), device="rocm")


@pytest.mark.parametrize(
    ("device", "setup", "message"),
    [
        ("rocm", "", "ROCm is not available: "),
        ("hlsl", "sys.modules['slangpy'] = None", "pip install 'lamina[hlsl]'"),
    ],
)
def test_a_missing_device_says_what_to_do(device, setup, message):
    script = f"import sys, lamina\n{setup}\nlamina.compile('absent.onnx', device='{device}')"
    environment = os.environ | {"LAMINA_GPU_SIMULATOR": "0", "HIP_VISIBLE_DEVICES": "-1"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    last = done.stderr.decode().splitlines()[-1]
    assert "DeviceError" in last and message in last


@needs_hiprtc
def test_code_objects_are_for_their_gpu_and_cached(cache_dir):
    source = 'extern "C" __global__ void kernel(int* y) { *y = warpSize; }'
    for arch in ("gfx90a", "gfx1030") * 2:
        code = compile_hip(source, arch)
        assert code.startswith(b"\x7fELF") and arch.encode() in code
    assert len(list(cache_dir.rglob("*.hsaco"))) == 2


_DECLARATIONS = """
#include <cstddef>
#include <hip/hip_runtime_api.h>
template <class... T> struct Sizes { static constexpr size_t of[] = {sizeof(T)..., 0}; };
template <class... T> constexpr const size_t* sizes(hipError_t (*)(T...)) {
  return Sizes<T...>::of;
}
"""


@pytest.mark.skipif(not Path("/usr/include/hip").exists(), reason="it needs HIP's headers")
def test_the_declarations_are_those_of_the_header():
    facts = [f"{name} == {value}" for name, value in bindings.CONSTANTS.items()]
    for name, _ in bindings.KernelNodeParameters._fields_:
        offset = getattr(bindings.KernelNodeParameters, name).offset
        facts.append(f"offsetof(hipKernelNodeParams, {name}) == {offset}")
    for name, (gives, takes) in bindings.SIGNATURES.items():
        sizes = [*[8] * len(gives), *map(ctypes.sizeof, takes), 0]
        facts += (f"sizes({name})[{n}] == {size}" for n, size in enumerate(sizes))
    source = _DECLARATIONS + "".join(f"static_assert({fact});\n" for fact in facts)
    flags = "-std=c++17 -fsyntax-only -D__HIP_PLATFORM_AMD__ -D__HIP_DISABLE_CPP_FUNCTIONS__"
    subprocess.run(["g++", *flags.split(), "-xc++", "-"], input=source.encode(), check=True)
    real = library.find_library("amdhip64")
    assert [name for name in bindings.SIGNATURES if not hasattr(real, name)] == []
