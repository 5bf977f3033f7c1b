"""AMD's GPUs, through the HIP runtime."""

from __future__ import annotations

import re
import threading
from ctypes import addressof, c_size_t, create_string_buffer
from functools import cache
from typing import Any

from ....core.targets.gpu import GpuTarget, targets_for
from ....errors import DeviceError
from ...gpu_kernel import GpuCode
from ...system import dlpack
from ..device import (
    WITHOUT_A_GPU,
    Copy,
    Device,
    DeviceGraph,
    DriverError,
    Event,
    Function,
    KernelCall,
    Stream,
)
from ..driver_device import DriverStream, StreamCalls
from .hiprtc import compile_hip, has_hiprtc
from .library import CONSTANTS, Hip, KernelNodeParameters, hip

_FIRST_WITH_GRAPHS = 60_000_000
"""ROCm 6. Not every earlier release takes a module's function as a node."""

_PROPERTIES_BYTES = 8192
"""Several times any release's ``hipDeviceProp_t``."""


def visible_devices() -> list[HipDevice]:
    api = hip()
    try:
        count = api.hipGetDeviceCount()
    except DriverError as error:
        raise DeviceError(
            f"ROCm is not available: {error}. Check rocminfo and HIP_VISIBLE_DEVICES. "
            f"{WITHOUT_A_GPU}"
        ) from None
    return [_device(api, ordinal) for ordinal in range(count)]


class HipDevice(Device):
    kind = "rocm"
    dlpack_types = (dlpack.ROCM,)

    def __init__(self, api: Hip, ordinal: int) -> None:
        properties = create_string_buffer(_PROPERTIES_BYTES)
        api.hipGetDeviceProperties(addressof(properties), ordinal)
        super().__init__(ordinal, properties.value.decode(errors="replace"))
        # The name comes first in every release. The architecture's place differs between them.
        if not (arch := re.search(rb"gfx[0-9a-f]{3,4}", properties.raw)):
            raise DeviceError(f"{self} is not an AMD GPU: HIP gives it no gfx architecture")
        self.hip, self.arch = api, arch[0].decode()
        self.has_graphs = api.hipRuntimeGetVersion() >= _FIRST_WITH_GRAPHS
        self._thread = threading.local()

    def __enter__(self) -> None:
        previous = self.hip.hipGetDevice()
        self.hip.hipSetDevice(self.ordinal)
        vars(self._thread).setdefault("previous", []).append(previous)

    def __exit__(self, *exception: object) -> None:
        self.hip.hipSetDevice(self._thread.previous.pop())

    @property
    def wave_width(self) -> int:
        """HIP's warps have 32 threads from gfx10 on."""
        return 64 if len(self.arch) == len("gfx90a") else 32

    def why_not_runnable(self, target: GpuTarget) -> str | None:
        if target.wave_width <= self.wave_width:
            return None
        return (
            f"the model was compiled for {target.arch}, whose warps have {target.wave_width} "
            f"threads, and {self} is a {self.arch}, with {self.wave_width}: compile it here, or "
            f"with march='{self.best_target().arch}'"
        )

    def best_target(self) -> GpuTarget:
        """Its own, or else the newest with warps as wide as its own."""
        alike = [x for x in targets_for(self.kind) if x.wave_width == self.wave_width]
        return next((x for x in alike if x.arch == self.arch), alike[-1])

    def enable_access_to(self, peer: Device) -> bool:
        if not self.hip.hipDeviceCanAccessPeer(self.ordinal, peer.ordinal):
            return False
        try:
            with self:
                self.hip.hipDeviceEnablePeerAccess(peer.ordinal, 0)
        except DriverError as error:
            return error.status == "hipErrorPeerAccessAlreadyEnabled"
        return True

    def allocate(self, owner: object, size: int) -> int:
        try:
            address = self.hip.hipMalloc(size)
        except DriverError as error:
            if error.status != "hipErrorOutOfMemory":
                raise
            raise MemoryError("{:,} of {:,} are free".format(*self.hip.hipMemGetInfo())) from None
        self.release_with(owner, self.hip.hipFree, address)
        return address

    def allocate_pinned(self, owner: object, size: int) -> int:
        address = self.hip.hipHostMalloc(size, CONSTANTS["hipHostMallocPortable"])
        self.release_with(owner, self.hip.hipHostFree, address)
        return address

    def load(self, code: GpuCode, target: GpuTarget) -> Function:
        kernel, simulator = code.kernel, self.hip.simulator
        is_compiled = not simulator or has_hiprtc()  # The simulator can do with the source alone.
        image = create_string_buffer(compile_hip(kernel.source, self.arch) if is_compiled else b"")
        function, name = Function(kernel, None), create_string_buffer(kernel.name.encode())
        with self:
            module = self.hip.hipModuleLoadData(addressof(image))
            self.release_with(function, self.hip.hipModuleUnload, module)
            if simulator:
                simulator.attach_source(module, code)
            function.handle = self.hip.hipModuleGetFunction(module, addressof(name))
        return function

    def new_stream(self, *, is_default: bool) -> Stream:
        calls = _stream_calls(self.hip)
        if is_default:
            return DriverStream(self, calls, 0, is_default=True)
        with self:
            handle = self.hip.hipStreamCreateWithFlags(CONSTANTS["hipStreamNonBlocking"])
        stream = DriverStream(self, calls, handle, is_default=False)
        self.release_with(stream, self.hip.hipStreamDestroy, handle)
        return stream

    def new_event(self, *, is_timed: bool = False) -> Event:
        flags = CONSTANTS["hipEventDefault" if is_timed else "hipEventDisableTiming"]
        with self:
            event = Event(self.hip.hipEventCreateWithFlags(flags))
        self.release_with(event, self.hip.hipEventDestroy, event.handle)
        return event

    def new_graph(self) -> DeviceGraph:
        return HipGraph(self)

    def seconds_between(self, start: Event, end: Event) -> float:
        return self.hip.hipEventElapsedTime(start.handle, end.handle) / 1e3

    def synchronize(self) -> None:
        self.hip.hipDeviceSynchronize()


