"""A Direct3D 12 or Vulkan adapter as a device.

Shaders have no pointers, so an address here is a buffer's number followed by 32 bits of offset.
There is one queue, so all streams are one.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import count
from typing import Any

import numpy as np

from ....core.index import evaluate
from ....core.targets.gpu import DEFAULT_ARCHS, GpuTarget
from ....errors import DeviceError
from ...gpu_kernel import GpuCode
from ...system.memory import Memory, array_at
from ..device import Copy, Device, DeviceGraph, DriverError, Event, Function, KernelCall, Stream
from .host.shaders import Gpu
from .interface import copy_shader

_BYTE = np.dtype(np.uint8)


@cache
def visible_devices() -> list[HlslDevice]:
    try:
        return [HlslDevice(Gpu())]
    except ImportError as error:
        raise DeviceError(
            "HLSL needs the package slangpy: install it with: pip install 'lamina[hlsl]'"
        ) from error
    except RuntimeError as error:
        raise DeviceError(
            "HLSL is not available: there is no Direct3D 12 or Vulkan device "
            f"({_first_line(error)}). Install the GPU's driver, or Mesa's lavapipe to run shaders "
            "on the CPU"
        ) from None


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def _driver_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise DriverError(str(error).strip()) from None


class HlslDevice(Device):
    """One thread at a time has it current, since slangpy's objects have no locks."""

    kind = "hlsl"

    def __init__(self, gpu: Gpu) -> None:
        super().__init__(0, gpu.name)
        self._gpu, self._lock = gpu, threading.RLock()
        self._buffers = {0: gpu.buffer(0)}  # An empty tensor is at address 0.
        self._pinned: dict[int, Memory] = {}
        self._numbers = count(1)

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def why_not_runnable(self, target: GpuTarget) -> str | None:
        return None

    def best_target(self) -> GpuTarget:
        return GpuTarget.named(DEFAULT_ARCHS[self.kind])

    def enable_access_to(self, peer: Device) -> bool:
        return False

    def allocate(self, owner: object, size: int) -> int:
        try:
            self._buffers[number := next(self._numbers)] = self._gpu.buffer(size)
        except RuntimeError as error:
            raise MemoryError(_first_line(error)) from None
        self.release_with(owner, self._buffers.pop, number)
        return number << 32

    def allocate_pinned(self, owner: object, size: int) -> int:
        """Ordinary memory: slangpy stages every copy itself."""
        memory = Memory(size)
        self._pinned[memory.address] = memory
        self.release_with(owner, self._pinned.pop, memory.address)
        return memory.address

    def load(self, code: GpuCode, target: GpuTarget) -> Function:
        with self, _driver_errors():
            return Function(code.kernel, self._gpu.shader(code.kernel.source, code.kernel.name))

    def new_stream(self, *, is_default: bool) -> Stream:
        return HlslStream(self, is_default=is_default)

    def new_event(self, *, is_timed: bool = False) -> Event:
        """A timed one holds the host's time at which the queue reached it."""
        return Event(0.0 if is_timed else None)

    def new_graph(self) -> DeviceGraph:
        return HlslGraph(self)

    def seconds_between(self, start: Event, end: Event) -> float:
        return end.handle - start.handle

    def synchronize(self) -> None:
        with _driver_errors():
            self._gpu.finish()

    def record(self, work: KernelCall | Copy) -> None:
        """Adds to the commands that the next ``synchronize`` or ``read`` submits."""
        if isinstance(work, Copy):
            kernel = copy_shader()
            shader = self._gpu.shader(kernel.source, kernel.name)
            blocks = evaluate(kernel.grid[0], {"bytes": work.size})
            addresses, extents = [work.source, work.destination], [work.size, 0]
        else:
            kernel, shader, blocks = work.function.kernel, work.function.handle, work.grid[0]
            values = work.arguments.values
            status = len(values) - len(kernel.extents) - 1
            addresses, extents = values[: status + kernel.checks_indices], values[status + 1 :]
        with _driver_errors():
            self._gpu.dispatch(shader, blocks, list(map(self._place, addresses)), extents)

    def write(self, address: int, data: np.ndarray) -> None:
        with _driver_errors():
            self._gpu.write(*self._place(address), data)

    def read(self, address: int, size: int) -> np.ndarray:
        with _driver_errors():
            return self._gpu.read(*self._place(address), size)

    def _place(self, address: int) -> tuple[Any, int]:
        number, offset = divmod(address, 2**32)
        return self._buffers[number], offset


class HlslStream(Stream):
    """Each launch is submitted on its own. A graph's go in one command buffer."""

    def __init__(self, device: HlslDevice, *, is_default: bool) -> None:
        super().__init__(device, None, is_default=is_default)
        self._queue = device

    def launch(self, call: KernelCall) -> None:
        self._queue.record(call)
        self.synchronize()

    def upload(self, destination: int, source: int, size: int) -> None:
        if size:
            self._queue.write(destination, array_at(source, (size,), _BYTE, owner=None))

    def download(self, destination: int, source: int, size: int) -> None:
        if size:
            array_at(destination, (size,), _BYTE, owner=None)[:] = self._queue.read(source, size)

    def copy(self, destination: int, source: int, size: int, source_device: Device) -> None:
        if size:
            self._queue.record(Copy(destination, source, size, source_device))

    def clear(self, address: int, size: int) -> None:
        self._queue.write(address, np.zeros(size, _BYTE))

    def record(self, event: Event) -> None:
        if event.handle is not None:
            self.synchronize()
            event.handle = time.perf_counter()

    def wait_for(self, event: Event) -> None:
        """The queue runs everything in order."""

    def synchronize(self) -> None:
        self._queue.synchronize()


class HlslGraph(DeviceGraph):
    """A command buffer serves once, so the work is recorded again for each launch."""

    def __init__(self, device: HlslDevice) -> None:
        self._device = device
        self._work: list[KernelCall | Copy] = []

    def add(self, work: KernelCall | Copy, device: Device, after: list[Any]) -> Any:
        self._work.append(work)
        return len(self._work) - 1

    def instantiate(self) -> None:
        """The order of adding is the order of running."""

    def update(self, node: Any, work: KernelCall | Copy, device: Device) -> None:
        self._work[node] = work

    def launch(self, stream: Stream) -> None:
        for work in self._work:
            self._device.record(work)
