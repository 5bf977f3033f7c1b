"""The programs that ``jax.export`` makes."""

from __future__ import annotations

from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, TensorType

from ...dialects.common.types import SCALAR_TYPES
from ...dialects.entry import main_function
from ...dialects.text import parse_module
from ...errors import UnsupportedError


def exported_module(exported: Any) -> ModuleOp:
    """Its main function takes every leaf of the arguments, though JAX drops the unused ones."""
    limits = {
        "it has effects, such as printing": exported.ordered_effects or exported.unordered_effects,
        f"it is for {exported.nr_devices} devices": exported.nr_devices != 1,
        "it is for several platforms, so export it for 'cpu' alone": len(exported.platforms) != 1,
    }
    if reasons := [reason for reason, applies in limits.items() if applies]:
        raise UnsupportedError(f"{exported.fun_name}: {'; '.join(reasons)}")
    module = parse_module(exported.mlir_module(), f"<{exported.fun_name}>")
    main = main_function(module)
    for number, given in enumerate(exported.in_avals):
        if number not in exported.module_kept_var_idx:
            if given.dtype not in SCALAR_TYPES:
                raise UnsupportedError(f"argument {number}: {given.dtype} is not supported")
            shape = [size if isinstance(size, int) else DYNAMIC_INDEX for size in given.shape]
            main.body.block.insert_arg(TensorType(SCALAR_TYPES[given.dtype], shape), number)
    for argument in main.args:
        argument.name_hint = None  # They are numbered, in the order of the leaves.
    main.arg_attrs = None
    main.update_function_type()
    return module
