"""A compiled kernel, and how to call it."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..core.index import Index

KERNEL_SYMBOL = "kernel"
"""``i32 kernel(ptr buffers, ptr extents, ptr scratch, i64 first_task, i64 last_task)``.

``buffers`` points to the addresses of the inputs and then the outputs, and ``extents`` to 64-bit
integers. The call runs the tasks in ``range(first_task, last_task)``. Tasks may run in any order
and at once. An output overlaps no other buffer. Each thread needs its own 64-byte aligned scratch.
"""

INDEX_OUT_OF_RANGE = 1
"""A status. The scratch then starts with two 64-bit integers: the index, and the axis's extent."""

MIN_SCRATCH_BYTES = 64


@dataclass(frozen=True)
class KernelCode:
    """An object file that exports ``KERNEL_SYMBOL``. It may call the C library's maths."""

    code: bytes
    extents: tuple[str, ...]
    """The symbolic dimensions that the kernel takes, in order."""
    tasks: Index
    scratch_bytes: Index
    flops: Index
    text: str = field(default="", compare=False)
    """As ``Kernel.text``."""
