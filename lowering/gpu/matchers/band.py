"""The keys that a causal mask or a sliding window leaves to each query."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ....core.dtypes import I64
from ....core.index import Index, free_names, substitute
from ....dialects.te import terms
from ....dialects.te.accesses import stride_of
from ....dialects.te.terms import Term
from .attention import KEY, AttentionForm

LARGEST_OPERAND, _LARGEST_SCALE = 2.0**40, 2.0**20
"""Within these, a score is finite."""


@dataclass(frozen=True)
class Band:
    """A key is hidden unless ``key - query`` is at least each of ``lows``, and at most each of
    ``highs``. The query is the position along the last axis of the queries."""

    lows: tuple[Index, ...]
    highs: tuple[Index, ...]


def match_band(form: AttentionForm) -> Band | None:
    """Nothing, unless a hidden key with operands up to ``LARGEST_OPERAND`` has no effect."""
    score, query = form.score, form.queries.names[-1]
    if not (form.is_softmax and isinstance(score, terms.Apply) and score.function == "select"):
        return None
    is_seen, _, hidden = score.operands
    if not _is_minus_infinity(hidden, form.dot):
        return None
    lows: list[Index] = []
    highs: list[Index] = []
    for room in _conditions(is_seen):
        rest = substitute(room, {KEY: 0, query: 0})
        if free_names(rest).isdisjoint(form.space.axes.names):
            strides = stride_of(room, KEY), stride_of(room, query)
            lows += [-rest] * (strides == (1, -1))
            highs += [rest] * (strides == (-1, 1))
    return Band(tuple(lows), tuple(highs)) if lows or highs else None


def _is_minus_infinity(term: Term, dot: Term) -> bool:
    if isinstance(term, terms.Apply) and term.function == "add":
        a, b = term.operands
        return _is_finite(a, dot) and _is_minus_infinity(b, dot)
    return isinstance(term, terms.Constant) and term.value == -math.inf


def _is_finite(term: Term, dot: Term) -> bool:
    if isinstance(term, terms.Apply) and term.function == "mul":
        product, scale = term.operands
        is_small = isinstance(scale, terms.Constant) and abs(float(scale.value)) <= _LARGEST_SCALE
        return is_small and product == dot
    return term == dot


def _conditions(term: Term) -> Iterator[Index]:
    """Some indices that are zero or more wherever ``term`` is true."""
    if isinstance(term, terms.Apply) and term.function == "and":
        for operand in term.operands:
            yield from _conditions(operand)
    elif isinstance(term, terms.Apply) and term.function in ("le", "lt"):
        low, high = map(_as_index, term.operands)
        if low is not None and high is not None:
            yield high - low - (term.function == "lt")


def _as_index(term: Term) -> Index | None:
    if isinstance(term, terms.Position):
        return term.index
    if isinstance(term, terms.Constant) and term.dtype == I64 and abs(int(term.value)) < 2**40:
        return int(term.value)  # A larger one might make a sum wrap.
    if isinstance(term, terms.Apply) and term.function in ("add", "sub"):
        a, b = map(_as_index, term.operands)
        if a is not None and b is not None:
            return a + b if term.function == "add" else a - b
    return None
