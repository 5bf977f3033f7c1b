"""Tensor expressions: operators as expressions for their elements, for ``lamina.build``."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import functions, ops
from .buffers import decl_buffer
from .einstein import einstein
from .expressions import Expr, power
from .functions import (
    abs,
    all,
    any,
    const,
    floordiv,
    floormod,
    fmod,
    if_then_else,
    isfinite,
    isinf,
    isnan,
    log2,
    log10,
    maximum,
    minimum,
    rsqrt,
    sigmoid,
    tan,
    trunc,
    truncdiv,
)
from .graphs import on_graph, placeholders_of, to_module
from .recurrences import scan, scan_state
from .reductions import comm_reducer, max, min, prod, sum
from .scheduling.schedule import Schedule, create_schedule
from .scheduling.steps import thread_axis
from .tensors import Tensor, compute, placeholder
from .variables import reduce_axis, var

__all__ = [
    "Expr",
    "Schedule",
    "Tensor",
    "abs",
    "all",
    "any",
    "comm_reducer",
    "compute",
    "const",
    "create_schedule",
    "decl_buffer",
    "einstein",
    "floordiv",
    "floormod",
    "fmod",
    "if_then_else",
    "isfinite",
    "isinf",
    "isnan",
    "log2",
    "log10",
    "max",
    "maximum",
    "min",
    "minimum",
    "on_graph",
    "ops",
    "placeholder",
    "placeholders_of",
    "power",
    "prod",
    "reduce_axis",
    "rsqrt",
    "scan",
    "scan_state",
    "sigmoid",
    "sum",
    "tan",
    "thread_axis",
    "to_module",
    "trunc",
    "truncdiv",
    "var",
]

globals().update(functions.UNARY)
__all__ += functions.UNARY  # pyright: ignore[reportUnsupportedDunderAll]

if TYPE_CHECKING:  # A type checker cannot see into the table.

    def __getattr__(name: str) -> Callable[[Any], Expr]: ...
