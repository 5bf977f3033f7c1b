"""The functions of NVIDIA's driver that Lamina calls, with the rules that cuda.h gives them.

A parameter of type ``int`` has 32 bits. A ``Word`` has 64: a pointer, a handle or a size.
"""

from __future__ import annotations

import ctypes
import time
from ctypes import c_float, c_int, c_uint64
from typing import Any, TypeAlias

from .hardware import Gpu, Refusal
from .native_kernel import Geometry
from .ordering import Timeline
from .simulation import Event, ExecutableGraph, Graph, Node, Simulation, Stream
from .work import Copy, Fill, Function, KernelLaunch, Module, Operation, check_image

Word: TypeAlias = int

_NON_BLOCKING, _DISABLE_TIMING = 1, 2  # HIP gives these flags the same values.


def give(address: int, value: Any, kind: Any = c_uint64) -> None:
    kind.from_address(address).value = value


def require(condition: object, message: str, status: str = "INVALID_VALUE") -> None:
    if not condition:
        raise Refusal(status, message)


class EntryPoints:
    def __init__(self, simulation: Simulation, api: Any) -> None:
        self.sim, self.api = simulation, api
        self._contexts = [simulation.new_handle(gpu) for gpu in simulation.gpus]

    # Devices and contexts

    def cuDriverGetVersion(self, result: Word) -> None:
        give(result, self.sim.driver_version, c_int)

    def cuInit(self, flags: int) -> None:
        require(flags == 0, "the flags must be 0")
        require(self.sim.gpus, "no CUDA-capable device is detected", "NO_DEVICE")

    def cuDeviceGetCount(self, result: Word) -> None:
        give(result, len(self.sim.gpus), c_int)

    def cuDeviceGet(self, result: Word, ordinal: int) -> None:
        give(result, self.sim.gpu(ordinal).ordinal, c_int)

    def cuDeviceGetName(self, result: Word, length: int, device: int) -> None:
        name = "simulated sm_{}{}".format(*self.sim.gpu(device).capability).encode()
        (ctypes.c_char * length).from_address(result).value = name[: length - 1]

    def cuDeviceGetAttribute(self, result: Word, attribute: int, device: int) -> None:
        name = self.api.CUdevice_attribute(attribute).name.removeprefix("CU_DEVICE_ATTRIBUTE_")
        major, minor = self.sim.gpu(device).capability
        known = {"COMPUTE_CAPABILITY_MAJOR": major, "COMPUTE_CAPABILITY_MINOR": minor}
        require(name in known, f"the simulator lacks the attribute {name}", "NOT_SUPPORTED")
        give(result, known[name], c_int)

    def cuDeviceCanAccessPeer(self, result: Word, device: int, peer: int) -> None:
        both = self.sim.gpu(device).has_peer_access and self.sim.gpu(peer).has_peer_access
        give(result, both and device != peer, c_int)

    def cuDevicePrimaryCtxRetain(self, result: Word, device: int) -> None:
        give(result, self._contexts[self.sim.gpu(device).ordinal])

    def cuCtxPushCurrent(self, context: Word) -> None:
        self.sim.find(context, Gpu)
        self.sim.contexts.append(context)

    def cuCtxPopCurrent(self, result: Word) -> None:
        require(self.sim.contexts, "the thread has no current context", "INVALID_CONTEXT")
        give(result, self.sim.contexts.pop())

    def cuCtxEnablePeerAccess(self, context: Word, flags: int) -> None:
        gpu, peer = self.sim.current, self.sim.find(context, Gpu)
        require(flags == 0, "the flags must be 0")
        require(peer is not gpu, "a context is not its own peer", "INVALID_CONTEXT")
        require(peer not in gpu.peers, "it has access already", "PEER_ACCESS_ALREADY_ENABLED")
        gpu.peers.add(peer)

    def cuCtxSynchronize(self) -> None:
        gpu = self.sim.current
        gpu.default_stream.synchronize()
        for stream in list(self.sim.objects.values()):
            if isinstance(stream, Stream) and stream.gpu is gpu:
                stream.timeline.synchronize()

    # Memory

    def cuMemGetInfo(self, free: Word, total: Word) -> None:
        gpu = self.sim.current
        give(free, max(gpu.memory_bytes - gpu.used_bytes, 0))
        give(total, gpu.memory_bytes)

    def cuMemAlloc(self, result: Word, size: Word) -> None:
        give(result, self.sim.memory.allocate(self.sim.current, size))

    def cuMemAllocAsync(self, result: Word, size: Word, stream: Word) -> None:
        gpu = self.sim.stream(stream).gpu
        give(result, address := self.sim.memory.allocate(gpu, size))
        self.sim.memory.on_gpu(address, size, gpu, "new memory").is_pooled = True

    def cuMemFree(self, address: Word) -> None:
        self.sim.memory.free(address, is_pinned=False)

    def cuMemHostAlloc(self, result: Word, size: Word, flags: int) -> None:
        require(self.sim.contexts, "the thread has no current context", "INVALID_CONTEXT")
        give(result, self.sim.memory.allocate(None, size))

    def cuMemFreeHost(self, address: Word) -> None:
        self.sim.memory.free(address, is_pinned=True)

    def cuMemcpyHtoDAsync(self, to: Word, source: Word, size: Word, stream: Word) -> None:
        gpu = self.sim.current
        self.sim.enqueue(Copy(gpu, (gpu, to), (None, source), size), stream)

    def cuMemcpyDtoHAsync(self, to: Word, source: Word, size: Word, stream: Word) -> None:
        gpu = self.sim.current
        self.sim.enqueue(Copy(gpu, (None, to), (gpu, source), size), stream)

    def cuMemcpyDtoDAsync(self, to: Word, source: Word, size: Word, stream: Word) -> None:
        gpu = self.sim.current
        self.sim.enqueue(Copy(gpu, (gpu, to), (gpu, source), size), stream)

    def cuMemcpyPeerAsync(
        self, to: Word, to_context: Word, source: Word, context: Word, size: Word, stream: Word
    ) -> None:
        sides = (self.sim.find(to_context, Gpu), to), (self.sim.find(context, Gpu), source)
        self.sim.enqueue(Copy(self.sim.current, *sides, size), stream)

    def cuMemsetD8Async(self, address: Word, byte: int, size: Word, stream: Word) -> None:
        self.sim.enqueue(Fill(self.sim.current, address, byte & 0xFF, size), stream)

    # Kernels

    def cuModuleLoadData(self, result: Word, image: Word) -> None:
        check_image(image, self.sim.current)
        give(result, self.sim.new_handle(Module(self.sim.current)))

    def cuModuleUnload(self, handle: Word) -> None:
        for function in self.sim.find(handle, Module).functions:
            self.sim.destroy(function, Function)
        self.sim.destroy(handle, Module)

    def cuModuleGetFunction(self, result: Word, handle: Word, name: Word) -> None:
        module = self.sim.find(handle, Module)
        function = Function(module, ctypes.string_at(name).decode())
        module.functions.append(self.sim.new_handle(function))
        give(result, module.functions[-1])

    def cuFuncSetAttribute(self, handle: Word, attribute: int, value: int) -> None:
        function, name = self.sim.find(handle, Function), self.api.CUfunction_attribute(attribute)
        is_known = name.name == "CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES"
        require(is_known, f"the simulator lacks the attribute {name.name}", "NOT_SUPPORTED")
        limit = function.gpu.target.shared_bytes
        require(value <= limit, f"a block cannot have {value} bytes of shared memory, only {limit}")
        function.max_shared_bytes = value

    def cuLaunchKernel(
        self,
        function: Word,
        grid_x: int,
        grid_y: int,
        grid_z: int,
        block_x: int,
        block_y: int,
        block_z: int,
        shared_bytes: int,
        stream: Word,
        parameters: Word,
        extra: Word,
    ) -> None:
        require(parameters and not extra, "the simulator takes only kernelParams")
        geometry = Geometry((grid_x, grid_y, grid_z), (block_x, block_y, block_z), shared_bytes)
        launch = KernelLaunch(self.sim.find(function, Function), geometry, parameters)
        self.sim.enqueue(launch, stream)

    # Streams and events

    def cuStreamCreate(self, result: Word, flags: int) -> None:
        is_independent = flags == _NON_BLOCKING
        require(is_independent, "the simulator has only non-blocking streams", "NOT_SUPPORTED")
        stream = Stream(self.sim.current, Timeline(""))
        give(result, handle := self.sim.new_handle(stream))
        stream.timeline.name = f"stream {handle:#x}"

    def cuStreamDestroy(self, stream: Word) -> None:
        self.sim.destroy(stream, Stream)

    def cuStreamSynchronize(self, stream: Word) -> None:
        self.sim.stream(stream).timeline.synchronize()

    def cuStreamWaitEvent(self, stream: Word, event: Word, flags: int) -> None:
        self.sim.stream(stream).timeline.follow(self.sim.find(event, Event).clock)

    def cuEventCreate(self, result: Word, flags: int) -> None:
        is_timed = not flags & _DISABLE_TIMING
        give(result, self.sim.new_handle(Event(self.sim.current, is_timed)))

    def cuEventDestroy(self, event: Word) -> None:
        self.sim.destroy(event, Event)

    def cuEventRecord(self, handle: Word, stream: Word) -> None:
        event, (gpu, timeline) = self.sim.find(handle, Event), self.sim.stream(stream)
        require(event.gpu is gpu, "the event belongs to another context", "INVALID_HANDLE")
        event.clock, event.seconds = timeline.now(), time.perf_counter() if event.is_timed else None

    def cuEventElapsedTime(self, result: Word, first: Word, second: Word) -> None:
        """The time that simulating took, which says little of a GPU's."""
        start, end = (self.sim.find(event, Event).seconds for event in (first, second))
        if start is None or end is None:
            raise Refusal("INVALID_HANDLE", "both events must be timed and recorded")
        give(result, (end - start) * 1e3, c_float)

    # Graphs

    def cuGraphCreate(self, result: Word, flags: int) -> None:
        require(flags == 0, "the flags must be 0")
        give(result, self.sim.new_handle(Graph()))

    def cuGraphDestroy(self, handle: Word) -> None:
        for node in self.sim.find(handle, Graph).handles:
            self.sim.destroy(node, Node)
        self.sim.destroy(handle, Graph)

    def cuGraphAddKernelNode(
        self, result: Word, graph: Word, after: Word, count: Word, parameters: Word
    ) -> None:
        give(result, self._add_node(graph, after, count, self._kernel_node(parameters)))

    def cuGraphAddMemcpyNode(
        self, result: Word, graph: Word, after: Word, count: Word, parameters: Word, context: Word
    ) -> None:
        give(result, self._add_node(graph, after, count, self._copy_node(parameters, context)))

    def cuGraphInstantiateWithFlags(self, result: Word, graph: Word, flags: Word) -> None:
        give(result, self.sim.new_handle(ExecutableGraph(self.sim.find(graph, Graph))))

    def cuGraphExecDestroy(self, graph: Word) -> None:
        self.sim.destroy(graph, ExecutableGraph)

    def cuGraphExecKernelNodeSetParams(self, graph: Word, node: Word, parameters: Word) -> None:
        self._update_node(graph, node, self._kernel_node(parameters))

    def cuGraphExecMemcpyNodeSetParams(
        self, graph: Word, node: Word, parameters: Word, context: Word
    ) -> None:
        self._update_node(graph, node, self._copy_node(parameters, context))

    def cuGraphLaunch(self, graph: Word, stream: Word) -> None:
        self.sim.launch_graph(self.sim.find(graph, ExecutableGraph), stream)

    def _kernel_node(self, parameters: int) -> KernelLaunch:
        given = self.api.CUDA_KERNEL_NODE_PARAMS(parameters)
        grid = given.gridDimX, given.gridDimY, given.gridDimZ
        block = given.blockDimX, given.blockDimY, given.blockDimZ
        geometry = Geometry(grid, block, given.sharedMemBytes)
        return KernelLaunch(self.sim.find(int(given.func), Function), geometry, given.kernelParams)

    def _copy_node(self, parameters: int, context: int) -> Copy:
        given, gpu = self.api.CUDA_MEMCPY3D(parameters), self.sim.find(context, Gpu)
        on_device = self.api.CUmemorytype.CU_MEMORYTYPE_DEVICE
        is_simple = given.srcMemoryType == given.dstMemoryType == on_device
        require(is_simple and given.Height == given.Depth == 1, "only one row on GPUs is simulated")
        require(given.WidthInBytes, "a node cannot copy 0 bytes")
        sides = (gpu, int(given.dstDevice)), (gpu, int(given.srcDevice))
        found = (self.sim.memory.find(address) for _, address in sides)
        contexts = tuple(x.gpu if x and not x.is_pooled else None for x in found)
        return Copy(gpu, *sides, given.WidthInBytes, contexts)

    def _add_node(self, handle: int, after: int, count: int, operation: Operation) -> int:
        graph = self.sim.find(handle, Graph)
        earlier = list((c_uint64 * count).from_address(after)) if count else []
        require(len(set(earlier)) == count, "a dependency is listed twice")
        graph.nodes.append(Node(operation, [self.sim.find(node, Node) for node in earlier]))
        graph.handles.append(self.sim.new_handle(graph.nodes[-1]))
        return graph.handles[-1]

    def _update_node(self, graph: int, handle: int, new: Operation) -> None:
        operations = self.sim.find(graph, ExecutableGraph).operations
        old = operations.get(node := self.sim.find(handle, Node))
        is_alike = type(old) is type(new) and old is not None and old.gpu is new.gpu
        require(is_alike, "a node must keep its graph, its kind and its context")
        if isinstance(old, Copy) and isinstance(new, Copy):
            is_alike = old.contexts == new.contexts
            require(is_alike, "a copy's memory must stay in the contexts that it was allocated in")
        operations[node] = new
