"""Stands in for ``libamdhip64``: HIP's functions, on the GPUs that the CUDA simulator has."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_char_p, c_int, c_void_p
from functools import partial
from typing import Any

from ....core.targets.gpu import GpuTarget
from ..simulator.callbacks import Callbacks
from ..simulator.entry_points import EntryPoints, give, require
from ..simulator.hardware import Refusal
from ..simulator.native_kernel import Geometry, machine
from ..simulator.simulation import Simulation
from ..simulator.work import Copy, Function, KernelLaunch, Module
from .bindings import CONSTANTS, CUDA_NAMES, SIGNATURES, KernelNodeParameters, Word

_VERSION = 60_400_000

_STATUSES = {
    "CUDA_ERROR_INVALID_VALUE": (1, b"hipErrorInvalidValue"),
    "CUDA_ERROR_OUT_OF_MEMORY": (2, b"hipErrorOutOfMemory"),
    "CUDA_ERROR_INVALID_DEVICE": (101, b"hipErrorInvalidDevice"),
    "CUDA_ERROR_NO_BINARY_FOR_GPU": (209, b"hipErrorNoBinaryForGpu"),
    "CUDA_ERROR_INVALID_HANDLE": (400, b"hipErrorInvalidHandle"),
    "CUDA_ERROR_ILLEGAL_ADDRESS": (700, b"hipErrorIllegalAddress"),
    "CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED": (704, b"hipErrorPeerAccessAlreadyEnabled"),
    "CUDA_ERROR_LAUNCH_FAILED": (719, b"hipErrorLaunchFailure"),
}

_AMD_ELF_MACHINE = 224


class HipEntryPoints(EntryPoints):
    """A thread has a current device where CUDA has a stack of contexts."""

    def hipRuntimeGetVersion(self, result: int) -> None:
        give(result, _VERSION, c_int)

    def hipGetDevice(self, result: int) -> None:
        give(result, self.sim.current.ordinal, c_int)

    def hipSetDevice(self, ordinal: int) -> None:
        self.sim.contexts[:] = [self._context(ordinal)]

    def hipGetDeviceProperties(self, result: int, ordinal: int) -> None:
        name = f"simulated {self.sim.gpu(ordinal).target.arch}\0".encode()
        ctypes.memmove(result, name, len(name))

    def hipDeviceEnablePeerAccess(self, peer: int, flags: int) -> None:
        self.cuCtxEnablePeerAccess(self._context(peer), flags)

    def hipMemcpyPeerAsync(
        self, to: int, to_device: int, source: int, device: int, size: int, stream: int
    ) -> None:
        sides = to, self._context(to_device), source, self._context(device)
        self.cuMemcpyPeerAsync(*sides, size, stream)

    def hipModuleLoadData(self, result: int, image: int) -> None:
        """The image is empty where there is no hiprtc."""
        if ctypes.string_at(image):
            header = ctypes.string_at(image, 20)
            is_for_amd = header.startswith(b"\x7fELF") and header[18] == _AMD_ELF_MACHINE
            require(is_for_amd, "the image is not a code object", "NO_BINARY_FOR_GPU")
        give(result, self.sim.new_handle(Module(self.sim.current)))

    def hipGraphInstantiate(self, result: int, graph: int, *unused_log: int) -> None:
        self.cuGraphInstantiateWithFlags(result, graph, 0)

    def hipGraphAddMemcpyNode1D(
        self, result: int, graph: int, after: int, count: int, *copy: int
    ) -> None:
        give(result, self._add_node(graph, after, count, self._linear_copy(*copy)))

    def hipGraphExecMemcpyNodeSetParams1D(self, graph: int, node: int, *copy: int) -> None:
        self._update_node(graph, node, self._linear_copy(*copy))

    def _context(self, ordinal: int) -> int:
        return self._contexts[self.sim.gpu(ordinal).ordinal]

    def _linear_copy(self, to: int, source: int, size: int, kind: int) -> Copy:
        require(kind == CONSTANTS["hipMemcpyDeviceToDevice"], "only copies on GPUs are simulated")
        require(size, "a node cannot copy 0 bytes")
        gpu = self.sim.current
        return Copy(gpu, (gpu, to), (gpu, source), size)

    def _kernel_node(self, parameters: int) -> KernelLaunch:
        given = KernelNodeParameters.from_address(parameters)
        geometry = Geometry(tuple(given.gridDim), tuple(given.blockDim), given.sharedMemBytes)
        return KernelLaunch(self.sim.find(given.func, Function), geometry, given.kernelParams)


class SimulatedLibrary:
    """Its attributes are C functions, as a ``ctypes.CDLL``'s are."""

    def __init__(self, arch: str) -> None:
        machine()  # Here, a missing compiler is not mistaken for the fault of a kernel.
        self.simulation = Simulation(GpuTarget.named(arch))
        self._entry_points = points = HipEntryPoints(self.simulation, api=None)
        self._callbacks = Callbacks(_status_code)
        for name, (gives, takes) in SIGNATURES.items():
            function = getattr(points, name, None) or getattr(points, CUDA_NAMES[name])
            kinds = [*[Word] * len(gives), *takes]
            setattr(self, name, self._callbacks.make(partial(self._call, function), kinds))
        describing = CFUNCTYPE(c_void_p, c_int)
        self.hipGetErrorName = describing(_status_name)
        self.hipGetErrorString = describing(lambda code: self._callbacks.last_message())

    def _call(self, function: Callable[..., None], *arguments: Any) -> None:
        if not self.simulation.contexts and self.simulation.gpus:
            self._entry_points.hipSetDevice(0)
        function(*arguments)


def _status_code(error: BaseException) -> int:
    status = error.status if isinstance(error, Refusal) else ""
    return _STATUSES.get(status, _STATUSES["CUDA_ERROR_LAUNCH_FAILED"])[0]


def _status_name(code: int) -> int | None:
    return ctypes.cast(c_char_p(dict(_STATUSES.values())[code]), c_void_p).value
