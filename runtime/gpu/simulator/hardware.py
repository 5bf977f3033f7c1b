"""The simulated GPUs and their memory."""

from __future__ import annotations

from bisect import bisect_right, insort
from dataclasses import dataclass, field

import numpy as np

from ....core.targets.gpu import GpuTarget
from ....errors import DeviceError
from ...system.memory import Memory
from .ordering import History, Timeline


class Refusal(DeviceError):
    """A call that a real driver would refuse, or that would be a fault on a real GPU."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = f"CUDA_ERROR_{status}"


@dataclass(eq=False)
class Gpu:
    """It is also its primary context."""

    ordinal: int
    target: GpuTarget
    capability: tuple[int, int]
    memory_bytes: int = 16 << 30
    used_bytes: int = 0
    has_peer_access: bool = True
    peers: set[Gpu] = field(default_factory=set)
    default_stream: Timeline = field(default_factory=lambda: Timeline("the default stream"))


class Allocation:
    def __init__(self, gpu: Gpu | None, size: int) -> None:
        self.gpu = gpu
        """Nothing, for pinned host memory."""
        self.is_pooled = False
        """Whether it is from a stream-ordered pool."""
        self.history = History()
        self._memory = poisoned_memory(size)
        self.start, self.end = self._memory.address, self._memory.address + size


def poisoned_memory(size: int) -> Memory:
    """Reading it before writing it gives NaN."""
    memory = Memory(size)
    memory.array((size,), np.dtype(np.uint8)).fill(0xFF)
    return memory


class AddressSpace:
    """One for all GPUs and the host, as with unified addressing."""

    def __init__(self) -> None:
        self._allocations: list[Allocation] = []

    def allocate(self, gpu: Gpu | None, size: int) -> int:
        if not size:
            raise Refusal("INVALID_VALUE", "cannot allocate 0 bytes")
        if gpu:
            if gpu.used_bytes + size > gpu.memory_bytes:
                raise Refusal("OUT_OF_MEMORY", "out of memory")
            gpu.used_bytes += size
        allocation = Allocation(gpu, size)
        insort(self._allocations, allocation, key=lambda a: a.start)
        return allocation.start

    def free(self, address: int, *, is_pinned: bool) -> None:
        allocation = self.find(address)
        if not allocation or allocation.start != address or is_pinned != (allocation.gpu is None):
            raise Refusal("INVALID_VALUE", f"{address:#x} is not such an allocation")
        self._allocations.remove(allocation)
        if allocation.gpu:
            allocation.gpu.used_bytes -= allocation.end - allocation.start

    def find(self, address: int) -> Allocation | None:
        at = bisect_right(self._allocations, address, key=lambda a: a.start)
        return self._allocations[at - 1] if at and address < self._allocations[at - 1].end else None

    def on_gpu(self, address: int, size: int, gpu: Gpu, what: str) -> Allocation:
        """The allocation that holds a range, which ``gpu`` must be able to reach."""
        allocation = self.find(address)
        if allocation is None or allocation.gpu is None:
            raise Refusal("ILLEGAL_ADDRESS", f"{what} is a host pointer or has been freed")
        if allocation.gpu is not gpu and allocation.gpu not in gpu.peers:
            where = f"is on GPU {allocation.gpu.ordinal}, not on GPU {gpu.ordinal}"
            raise Refusal("ILLEGAL_ADDRESS", f"{what} {where}")
        if address + size > allocation.end:
            raise Refusal("ILLEGAL_ADDRESS", f"{what} runs past the end of its allocation")
        return allocation
