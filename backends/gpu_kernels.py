"""GPU kernels in the cache, with how to launch them.

A CUDA kernel is a cubin, with its source and its PTX. HIP and HLSL stay source until they are
loaded, since only then is the GPU known.
"""

from __future__ import annotations

from dataclasses import asdict

from ..core.targets.gpu import GpuTarget
from ..runtime.gpu.cuda.nvrtc import compile_cuda, nvrtc_version
from ..runtime.gpu_kernel import GpuCode, GpuKernel
from ..runtime.system.cache import Store, make_key

_SOURCE_SUFFIXES = {"rocm": ".hip", "hlsl": ".hlsl"}
_COMPANIONS: tuple[str, str] = (".cu", ".ptx")


def gpu_kernel_key(text: str, target: GpuTarget) -> str:
    return make_key(text, asdict(target), nvrtc_version() if target.device == "cuda" else None)


def read_gpu_code(key: str, target: GpuTarget) -> GpuCode | None:
    store, suffix = Store.for_kernel(key), _SOURCE_SUFFIXES.get(target.device)
    if not (entry := store.read(key, suffix or ".cubin")):
        return None
    code, metadata = entry
    if suffix:
        return GpuCode(GpuKernel.described_by(metadata, code.decode()), b"", "")
    source, ptx = (store.read_companion(key, suffix, metadata) for suffix in _COMPANIONS)
    if source is None or ptx is None:
        return None
    return GpuCode(GpuKernel.described_by(metadata, source.decode()), code, ptx.decode())


def compile_gpu_code(key: str, kernel: GpuKernel, target: GpuTarget) -> GpuCode:
    store, metadata = Store.for_kernel(key), kernel.description() | {"arch": target.arch}
    if suffix := _SOURCE_SUFFIXES.get(target.device):
        store.write(key, suffix, kernel.source.encode(), metadata)
        return GpuCode(kernel, b"", "")
    binary = compile_cuda(kernel.source, target.arch)
    companions = dict(zip(_COMPANIONS, (kernel.source.encode(), binary.ptx.encode()), strict=True))
    metadata |= asdict(binary.resources[kernel.name])
    store.write(key, ".cubin", binary.cubin, metadata, companions)
    return GpuCode(kernel, binary.cubin, binary.ptx)
