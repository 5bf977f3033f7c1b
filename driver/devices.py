"""Which target a compilation is for. A model from the cache needs it too, so no back end says."""

from __future__ import annotations

from contextlib import suppress

from ..core.targets import CpuTarget, GpuTarget, Target
from ..core.targets.gpu import DEFAULT_ARCHS, targets_for
from ..errors import DeviceError, OptionError
from ..runtime.executors import why_not_runnable
from .options import DECLARATIONS, Options


def target_for(options: Options, recorded: Target | None = None) -> Target:
    """What the options name, or else what a module has ``recorded``, or else what is present."""
    if (device := options.default_device) == "cpu":
        return CpuTarget.named(options.mcpu, options.mtriple)
    if not options.march:
        return recorded if recorded and recorded.device == device else _present_gpu(device)
    if (target := GpuTarget.named(options.march)).device != device:
        archs = ", ".join(x.arch for x in targets_for(device))
        raise OptionError(
            f"march={target.arch} is for the device '{target.device}', and '{device}' has {archs}"
        )
    return target


def device_count(target: Target, asked: int) -> int:
    return asked if target.device in DECLARATIONS["num_non_cpu"].devices else 1


def require_device(options: Options) -> None:
    """Fails before any work is done. With ``march``, a model may be compiled only to be saved."""
    if options.default_device in DEFAULT_ARCHS and not options.march:
        target = target_for(options)
        if reason := why_not_runnable(target, device_count(target, options.num_non_cpu)):
            raise DeviceError(reason)


def _present_gpu(device: str) -> GpuTarget:
    from ..runtime.gpu.device import first_devices  # A cached start on the CPU does without.

    if len(targets_for(device)) > 1:
        with suppress(DeviceError):
            return first_devices(1, device)[0].best_target()
    return GpuTarget.named(DEFAULT_ARCHS[device])
