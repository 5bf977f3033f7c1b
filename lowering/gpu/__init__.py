"""From ``te`` kernels to GPU source code, by way of ``simt``."""

from .generate import emit_source, generate_kernel, kernels_of

__all__ = ["emit_source", "generate_kernel", "kernels_of"]
