"""The schedules that a kernel can have, on each device."""

from __future__ import annotations

from typing import Any

from ...dialects import te
from ..machine import Machine
from .space import Code, Schedule, Space

__all__ = ["Code", "Schedule", "Space", "space_of"]


def space_of(kernel: te.KernelOp, machine: Machine) -> Space[Any]:
    if machine.gpu:
        from .gpu import GpuSpace

        return GpuSpace(kernel, machine.gpu)
    from .cpu import CpuSpace

    return CpuSpace(kernel, machine.target, machine.threads)
