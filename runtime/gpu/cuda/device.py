"""NVIDIA's GPUs, through the driver API."""

from __future__ import annotations

from functools import cache, cached_property
from typing import Any

from ....core.targets.gpu import GpuTarget, targets_for
from ...gpu_kernel import GpuCode
from ...system import dlpack
from ..device import Copy, Device, DeviceGraph, DriverError, Event, Function, KernelCall, Stream
from ..driver_device import DriverStream, StreamCalls
from .driver import Driver, driver


def visible_devices() -> list[CudaDevice]:
    cuda = driver()
    return [_device(cuda, ordinal) for ordinal in range(cuda.cuDeviceGetCount())]


class CudaDevice(Device):
    """It uses the GPU's primary context, as PyTorch does."""

    kind = "cuda"
    dlpack_types = (dlpack.CUDA, dlpack.CUDA_MANAGED)
    dlpack_default_stream = dlpack.LEGACY_DEFAULT_STREAM

    def __init__(self, cuda: Driver, ordinal: int) -> None:
        self.cuda, self.handle = cuda, cuda.cuDeviceGet(ordinal)
        name = cuda.cuDeviceGetName(256, self.handle).partition(b"\0")[0].decode()
        super().__init__(ordinal, name)

    @cached_property
    def context(self) -> Any:
        return self.cuda.cuDevicePrimaryCtxRetain(self.handle)

    def __enter__(self) -> None:
        self.cuda.cuCtxPushCurrent(self.context)

    def __exit__(self, *exception: object) -> None:
        self.cuda.cuCtxPopCurrent()

    @property
    def capability(self) -> tuple[int, int]:
        def part(name: str) -> int:
            key = getattr(keys, f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{name}")
            return self.cuda.cuDeviceGetAttribute(key, self.handle)

        keys = self.cuda.api.CUdevice_attribute
        return part("MAJOR"), part("MINOR")

    def why_not_runnable(self, target: GpuTarget) -> str | None:
        if self.capability >= target.capability:
            return None
        has = "{} has compute capability {}.{}".format(self, *self.capability)
        if self.capability < (oldest := targets_for(self.kind)[0]).capability:
            return f"{has}, which is too old: Lamina needs {oldest.arch} or later. Use device='cpu'"
        return (
            f"the model was compiled for {target.arch}, and {has}: compile it here, or with "
            f"march='{self.best_target().arch}'"
        )

    def best_target(self) -> GpuTarget:
        """The newest that it can run, or else the oldest."""
        targets, capability = targets_for(self.kind), self.capability
        runnable = [target for target in targets if target.capability <= capability]
        return runnable[-1] if runnable else targets[0]

    def enable_access_to(self, peer: Device) -> bool:
        assert isinstance(peer, CudaDevice)
        if not self.cuda.cuDeviceCanAccessPeer(self.handle, peer.handle):
            return False
        try:
            with self:
                self.cuda.cuCtxEnablePeerAccess(peer.context, 0)
        except DriverError as error:
            return error.status == "CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED"
        return True

    def allocate(self, owner: object, size: int) -> int:
        try:
            address = int(self.cuda.cuMemAlloc(size))
        except DriverError as error:
            if error.status != "CUDA_ERROR_OUT_OF_MEMORY":
                raise
            raise MemoryError("{:,} of {:,} are free".format(*self.cuda.cuMemGetInfo())) from None
        self.release_with(owner, self.cuda.cuMemFree, address)
        return address

    def allocate_pinned(self, owner: object, size: int) -> int:
        address = int(self.cuda.cuMemHostAlloc(size, self.cuda.api.CU_MEMHOSTALLOC_PORTABLE))
        self.release_with(owner, self.cuda.cuMemFreeHost, address)
        return address

    def load(self, code: GpuCode, target: GpuTarget) -> Function:
        # A cubin suits one major version. A later GPU's driver compiles the PTX, if new enough.
        cuda, is_native = self.cuda, self.capability[0] == target.capability[0]
        image = code.cubin if is_native else code.ptx.encode() + b"\0"
        function = Function(code.kernel, None)
        with self:
            try:
                module = cuda.cuModuleLoadData(image)
            except DriverError as error:
                advice = "Compile the model on this machine, without march"
                raise DriverError(f"{error}. {advice}", error.status) from None
            self.release_with(function, cuda.cuModuleUnload, module)
            if cuda.simulator:
                cuda.simulator.attach_source(int(module), code)
            function.handle = cuda.cuModuleGetFunction(module, code.kernel.name.encode())
            if code.kernel.shared_bytes:
                # Without asking, a block gets 48 KiB for its static and dynamic memory together.
                attributes = cuda.api.CUfunction_attribute
                limit = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                cuda.cuFuncSetAttribute(function.handle, limit, code.kernel.shared_bytes)
        return function

    def new_stream(self, *, is_default: bool) -> Stream:
        api, calls = self.cuda.api, _stream_calls(self.cuda)
        if is_default:
            return DriverStream(self, calls, api.CUstream(api.CU_STREAM_LEGACY), is_default=True)
        with self:
            handle = self.cuda.cuStreamCreate(api.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        stream = DriverStream(self, calls, handle, is_default=False)
        self.release_with(stream, self.cuda.cuStreamDestroy, handle)
        return stream

    def new_event(self, *, is_timed: bool = False) -> Event:
        flags = self.cuda.api.CUevent_flags
        kind = flags.CU_EVENT_DEFAULT if is_timed else flags.CU_EVENT_DISABLE_TIMING
        with self:
            event = Event(self.cuda.cuEventCreate(kind.value))
        self.release_with(event, self.cuda.cuEventDestroy, event.handle)
        return event

    def new_graph(self) -> DeviceGraph:
        return CudaGraph(self)

    def seconds_between(self, start: Event, end: Event) -> float:
        return self.cuda.cuEventElapsedTime(start.handle, end.handle) / 1e3

    def synchronize(self) -> None:
        self.cuda.cuCtxSynchronize()


_device = cache(CudaDevice)


def _context_of(device: Device) -> Any:
    assert isinstance(device, CudaDevice)
    return device.context


def _stream_calls(cuda: Driver) -> StreamCalls:
    return StreamCalls(
        launch=cuda.cuLaunchKernel,
        upload=cuda.cuMemcpyHtoDAsync,
        download=cuda.cuMemcpyDtoHAsync,
        copy=cuda.cuMemcpyDtoDAsync,
        copy_from_peer=cuda.cuMemcpyPeerAsync,
        fill=cuda.cuMemsetD8Async,
        record=cuda.cuEventRecord,
        wait=cuda.cuStreamWaitEvent,
        synchronize=cuda.cuStreamSynchronize,
        peer=_context_of,
    )


class CudaGraph(DeviceGraph):
    def __init__(self, device: CudaDevice) -> None:
        self._device, self._cuda = device, device.cuda
        self._graph = self._cuda.cuGraphCreate(0)
        device.release_with(self, self._cuda.cuGraphDestroy, self._graph)

    def add(self, work: KernelCall | Copy, device: Device, after: list[Any]) -> Any:
        add = getattr(self._cuda, f"cuGraphAdd{_node_kind(work)}Node")
        return add(self._graph, after, len(after), *self._parameters(work, device))

    def instantiate(self) -> None:
        self._executable = self._cuda.cuGraphInstantiate(self._graph, 0)
        self._device.release_with(self, self._cuda.cuGraphExecDestroy, self._executable)

    def update(self, node: Any, work: KernelCall | Copy, device: Device) -> None:
        update = getattr(self._cuda, f"cuGraphExec{_node_kind(work)}NodeSetParams")
        update(self._executable, node, *self._parameters(work, device))

    def launch(self, stream: Stream) -> None:
        self._cuda.cuGraphLaunch(self._executable, stream.handle)

    def _parameters(self, work: KernelCall | Copy, device: Device) -> tuple[Any, ...]:
        api = self._cuda.api
        if isinstance(work, KernelCall):
            node = api.CUDA_KERNEL_NODE_PARAMS()
            node.func, node.kernelParams = work.function.handle, work.arguments.address
            node.gridDimX, node.gridDimY, node.gridDimZ = work.grid
            node.blockDimX, node.blockDimY, node.blockDimZ = work.function.kernel.block
            node.sharedMemBytes = work.function.kernel.shared_bytes
            return (node,)
        copy = api.CUDA_MEMCPY3D()
        copy.srcMemoryType = copy.dstMemoryType = api.CUmemorytype.CU_MEMORYTYPE_DEVICE
        copy.srcDevice, copy.dstDevice = work.source, work.destination
        copy.WidthInBytes, copy.Height, copy.Depth = work.size, 1, 1
        return copy, _context_of(device)


def _node_kind(work: KernelCall | Copy) -> str:
    return "Kernel" if isinstance(work, KernelCall) else "Memcpy"
