"""Attention: a contraction whose left operand is a softmax of another contraction."""

from __future__ import annotations

from dataclasses import dataclass

from ....core.dtypes import F32, is_float
from ....core.index import var
from ....dialects.te import terms
from ....dialects.te.terms import Substitution, Term, apply, constant
from .contraction import FEWEST_SHARERS, factors, matrix_element, narrowed
from .space import Axes, Part, Space, likely, outer_reductions

KEY = "$key"

REDUCTIONS = 4
"""The scores, their maximum, the sum of the exponentials, and the weighted values."""

WIDEST_HEAD = 128
"""Beyond it, a block's queries and results no longer fit in shared memory and registers."""


@dataclass(frozen=True)
class AttentionForm:
    """With ``KEY`` for the key's position:

    dot = sum(query * key)                  weight = g(score, peak, mass)
    score = f(dot)                          total = sum(weight * value)
    peak = max(score)                       results = h(total)
    mass = sum(exp(score - peak))
    """

    space: Space
    queries: Axes
    keys: Axes
    width: Axes
    """Of a value."""
    query: Term
    key: Term
    value: Term
    dot: terms.Reduce
    score: Term
    peak: terms.Reduce
    mass: terms.Reduce
    weight: Term
    total: terms.Reduce

    @property
    def batch(self) -> Axes:
        return self.space.axes.without(self.queries.names + self.width.names)

    @property
    def depth(self) -> Axes:
        return Axes(self.dot.axes)

    @property
    def operands(self) -> tuple[Term, ...]:
        """Weights are rounded to the type that all the other operands and the results have."""
        narrow, weight = matrix_element(self.query, self.key, self.value), self.weight
        if self.is_softmax and all(x.dtype == narrow for x in self.space.results):
            weight = terms.cast(terms.cast(narrowed(weight), narrow), F32)
        return self.query, self.key, weight, self.value

    @property
    def zeroes_nans(self) -> bool:
        """PyTorch's exporter writes this, for a query whose keys are all masked."""
        probability = self._probability
        is_number = apply("eq", probability, probability)
        return self._bare(self.weight) == apply("select", is_number, probability, constant(0, F32))

    @property
    def is_softmax(self) -> bool:
        """Whether, apart from rounding, the weights can be divided by their mass afterwards."""
        return self.zeroes_nans or self._bare(self.weight) == self._probability

    @property
    def _probability(self) -> Term:
        return _exponential(self.score, self.peak) * apply("div", constant(1, F32), self.mass)

    def _bare(self, term: Term) -> Term:
        """Without the casts between floats that follow the softmax."""
        if isinstance(term, terms.Constant) and is_float(term.dtype):
            return constant(term.value, F32)
        if not isinstance(term, terms.Apply) or term == self._probability:
            return term
        operands = list(map(self._bare, term.operands))
        if term.function == "cast":
            return operands[0] if is_float(term.dtype) and operands[0].dtype == F32 else term
        return apply(term.function, *operands) if term.function in ("eq", "select") else term


def _exponential(score: Term, peak: Term) -> Term:
    return apply("exp", score - peak)


def match_attention(part: Part) -> AttentionForm | None:
    """That which suits tiles of queries."""
    if (form := match_any_attention(part)) is None or likely(form.queries.size) < FEWEST_SHARERS:
        return None
    heads = form.width.size, form.depth.size
    return form if all(isinstance(x, int) and 1 < x <= WIDEST_HEAD for x in heads) else None


def match_any_attention(part: Part) -> AttentionForm | None:
    if len(terms.reductions(*part.root.expressions, *part.inner.values())) > REDUCTIONS:
        return None  # Before inlining, which a long chain of reductions would make exponential.
    space = part.space
    totals = outer_reductions(*space.expressions)
    if len(totals) != 1 or totals[0].dtype != F32 or len(totals[0].axes) != 1:
        return None
    (total,) = totals
    keys = Axes(((KEY, total.axes[0][1]),))

    def at_key(reduction: terms.Reduce, term: Term) -> Term:
        return Substitution({reduction.axes[0][0]: var(KEY, keys.size)})(term)

    operands = [at_key(total, operand) for operand in factors(total) or ()]
    if not operands:
        return None
    value, weight = sorted(operands, key=lambda x: bool(terms.reductions(x)))
    statistics = [x for x in outer_reductions(weight) if Axes(x.axes).extents == keys.extents]
    statistics = sorted((x for x in statistics if KEY not in x.names), key=lambda x: x.kind)
    if [(x.kind, x.dtype) for x in statistics] != [("add", F32), ("max", F32)]:
        return None
    mass, peak = statistics
    score = at_key(peak, peak.body)
    dots = outer_reductions(score)
    if at_key(mass, mass.body) != _exponential(score, peak) or len(dots) != 1:
        return None
    (dot,) = dots
    query, key = sorted(factors(dot) or (dot, dot), key=lambda x: KEY in x.names)
    if KEY in query.names or dot.dtype != F32 or terms.reductions(query, key, value):
        return None
    queries = space.axes.among(weight.names - value.names - key.names)
    width = space.axes.among(value.names - weight.names)
    return AttentionForm(
        space, queries, keys, width, query, key, value, dot, score, peak, mass, weight, total
    )
