"""CUDA source as host code that the machine in ``native/`` runs and checks."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_char, c_int, c_int64, c_size_t, c_uint, c_void_p
from dataclasses import astuple, dataclass, fields
from functools import cache, lru_cache
from itertools import count, takewhile
from threading import Lock

from ....core.targets.gpu import GpuTarget
from ....errors import DeviceError
from .host_compiler import NATIVE, load_library
from .translate import EXPORT_PREFIX, to_host_source

Dim = tuple[int, int, int]

# -Og keeps each access as the source wrote it, where -O1 would split a float4 in four.
_KERNEL_FLAGS = (
    *("-Og", "-nostdlib", "-fno-exceptions", "-fno-strict-aliasing", "-fno-math-errno"),
    *("-fsanitize=thread,integer-divide-by-zero", "-fno-gnu-unique", "-Wl,-Bsymbolic"),
    *("-include", "ptx.h"),
)
_MAX_BLOCK = (1024, 1024, 64)
_machine_lock = Lock()


class KernelFault(DeviceError):
    """A kernel did what a GPU forbids, or leaves undefined."""


@dataclass(frozen=True)
class Counts:
    """What a GPU would have done. A request is one instruction of one warp."""

    global_requests: int = 0
    global_sectors: int = 0
    """Transactions of 32 bytes."""
    shared_requests: int = 0
    bank_conflicts: int = 0
    """The passes that shared requests take beyond the fewest for their width."""
    barriers: int = 0
    shuffles: int = 0
    async_copies: int = 0
    matrix_instructions: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(*map(sum, zip(astuple(self), astuple(other), strict=True)))


class Buffer(Structure):
    """Memory that a launch may touch. The launch fills in the spans that it read and wrote."""

    _fields_ = tuple(
        (name, c_size_t)
        for name in (
            *("start", "end", "parameter", "is_writable"),
            *("read_start", "read_end", "written_start", "written_end"),
        )
    )


class Parameter(Structure):
    _fields_ = (("bytes", c_int), ("is_pointer", c_int))


class _Function(Structure):
    _fields_ = (("entry", c_void_p), ("parameters", POINTER(Parameter)), ("image", c_size_t * 2))


class _Launch(Structure):
    _fields_ = (
        ("entry", c_void_p),
        ("arguments", POINTER(c_void_p)),
        ("image", c_size_t * 2),
        ("buffers", POINTER(Buffer)),
        ("buffer_count", c_int64),
        ("dynamic_shared_bytes", c_int64),
        ("shared_limit", c_int64),
        ("counts_accesses", c_int64),
        ("wave_width", c_int64),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("counts", c_int64 * len(fields(Counts))),
        ("fault", c_char * 512),
    )


@dataclass(frozen=True)
class Geometry:
    grid: Dim
    block: Dim
    shared_bytes: int

    def check(self, target: GpuTarget) -> None:
        for what, given, limits in (
            ("grid", self.grid, target.largest_grid(self.block)),
            ("block", self.block, _MAX_BLOCK),
        ):
            if not all(1 <= n <= limit for n, limit in zip(given, limits, strict=True)):
                raise KernelFault(f"a {what} of {given} is empty or exceeds the limit of {limits}")
        if (threads := self.block[0] * self.block[1] * self.block[2]) > target.max_threads:
            raise KernelFault(
                f"a block of {threads} threads exceeds the limit of {target.max_threads}"
            )


class NativeKernel:
    """One ``__global__`` function. ``ValueError`` if the source has none of that name."""

    def __init__(self, source: str, name: str) -> None:
        self.name = name
        self._function = _Function.in_dll(compile_source(source), EXPORT_PREFIX + name)
        listed = (self._function.parameters[n] for n in count())
        self.parameters: list[Parameter] = list(takewhile(lambda p: p.bytes, listed))

    def run(
        self,
        geometry: Geometry,
        arguments: Sequence[bytes],
        buffers: ctypes.Array[Buffer],
        target: GpuTarget,
        counts_accesses: bool,
    ) -> Counts:
        geometry.check(target)
        values = [ctypes.create_string_buffer(argument) for argument in arguments]
        launch = _Launch(
            self._function.entry,
            (c_void_p * len(values))(*map(ctypes.addressof, values)),
            self._function.image,
            buffers,
            len(buffers),
            geometry.shared_bytes,
            target.shared_bytes,
            counts_accesses,
            target.wave_width,
            geometry.grid,
            geometry.block,
        )
        with _machine_lock:
            machine().simulator_run(ctypes.byref(launch))
        if launch.fault:
            raise KernelFault(f"{self.name}: {launch.fault.decode()}")
        return Counts(*launch.counts)


@cache
def machine() -> ctypes.CDLL:
    source = "".join(f'#include "{path.name}"\n' for path in sorted(NATIVE.glob("*.cpp")))
    # A fortified longjmp refuses to change stacks.
    flags = ("-O2", "-U_FORTIFY_SOURCE", "-fno-semantic-interposition")
    return load_library(source, flags, ctypes.RTLD_GLOBAL)


@lru_cache(4096)
def compile_source(source: str) -> ctypes.CDLL:
    machine()
    return load_library(to_host_source(source), _KERNEL_FLAGS)
