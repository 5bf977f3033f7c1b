"""The schedules that a kernel can have, on each device."""

from __future__ import annotations

from typing import Any

from ..dialects import te
from ..lowering.search_space import Code, Schedule, Space
from .machine import Machine

__all__ = ["Code", "Schedule", "Space", "space_of"]


def space_of(kernel: te.KernelOp, machine: Machine) -> Space[Any]:
    if machine.gpu:
        from ..lowering.gpu.search_space import GpuSpace

        return GpuSpace(kernel, machine.gpu)
    from ..lowering.cpu.search_space.space import CpuSpace

    return CpuSpace(kernel, machine.target, machine.threads)
