"""GPU kernels in the cache: a cubin, with its source, its PTX and how to launch it."""

from __future__ import annotations

from dataclasses import asdict

from ..runtime.cache import Store, make_key
from ..runtime.cuda.nvrtc import compile_cuda, nvrtc_version
from ..runtime.gpu import GpuCode, GpuKernel, GpuTarget

_COMPANIONS: tuple[str, str] = (".cu", ".ptx")


def gpu_kernel_key(text: str, target: GpuTarget) -> str:
    return make_key(text, asdict(target), nvrtc_version())


def read_gpu_code(key: str) -> GpuCode | None:
    store = Store.for_kernel(key)
    if not (entry := store.read(key, ".cubin")):
        return None
    cubin, metadata = entry
    source, ptx = (store.read_companion(key, suffix, metadata) for suffix in _COMPANIONS)
    if source is None or ptx is None:
        return None
    return GpuCode(GpuKernel.described_by(metadata, source.decode()), cubin, ptx.decode())


def compile_gpu_code(key: str, kernel: GpuKernel, target: GpuTarget) -> GpuCode:
    binary = compile_cuda(kernel.source, target.arch)
    companions = dict(zip(_COMPANIONS, (kernel.source.encode(), binary.ptx.encode()), strict=True))
    metadata = kernel.description() | {"arch": target.arch} | asdict(binary.resources[kernel.name])
    Store.for_kernel(key).write(key, ".cubin", binary.cubin, metadata, companions)
    return GpuCode(kernel, binary.cubin, binary.ptx)
