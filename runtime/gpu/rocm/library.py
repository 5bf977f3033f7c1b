"""AMD's HIP runtime, through ctypes, with every status checked."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from ctypes import POINTER, c_char_p, c_int
from functools import cache
from pathlib import Path
from typing import Any

from ....core.targets.gpu import simulated_arch
from ....errors import DeviceError
from ...system.interrupts import deferred_interrupts
from ..device import WITHOUT_A_GPU, DriverError
from .bindings import CUDA_NAMES, SIGNATURES

_HIP_NAMES = {cuda: hip for hip, cuda in CUDA_NAMES.items()}


class Hip:
    """``hip.hipMalloc(n)`` gives what the call gives besides its status, or raises.

    A function also has the name of its counterpart in CUDA's driver.
    """

    def __init__(self, library: Any, simulator: Any = None) -> None:
        self._library = library
        self.simulator = simulator
        """What stands in for the GPUs, if anything does."""
        for describe in (library.hipGetErrorName, library.hipGetErrorString):
            describe.restype = c_char_p

    def __getattr__(self, asked: str) -> Callable[..., Any]:
        if (name := _HIP_NAMES.get(asked, asked)) not in SIGNATURES:
            raise AttributeError(name)
        library, (gives, takes) = self._library, SIGNATURES[name]
        function = ctypes.cast(
            getattr(library, name), ctypes.CFUNCTYPE(c_int, *map(POINTER, gives), *takes)
        )
        if not isinstance(library, ctypes.CDLL):  # Ctrl-C's exception could not cross into C.
            function = deferred_interrupts()(function)

        def checked(*arguments: Any) -> Any:
            results = [kind() for kind in gives]
            if code := function(*results, *arguments):
                status = library.hipGetErrorName(code).decode()
                cause = library.hipGetErrorString(code).decode()
                details = "" if cause == status else f": {cause}"
                raise DriverError(f"{name} failed with {status}{details}", status)
            return results[0].value if len(results) == 1 else [x.value for x in results]

        setattr(self, asked, checked)
        return checked


def find_library(name: str) -> ctypes.CDLL | None:
    """One of ROCm's, from ``ROCM_PATH``, the loader's own path or the usual place."""
    chosen = [Path(root, "lib")] if (root := os.environ.get("ROCM_PATH")) else []
    for folder in (*chosen, Path(), Path("/opt/rocm/lib")):
        for version in ("", ".7", ".6", ".5"):
            with suppress(OSError):
                return ctypes.CDLL(str(folder / f"lib{name}.so{version}"))
    return None


def hip() -> Hip:
    return _load(simulated_arch("rocm"))


@cache
def _load(simulated: str | None) -> Hip:
    if simulated:
        from .simulator import SimulatedLibrary

        stand_in = SimulatedLibrary(simulated)
        return Hip(stand_in, stand_in.simulation)
    if (library := find_library("amdhip64")) is None:
        raise DeviceError(
            "ROCm is not available: there is no HIP runtime (libamdhip64.so). Install ROCm, or "
            f"set ROCM_PATH to where it is. {WITHOUT_A_GPU}"
        )
    return Hip(library)
