"""Any GPU that runs compute shaders."""

from .gpu import GpuBackend


class HlslBackend(GpuBackend):
    suffix = ".hlsl"
