"""What the executor needs of a GPU. CUDA, ROCm and HLSL each provide it.

What the driver holds for an object is released with that object.
"""

from __future__ import annotations

import ctypes
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...core.targets.gpu import SIMULATOR_VARIABLE, GpuTarget
from ...errors import DeviceError
from ..gpu_kernel import GpuCode, GpuKernel
from ..system.memory import array_at

WITHOUT_A_GPU = f"Use device='cpu', or set {SIMULATOR_VARIABLE}=1 to simulate a GPU"


class DriverError(DeviceError):
    """A call of the driver failed. ``status`` is the driver's name for the cause."""

    def __init__(self, message: str, status: str = "") -> None:
        super().__init__(message)
        self.status = status


@dataclass(eq=False)
class Event:
    handle: Any


@dataclass(eq=False)
class Function:
    """A kernel that is loaded on one GPU."""

    kernel: GpuKernel
    handle: Any


class Arguments:
    """A launch's 64-bit values. ``address`` is their ``void**``, which the driver reads at once."""

    def __init__(self, values: Sequence[int]) -> None:
        self.values = (ctypes.c_int64 * len(values))(*values)
        start = ctypes.addressof(self.values)
        self._pointers = (ctypes.c_void_p * len(values))(*range(start, start + 8 * len(values), 8))
        self.address = ctypes.addressof(self._pointers)


class KernelCall(NamedTuple):
    function: Function
    grid: tuple[int, ...]
    arguments: Arguments
    shared_bytes: int


class Copy(NamedTuple):
    destination: int
    source: int
    size: int
    source_device: Device


class Stream(ABC):
    """Its methods need its device to be current. Those that take a size accept 0."""

    def __init__(self, device: Device, handle: Any, *, is_default: bool) -> None:
        self.device, self.handle, self.is_default = device, handle, is_default

    @abstractmethod
    def launch(self, call: KernelCall) -> None: ...

    @abstractmethod
    def upload(self, destination: int, source: int, size: int) -> None: ...

    @abstractmethod
    def download(self, destination: int, source: int, size: int) -> None: ...

    @abstractmethod
    def copy(self, destination: int, source: int, size: int, source_device: Device) -> None: ...

    @abstractmethod
    def clear(self, address: int, size: int) -> None: ...

    @abstractmethod
    def record(self, event: Event) -> None: ...

    @abstractmethod
    def wait_for(self, event: Event) -> None: ...

    @abstractmethod
    def synchronize(self) -> None: ...


class DeviceGraph(ABC):
    """Work that is submitted in one call. A node is added with its own ``device`` current."""

    @abstractmethod
    def add(self, work: KernelCall | Copy, device: Device, after: list[Any]) -> Any:
        """Gives the new node."""

    @abstractmethod
    def instantiate(self) -> None:
        """Ends the adding of nodes."""

    @abstractmethod
    def update(self, node: Any, work: KernelCall | Copy, device: Device) -> None: ...

    @abstractmethod
    def launch(self, stream: Stream) -> None: ...


class Device(ABC):
    """``with device:`` makes it the thread's current one, which allocating needs."""

    kind: ClassVar[str]
    dlpack_types: ClassVar[tuple[int, ...]] = ()
    """DLPack's numbers for the memory that its kernels can read. The first is for its own."""
    dlpack_default_stream: ClassVar[int] = 0

    has_graphs = True

    def __init__(self, ordinal: int, name: str) -> None:
        self.ordinal, self.name = ordinal, name

    def __str__(self) -> str:
        return f"GPU {self.ordinal} ({self.name})"

    @abstractmethod
    def __enter__(self) -> None: ...

    @abstractmethod
    def __exit__(self, *exception: object) -> None: ...

    @abstractmethod
    def why_not_runnable(self, target: GpuTarget) -> str | None: ...

    @abstractmethod
    def best_target(self) -> GpuTarget: ...

    @abstractmethod
    def enable_access_to(self, peer: Device) -> bool:
        """Whether copies from ``peer`` now go directly, and not through the host."""

    @abstractmethod
    def allocate(self, owner: object, size: int) -> int:
        """An address. Raises ``MemoryError``, with what is known of the memory that is left."""

    @abstractmethod
    def allocate_pinned(self, owner: object, size: int) -> int: ...

    @abstractmethod
    def load(self, code: GpuCode, target: GpuTarget) -> Function: ...

    @abstractmethod
    def new_stream(self, *, is_default: bool) -> Stream: ...

    @abstractmethod
    def new_event(self, *, is_timed: bool = False) -> Event: ...

    @abstractmethod
    def new_graph(self) -> DeviceGraph: ...

    @abstractmethod
    def seconds_between(self, start: Event, end: Event) -> float: ...

    @abstractmethod
    def synchronize(self) -> None:
        """Waits for all its streams."""

    def release_with(self, owner: object, release: Callable[[Any], Any], handle: Any) -> None:
        # At exit the driver releases everything, and may already have shut down.
        weakref.finalize(owner, self._release, release, handle).atexit = False

    def _release(self, release: Callable[[Any], Any], handle: Any) -> None:
        with suppress(DriverError), self:  # A failed context has been reported where it failed.
            release(handle)


def visible_devices(kind: str) -> list[Device]:
    """Only now is that kind's runtime imported."""
    return import_module(f".{kind}.device", __package__).visible_devices()


def first_devices(count: int, kind: str = "cuda") -> list[Device]:
    if len(devices := visible_devices(kind)) < count:
        raise DeviceError(
            f"the model needs {count} GPUs, and this process sees {len(devices)}: lower "
            f"num_non_cpu, or check {'HIP' if kind == 'rocm' else 'CUDA'}_VISIBLE_DEVICES"
        )
    return devices[:count]


def usable_devices(target: GpuTarget, count: int) -> list[Device]:
    devices = first_devices(count, target.device)
    for device in devices:
        if reason := device.why_not_runnable(target):
            raise DeviceError(reason)
    return devices


class DeviceMemory:
    def __init__(self, device: Device, size: int, purpose: str) -> None:
        self.device, self.size, self.address = device, size, 0
        if not size:
            return
        try:
            with device:
                self.address = device.allocate(self, size)
        except MemoryError as shortage:
            raise DeviceError(
                f"{device} is out of memory: {purpose} would take {size:,} bytes, and {shortage}. "
                "Free what else uses it, give smaller inputs, or split the model over several "
                "GPUs with num_non_cpu"
            ) from None


class PinnedMemory:
    """Host memory that a GPU copies to and from at full speed, without holding up the host."""

    def __init__(self, device: Device, size: int) -> None:
        self.size, self.address = size, 0
        if size:
            with device:
                self.address = device.allocate_pinned(self, size)

    def array(self, shape: tuple[int, ...], dtype: np.dtype[Any], offset: int) -> np.ndarray:
        return array_at(self.address + offset, shape, dtype, owner=self)
