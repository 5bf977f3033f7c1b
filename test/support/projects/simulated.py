"""Runs a CUDA project on the simulator: its own host code, and its own kernels' source.

NVIDIA's runtime library cannot sit on the simulated driver, so this file takes its place.
"""

import ctypes
import re
from contextlib import contextmanager
from ctypes import CFUNCTYPE, Structure, c_int, c_uint, c_uint64, c_void_p
from pathlib import Path

import numpy as np
from lamina.runtime.gpu.simulator.entry_points import EntryPoints
from lamina.runtime.gpu.simulator.native_kernel import Geometry
from lamina.runtime.gpu.simulator.work import Copy, Function, KernelLaunch, Module
from lamina.runtime.gpu_kernel import GpuCode, GpuKernel

from .building import build
from .library import Library

HEADER = Path(__file__).with_name("cuda_runtime_api.h")
TO_DEVICE, TO_HOST, ON_DEVICE, EITHER = range(1, 5)


class Dim(Structure):
    _fields_ = tuple((axis, c_uint) for axis in "xyz")

    def sizes(self):
        return self.x, self.y, self.z


class KernelNode(Structure):
    _fields_ = (
        *(("function", c_uint64), ("grid", Dim), ("block", Dim)),
        *(("shared_bytes", c_uint), ("parameters", c_uint64)),
    )


def ctype(parameter):
    narrow = parameter in ("int", "unsigned", "cudaError_t", "enum cudaMemcpyKind")
    return Dim if parameter == "dim3" else c_int if narrow else c_uint64


class Runtime:
    """A function that is not here is the driver's of the same name."""

    def __init__(self, gpu, sources):
        self.sim, self.sources = gpu.simulator, sources
        self.driver = EntryPoints(self.sim, gpu.bindings)
        self.contexts = [self.sim.new_handle(each) for each in self.sim.gpus]
        self.ordinal, self.functions, self.callbacks = 0, {}, []
        self.message = ctypes.create_string_buffer(2000)

    def attach(self, native):
        for name, listed in re.findall(r"\(\*(cuda\w+)\)\(([^)]*)\)", HEADER.read_text()):
            kinds = [ctype(word.strip()) for word in listed.split(",") if word != "void"]
            self.callbacks.append(CFUNCTYPE(c_uint64, *kinds)(self.guarded(name)))
            c_void_p.in_dll(native, name).value = ctypes.cast(self.callbacks[-1], c_void_p).value

    def guarded(self, name):
        function = getattr(self, name, None) or getattr(self.driver, name.replace("cuda", "cu"))

        def call(*arguments):
            self.sim.contexts.append(self.contexts[self.ordinal])
            try:
                return function(*arguments) or 0
            except Exception as error:
                self.message.value = repr(error).encode()[:1999]
                return 1
            finally:
                self.sim.contexts.pop()

        return call

    @contextmanager
    def holding(self, arrays):
        gpu, memory = self.sim.gpus[0], self.sim.memory
        addresses = [x if x is None else memory.allocate(gpu, x.nbytes + 1) for x in arrays]
        for address, array in zip(addresses, arrays, strict=True):
            if address:
                ctypes.memmove(address, array.ctypes.data, array.nbytes)
        try:
            yield addresses
        finally:
            for address in filter(None, addresses):
                memory.free(address, is_pinned=False)

    def read(self, address, shape, dtype):
        array = np.empty(shape, dtype)
        copy = self.guarded("cudaMemcpy")
        assert not array.size or not copy(array.ctypes.data, address, array.nbytes, TO_HOST)
        return array

    def function(self, address):
        name, gpu = ctypes.string_at(address).decode(), self.sim.current
        if (name, self.ordinal) not in self.functions:
            module = Module(gpu)
            module.code = GpuCode(GpuKernel(self.sources[name], name, (), ()), b"", "")
            self.functions[name, self.ordinal] = Function(module, name)
        return self.functions[name, self.ordinal]

    def copy(self, to, source, size, kind):
        gpu, find = self.sim.current, self.sim.memory.find
        writes = find(to) if kind == EITHER else kind != TO_HOST
        reads = find(source) if kind == EITHER else kind != TO_DEVICE
        return Copy(gpu, (gpu if writes else None, to), (gpu if reads else None, source), size)

    def cudaGetErrorString(self, status):
        return ctypes.addressof(self.message)

    def cudaGetLastError(self):
        pass

    def cudaGetDeviceCount(self, result):
        self.driver.cuDeviceGetCount(result)

    def cudaGetDevice(self, result):
        c_int.from_address(result).value = self.ordinal

    def cudaSetDevice(self, ordinal):
        self.ordinal = self.sim.gpu(ordinal).ordinal

    def cudaDeviceEnablePeerAccess(self, peer, flags):
        self.driver.cuCtxEnablePeerAccess(self.contexts[peer], flags)

    def cudaMalloc(self, result, size):
        self.driver.cuMemAlloc(result, size)

    def cudaFree(self, address):
        self.driver.cuMemFree(address)

    def cudaMemcpy(self, *copy):
        self.cudaMemcpyAsync(*copy, 0)
        self.driver.cuStreamSynchronize(0)

    def cudaMemcpyAsync(self, to, source, size, kind, stream):
        self.sim.enqueue(self.copy(to, source, size, kind), stream)

    def cudaMemcpyPeerAsync(self, to, gpu, source, peer, size, stream):
        here, there = self.contexts[gpu], self.contexts[peer]
        self.driver.cuMemcpyPeerAsync(to, here, source, there, size, stream)

    def cudaMemsetAsync(self, *arguments):
        self.driver.cuMemsetD8Async(*arguments)

    def cudaFuncSetAttribute(self, function, attribute, size):
        self.function(function).max_shared_bytes = size

    def cudaLaunchKernel(self, function, grid, block, parameters, shared_bytes, stream):
        geometry = Geometry(grid.sizes(), block.sizes(), shared_bytes)
        self.sim.enqueue(KernelLaunch(self.function(function), geometry, parameters), stream)

    def cudaStreamCreateWithFlags(self, *arguments):
        self.driver.cuStreamCreate(*arguments)

    def cudaEventCreate(self, result):
        self.driver.cuEventCreate(result, 0)

    def cudaEventCreateWithFlags(self, *arguments):
        self.driver.cuEventCreate(*arguments)

    def cudaGraphAddKernelNode(self, result, graph, after, count, parameters):
        node = KernelNode.from_address(parameters)
        geometry = Geometry(node.grid.sizes(), node.block.sizes(), node.shared_bytes)
        launch = KernelLaunch(self.function(node.function), geometry, node.parameters)
        c_uint64.from_address(result).value = self.driver._add_node(graph, after, count, launch)

    def cudaGraphAddMemcpyNode1D(self, result, graph, after, count, *copy):
        node = self.driver._add_node(graph, after, count, self.copy(*copy))
        c_uint64.from_address(result).value = node


def simulated(folder, gpu):
    """A kernel's address is its name."""
    texts = [path.read_text() for path in folder.rglob("*.cu")]
    sources = {name: text for text in texts for name in re.findall(r"\*(\w+)_address\(", text)}
    addresses = (f'const void *{name}_address(void) {{ return "{name}"; }}\n' for name in sources)
    (folder / "addresses.c").write_text("".join(addresses))
    runtime = Runtime(gpu, sources)
    library = Library(build(folder, f"-I{HEADER.parent}"), runtime)
    runtime.attach(library.native)
    return library
