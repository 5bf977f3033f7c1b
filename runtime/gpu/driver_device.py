"""A stream of CUDA's driver or of HIP, whose functions differ only in their names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from .device import Device, Event, KernelCall, Stream


class StreamCalls(NamedTuple):
    launch: Callable[..., Any]
    upload: Callable[..., Any]
    download: Callable[..., Any]
    copy: Callable[..., Any]
    copy_from_peer: Callable[..., Any]
    fill: Callable[..., Any]
    record: Callable[..., Any]
    wait: Callable[..., Any]
    synchronize: Callable[..., Any]
    peer: Callable[[Any], Any]
    """What stands for a device in ``copy_from_peer``."""


class DriverStream(Stream):
    def __init__(
        self, device: Device, calls: StreamCalls, handle: Any, *, is_default: bool
    ) -> None:
        super().__init__(device, handle, is_default=is_default)
        self._calls = calls

    def launch(self, call: KernelCall) -> None:
        function, grid, arguments = call
        geometry = (*grid, *function.kernel.block, function.kernel.shared_bytes)
        self._calls.launch(function.handle, *geometry, self.handle, arguments.address, 0)

    def upload(self, destination: int, source: int, size: int) -> None:
        if size:
            self._calls.upload(destination, source, size, self.handle)

    def download(self, destination: int, source: int, size: int) -> None:
        if size:
            self._calls.download(destination, source, size, self.handle)

    def copy(self, destination: int, source: int, size: int, source_device: Device) -> None:
        if size and source_device is self.device:
            self._calls.copy(destination, source, size, self.handle)
        elif size:
            here, there = map(self._calls.peer, (self.device, source_device))
            self._calls.copy_from_peer(destination, here, source, there, size, self.handle)

    def clear(self, address: int, size: int) -> None:
        if size:
            self._calls.fill(address, 0, size, self.handle)

    def record(self, event: Event) -> None:
        self._calls.record(event.handle, self.handle)

    def wait_for(self, event: Event) -> None:
        self._calls.wait(self.handle, event.handle, 0)

    def synchronize(self) -> None:
        self._calls.synchronize(self.handle)