_device = cache(HipDevice)


def _stream_calls(api: Hip) -> StreamCalls:
    return StreamCalls(
        launch=api.hipModuleLaunchKernel,
        upload=api.hipMemcpyHtoDAsync,
        download=api.hipMemcpyDtoHAsync,
        copy=api.hipMemcpyDtoDAsync,
        copy_from_peer=api.hipMemcpyPeerAsync,
        fill=api.hipMemsetAsync,
        record=api.hipEventRecord,
        wait=api.hipStreamWaitEvent,
        synchronize=api.hipStreamSynchronize,
        peer=lambda device: device.ordinal,
    )


class HipGraph(DeviceGraph):
    def __init__(self, device: HipDevice) -> None:
        self._device, self._hip = device, device.hip
        self._graph = self._hip.hipGraphCreate(0)
        device.release_with(self, self._hip.hipGraphDestroy, self._graph)

    def add(self, work: KernelCall | Copy, device: Device, after: list[Any]) -> Any:
        earlier = (c_size_t * len(after))(*after)
        place = self._graph, addressof(earlier) if after else 0, len(after)
        if isinstance(work, Copy):
            return self._hip.hipGraphAddMemcpyNode1D(*place, *_copy_parameters(work))
        parameters = _kernel_parameters(work)
        return self._hip.hipGraphAddKernelNode(*place, addressof(parameters))

    def instantiate(self) -> None:
        self._executable = self._hip.hipGraphInstantiate(self._graph, 0, 0, 0)
        self._device.release_with(self, self._hip.hipGraphExecDestroy, self._executable)

    def update(self, node: Any, work: KernelCall | Copy, device: Device) -> None:
        place = self._executable, node
        if isinstance(work, Copy):
            self._hip.hipGraphExecMemcpyNodeSetParams1D(*place, *_copy_parameters(work))
        else:
            parameters = _kernel_parameters(work)
            self._hip.hipGraphExecKernelNodeSetParams(*place, addressof(parameters))

    def launch(self, stream: Stream) -> None:
        self._hip.hipGraphLaunch(self._executable, stream.handle)


def _copy_parameters(copy: Copy) -> tuple[int, ...]:
    return copy.destination, copy.source, copy.size, CONSTANTS["hipMemcpyDeviceToDevice"]


def _kernel_parameters(call: KernelCall) -> KernelNodeParameters:
    return KernelNodeParameters(
        func=call.function.handle,
        gridDim=tuple(call.grid),
        blockDim=call.function.kernel.block,
        kernelParams=call.arguments.address,
        sharedMemBytes=call.function.kernel.shared_bytes,
    )
