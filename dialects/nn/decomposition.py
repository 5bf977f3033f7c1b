"""Expands an operation of any dialect that has a ``decompose`` method."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ..common.types import describe
from .builder import Graph, Tensor

MAX_DEPTH = 64
"""Of decompositions inside decompositions. One that goes deeper is taken to contain itself."""


def is_decomposable(op: Operation) -> bool:
    return hasattr(op, "decompose")


def decompose(op: Operation, graph: Graph, operands: Sequence[SSAValue]) -> list[SSAValue]:
    """Calls ``op.decompose(*operands)``, which takes and returns builder tensors."""
    built = getattr(op, "decompose")(*map(graph, operands))  # noqa: B009
    results = [x.value for x in ([built] if isinstance(built, Tensor) else built)]
    if [value.type for value in results] != list(op.result_types):
        raise VerifyException(f"decomposes into {', '.join(map(describe, results))}")
    return results
