"""The GPU that code is generated for, and a kernel for it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import UnsupportedError, did_you_mean
from ..index import Index
from ..index_syntax import parse_index

DEFAULT_ARCH = "sm_80"

BUFFER_ALIGNMENT = 16
"""Of every buffer that a GPU kernel is given: the widest load."""

STATUS_WORDS = 3
"""64-bit integers, zero at the start. A thread that meets an index out of range, and is the one to
turn the first word into 1 with ``atomicCAS``, writes the index and the axis's extent after it."""

# The most shared memory that a block can have, in KiB, and the multiprocessors of a typical card.
_ARCHS = {
    "sm_75": (64, 40),
    "sm_80": (163, 108),
    "sm_86": (99, 82),
    "sm_87": (163, 16),
    "sm_89": (99, 128),
    "sm_90": (227, 132),
    "sm_100": (227, 148),
    "sm_103": (227, 148),
    "sm_110": (227, 20),
    "sm_120": (99, 170),
    "sm_121": (99, 48),
}
ARCHS = tuple(_ARCHS)


@dataclass(frozen=True)
class GpuTarget:
    """Everything follows from ``arch``, so that all cards of one kind share their kernels."""

    arch: str
    shared_bytes: int
    """The most that one block can have. Beyond 48 KiB it must be dynamic."""
    multiprocessors: int
    """A guide for heuristics. Correctness never depends on it."""
    wave_width: int = 32
    max_threads: int = 1024
    max_grid: tuple[int, int, int] = (2**31 - 1, 65535, 65535)

    @staticmethod
    def named(arch: str = DEFAULT_ARCH) -> GpuTarget:
        if arch not in _ARCHS:
            hint = did_you_mean(arch, _ARCHS) or f"; the GPUs are {', '.join(_ARCHS)}"
            raise UnsupportedError(f"unknown GPU '{arch}'{hint}")
        shared_kib, multiprocessors = _ARCHS[arch]
        return GpuTarget(arch, shared_kib << 10, multiprocessors)

    @property
    def capability(self) -> tuple[int, int]:
        return divmod(int(self.arch.removeprefix("sm_")), 10)

    @property
    def has_async_copy(self) -> bool:
        return self.capability >= (8, 0)

    @property
    def has_matrix_cores(self) -> bool:
        """Whether it has ``mma.sync`` as m16n8k16 for f16 and bf16, and as m16n8k8 for tf32."""
        return self.capability >= (8, 0)


@dataclass(frozen=True)
class GpuKernel:
    """An ``extern "C" __global__`` function, and how to launch it. An empty grid is skipped.

    It takes a pointer per input, a pointer per output, the status, and then a ``long long`` per
    extent. An output overlaps no other buffer.
    """

    source: str
    name: str
    grid: tuple[Index, Index, Index]
    block: tuple[int, int, int]
    shared_bytes: int = 0
    """Dynamic shared memory."""
    extents: tuple[str, ...] = ()
    """The open dimensions that it takes, in order."""
    flops: Index = 0
    checks_indices: bool = False
    """Whether it may write the status. If not, the status is a null pointer."""

    def description(self) -> dict[str, Any]:
        """All but the source, for JSON. ``blockIdx`` is the grid, and ``threadIdx`` the block."""
        sizes = {f"blockIdx.{axis}": n for axis, n in zip("xyz", self.grid, strict=True)}
        sizes |= {f"threadIdx.{axis}": n for axis, n in zip("xyz", self.block, strict=True)}
        sizes |= {"shared_bytes": self.shared_bytes, "flops": self.flops}
        return {
            "kernelName": self.name,
            **{name: n if isinstance(n, int) else str(n) for name, n in sizes.items()},
            "extents": list(self.extents),
            "checks_indices": self.checks_indices,
        }

    @staticmethod
    def described_by(entry: Mapping[str, Any], source: str) -> GpuKernel:
        def size(name: str) -> Index:
            return parse_index(str(entry[name]))[0]

        return GpuKernel(
            source,
            entry["kernelName"],
            (size("blockIdx.x"), size("blockIdx.y"), size("blockIdx.z")),
            (entry["threadIdx.x"], entry["threadIdx.y"], entry["threadIdx.z"]),
            entry["shared_bytes"],
            tuple(entry["extents"]),
            size("flops"),
            entry["checks_indices"],
        )


@dataclass(frozen=True)
class GpuCode:
    """A compiled kernel. Linking adds what it knows of the buffers."""

    kernel: GpuKernel
    cubin: bytes
    ptx: str
    inputs: int = 0
    buffer_bytes: tuple[Index, ...] = ()
    """Of the inputs, and then of the outputs."""
