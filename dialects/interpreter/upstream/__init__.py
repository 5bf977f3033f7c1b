"""The meaning of upstream MLIR's dialects. It loads only for a module that uses one."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
from xdsl.ir import Operation

from ....errors import InputError, UnsupportedError
from ...common.diagnostics import place_of
from ..core import Interpreter, Rule
from . import scalars, shaped, structured, vector
from .control import CONTROL, run_operation
from .source import READ_ONLY
from .translation import emitter_for
from .values import element_dtype, require_same_shapes, result_shape


def _elementwise(run: Interpreter, op: Operation, *operands: np.ndarray) -> list[np.ndarray]:
    require_same_shapes(*(x.shape for x in operands))
    if (row := scalars.meaning(op)) is None:
        return [np.where(operands[0], operands[1], operands[2])]
    return scalars.on_arrays(row, operands, *map(element_dtype, op.result_types))


def _bitcast(run: Interpreter, op: Operation, x: np.ndarray) -> np.ndarray:
    return x.view(element_dtype(op.result_types[0]))


def _is_normal(run: Interpreter, op: Operation, x: np.ndarray) -> np.ndarray:
    return np.isfinite(x) & (abs(x) >= ml_dtypes.finfo(x.dtype).smallest_normal)


RULES: dict[str, Rule] = {
    "arith.select": _elementwise,
    "arith.bitcast": _bitcast,
    "tensor.bitcast": _bitcast,
    "math.isnormal": _is_normal,
    "ub.poison": lambda run, op: np.zeros(result_shape(op), element_dtype(op.result_types[0])),
    **shaped.RULES,
    **structured.RULES,
    **vector.RULES,
}
"""By name. Loops, branches and operations on scalars are translated instead."""


def _rule_for(op: Operation) -> Rule:
    if op.name in CONTROL or emitter_for(op):
        return run_operation
    if op.name in RULES:
        return RULES[op.name]
    if scalars.meaning(op):
        return _elementwise
    if op.dialect_name() == "linalg":
        return structured.linalg
    raise UnsupportedError(f"{place_of(op)}: cannot interpret it")


def apply_rule(run: Interpreter, op: Operation, *operands: np.ndarray) -> Any:
    try:
        return _rule_for(op)(run, op, *operands)
    except ValueError as error:
        if "read-only" not in str(error):
            raise
        raise InputError(READ_ONLY) from None
