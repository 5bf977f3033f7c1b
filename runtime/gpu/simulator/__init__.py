"""A stand-in for NVIDIA's driver, which runs CUDA source on the host and checks what it does."""

from .host_compiler import has_compiler
from .native_kernel import Counts, KernelFault
from .standalone import run_kernel

__all__ = ["Counts", "KernelFault", "has_compiler", "run_kernel"]
