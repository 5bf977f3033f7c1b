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
from ..device import WITHOUT_A_GPU, Copy, Device, DeviceGraph, DriverError, Function, KernelCall
from ..driver_device import DriverDevice, DriverGraph
from .bindings import CONSTANTS, KernelNodeParameters
from .hiprtc import compile_hip, has_hiprtc
from .library import Hip, hip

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


class HipDevice(DriverDevice):
    kind = "rocm"
    dlpack_types = (dlpack.ROCM,)
    out_of_memory, already_peers = "hipErrorOutOfMemory", "hipErrorPeerAccessAlreadyEnabled"
    default_stream = 0

    def __init__(self, api: Hip, ordinal: int) -> None:
        properties = create_string_buffer(_PROPERTIES_BYTES)
        api.hipGetDeviceProperties(addressof(properties), ordinal)
        super().__init__(api, ordinal, properties.value.decode(errors="replace"), ordinal)
        # The name comes first in every release. The architecture's place differs between them.
        if not (arch := re.search(rb"gfx[0-9a-f]{3,4}", properties.raw)):
            raise DeviceError(f"{self} is not an AMD GPU: HIP gives it no gfx architecture")
        self.arch = arch[0].decode()
        self.has_graphs = api.hipRuntimeGetVersion() >= _FIRST_WITH_GRAPHS
        self._thread = threading.local()

    def __enter__(self) -> None:
        previous = self.api.hipGetDevice()
        self.api.hipSetDevice(self.ordinal)
        vars(self._thread).setdefault("previous", []).append(previous)

    def __exit__(self, *exception: object) -> None:
        self.api.hipSetDevice(self._thread.previous.pop())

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

    def load(self, code: GpuCode, target: GpuTarget) -> Function:
        kernel, simulator = code.kernel, self.api.simulator
        is_compiled = not simulator or has_hiprtc()  # The simulator can do with the source alone.
        image = create_string_buffer(compile_hip(kernel.source, self.arch) if is_compiled else b"")
        function, name = Function(kernel, None), create_string_buffer(kernel.name.encode())
        with self:
            module = self.api.hipModuleLoadData(addressof(image))
            self.release_with(function, self.api.hipModuleUnload, module)
            if simulator:
                simulator.attach_source(module, code)
            function.handle = self.api.hipModuleGetFunction(module, addressof(name))
        return function

    def new_graph(self) -> DeviceGraph:
        return HipGraph(self)


_device = cache(HipDevice)


class HipGraph(DriverGraph):
    instantiation = (0, 0, 0)

    def add(self, work: KernelCall | Copy, device: Device, after: list[Any]) -> Any:
        earlier = (c_size_t * len(after))(*after)
        place = self._graph, addressof(earlier) if after else 0, len(after)
        if isinstance(work, Copy):
            return self._api.hipGraphAddMemcpyNode1D(*place, *_copy_parameters(work))
        parameters = _kernel_parameters(work)
        return self._api.hipGraphAddKernelNode(*place, addressof(parameters))

    def update(self, node: Any, work: KernelCall | Copy, device: Device) -> None:
        place = self._executable, node
        if isinstance(work, Copy):
            self._api.hipGraphExecMemcpyNodeSetParams1D(*place, *_copy_parameters(work))
        else:
            parameters = _kernel_parameters(work)
            self._api.hipGraphExecKernelNodeSetParams(*place, addressof(parameters))


def _copy_parameters(copy: Copy) -> tuple[int, ...]:
    return copy.destination, copy.source, copy.size, CONSTANTS["hipMemcpyDeviceToDevice"]


def _kernel_parameters(call: KernelCall) -> KernelNodeParameters:
    return KernelNodeParameters(
        func=call.function.handle,
        gridDim=tuple(call.grid),
        blockDim=call.function.kernel.block,
        kernelParams=call.arguments.address,
        sharedMemBytes=call.shared_bytes,
    )
