"""Puts the simulator in the place of ``libcuda.so.1``, where NVIDIA's bindings will find it."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_char_p, c_int, c_uint64, c_void_p
from functools import cache
from typing import Any

from ....core.targets.gpu import DEFAULT_ARCHS, GpuTarget
from ....errors import DeviceError
from ..simulator.callbacks import Callbacks
from ..simulator.entry_points import EntryPoints
from ..simulator.hardware import Refusal
from ..simulator.host_compiler import load_library
from ..simulator.native_kernel import machine
from ..simulator.simulation import Simulation
from .bindings import import_bindings

_NAME = "libcuda.so.1"

# The bindings look up this one symbol, and ask it for all the others.
_SOURCE = """
extern "C" {
void* (*simulator_find)(const char* name);
int cuGetProcAddress_v2(const char* name, void** function, int, unsigned long long, int* missing) {
  *function = simulator_find(name);
  if (missing) *missing = !*function;
  return 0;
}
}
"""


class _Library:
    def __init__(self, simulation: Simulation) -> None:
        self.simulation, self._api = simulation, import_bindings("driver")
        self._maker = Callbacks(self._status_of)
        entry_points = EntryPoints(simulation, self._api)
        names = (name for name in vars(EntryPoints) if name.startswith("cu"))
        self._callbacks = {name: self._callback(getattr(entry_points, name)) for name in names}
        self._callbacks["cuGetErrorString"] = CFUNCTYPE(c_int, c_int, c_uint64)(self._last_message)
        self._find = CFUNCTYPE(c_void_p, c_char_p)(self._address_of)
        self._native = load_library(_SOURCE, ["-nostdlib", f"-Wl,-soname,{_NAME}"])
        slot = c_void_p.in_dll(self._native, "simulator_find")
        slot.value = ctypes.cast(self._find, c_void_p).value

    def _address_of(self, name: bytes) -> int | None:
        callback = self._callbacks.get(name.decode())
        return ctypes.cast(callback, c_void_p).value if callback else None

    def _callback(self, function: Callable[..., None]) -> Any:
        kinds = [kind for name, kind in function.__annotations__.items() if name != "return"]
        return self._maker.make(function, (c_uint64 if x == "Word" else c_int for x in kinds))

    def _status_of(self, error: BaseException) -> int:
        name = error.status if isinstance(error, Refusal) else "CUDA_ERROR_LAUNCH_FAILED"
        return int(getattr(self._api.CUresult, name))

    def _last_message(self, status: int, result: int) -> int:
        """Where the driver describes the status, this tells what went wrong."""
        c_uint64.from_address(result).value = self._maker.last_message()
        return 0


def install(arch: str = DEFAULT_ARCHS["cuda"]) -> Simulation:
    return _library(arch).simulation


@cache
def _library(arch: str) -> _Library:
    target = GpuTarget.named(arch)
    try:
        ctypes.CDLL(_NAME, os.RTLD_NOLOAD)
    except OSError:
        machine()  # Here, a missing compiler is not mistaken for the fault of a kernel.
        return _Library(Simulation(target))
    raise DeviceError(
        f"the GPU simulator cannot replace {_NAME}, which this process has loaded already: "
        "use it before any other library uses CUDA"
    )
