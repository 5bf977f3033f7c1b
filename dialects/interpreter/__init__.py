"""The NumPy interpreter, which defines what ``nn``, ``te`` and ``plan`` mean."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ...core.shapes import concrete
from ...runtime.written_inputs import returned
from ..common.types import shape_of
from ..entry import function_signature, main_function
from ..state import first_value, states_of
from . import control, nn, plan, te
from .core import Interpreter, Rule, Watcher
from .known import KnownValues, constant_value, splat_value

__all__ = ["KnownValues", "constant_value", "interpret_module", "splat_value"]

RULES = nn.RULES | te.RULES | plan.RULES | control.RULES


def interpret_module(
    module: ModuleOp,
    feeds: Mapping[str, Any],
    *,
    rules: Mapping[type, Rule] | None = None,
    watch: Watcher | None = None,
) -> list[np.ndarray]:
    """``rules`` replace the usual ones for their operations."""
    main = main_function(module)
    signature = function_signature(main)
    inputs = signature.convert(feeds)
    symbols = signature.bind_symbols([array.shape for array in inputs])
    signature.check(symbols)
    block, states = main.body.block, states_of(main)
    first = {
        x.argument: first_value(x.initial, x.axes, concrete(shape_of(x.argument))) for x in states
    }
    given = iter(inputs)
    arguments = [first[x] if x in first else next(given) for x in block.args]
    run = Interpreter({**RULES, **(rules or {})}, symbols, watch=watch)
    results, tied = run.block(block, arguments), {x.result for x in states}
    outputs = [np.array(x, order="C") for number, x in enumerate(results) if number not in tied]
    return returned(signature, outputs)
