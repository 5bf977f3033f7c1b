"""Targets and kernels for GPUs, and the executor that CUDA, ROCm and HLSL share."""

from .kernel import BUFFER_ALIGNMENT, STATUS_WORDS, GpuCode, GpuKernel
from .target import ARCHS, DEFAULT_ARCHS, GpuTarget

__all__ = [
    "ARCHS",
    "BUFFER_ALIGNMENT",
    "DEFAULT_ARCHS",
    "STATUS_WORDS",
    "GpuCode",
    "GpuKernel",
    "GpuTarget",
]
