"""Which device a compilation is for."""

from __future__ import annotations

from ..runtime.gpu import GpuTarget
from .options import Options


def gpu_target(options: Options, recorded: GpuTarget | None = None) -> GpuTarget | None:
    """Nothing, for the CPU."""
    if options.default_device != "cuda":
        return None
    if options.march:
        return GpuTarget.named(options.march)
    return recorded or GpuTarget.named()
