"""Picks what runs a program. A device's runtime is imported only when a program needs it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, Protocol

from ..core.targets import Target
from .program import Program
from .settings import RunSettings
from .state import Store
from .timing import Timings

EXECUTORS = {
    "cpu": "cpu.executor:CpuExecutor",
    "cuda": "gpu.executor:GpuExecutor",
    "rocm": "gpu.executor:GpuExecutor",
    "hlsl": "gpu.executor:GpuExecutor",
}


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
        """The outputs. ``into`` may give their memory, on the device and apart from the inputs'.

        Only an output that ``written_inputs.aliases`` lists may be its input.
        """
        ...

    def time_launches(self, symbols: Mapping[str, int], inputs: list[Any]) -> Timings:
        """Each launch that a call makes, and its seconds alone: the median over several calls."""
        ...


def make_executor(program: Program, settings: RunSettings) -> Executor:
    return _executor_class(program.target)(program, settings)


def why_not_runnable(target: Target, devices: int = 1) -> str | None:
    """Why this process cannot run code for so many of ``target``, if it cannot."""
    return _executor_class(target).why_not_runnable(target, devices)


def _executor_class(target: Target) -> Any:
    return resolve_name(f"{__package__}.{EXECUTORS[target.device]}")
