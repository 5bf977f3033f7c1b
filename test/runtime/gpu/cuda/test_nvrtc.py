"""What NVRTC is told, where the simulator's own compiler would hide it."""

import re

import numpy as np
import pytest
from gpu_kernels import scheduled
from lamina import DeviceError
from lamina.backends.kernels import kernels_of
from lamina.core.targets.gpu import GpuTarget
from lamina.lowering.gpu.generate import generate_kernel
from lamina.runtime.gpu.cuda import nvrtc
from onnx_graphs import OnnxGraph

pytestmark = pytest.mark.gpu  # With a driver, NVRTC has a cache.

SOURCE = 'extern "C" __global__ void kernel(float* x) { *x = 1; }'


def ptx_of(model):
    (kernel,) = kernels_of(scheduled(model))
    return nvrtc.compile_cuda(generate_kernel(kernel, GpuTarget.named()).source, "sm_80").ptx


def test_a_difference_of_products_cannot_be_fused():
    g = OnnxGraph()
    x, z = (g.declare(name, np.float32, [64]) for name in "xz")
    ptx = ptx_of(g.model(g.Sqrt(g.Sub(g.Mul(x, x), g.Mul(z, z)))))
    # The assembler fuses only instructions that name no rounding.
    assert set(re.findall(r"\b(?:fma|mul|sub)\S*\.f32", ptx)) == {"mul.rn.f32", "sub.rn.f32"}


def test_a_contraction_is_fused():
    g = OnnxGraph()
    ptx = ptx_of(g.model(g.MatMul(*(g.declare(name, np.float32, [16, 16]) for name in "ab"))))
    assert set(re.findall(r"\b(?:fma|mul|add)\S*\.f32", ptx)) == {"fma.rn.f32"}


def test_the_cache_of_the_driver_does_not_hide_the_resources(monkeypatch):
    bindings = nvrtc.import_bindings("nvrtc")
    compile_program = bindings.nvrtcCompileProgram

    def as_a_hit(program, count, options):
        if b"--no-cache" not in options:
            options = [x for x in options if x != b"--ptxas-options=-v"]
        return compile_program(program, len(options), options)

    monkeypatch.setattr(bindings, "nvrtcCompileProgram", as_a_hit)
    assert nvrtc.compile_cuda(SOURCE, "sm_80").resources["kernel"].registers > 0


def test_an_early_nvrtc_takes_its_headers_from_the_runtime(monkeypatch, tmp_path):
    (tmp_path / "one.h").write_text("#define ONE 1")
    source, finder = (
        "#include <one.h>\n" + SOURCE.replace("1", "ONE"),
        "find_nvidia_header_directory",
    )
    monkeypatch.setattr(nvrtc, "nvrtc_version", lambda: (13, 0))
    monkeypatch.setattr(f"cuda.pathfinder.{finder}", lambda name: str(tmp_path))
    assert nvrtc.compile_cuda(source, "sm_80").cubin
    monkeypatch.setattr(f"cuda.pathfinder.{finder}", lambda name: None)
    with pytest.raises(DeviceError, match="install nvidia-cuda-runtime"):
        nvrtc.compile_cuda(source, "sm_80")
