"""A compiled kernel, and how to call it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ..core.index import Index
from .gpu_kernel import GpuCode

KERNEL_SYMBOL = "kernel"
"""``i32 kernel(ptr buffers, ptr extents, ptr scratch, i64 first_task, i64 last_task)``.

``buffers`` points to the addresses of the inputs and then the outputs, and ``extents`` to 64-bit
integers. The call runs the tasks in ``range(first_task, last_task)``. Tasks may run in any order
and at once. An output overlaps no other buffer. Each thread needs its own 64-byte aligned scratch.
A kernel that ``forks`` takes a sixth argument, which ``cpu/fork.ll`` describes.
"""

INDEX_OUT_OF_RANGE = 1
"""A status. The scratch then starts with two 64-bit integers: the index, and the axis's extent."""

CHECK_FAILED = 3
"""A status. The scratch then starts with two 64-bit integers, and the address of a message. That is
a format for C's ``printf``, which takes the first of them, both or neither, each as ``%lld``."""

MIN_SCRATCH_BYTES = 64


def filled(message: str, values: Sequence[int]) -> str:
    """What ``printf`` makes of the message of a failed check."""
    rest = iter(values)
    return re.sub("%%|%lld", lambda found: "%" if found[0] == "%%" else str(next(rest)), message)


Callback: TypeAlias = Callable[..., int]
"""A ctypes function in place of an object file. It exists only in this process."""


@dataclass(frozen=True)
class CpuCode:
    code: bytes | Callback
    """An object file that exports ``KERNEL_SYMBOL``. It may call the C library's maths."""
    extents: tuple[str, ...]
    """The symbolic dimensions that the kernel takes, in order."""
    tasks: Index = 1
    scratch_bytes: Index = 0
    flops: Index = 0
    forks: bool = False
    """Whether its one task runs parallel loops of its own."""
    text: str = field(default="", compare=False)
    """As ``Kernel.text``."""


KernelCode: TypeAlias = CpuCode | GpuCode
