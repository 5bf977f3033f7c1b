"""Moves what training needs between a GPU and the host: variables, and buckets of gradients."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .. import mpi
from ..program import Variable
from ..system.memory import address_of
from .device import DeviceMemory, PinnedMemory, Stream


class GpuStore:
    """Between calls, the first GPU has the newest value of every variable."""

    def __init__(self, variables: Sequence[Variable], memory: DeviceMemory, stream: Stream) -> None:
        self.variables, self._memory, self._stream = variables, memory, stream

    def read(self, variable: Variable) -> np.ndarray:
        value = np.empty(variable.shape, variable.dtype)
        with self._stream.device:
            self._stream.download(address_of(value), self._address(variable), value.nbytes)
            self._stream.synchronize()
        return value

    def write(self, variable: Variable, value: np.ndarray) -> None:
        value = np.require(value, variable.dtype, "C")
        with self._stream.device:
            self._stream.upload(self._address(variable), address_of(value), value.nbytes)
            self._stream.synchronize()

    def _address(self, variable: Variable) -> int:
        return self._memory.address + variable.offset


class Averager:
    """Takes buckets to the other ranks through pinned memory, which works with any MPI."""

    def __init__(self) -> None:
        self._pinned: PinnedMemory | None = None

    def average(self, stream: Stream, address: int, count: int, itemsize: int) -> None:
        if (world := mpi.world()).size == 1:
            return
        size = count * itemsize
        if self._pinned is None or size > self._pinned.size:
            self._pinned = PinnedMemory(stream.device, size)
        stream.download(self._pinned.address, address, size)
        stream.synchronize()
        world.average(self._pinned.array((count,), mpi.FLOATS[itemsize], 0))
        stream.upload(address, self._pinned.address, size)
        stream.synchronize()  # The next bucket may come on another stream.
