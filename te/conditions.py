"""Choices between terms. One that positions decide is a branch, and so may guard an index."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from ..core.dtypes import BOOL
from ..core.index import Index
from ..dialects.te import terms
from ..dialects.te.terms import Term


def _truth_values() -> tuple[Term, Term]:
    return terms.constant(True, BOOL), terms.constant(False, BOOL)


def holds(nonnegative: Iterable[Index]) -> Term:
    true, false = _truth_values()
    return terms.branch(nonnegative, lambda: true, lambda: false)


def choice(condition: Term, then: Term, otherwise: Term) -> Term:
    if then is otherwise:
        return then
    if (then, otherwise) == _truth_values():
        return condition
    if isinstance(condition, terms.Constant):
        return then if condition.value else otherwise
    if isinstance(condition, terms.If):
        sides = (choice(side, then, otherwise) for side in condition.parts)
        return _branch(condition.nonnegative, *sides)
    chosen = _reading_only_if(condition, then)
    return condition.select(chosen, _reading_only_if(condition.apply("not"), otherwise))


def _branch(nonnegative: tuple[Index, ...], then: Term, otherwise: Term) -> Term:
    """Where it can, with one list of conditions and the constant last, which is how padding is."""
    is_backwards = isinstance(then, terms.Constant) and not isinstance(otherwise, terms.Constant)
    if len(nonnegative) == 1 and is_backwards:
        nonnegative, then, otherwise = (-nonnegative[0] - 1,), otherwise, then
    if isinstance(then, terms.If) and then.otherwise is otherwise:
        nonnegative, then = nonnegative + then.nonnegative, then.then
    return terms.branch(nonnegative, lambda: then, lambda: otherwise)


def _reading_only_if(condition: Term, root: Term) -> Term:
    """Both sides of a select are computed, so an index from data must be harmless in the other."""

    @cache
    def visit(term: Term) -> Term:
        parts = list(map(visit, term.parts))
        if isinstance(term, terms.Load):
            parts = [condition.select(pick, 0) for pick in parts]
        return terms.with_parts(term, parts)

    return visit(root) if any(load.parts for load in terms.loads(root)) else root
