"""The code of a module's kernels, as text for a person to read."""

from __future__ import annotations

from ..backends import DEVICES, backend_for
from ..backends.kernels import kernels_of
from ..dialects.settings import STAGES, completed_stage, target_of
from ..errors import OptionError
from .pass_manager import PassManager


def list_code(manager: PassManager, form: str = "") -> str:
    """By default in the device's first form. A module that has no kernels yet is compiled first."""
    module, device = manager.module, manager.options.default_device
    if (form := form or DEVICES[device].forms[0]) not in DEVICES[device].forms:
        raise OptionError(f"the device '{device}' has no code in '{form}'")
    if form == "linalg":
        from ..lowering.linalg import emit_linalg  # xDSL's linalg is slow to import.
        from .pipeline import converted

        if completed_stage(module) == "import":
            manager.run(converted(loop_kernels=False))
        manager.run_through("kernels")
        return emit_linalg(module)
    if manager.pending or not any(op.name.endswith(".kernel") for op in module.ops):
        manager.run_through(STAGES[-1])
    return backend_for(target_of(module)).emit(kernels_of(module), form)
