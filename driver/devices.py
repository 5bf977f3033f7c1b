"""Which device a compilation is for."""

from __future__ import annotations

from contextlib import suppress

from ..errors import DeviceError
from ..runtime.backends import why_no_gpu
from ..runtime.gpu import GpuTarget
from .options import Options


def gpu_target(options: Options, recorded: GpuTarget | None = None) -> GpuTarget | None:
    """Nothing, for the CPU."""
    if options.default_device != "cuda":
        return None
    if options.march:
        return GpuTarget.named(options.march)
    return recorded or _present_target()


def require_device(options: Options) -> None:
    """Fails before any work is done. With ``march``, a model may be compiled only to be saved."""
    if options.default_device not in ("cpu", "cuda"):
        raise DeviceError(
            f"device '{options.default_device}' is not available: Lamina compiles for the CPU and "
            "for CUDA"
        )
    runs_here = options.default_device == "cuda" and not options.march
    if runs_here and (reason := why_no_gpu(_present_target(), options.num_non_cpu)):
        raise DeviceError(reason)


def _present_target() -> GpuTarget:
    from ..runtime.gpu.device import first_devices

    with suppress(DeviceError):
        return first_devices(1)[0].best_target()
    return GpuTarget.named()
