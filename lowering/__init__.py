"""From one level of IR to the next, and to native code."""

from .llvm import compile_kernel

__all__ = ["compile_kernel"]
