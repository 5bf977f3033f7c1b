"""Which device a compilation is for."""

from __future__ import annotations

from contextlib import suppress

from ..core.targets.gpu import DEFAULT_ARCHS, GpuTarget, targets_for
from ..errors import DeviceError, OptionError
from ..runtime.executors import why_no_gpu
from .options import Options


def gpu_target(options: Options, recorded: GpuTarget | None = None) -> GpuTarget | None:
    """Nothing, for the CPU."""
    if (device := options.default_device) == "cpu":
        return None
    if not options.march:
        return recorded if recorded and recorded.device == device else _present_target(device)
    if (target := GpuTarget.named(options.march)).device != device:
        archs = ", ".join(x.arch for x in targets_for(device))
        raise OptionError(
            f"march={target.arch} is for the device '{target.device}', and '{device}' has {archs}"
        )
    return target


def gpu_count(target: GpuTarget, asked: int) -> int:
    """HLSL uses one adapter, however many are asked for."""
    return 1 if target.device == "hlsl" else asked


def require_device(options: Options) -> None:
    """Fails before any work is done. With ``march``, a model may be compiled only to be saved."""
    target = None if options.march else gpu_target(options)
    if target and (reason := why_no_gpu(target, gpu_count(target, options.num_non_cpu))):
        raise DeviceError(reason)


def _present_target(device: str) -> GpuTarget:
    from ..runtime.gpu.device import first_devices

    if len(targets_for(device)) > 1:
        with suppress(DeviceError):
            return first_devices(1, device)[0].best_target()
    return GpuTarget.named(DEFAULT_ARCHS[device])
