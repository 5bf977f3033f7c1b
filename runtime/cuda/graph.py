"""Runs a batch as one CUDA graph.

The graph is built node by node. Capturing streams would make a ``cudaDeviceSynchronize`` on any
other thread of the process fail meanwhile.
"""

from __future__ import annotations

from typing import Any

from ...errors import DeviceError
from ..gpu.binding import Binding
from ..gpu.device import Stream
from ..gpu.schedule import Batch, Lane, Task
from ..program import Region
from .driver import CudaError


class Graph:
    def __init__(self, batch: Batch, binding: Binding) -> None:
        device = binding.device(0)
        self._binding, self._cuda = binding, device.cuda
        self._arguments: Any = None  # Keeps a node's arguments alive until the driver has them.
        self._graph = self._cuda.cuGraphCreate(0)
        device.release_with(self, "cuGraphDestroy", self._graph)
        nodes: list[Any] = []
        last: dict[Lane, int] = {}
        for number, task in enumerate(batch):
            earlier = [*task.after, *([last[task.lane]] if task.lane in last else [])]
            nodes.append(self._add(task, [nodes[n] for n in earlier]))
            last[task.lane] = number
        self._executable = self._cuda.cuGraphInstantiate(self._graph, 0)
        device.release_with(self, "cuGraphExecDestroy", self._executable)
        self._bases = dict(binding.bases[0])
        self._on_arguments = [
            (task, node, regions)
            for task, node in zip(batch, nodes, strict=True)
            if (regions := _argument_regions(task))
        ]

    def launch(self, stream: Stream) -> None:
        if (bases := self._binding.bases[0]) != self._bases:
            moved = {region for region, base in bases.items() if base != self._bases.get(region)}
            for task, node, regions in self._on_arguments:
                if not moved.isdisjoint(regions):
                    self._update(task, node)
            self._bases = dict(bases)
        self._cuda.cuGraphLaunch(self._executable, stream.handle)

    def _add(self, task: Task, earlier: list[Any]) -> Any:
        add = self._cuda.cuGraphAddKernelNode if task.grid else self._cuda.cuGraphAddMemcpyNode
        try:
            with self._binding.device(task.lane.device):
                return add(self._graph, earlier, len(earlier), *self._parameters(task))
        except CudaError as error:
            raise DeviceError(f"{task.launch.origin}: {error}" if task.launch else error) from None

    def _update(self, task: Task, node: Any) -> None:
        kind = "Kernel" if task.grid else "Memcpy"
        update = getattr(self._cuda, f"cuGraphExec{kind}NodeSetParams")
        with self._binding.device(task.lane.device):
            update(self._executable, node, *self._parameters(task))

    def _parameters(self, task: Task) -> tuple[Any, ...]:
        api = self._cuda.api
        if task.grid:
            function, self._arguments = self._binding.kernel(task)
            node = api.CUDA_KERNEL_NODE_PARAMS()
            node.func, node.kernelParams = function.handle, self._arguments.address
            node.gridDimX, node.gridDimY, node.gridDimZ = task.grid
            node.blockDimX, node.blockDimY, node.blockDimZ = function.kernel.block
            node.sharedMemBytes = function.kernel.shared_bytes
            return (node,)
        copy = api.CUDA_MEMCPY3D()
        copy.srcMemoryType = copy.dstMemoryType = api.CUmemorytype.CU_MEMORYTYPE_DEVICE
        copy.srcDevice, copy.dstDevice = map(self._binding.address, task.buffers)
        copy.WidthInBytes, copy.Height, copy.Depth = task.buffers[0].size, 1, 1
        return copy, self._binding.device(task.lane.device).context


def _argument_regions(task: Task) -> set[int]:
    """The first GPU's inputs and outputs, which may be the caller's own memory."""
    return {s.region for s in task.buffers if s.device == 0 and s.region >= Region.FIRST_ARGUMENT}
