"""Recognises three loops that update each element of a rectangle, step by step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from .expressions import Affine
from .functions import is_pure
from .loops import IN_BOUNDS, Range, body_of, is_inside, memref_of, ranges_of, subscripts_of


@dataclass(frozen=True)
class Contraction:
    ranges: Sequence[Range]
    """The rows, the columns and the steps."""
    body: Sequence[Operation]
    """What gives the value to store."""
    store: Operation
    operands: Sequence[Operation]
    """The loads of anything but the element that is updated."""


def contraction_in(loop: Operation) -> Contraction | None:
    """It takes on trust that no operand is an element that these loops store."""
    ranges, ops = list[Range](), [loop]
    while len(ranges) < 3:
        if len(ops) != 1 or ops[0].name != "affine.for" or ops[0].results:
            return None
        ranges += ranges_of(ops[0])
        ops = list(body_of(ops[0]).ops)[:-1]
    is_box = not any(is_inside(v, loop) for x in ranges for b in x.bounds for v in b.values())
    if not is_box or any(x.step != Affine.of(1) for x in ranges) or not ops:
        return None
    *body, store = ops
    accesses, variables = [x for x in ops if not is_pure(x)], {x.variable for x in ranges}
    if [x.name for x in accesses] != ["affine.load"] * (len(accesses) - 1) + ["affine.store"]:
        return None
    if store is not accesses[-1] or not all(IN_BOUNDS in x.attributes for x in accesses):
        return None
    computed = [store.operands[0], *(x for op in body if is_pure(op) for x in op.operands)]
    subscripts = [x for op in accesses for x in subscripts_of(op)]
    are_linear = all(
        atom in variables or not any(is_inside(v, loop) for v in Affine({atom: 1}).values())
        for x in subscripts
        for atom in x.terms
    )
    element = memref_of(store), subscripts_of(store)
    _, column, step = (x.variable for x in ranges)
    is_kept = not any(step in x.terms for x in element[1]) and any(
        column in x.terms for x in element[1]
    )
    if not (are_linear and is_kept and variables.isdisjoint(computed)):
        return None
    operands = [x for x in accesses[:-1] if (memref_of(x), subscripts_of(x)) != element]
    return Contraction(ranges, body, store, operands)
