"""The NumPy interpreter, which defines ``nn``, ``te``, ``plan`` and upstream's dialects."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp, UnrealizedConversionCastOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException

from ...core.shapes import concrete
from ...runtime.signature import Signature
from ...runtime.written_inputs import returned
from ..common.types import decode_type, element_dtype, shape_of
from ..entry import UPSTREAM_DIALECTS, function_signature, main_function
from ..state import first_value, states_of
from . import control, nn, plan, te
from .core import Budget, Interpreter, Rule, TooMuchWorkError, Watcher
from .known import KnownValues, constant_value, splat_value

__all__ = [
    "Budget",
    "KnownValues",
    "TooMuchWorkError",
    "constant_value",
    "interpret_main",
    "interpret_module",
    "splat_value",
]


def _upstream(run: Interpreter, op: Operation, *operands: np.ndarray) -> Any:
    from .upstream import apply_rule

    return apply_rule(run, op, *operands)


RULES: dict[Any, Rule] = nn.RULES | te.RULES | plan.RULES | control.RULES
RULES |= dict.fromkeys(UPSTREAM_DIALECTS, _upstream)
RULES[UnrealizedConversionCastOp] = lambda run, op, x: x.view(element_dtype(op.result_types[0]))


def interpret_module(
    module: ModuleOp,
    feeds: Mapping[str, Any],
    *,
    rules: Mapping[type, Rule] | None = None,
    watch: Watcher | None = None,
) -> list[np.ndarray]:
    """The outputs that a caller gets. ``rules`` replace the usual ones for their operations."""
    run = Interpreter({**RULES, **(rules or {})}, {}, watch=watch)
    return returned(*interpret_main(module, feeds, run))


def interpret_main(
    module: ModuleOp, feeds: Mapping[str, Any], run: Interpreter | None = None
) -> tuple[Signature, list[np.ndarray]]:
    """Every output, with the new values of written inputs. The feeds stay as they are."""
    main = main_function(module)
    if is_graph := _has_graph_signature(main):
        signature = function_signature(main)
    else:
        from .upstream.entry import signature_of

        signature = signature_of(main, feeds)
    inputs = signature.convert(feeds)
    symbols = signature.bind_symbols([array.shape for array in inputs])
    signature.check(symbols)
    run = replace(run, symbols=symbols) if run else Interpreter(RULES, symbols)
    written: list[np.ndarray] = []
    if not is_graph:
        from .upstream.entry import own_memory

        inputs, written = own_memory(signature, inputs)
    return signature, [*(np.array(x, order="C") for x in _results(run, main, inputs)), *written]


def _has_graph_signature(main: FuncOp) -> bool:
    try:
        for type in (*main.function_type.inputs, *main.function_type.outputs):
            decode_type(type)
    except VerifyException:
        return False
    return len(main.body.blocks) == 1


def _results(run: Interpreter, main: FuncOp, inputs: list[np.ndarray]) -> list[np.ndarray]:
    if len(main.body.blocks) > 1:
        from .upstream.control import run_function

        return run_function(run, main, inputs)
    block, states = main.body.block, states_of(main)
    first = {
        x.argument: first_value(x.initial, x.axes, concrete(shape_of(x.argument))) for x in states
    }
    given = iter(inputs)
    arguments = [first[x] if x in first else next(given) for x in block.args]
    results, tied = run.block(block, arguments), {x.result for x in states}
    return [x for number, x in enumerate(results) if number not in tied]
