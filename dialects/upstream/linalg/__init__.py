"""``linalg`` on tensors and memrefs."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.linalg import Linalg
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.attrs import IteratorType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineMap

from ..definition import extended_dialect
from . import named, ops

__all__ = ["LINALG", "Structured", "structured"]

LINALG = extended_dialect(
    Linalg, vars(ops), named.operations(), [named.ElementwiseKindAttr, named.TypeFunctionAttr]
)


@dataclass(frozen=True)
class Structured:
    """An operation as the ``linalg.generic`` that it stands for."""

    inputs: tuple[SSAValue, ...]
    outputs: tuple[SSAValue, ...]
    maps: tuple[AffineMap, ...]
    """For each operand, from the loops to its subscripts."""
    is_reduction: tuple[bool, ...]
    """For each loop."""
    body: Block
    """The operation's own block. It takes an element of each operand, and ends in a yield."""


def structured(op: Operation) -> Structured | None:
    """None for ``linalg.softmax``, which is no single nest, and for other dialects."""
    if not isinstance(op, LinalgStructuredOperation):
        return None
    return Structured(
        tuple(op.inputs),
        tuple(op.outputs),
        tuple(map.data for map in op.get_indexing_maps()),
        tuple(kind.data != IteratorType.PARALLEL for kind in op.get_iterator_types()),
        op.body.block,
    )
