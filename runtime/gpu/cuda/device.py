"""NVIDIA's GPUs, through the driver API."""

from __future__ import annotations

from functools import cache, cached_property
from typing import Any, cast

from ....core.targets.gpu import GpuTarget, targets_for
from ...gpu_kernel import GpuCode
from ...system import dlpack
from ..device import Copy, Device, DeviceGraph, DriverError, Function, KernelCall
from ..driver_device import DriverDevice, DriverGraph
from .driver import Driver, driver


def visible_devices() -> list[CudaDevice]:
    cuda = driver()
    return [_device(cuda, ordinal) for ordinal in range(cuda.cuDeviceGetCount())]


class CudaDevice(DriverDevice):
    """It uses the GPU's primary context, as PyTorch does."""

    kind = "cuda"
    dlpack_types = (dlpack.CUDA, dlpack.CUDA_MANAGED)
    dlpack_default_stream = dlpack.LEGACY_DEFAULT_STREAM
    out_of_memory = "CUDA_ERROR_OUT_OF_MEMORY"
    already_peers = "CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED"
    default_stream = 1  # CU_STREAM_LEGACY

    def __init__(self, cuda: Driver, ordinal: int) -> None:
        name = cuda.cuDeviceGetName(256, handle := cuda.cuDeviceGet(ordinal))
        super().__init__(cuda, ordinal, name.partition(b"\0")[0].decode(), handle)

    @cached_property
    def context(self) -> Any:
        return self.api.cuDevicePrimaryCtxRetain(self.handle)

    def __enter__(self) -> None:
        self.api.cuCtxPushCurrent(self.context)

    def __exit__(self, *exception: object) -> None:
        self.api.cuCtxPopCurrent()

    @property
    def capability(self) -> tuple[int, int]:
        def part(name: str) -> int:
            key = getattr(keys, f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{name}")
            return self.api.cuDeviceGetAttribute(key, self.handle)

        keys = self.api.bindings.CUdevice_attribute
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

    def load(self, code: GpuCode, target: GpuTarget) -> Function:
        # A cubin suits one major version. A later GPU's driver compiles the PTX, if new enough.
        cuda, is_native = self.api, self.capability[0] == target.capability[0]
        image = code.cubin if is_native else code.ptx.encode() + b"\0"
        function, own = Function(code.kernel, None), self.best_target()
        if (shared_bytes := code.kernel.most_shared_bytes(own)) > own.shared_bytes:
            raise DriverError(
                f"a block needs {shared_bytes} bytes of shared memory, and {own.arch} allows "
                f"{own.shared_bytes}. Compile the model with march='{own.arch}'"
            )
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
                attributes = cuda.bindings.CUfunction_attribute
                limit = attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                cuda.cuFuncSetAttribute(function.handle, limit, shared_bytes)
        return function

    def new_graph(self) -> DeviceGraph:
        return CudaGraph(self)


_device = cache(CudaDevice)


class CudaGraph(DriverGraph):
    instantiation = (0,)

    def add(self, work: KernelCall | Copy, device: Device, after: list[Any]) -> Any:
        add = getattr(self._api, f"cuGraphAdd{_node_kind(work)}Node")
        return add(self._graph, after, len(after), *self._parameters(work, device))

    def update(self, node: Any, work: KernelCall | Copy, device: Device) -> None:
        update = getattr(self._api, f"cuGraphExec{_node_kind(work)}NodeSetParams")
        update(self._executable, node, *self._parameters(work, device))

    def _parameters(self, work: KernelCall | Copy, device: Device) -> tuple[Any, ...]:
        api = self._api.bindings
        if isinstance(work, KernelCall):
            node = api.CUDA_KERNEL_NODE_PARAMS()
            node.func, node.kernelParams = work.function.handle, work.arguments.address
            node.gridDimX, node.gridDimY, node.gridDimZ = work.grid
            node.blockDimX, node.blockDimY, node.blockDimZ = work.function.kernel.block
            node.sharedMemBytes = work.shared_bytes
            return (node,)
        copy = api.CUDA_MEMCPY3D()
        copy.srcMemoryType = copy.dstMemoryType = api.CUmemorytype.CU_MEMORYTYPE_DEVICE
        copy.srcDevice, copy.dstDevice = work.source, work.destination
        copy.WidthInBytes, copy.Height, copy.Depth = work.size, 1, 1
        return copy, cast(CudaDevice, device).context


def _node_kind(work: KernelCall | Copy) -> str:
    return "Kernel" if isinstance(work, KernelCall) else "Memcpy"
