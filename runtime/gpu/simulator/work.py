"""What streams and graphs carry out: kernels, copies and fills."""

from __future__ import annotations

import ctypes
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ....core.index import evaluate, free_names
from ...gpu_kernel import GpuCode
from .hardware import AddressSpace, Allocation, Gpu, Refusal
from .native_kernel import Buffer, Counts, Geometry, NativeKernel
from .ordering import Timeline

_DEFAULT_SHARED_BYTES = 48 << 10


class Module:
    """The image is only checked. What runs is the source, which the runtime attaches."""

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.code: GpuCode | None = None
        self.functions: list[int] = []


def check_image(image: int, gpu: Gpu) -> None:
    """It must be a cubin or PTX that the GPU can run."""
    header = ctypes.string_at(image, 64)
    if header.startswith(b"\x7fELF"):
        # From the ELF ABI's version 8, the flags hold the architecture in their second byte.
        built = divmod(header[48 + (header[8] >= 8)], 10)
        suits = built <= gpu.capability and built[0] == gpu.capability[0]
    elif found := re.search(rb"\.target sm_(\d+)", ctypes.string_at(image)):
        suits = divmod(int(found[1]), 10) <= gpu.capability
    else:
        raise Refusal("INVALID_IMAGE", "the image is neither a cubin nor PTX")
    if not suits:
        raise Refusal("NO_BINARY_FOR_GPU", "the image is for another kind of GPU")


class Function:
    def __init__(self, module: Module, name: str) -> None:
        if module.code is None:
            raise Refusal("NOT_SUPPORTED", "the simulator runs only modules whose source it has")
        self.gpu, self.code = module.gpu, module.code
        must_opt_in = self.gpu.target.device == "cuda"
        self.max_shared_bytes = (
            _DEFAULT_SHARED_BYTES if must_opt_in else self.gpu.target.shared_bytes
        )
        try:
            self.native = NativeKernel(self.code.kernel.source, name)
        except ValueError:
            raise Refusal("NOT_FOUND", f"the module has no function '{name}'") from None

    def buffer_sizes(self, arguments: Sequence[bytes]) -> list[int | None]:
        """Buffers share the arena, so their allocation's bounds would hide most overruns."""
        names = self.code.kernel.extents
        values = (struct.unpack("q", x)[0] for x in arguments[len(arguments) - len(names) :])
        extents = dict(zip(names, values, strict=True))
        sizes = self.code.buffer_bytes
        return [evaluate(n, extents) if free_names(n) <= extents.keys() else None for n in sizes]


class KernelLaunch:
    def __init__(self, function: Function, geometry: Geometry, parameters: int) -> None:
        self.gpu, self._function, self._geometry = function.gpu, function, geometry
        self.name = f"kernel '{function.native.name}'"
        geometry.check(self.gpu.target)
        if geometry.shared_bytes > function.max_shared_bytes:
            raise Refusal(
                "INVALID_VALUE",
                f"{self.name} asks for {geometry.shared_bytes} bytes of shared memory, and has "
                f"opted in to {function.max_shared_bytes}",
            )
        declared = function.native.parameters
        pointers = (ctypes.c_size_t * len(declared)).from_address(parameters)
        self._arguments = [
            ctypes.string_at(pointer, parameter.bytes)
            for pointer, parameter in zip(pointers, declared, strict=True)
        ]

    def run(self, memory: AddressSpace, timeline: Timeline, counts_accesses: bool) -> Counts:
        function = self._function
        sizes = dict(enumerate(function.buffer_sizes(self._arguments)))
        allocations: list[Allocation] = []
        listed: list[Buffer] = []
        for number, parameter in enumerate(function.native.parameters):
            if parameter.is_pointer and (start := struct.unpack("Q", self._arguments[number])[0]):
                size, what = sizes.get(number), f"parameter {number} of {self.name}"
                allocations.append(memory.on_gpu(start, size or 0, self.gpu, what))
                end = allocations[-1].end if size is None else start + size
                listed.append(Buffer(start, end, number, number >= function.code.inputs))
        buffers = (Buffer * len(listed))(*listed)
        counts = function.native.run(
            self._geometry, self._arguments, buffers, self.gpu.target, counts_accesses
        )
        work = timeline.issue(self.name)
        for allocation, buffer in zip(allocations, buffers, strict=True):
            allocation.history.read(buffer.read_start, buffer.read_end, work)
            allocation.history.write(buffer.written_start, buffer.written_end, work)
        return counts


@dataclass(frozen=True)
class Copy:
    """Each side has the GPU that must be able to reach it, or nothing for the host."""

    gpu: Gpu
    destination: tuple[Gpu | None, int]
    source: tuple[Gpu | None, int]
    size: int
    contexts: tuple[Gpu | None, ...] = ()
    """In a graph, those that its memory was allocated in. Pooled memory has none."""

    @property
    def name(self) -> str:
        sides = ("the host" if g is None else "a GPU" for g, _ in (self.source, self.destination))
        return "a copy from {} to {}".format(*sides)

    def run(self, memory: AddressSpace, timeline: Timeline, counts_accesses: bool) -> Counts:
        (reader, source), (writer, destination), size = self.source, self.destination, self.size
        for gpu, address in (self.source, self.destination):
            found = memory.find(address)
            if gpu is None and found and (found.gpu or address + size > found.end):
                raise Refusal("INVALID_VALUE", f"{self.name} has a bad host pointer")
        work = timeline.issue(self.name)
        if reader:
            history = memory.on_gpu(source, size, reader, "a copy's source").history
            history.read(source, source + size, work)
        if writer:
            history = memory.on_gpu(destination, size, writer, "a copy's destination").history
            history.write(destination, destination + size, work)
        if writer is None and (pinned := memory.find(destination)):
            data = ctypes.string_at(source, size)
            timeline.deliver_later(lambda: (ctypes.memmove(destination, data, size), pinned))
        else:
            ctypes.memmove(destination, source, size)
        return Counts()


@dataclass(frozen=True)
class Fill:
    gpu: Gpu
    address: int
    byte: int
    size: int
    name = "a fill"

    def run(self, memory: AddressSpace, timeline: Timeline, counts_accesses: bool) -> Counts:
        history = memory.on_gpu(self.address, self.size, self.gpu, "a fill's address").history
        history.write(self.address, self.address + self.size, timeline.issue(self.name))
        ctypes.memset(self.address, self.byte, self.size)
        return Counts()


Operation: TypeAlias = KernelLaunch | Copy | Fill
