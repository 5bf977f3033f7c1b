"""Finds dialects and operations by name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module

from xdsl.dialects import get_all_dialects
from xdsl.ir import Attribute, Block, Dialect, Operation, Region, SSAValue

DIALECTS = (
    "affine",
    "arith",
    "bufferization",
    "cf",
    "linalg",
    "math",
    "memref",
    "scf",
    "tensor",
    "vector",
)
"""xDSL's ``func`` and ``ub`` serve as they are."""


def load(name: str) -> Dialect:
    if name not in DIALECTS:
        return get_all_dialects()[name]()
    return getattr(import_module(f".{name}", __package__), name.upper())


@cache
def _operations(dialect: str) -> dict[str, type[Operation]]:
    return {kind.name: kind for kind in load(dialect).operations}


def create(
    name: str,
    operands: Sequence[SSAValue] = (),
    result_types: Sequence[Attribute] = (),
    properties: Mapping[str, Attribute] | None = None,
    regions: Sequence[Region] = (),
    successors: Sequence[Block] = (),
) -> Operation:
    """Builds an operation from the parts of its generic form, ``operandSegmentSizes`` included.

    Properties with defaults may be left out, and so may the region of a named ``linalg`` operation.
    """
    return _operations(name.partition(".")[0])[name].create(
        operands=operands,
        result_types=result_types,
        properties=properties or {},
        regions=regions,
        successors=successors,
    )
