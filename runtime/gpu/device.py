"""A GPU, and the things that the driver holds for us on it. Each is released with its object."""

from __future__ import annotations

import weakref
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

import numpy as np

from ...errors import DeviceError
from ..cuda.driver import CudaError, Driver, driver
from ..memory import array_at
from . import ARCHS, GpuTarget


class Device:
    """``with device:`` makes its primary context, which PyTorch uses too, the thread's own."""

    def __init__(self, cuda: Driver, ordinal: int) -> None:
        self.cuda, self.ordinal = cuda, ordinal
        self.handle = cuda.cuDeviceGet(ordinal)

    @cached_property
    def context(self) -> Any:
        return self.cuda.cuDevicePrimaryCtxRetain(self.handle)

    def __enter__(self) -> None:
        self.cuda.cuCtxPushCurrent(self.context)

    def __exit__(self, *exception: object) -> None:
        self.cuda.cuCtxPopCurrent()

    def __str__(self) -> str:
        name = self.cuda.cuDeviceGetName(256, self.handle).partition(b"\0")[0].decode()
        return f"GPU {self.ordinal} ({name})"

    def attribute(self, name: str) -> int:
        key = getattr(self.cuda.api.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return self.cuda.cuDeviceGetAttribute(key, self.handle)

    @property
    def capability(self) -> tuple[int, int]:
        major, minor = (self.attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        return major, minor

    def why_not_runnable(self, target: GpuTarget) -> str | None:
        if self.capability >= target.capability:
            return None
        has = "{} has compute capability {}.{}".format(self, *self.capability)
        if self.capability < GpuTarget.named(ARCHS[0]).capability:
            return f"{has}, which is too old: Lamina needs {ARCHS[0]} or later. Use device='cpu'"
        return (
            f"the model was compiled for {target.arch}, and {has}: compile it here, or with "
            f"march='{self.best_target().arch}'"
        )

    def best_target(self) -> GpuTarget:
        """The newest that it can run, or else the oldest."""
        targets = [GpuTarget.named(arch) for arch in ARCHS]
        runnable = [target for target in targets if target.capability <= self.capability]
        return runnable[-1] if runnable else targets[0]

    def enable_access_to(self, peer: Device) -> bool:
        """Whether copies from ``peer`` now go directly, and not through the host."""
        if not self.cuda.cuDeviceCanAccessPeer(self.handle, peer.handle):
            return False
        try:
            with self:
                self.cuda.cuCtxEnablePeerAccess(peer.context, 0)
        except CudaError as error:
            return error.status == "CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED"
        return True

    def release_with(self, owner: object, function: str, handle: Any) -> None:
        # At exit the driver releases everything, and may already have shut down.
        weakref.finalize(owner, self._release, function, handle).atexit = False

    def _release(self, function: str, handle: Any) -> None:
        with suppress(CudaError), self:  # A failed context has been reported where it failed.
            getattr(self.cuda, function)(handle)


_device = cache(Device)


def first_devices(count: int) -> list[Device]:
    cuda = driver()
    if (present := cuda.cuDeviceGetCount()) < count:
        raise DeviceError(
            f"the model needs {count} GPUs, and this process sees {present}: lower num_non_cpu, "
            "or check CUDA_VISIBLE_DEVICES"
        )
    return [_device(cuda, ordinal) for ordinal in range(count)]


def usable_devices(target: GpuTarget, count: int) -> list[Device]:
    devices = first_devices(count)
    for device in devices:
        if reason := device.why_not_runnable(target):
            raise DeviceError(reason)
    return devices


class DeviceMemory:
    def __init__(self, device: Device, size: int, purpose: str) -> None:
        self.device, self.size, self.address = device, size, 0
        if not size:
            return
        with device:
            try:
                self.address = int(device.cuda.cuMemAlloc(size))
            except CudaError as error:
                if error.status != "CUDA_ERROR_OUT_OF_MEMORY":
                    raise
                free, total = device.cuda.cuMemGetInfo()
                raise DeviceError(
                    f"{device} is out of memory: {purpose} would take {size:,} bytes, and "
                    f"{free:,} of {total:,} are free. Free what else uses it, give smaller "
                    "inputs, or split the model over several GPUs with num_non_cpu"
                ) from None
        device.release_with(self, "cuMemFree", self.address)


class PinnedMemory:
    """Host memory that a GPU copies to and from at full speed, without holding up the host."""

    def __init__(self, device: Device, size: int) -> None:
        self.size, self.address = size, 0
        if size:
            with device:
                flags = device.cuda.api.CU_MEMHOSTALLOC_PORTABLE
                self.address = int(device.cuda.cuMemHostAlloc(size, flags))
            device.release_with(self, "cuMemFreeHost", self.address)

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any], offset: int) -> np.ndarray:
        return array_at(self.address + offset, shape, dtype, owner=self)


class Event:
    def __init__(self, device: Device, *, is_timed: bool = False) -> None:
        flags = device.cuda.api.CUevent_flags
        with device:
            kind = flags.CU_EVENT_DEFAULT if is_timed else flags.CU_EVENT_DISABLE_TIMING
            self.handle = device.cuda.cuEventCreate(kind.value)
        device.release_with(self, "cuEventDestroy", self.handle)


class Stream:
    """Its methods need its device to be current."""

    def __init__(self, device: Device, *, is_default: bool) -> None:
        self.device, self.cuda, self.is_default = device, device.cuda, is_default
        api = device.cuda.api
        if is_default:
            self.handle = api.CUstream(api.CU_STREAM_LEGACY)
            return
        with device:
            self.handle = self.cuda.cuStreamCreate(api.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        device.release_with(self, "cuStreamDestroy", self.handle)

    def record(self, event: Event) -> None:
        self.cuda.cuEventRecord(event.handle, self.handle)

    def wait_for(self, event: Event) -> None:
        self.cuda.cuStreamWaitEvent(self.handle, event.handle, 0)

    def upload(self, destination: int, source: int, size: int) -> None:
        if size:
            self.cuda.cuMemcpyHtoDAsync(destination, source, size, self.handle)

    def download(self, destination: int, source: int, size: int) -> None:
        if size:
            self.cuda.cuMemcpyDtoHAsync(destination, source, size, self.handle)

    def copy(self, destination: int, source: int, size: int, source_device: Device) -> None:
        if source_device is self.device:
            self.cuda.cuMemcpyDtoDAsync(destination, source, size, self.handle)
        else:
            here, there = self.device.context, source_device.context
            self.cuda.cuMemcpyPeerAsync(destination, here, source, there, size, self.handle)

    def clear(self, address: int, size: int) -> None:
        if size:
            self.cuda.cuMemsetD8Async(address, 0, size, self.handle)

    def synchronize(self) -> None:
        self.cuda.cuStreamSynchronize(self.handle)
