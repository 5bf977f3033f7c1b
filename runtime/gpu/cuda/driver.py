"""NVIDIA's driver API, with every status checked."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from ....core.targets.gpu import SIMULATOR_VARIABLE, simulated_arch
from ....errors import DeviceError
from ...system.interrupts import deferred_interrupts
from ..device import WITHOUT_A_GPU, DriverError
from .bindings import import_bindings

_LEAST_VERSION = 13000  # NVRTC 13 makes cubins that older drivers cannot load.


class Driver:
    """``driver.cuMemAlloc(n)`` gives what the call gives besides its status, or raises."""

    def __init__(self, bindings: Any, simulator: Any) -> None:
        self.bindings = bindings
        """For their types and enumerations."""
        self.simulator = simulator
        """What stands in for the driver, if anything does."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        function = getattr(self.bindings, name)
        if self.simulator:  # It is Python behind C, which Ctrl-C's exception could not cross.
            function = deferred_interrupts()(function)

        def checked(*arguments: Any) -> Any:
            status, *results = function(*arguments)
            if status:
                cause = self.bindings.cuGetErrorString(status)[1] or b"no description"
                raise DriverError(
                    f"{name} failed with {status.name}: {cause.decode()}", status.name
                )
            return results[0] if len(results) == 1 else results

        setattr(self, name, checked)
        return checked


def driver() -> Driver:
    loaded = _load_driver()
    if (loaded.simulator is None) != (simulated_arch() is None):
        raise DeviceError(
            f"{SIMULATOR_VARIABLE} has changed since this process loaded its CUDA driver: "
            "set it before Python starts"
        )
    return loaded


@cache
def _load_driver() -> Driver:
    api, simulator = import_bindings("driver"), None
    if (arch := simulated_arch()) is not None:
        from .simulator import install

        simulator = install(arch)
    cuda = Driver(api, simulator)
    try:
        version = cuda.cuDriverGetVersion()
    except (OSError, RuntimeError) as error:
        raise DeviceError(
            "CUDA is not available: there is no NVIDIA driver (libcuda.so.1). Install release 580 "
            f"or later. {WITHOUT_A_GPU}"
        ) from error
    if version < _LEAST_VERSION:
        raise DeviceError(
            f"the NVIDIA driver supports CUDA {version // 1000}.{version % 1000 // 10}, and Lamina "
            "needs CUDA 13: upgrade the driver to release 580 or later"
        )
    try:
        cuda.cuInit(0)
    except DriverError as error:
        raise DeviceError(
            f"CUDA is not available: {error}. Check nvidia-smi and CUDA_VISIBLE_DEVICES. "
            f"{WITHOUT_A_GPU}"
        ) from None
    return cuda
