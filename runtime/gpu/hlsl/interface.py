"""How a shader is called.

Its buffers are ``RWByteAddressBuffer``s from register ``u1`` on: the inputs, the outputs and, if it
checks indices, the status. The constants in ``b0`` are 32-bit unsigned integers: the number of
blocks, the byte at which each buffer's data start, and the extents.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

from ....core.index import ceildiv, symbol
from ...gpu_kernel import GpuKernel
from ...kernel import KERNEL_SYMBOL

_COPY_THREADS = 256


@cache
def copy_shader() -> GpuKernel:
    """It takes the bytes to copy, and the period of its source or 0."""
    source = Path(__file__).with_name("copy.hlsl").read_text()
    # A target that starts inside a word may reach one word further.
    blocks = ceildiv(symbol("bytes") + 3, 4 * _COPY_THREADS)
    block = (_COPY_THREADS, 1, 1)
    return GpuKernel(source, KERNEL_SYMBOL, (blocks, 1, 1), block, extents=("bytes", "period"))
