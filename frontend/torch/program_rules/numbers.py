"""Python's numbers, as tensors of rank 0, and what a program asserts of its sizes."""

from __future__ import annotations

from typing import TypeAlias

from ....core.dtypes import F64, I64, is_float
from ....core.index import Index
from ....dialects.nn import Tensor
from ....errors import InputError
from ..rules import Context, RuleTable, tensor_of

rule = RuleTable()

Number: TypeAlias = "Tensor | Index | float"


@rule("item", "_local_scalar_dense", "is_nonzero")
def item(x: Tensor) -> Tensor:
    return x.reshape(())


@rule("lamina::on_numbers")
def on_numbers(function: str, is_negated: bool, *numbers: Number, node: Context) -> Tensor:
    """One of ``nn``'s comparisons, or ``and`` or ``or``."""
    floats = (is_float(x.dtype) if isinstance(x, Tensor) else isinstance(x, float) for x in numbers)
    dtype = F64 if any(floats) else I64
    result = node.graph.apply(function, *(tensor_of(node.graph, x, dtype) for x in numbers))
    return ~result.astype(node.dtype) if is_negated else result


@rule("lamina::assume")
def assume(margin: Index, message: str, *values: Index, node: Context) -> tuple[()]:
    """A negative margin breaks a guard. Importing the specialisation then gives the error."""
    if isinstance(margin, int) and margin < 0:
        raise InputError(", got ".join([message, *map(str, values)]))
    node.graph.assume(margin)
    return ()
