"""Expressions that read memory along other axes than they write it."""

from __future__ import annotations

from dataclasses import dataclass

from ....dialects.te import terms
from ....dialects.te.terms import Term
from ...outer_terms import outer_terms
from .space import Axes, Space, largest_load, likely, step_along

LONG_RUN = 256
"""Elements. A fused axis this long loses little to the tile that its end cuts."""


@dataclass(frozen=True)
class TransposeForm:
    space: Space
    height: Axes
    """Along which the source lies in memory."""
    width: Axes
    """Along which the result does."""
    crossed: tuple[Term, ...]
    """The loads to make along the height, each with any condition that guards it."""

    @property
    def batch(self) -> Axes:
        return self.space.axes.without(self.height.names + self.width.names)


def match_transpose(space: Space) -> TransposeForm | None:
    names = space.axes.names
    if len(names) < 2 or terms.reductions(*space.expressions):
        return None
    strided = [
        x for x in terms.loads(*space.expressions) if step_along(x, names[-1]) > 1 and not x.parts
    ]
    if (source := largest_load(*strided)) is None:
        return None
    steps = {name: step for name in names if (step := step_along(source, name))}
    nearest, *further = sorted(steps, key=steps.__getitem__)
    if nearest == names[-1]:
        return None
    extents = dict(space.axes.pairs)
    height, width = [nearest], [names[-1]]
    # Each side takes its next axis in turn, until it is long or meets the other.
    sides = (width, list(reversed(names[:-1]))), (height, further)
    for _ in names:
        for side, later in sides:
            is_short = likely(space.axes.among(set(side)).size) < LONG_RUN
            if is_short and later and later[0] not in height + width:
                side.insert(0, later.pop(0))
    crossed = {x for x in strided if 0 < step_along(x, nearest) < step_along(x, names[-1])}
    return TransposeForm(
        space,
        Axes(tuple((name, extents[name]) for name in height)),
        space.axes.among(set(width)),
        _with_guards(space.expressions, crossed),
    )


def _with_guards(expressions: tuple[Term, ...], loads: set[terms.Load]) -> tuple[Term, ...]:
    def is_guard(term: Term) -> bool:
        return isinstance(term, terms.If) and not loads.isdisjoint(terms.loads(term))

    return tuple(term for term in outer_terms(*expressions) if term in loads or is_guard(term))
