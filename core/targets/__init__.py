"""The hardware that code is generated for."""

from typing import TypeAlias

from .cpu import CpuTarget
from .gpu import GpuTarget

Target: TypeAlias = CpuTarget | GpuTarget
"""Each has a ``device``, which picks its back end and its executor, and a ``name``."""
