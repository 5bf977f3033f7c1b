"""What CUDA's driver and HIP do alike. ``api`` is either, and answers to CUDA's names."""

from __future__ import annotations

from functools import cached_property
from typing import Any, ClassVar

from .device import Device, DeviceGraph, DriverError, Event, KernelCall, Stream

# Both give these flags the same values.
NON_BLOCKING_STREAM, UNTIMED_EVENT, PORTABLE_HOST_MEMORY = 1, 2, 1


class DriverDevice(Device):
    out_of_memory: ClassVar[str]
    already_peers: ClassVar[str]
    """The driver's names for these two statuses."""
    default_stream: ClassVar[int]

    def __init__(self, api: Any, ordinal: int, name: str, handle: Any) -> None:
        super().__init__(ordinal, name)
        self.api, self.handle = api, handle

    @cached_property
    def context(self) -> Any:
        """What stands for it where a call names a peer."""
        return self.handle

    def enable_access_to(self, peer: Device) -> bool:
        assert isinstance(peer, DriverDevice)
        if not self.api.cuDeviceCanAccessPeer(self.handle, peer.handle):
            return False
        try:
            with self:
                self.api.cuCtxEnablePeerAccess(peer.context, 0)
        except DriverError as error:
            return error.status == self.already_peers
        return True

    def allocate(self, owner: object, size: int) -> int:
        try:
            address = int(self.api.cuMemAlloc(size))
        except DriverError as error:
            if error.status != self.out_of_memory:
                raise
            raise MemoryError("{:,} of {:,} are free".format(*self.api.cuMemGetInfo())) from None
        self.release_with(owner, self.api.cuMemFree, address)
        return address

    def allocate_pinned(self, owner: object, size: int) -> int:
        address = int(self.api.cuMemHostAlloc(size, PORTABLE_HOST_MEMORY))
        self.release_with(owner, self.api.cuMemFreeHost, address)
        return address

    def new_stream(self, *, is_default: bool) -> Stream:
        if is_default:
            return DriverStream(self, self.default_stream, is_default=True)
        with self:
            handle = self.api.cuStreamCreate(NON_BLOCKING_STREAM)
        stream = DriverStream(self, handle, is_default=False)
        self.release_with(stream, self.api.cuStreamDestroy, handle)
        return stream

    def new_event(self, *, is_timed: bool = False) -> Event:
        with self:
            event = Event(self.api.cuEventCreate(0 if is_timed else UNTIMED_EVENT))
        self.release_with(event, self.api.cuEventDestroy, event.handle)
        return event

    def seconds_between(self, start: Event, end: Event) -> float:
        return self.api.cuEventElapsedTime(start.handle, end.handle) / 1e3

    def synchronize(self) -> None:
        self.api.cuCtxSynchronize()


class DriverStream(Stream):
    def __init__(self, device: DriverDevice, handle: Any, *, is_default: bool) -> None:
        super().__init__(device, handle, is_default=is_default)
        self._api, self._context = device.api, device.context

    def launch(self, call: KernelCall) -> None:
        function, grid, arguments, shared_bytes = call
        geometry = (*grid, *function.kernel.block, shared_bytes)
        self._api.cuLaunchKernel(function.handle, *geometry, self.handle, arguments.address, 0)

    def upload(self, destination: int, source: int, size: int) -> None:
        if size:
            self._api.cuMemcpyHtoDAsync(destination, source, size, self.handle)

    def download(self, destination: int, source: int, size: int) -> None:
        if size:
            self._api.cuMemcpyDtoHAsync(destination, source, size, self.handle)

    def copy(self, destination: int, source: int, size: int, source_device: Device) -> None:
        assert isinstance(source_device, DriverDevice)
        if size and source_device is self.device:
            self._api.cuMemcpyDtoDAsync(destination, source, size, self.handle)
        elif size:
            here, there = self._context, source_device.context
            self._api.cuMemcpyPeerAsync(destination, here, source, there, size, self.handle)

    def clear(self, address: int, size: int) -> None:
        if size:
            self._api.cuMemsetD8Async(address, 0, size, self.handle)

    def record(self, event: Event) -> None:
        self._api.cuEventRecord(event.handle, self.handle)

    def wait_for(self, event: Event) -> None:
        self._api.cuStreamWaitEvent(self.handle, event.handle, 0)

    def synchronize(self) -> None:
        self._api.cuStreamSynchronize(self.handle)


class DriverGraph(DeviceGraph):
    instantiation: ClassVar[tuple[int, ...]]
    """What instantiating takes after the graph."""

    def __init__(self, device: DriverDevice) -> None:
        self._device, self._api = device, device.api
        self._graph = self._api.cuGraphCreate(0)
        device.release_with(self, self._api.cuGraphDestroy, self._graph)

    def instantiate(self) -> None:
        self._executable = self._api.cuGraphInstantiate(self._graph, *self.instantiation)
        self._device.release_with(self, self._api.cuGraphExecDestroy, self._executable)

    def launch(self, stream: Stream) -> None:
        self._api.cuGraphLaunch(self._executable, stream.handle)
