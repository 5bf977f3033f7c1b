"""NVIDIA's GPUs. NVRTC makes a cubin of each kernel, which is cached with its source and PTX."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

from ..runtime.gpu.cuda.nvrtc import compile_cuda, nvrtc_version
from ..runtime.gpu_kernel import GpuCode, GpuKernel
from ..runtime.system.cache import Store, make_key
from .gpu import GpuBackend
from .kernels import Kernel


class CudaBackend(GpuBackend):
    suffix = ".cu"

    def cache_key(self, text: str, optimise: bool) -> str:
        return make_key(text, asdict(self.target), nvrtc_version())

    def cached_code(self, key: str) -> GpuCode | None:
        if not (entry := (store := Store.for_kernel(key)).read(key, ".cubin")):
            return None
        cubin, metadata = entry
        source, ptx = (store.read_companion(key, x, metadata) for x in (self.suffix, ".ptx"))
        if source is None or ptx is None:
            return None
        return GpuCode(GpuKernel.described_by(metadata, source.decode()), cubin, ptx.decode())

    def compile_source(self, kernel: GpuKernel, key: str = "") -> GpuCode:
        binary = compile_cuda(kernel.source, self.target.arch)
        if key:
            metadata = kernel.description() | {"arch": self.target.arch}
            metadata |= asdict(binary.resources[kernel.name])
            companions = {self.suffix: kernel.source.encode(), ".ptx": binary.ptx.encode()}
            Store.for_kernel(key).write(key, ".cubin", binary.cubin, metadata, companions)
        return GpuCode(kernel, binary.cubin, binary.ptx)

    def emit(self, kernels: Sequence[Kernel], form: str) -> str:
        source = super().emit(kernels, form)
        return compile_cuda(source, self.target.arch).ptx if form == "ptx" else source
