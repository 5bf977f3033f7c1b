"""One part of the keys, for attention whose queries are too few to fill the GPU."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ....core.dtypes import F32
from ....core.index import Index, var
from ....dialects.te import terms
from ....dialects.te.terms import Substitution, Term
from .attention import KEY
from .contraction import factors
from .space import Axes, Part, Space, outer_reductions


@dataclass(frozen=True)
class DecodingForm:
    """Its three results, with ``KEY`` for the key's position in the part:

    dot = sum(query * key)              mass = sum(weight(score, peak))
    score = f(dot)                      total = sum(weight(score, peak) * value)
    peak = max(score)
    """

    space: Space
    queries: Axes
    keys: Index
    width: Axes
    """Of a value."""
    inside: tuple[Index, ...]
    """Zero or more for the keys that exist. The score of any other is -inf, and its value 0."""
    query: Term
    key: Term
    value: Term
    dot: terms.Reduce
    score: Term

    @property
    def batch(self) -> Axes:
        return self.space.axes.without(self.queries.names + self.width.names)

    @property
    def depth(self) -> Axes:
        return Axes(self.dot.axes)


def weight(score: Term, peak: Term) -> Term:
    """It is 0, and not NaN, in a part whose keys are all hidden."""
    return (score - peak.apply("eq", -math.inf).select(0, peak)).apply("exp")


def match_decoding(part: Part) -> DecodingForm | None:
    if len(part.root.results) != 3 or len(terms.reductions(*part.inner.values())) != 2:
        return None
    space, totals = part.space, outer_reductions(*part.space.expressions)
    kinds = [(x.kind, x.dtype, len(x.axes)) for x in totals]
    if tuple(totals) != space.expressions or kinds != [(x, F32, 1) for x in ("max", "add", "add")]:
        return None
    if len({x.axes for x in totals}) != 1:
        return None
    ((name, keys),) = (peak := totals[0]).axes
    score, mass, total = (Substitution({name: var(KEY, keys)})(x.body) for x in totals)
    if mass != weight(score, peak) or len(total.parts) != 2 or total != mass * total.parts[1]:
        return None
    inside, seen, value = (), score, total.parts[1]
    if isinstance(score, terms.If) and score.otherwise == terms.constant(-math.inf, F32):
        inside, seen = score.nonnegative, score.then
    if len(dots := outer_reductions(seen)) != 1 or not (operands := factors(dots[0])):
        return None
    query, key = sorted(operands, key=lambda x: KEY in x.names)
    queries = space.axes.among(score.names - value.names - key.names)
    width = space.axes.among(value.names - score.names)
    are_fixed = all(isinstance(x.size, int) for x in (queries, width, Axes(dots[0].axes)))
    if KEY in query.names or terms.reductions(query, key, value) or not are_fixed:
        return None
    return DecodingForm(space, queries, keys, width, inside, query, key, value, dots[0], score)
