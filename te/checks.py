"""Makes sure that no index leaves its tensor: by proof, by a guard on extents, or as it runs."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import filterfalse

import numpy as np

from ..core.dtypes import I64
from ..core.index import Index, atoms_in, bounds, estimate, free_names, is_nonnegative, names_in
from ..dialects.interpreter.te import index_values
from ..dialects.te import terms
from ..dialects.te.ranges import Doubt, doubts
from ..dialects.te.terms import Load, Term
from ..errors import InvalidModelError
from .expressions import show, show_index

MOST_ENUMERATED = 1 << 22


@dataclass
class Review:
    guards: list[Index] = field(default_factory=list)
    """What the symbolic dimensions must keep at zero or more."""
    unproven: set[tuple[Load, int]] = field(default_factory=set)
    """The loads, with the axes, that only the kernel can check."""


def review(expression: Term, is_exempt: Callable[[Doubt], bool] = lambda _: False) -> Review:
    """Refuses an expression that certainly reads outside a tensor."""
    result = Review()
    for doubt in filterfalse(is_exempt, doubts(expression)):
        if (least := _least_room(doubt)) is None:
            result.unproven.add((doubt.load, doubt.axis))
        elif _is_hopeless(least, doubt.load.tensor.shape[doubt.axis]):
            raise InvalidModelError(_describe(doubt, least))
        elif not is_nonnegative(least):
            result.guards.append(least)
    return result


def with_checks(expression: Term, *, everywhere: bool = False) -> tuple[Term, list[Index]]:
    """An expression that is safe to run wherever its guards hold, and those guards."""
    found = review(expression)

    @cache
    def visit(term: Term) -> Term:
        rebuilt = terms.with_parts(term, list(map(visit, term.parts)))
        if not (isinstance(term, Load) and isinstance(rebuilt, Load)):
            return rebuilt
        axes = enumerate(zip(rebuilt.indices, term.tensor.shape, strict=True))
        return terms.load(
            term.tensor,
            [
                from_start_only(*x) if everywhere or (term, n) in found.unproven else x[0]
                for n, x in axes
            ],
        )

    return visit(expression) if everywhere or found.unproven else expression, found.guards


def from_start_only(index: Index | Term, extent: Index) -> Term:
    """As an index from data, but one that fails where it would count from the end."""
    if isinstance(index, Term):
        return index
    inside, outside = (terms.Position(I64, x) for x in (index, index - extent))
    return terms.branch([index], lambda: inside, lambda: outside)


def _least_room(doubt: Doubt) -> Index | None:
    """The exact minimum, if it can be found."""
    if not doubt.conditions and _is_monotonic(doubt.room) and (span := bounds(doubt.room)):
        return span[0]
    conditions = _connected(doubt)
    variables = sorted(names_in(doubt.room, *conditions), key=str)
    extents = [x.args[0] for x in variables if x.kind == "var" and isinstance(x.args[0], int)]
    if len(extents) != len(variables) or math.prod(extents) > MOST_ENUMERATED:
        return None
    grid = dict(zip(map(str, variables), np.indices(extents, sparse=True), strict=True))
    room = index_values(doubt.room, grid)
    for condition in conditions:
        room = np.where(index_values(condition, grid) >= 0, room, 0)
    return int(room.min())


def _is_monotonic(index: Index) -> bool:
    """Whether each variable stands once, under nothing but divisions, so that bounds are exact."""
    uses, pending = Counter[str](), list(atoms_in(index))
    while pending:
        if (atom := pending.pop()).kind == "floordiv":
            pending += (inner for argument in atom.args for inner in atoms_in(argument))
        else:
            weight = 1 if atom.is_name else 2  # Under a mod, a min or a max, once is too often.
            uses.update({x.text: weight for x in atom.names if x.kind == "var"})
    return max(uses.values(), default=1) == 1


def _connected(doubt: Doubt) -> list[Index]:
    """The conditions that can bear on the index. One on symbolic dimensions alone bears on any."""
    names, found = free_names(doubt.room), list[Index]()
    for _ in doubt.conditions:
        found = [
            condition
            for condition in doubt.conditions
            if names & free_names(condition) or any(x.kind != "var" for x in names_in(condition))
        ]
        names |= free_names(*found)
    return found


def _is_hopeless(least: Index, extent: Index) -> bool:
    """Whether it is always negative, or a tensor is too short at all but its smallest lengths."""
    is_own = free_names(least) == free_names(extent) and len(free_names(least)) == 1
    return is_nonnegative(-least - 1) or (is_own and estimate(least, MOST_ENUMERATED) < 0)


def _describe(doubt: Doubt, least: Index) -> str:
    index, extent = doubt.load.indices[doubt.axis], doubt.load.tensor.shape[doubt.axis]
    assert not isinstance(index, Term)
    worst = least if doubt.room == index else extent - 1 - least
    is_lag = doubt.axis == 0 and doubt.room == index and len(free_names(index)) == 1
    hint = ". For a recurrence, use te.scan and te.scan_state" * is_lag
    return (
        f"{show(doubt.load)} is out of range: index {show_index(index)} reaches {worst}, "
        f"and axis {doubt.axis} has extent {extent}{hint}"
    )
