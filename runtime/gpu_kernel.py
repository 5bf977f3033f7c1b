"""A kernel for a GPU."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from ..core.index import Index
from ..core.index_syntax import parse_index
from ..core.targets.gpu import GpuTarget

BUFFER_ALIGNMENT = 16
"""Of every buffer that a GPU kernel is given: the widest load."""

STATUS_WORDS = 3
"""64-bit integers, zero at the start. A thread that meets an index out of range, and is the one to
turn the first word into 1 with ``atomicCAS``, writes the index and the axis's extent after it.
A loop kernel writes a ``failure_code`` in place of the 1, and then the values for its message."""


def failure_code(message: str) -> int:
    """It is the same in every kernel, so that the loop kernels of a call can share one status."""
    return int.from_bytes(sha256(message.encode()).digest()[:7]) + 2


@dataclass(frozen=True)
class GpuKernel:
    """An ``extern "C" __global__`` function, and how to launch it. An empty grid is skipped.

    It takes a pointer per input, a pointer per output, the status, and then a ``long long`` per
    extent. An output overlaps no other buffer. ``runtime.hlsl.interface`` says how a shader does.
    """

    source: str
    name: str
    grid: tuple[Index, Index, Index]
    block: tuple[int, int, int]
    shared_bytes: Index = 0
    """Dynamic shared memory."""
    extents: tuple[str, ...] = ()
    """The symbolic dimensions that it takes, in order."""
    flops: Index = 0
    checks_indices: bool = False
    """Whether it may write the status. If not, the status is a null pointer."""
    is_loop_kernel: bool = False
    """Such a kernel may read its outputs, and does nothing once another has failed."""
    messages: tuple[str, ...] = ()
    """What it may report, as formats for ``printf``."""
    is_tied: bool = False
    """Whether it writes only a part of its output, which must already hold the rest."""
    loaded_extents: tuple[str, ...] = ()
    """Those that it reads from its last input. It may be launched as for any larger ones."""

    @property
    def reads_outputs(self) -> bool:
        return self.is_loop_kernel or self.is_tied

    def most_shared_bytes(self, target: GpuTarget) -> int:
        return self.shared_bytes if isinstance(self.shared_bytes, int) else target.shared_bytes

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
            **({"messages": list(self.messages)} if self.is_loop_kernel else {}),
            **({"is_tied": True} if self.is_tied else {}),
            **({"loaded_extents": list(self.loaded_extents)} if self.loaded_extents else {}),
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
            size("shared_bytes"),
            tuple(entry["extents"]),
            size("flops"),
            entry["checks_indices"],
            "messages" in entry,
            tuple(entry.get("messages", ())),
            entry.get("is_tied", False),
            tuple(entry.get("loaded_extents", ())),
        )


@dataclass(frozen=True)
class GpuCode:
    """A compiled kernel. Linking adds what it knows of the buffers."""

    kernel: GpuKernel
    cubin: bytes = b""
    ptx: str = ""
    """Both are empty for ROCm and HLSL, whose source is compiled when it is loaded."""
    inputs: int = 0
    buffer_bytes: tuple[Index, ...] = ()
    """Of the inputs, and then of the outputs."""
    text: str = field(default="", compare=False)
    """As ``Kernel.text``."""
