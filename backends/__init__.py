"""What differs from one device to the next in a compilation.

A back end is imported only when it is needed, so a model from the cache imports none.
"""

from __future__ import annotations

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from ..core.targets import Target

if TYPE_CHECKING:
    from .protocol import Backend


class Device(NamedTuple):
    title: str
    """How a message names it."""
    backend: str
    forms: tuple[str, ...]
    """What its code can be listed as. The first is the default."""


DEVICES = {
    "cpu": Device("the CPU", "cpu:CpuBackend", ("llvm", "asm", "linalg")),
    "cuda": Device("CUDA", "cuda:CudaBackend", ("cuda", "ptx")),
    "rocm": Device("ROCm", "rocm:RocmBackend", ("hip",)),
    "hlsl": Device("HLSL", "hlsl:HlslBackend", ("hlsl",)),
}


def backend_for(target: Target) -> Backend:
    return resolve_name(f"{__name__}.{DEVICES[target.device].backend}")(target)
