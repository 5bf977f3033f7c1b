"""Rewrites a stage's reduction so that its variables are its loops."""

from __future__ import annotations

from collections.abc import Sequence

from ...core.index import Index, product, var
from ...core.shapes import unflatten
from ...dialects.common.scalar import identity
from ...dialects.te import terms
from ...dialects.te.terms import Substitution, Term
from ..variables import Axis
from .loops import Digit, Run


def scheduled_reduction(expressions: Sequence[Term], axes: Sequence[Axis]) -> terms.Reduce | None:
    """The reduction over ``axes``. One of a single term, or of none, has been folded away."""
    total, extents = terms.own_reduction(expressions), [x.extent for x in axes if x.extent != 1]
    return total if total and [extent for _, extent in total.axes] == extents else None


def over_loops(total: terms.Reduce, loops: Sequence[Sequence[Digit]]) -> terms.Reduce:
    """With the variables ``$0``, ``$1``, ..., each of which counts the digits of one loop."""
    extents = [[digit.extent for digit in loop] for loop in loops]
    axes = tuple((f"${number}", product(own)) for number, own in enumerate(extents))
    positions: dict[Run, Index] = {}
    for loop, axis, own in zip(loops, axes, extents, strict=True):
        for digit, value in zip(loop, unflatten(var(*axis), own), strict=True):
            positions[digit.run] = positions.get(digit.run, 0) + value * digit.stride
    places = sorted(
        (axis, index)
        for run, position in positions.items()
        for axis, extent, index in zip(
            run.axes, run.extents, unflatten(position, run.extents), strict=True
        )
        if extent != 1
    )
    values = dict(zip(dict(total.axes), (index for _, index in places), strict=True))
    body = terms.branch(
        (run.extent - 1 - position for run, position in positions.items()),
        lambda: Substitution(values)(total.body),
        lambda: terms.constant(identity(total.kind, total.dtype), total.dtype),
    )
    return terms.Reduce(total.dtype, total.kind, axes, body)


def in_loop_order(
    expressions: Sequence[Term], total: terms.Reduce | None, digits: Sequence[Digit]
) -> tuple[Term, ...]:
    """Each of the digits has a variable of its own, unless its extent is 1."""
    if total is None:
        return tuple(expressions)
    rebuilt = over_loops(total, [[digit] for digit in digits])
    return tuple(map(Substitution({}), terms.replaced(expressions, {total: rebuilt})))


def merged(digits: Sequence[Digit]) -> list[Digit]:
    """Neighbouring pieces of one axis need no variables of their own, and so no test at its end."""
    result: list[Digit] = []
    for digit in digits:
        while result and (joined := result[-1].joined(digit)):
            digit = joined
            result.pop()
        result.append(digit)
    return result
