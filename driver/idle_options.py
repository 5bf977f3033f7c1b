"""Warns of the options that a compilation was given and has no use for."""

from __future__ import annotations

from collections.abc import Iterable

from ..backends import DEVICES
from ..core.log import logger
from .options import DECLARATIONS, LEVELS, Declaration, Options


def warn_of_idle_options(
    requested: Iterable[str], options: Options, *, is_project: bool = False
) -> None:
    for name in requested:
        declared = DECLARATIONS[name]
        if reason := _why_idle(declared, options, is_project):
            logger.warning("-%s has no effect: %s", declared.flag_names[0], reason)


def _why_idle(declared: Declaration, options: Options, is_project: bool) -> str | None:
    if declared.only_projects and not is_project:
        return "it is for the projects of lamina-compile"
    # A level sets its options whatever the device.
    is_of_a_level = declared.name in LEVELS["O0"]
    if declared.devices and not is_of_a_level and options.default_device not in declared.devices:
        *others, last = (DEVICES[device].title for device in declared.devices)
        devices = f"{', '.join(others)} and {last}" if others else last
        return f"it is for {devices}, and the device is {DEVICES[options.default_device].title}"
    needed = [DECLARATIONS[name] for name in declared.needs.split(" or ") if name]
    is_set = getattr(options, declared.name) != declared.default
    if is_set and needed and all(getattr(options, x.name) == x.default for x in needed):
        return f"it needs {' or '.join(f'-{x.flag_names[0]}' for x in needed)}"
    return None
