"""Picks what runs a program. A GPU's runtime is imported only for a program that needs it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ..core.targets.gpu import GpuTarget
from ..errors import DeviceError
from .cpu.executor import CpuExecutor
from .program import Program
from .settings import RunSettings
from .state import Store
from .timing import Timings


class Executor(Protocol):
    @property
    def store(self) -> Store | None:
        """Where its variables are, if it has any. They are undefined until they are written."""
        ...

    def convert(self, feeds: Mapping[str, Any]) -> list[Any]:
        """The inputs in order, as ``run`` takes them."""
        ...

    def prepare(self, symbols: Mapping[str, int]) -> Any:
        """A call: what follows from the symbolic dimensions, such as its ``arena_bytes``."""
        ...

    def revised(self, program: Program) -> Executor:
        """For the same plan with other code for some kernels. It shares the weights and state."""
        ...

    def run(self, call: Any, inputs: list[Any], /, *, into: Sequence[Any] = ()) -> list[Any]:
        """The outputs. ``into`` may give their memory, on the device and apart from the inputs'."""
        ...

    def time_launches(self, symbols: Mapping[str, int], inputs: list[Any]) -> Timings:
        """Each launch that a call makes, and its seconds alone: the median over several calls."""
        ...


def make_executor(program: Program, settings: RunSettings) -> Executor:
    if program.gpu is None:
        return CpuExecutor(program, settings)
    from .gpu.executor import GpuExecutor

    return GpuExecutor(program, settings)


def why_not_runnable(program: Program) -> str | None:
    if program.gpu is None:
        return program.target.why_not_runnable()
    return why_no_gpu(program.gpu, program.devices)


def why_no_gpu(target: GpuTarget, count: int) -> str | None:
    from .gpu.device import usable_devices

    try:
        usable_devices(target, count)
    except DeviceError as error:
        return str(error)
    return None
