"""From ``te`` kernels to GPU source code, by way of ``simt``."""

from .generate import emit_cuda, generate_kernel, kernels_of

__all__ = ["emit_cuda", "generate_kernel", "kernels_of"]
