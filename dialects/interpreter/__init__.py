"""The NumPy interpreter, which defines what ``nn``, ``te`` and ``plan`` mean."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from ..entry import function_signature, main_function
from . import control, nn, plan, te
from .core import Interpreter
from .known import KnownValues, constant_value, splat_value

__all__ = ["KnownValues", "constant_value", "interpret_module", "splat_value"]

RULES = nn.RULES | te.RULES | plan.RULES | control.RULES


def interpret_module(module: ModuleOp, feeds: Mapping[str, Any]) -> list[np.ndarray]:
    main = main_function(module)
    signature = function_signature(main)
    inputs = signature.convert(feeds)
    symbols = signature.bind_symbols([array.shape for array in inputs])
    signature.check(symbols)
    return [
        np.array(x, order="C") for x in Interpreter(RULES, symbols).block(main.body.block, inputs)
    ]
