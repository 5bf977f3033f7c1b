"""Rewrites a stage's reduction so that its variables are its loops."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from ...core.index import Index, product, var
from ...core.shapes import unflatten
from ...dialects.common.scalar import identity
from ...dialects.te import terms
from ...dialects.te.terms import Substitution, Term
from ..tensors import own_reduction
from .loops import Digit, Run


def in_loop_order(
    expressions: Sequence[Term], outer: Sequence[Digit], inner: Sequence[Digit]
) -> tuple[Term, ...]:
    """The first variable counts the ``outer`` digits, and each of the ``inner`` has its own."""
    if (total := own_reduction(expressions)) is None or not (outer or inner):
        return tuple(expressions)
    digits = [*_merged(outer), *_merged(inner)]
    leading = [digit.extent for digit in _merged(outer)]
    extents = [product(leading), *(digit.extent for digit in _merged(inner))]
    axes = tuple((f"${number}", extent) for number, extent in enumerate(extents))
    first, *others = (var(*axis) for axis in axes)
    positions: dict[Run, Index] = dict.fromkeys((digit.run for digit in digits), 0)
    for digit, value in zip(digits, [*unflatten(first, leading), *others], strict=True):
        positions[digit.run] += value * digit.stride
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
    rebuilt = terms.Reduce(total.dtype, total.kind, axes, body)

    @cache
    def visit(term: Term) -> Term:
        return rebuilt if term is total else terms.with_parts(term, list(map(visit, term.parts)))

    return tuple(Substitution({})(visit(expression)) for expression in expressions)


def _merged(digits: Sequence[Digit]) -> list[Digit]:
    """Neighbouring pieces of one axis need no variables of their own, and so no test at its end."""
    result: list[Digit] = []
    for digit in digits:
        joined = result[-1].joined(digit) if result else None
        result[len(result) - bool(joined) :] = [joined or digit]
    return result
