"""Proves that an expression's indices stay inside their tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from ...core.index import Index, free_names, is_nonnegative
from . import terms
from .accesses import stride_of
from .terms import Load, Term

Conditions = tuple[Index, ...]
"""Expressions that are all zero or more."""


@dataclass(frozen=True)
class Doubt:
    """An index that may leave its axis: it does wherever ``conditions`` hold and ``room`` fails."""

    load: Load
    axis: int
    room: Index
    conditions: Conditions


def sides(term: terms.If) -> Iterator[tuple[Term, Conditions]]:
    """Each side with what holds there. The cases do not overlap."""
    yield term.then, term.nonnegative
    for number, failing in enumerate(term.nonnegative):
        yield term.otherwise, (*term.nonnegative[:number], -failing - 1)


def doubts(expression: Term) -> Iterator[Doubt]:
    """An index that comes from data is no doubt: the kernel checks it."""
    seen: set[tuple[Term, Conditions]] = set()
    pending: list[tuple[Term, Conditions]] = [(expression, ())]
    while pending:
        if (item := pending.pop()) in seen:
            continue
        seen.add(item)
        term, known = item
        if isinstance(term, terms.If):
            pending += [(side, known + more) for side, more in sides(term)]
            continue
        pending += [(part, known) for part in reversed(term.parts)]
        if isinstance(term, Load):
            for axis, (index, extent) in enumerate(
                zip(term.indices, term.tensor.shape, strict=True)
            ):
                rooms = () if isinstance(index, Term) else (index, extent - 1 - index)
                yield from (Doubt(term, axis, x, known) for x in rooms if not follows(x, known))


def is_safe_everywhere(expression: Term) -> bool:
    """Whether it can be evaluated at each position of its variables, with no call failing."""
    return not any(load.parts for load in terms.loads(expression)) and not any(doubts(expression))


def follows(goal: Index, known: Sequence[Index]) -> bool:
    """Whether ``goal >= 0`` is proven by one or two of the ``known`` inequalities."""
    if is_nonnegative(goal):
        return True
    names = free_names(goal)
    related = [fact for fact in known if names & free_names(fact)]
    sums = (a + b for a, b in combinations(related, 2))
    return any(_follows_from(goal, fact) for facts in (related, sums) for fact in facts)


def _follows_from(goal: Index, fact: Index) -> bool:
    scales = {(1, 1)}
    for name in free_names(goal) & free_names(fact):
        a, b = stride_of(goal, name), stride_of(fact, name)
        if isinstance(a, int) and isinstance(b, int) and a * b > 0:
            scales.add((abs(a), abs(b)))
    # Since goal is an integer, b * goal > -b is enough.
    return any(is_nonnegative(goal * b - fact * a + b - 1) for a, b in scales)
