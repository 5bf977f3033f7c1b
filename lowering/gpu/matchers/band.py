"""The keys that a causal mask or a sliding window leaves to each query."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from ....core.dtypes import I64
from ....core.index import Index, free_names, minimum, substitute
from ....dialects.te import terms
from ....dialects.te.accesses import stride_of
from ....dialects.te.stage_graph import Stage, StageGraph
from ....dialects.te.terms import Substitution, Term
from .attention import KEY, AttentionForm
from .space import likely

LARGEST_OPERAND, _LARGEST_SCALE = 2.0**40, 2.0**20
"""Within these, a score is finite."""


@dataclass(frozen=True)
class Band:
    """A key is hidden unless ``key - query`` is at least each of ``lows``, and at most each of
    ``highs``. The query is the position along the last axis of the queries."""

    lows: tuple[Index, ...]
    highs: tuple[Index, ...]
    inner: Term | None
    """The score of every key in the band, unless something else hides some of them."""
    is_huge: Term | None
    """Whether any key or value exceeds ``LARGEST_OPERAND``, if an earlier launch has looked."""


def match_band(form: AttentionForm) -> Band | None:
    """Nothing, unless a hidden key with operands up to ``LARGEST_OPERAND`` has no effect."""
    score, query = form.score, form.queries.names[-1]
    if not (form.is_softmax and isinstance(score, terms.Apply) and score.function == "select"):
        return None
    is_seen, seen, hidden = score.operands
    if not _is_minus_infinity(hidden, form.dot):
        return None
    lows: list[Index] = []
    highs: list[Index] = []
    rooms = list(_conditions(is_seen))
    for room in (x for x in rooms if x is not None):
        rest = substitute(room, {KEY: 0, query: 0})
        if free_names(rest).isdisjoint(form.space.axes.names):
            strides = stride_of(room, KEY), stride_of(room, query)
            lows += [-rest] * (strides == (1, -1))
            highs += [rest] * (strides == (-1, 1))
    inner = seen if len(lows) + len(highs) == len(rooms) else None
    is_huge = _is_huge(form.space.expressions[0])
    return Band(tuple(lows), tuple(highs), inner, is_huge) if lows or highs else None


def with_bound(root: Stage, form: AttentionForm) -> tuple[Stage, Stage]:
    """A stage for the largest magnitude among the keys and values, and ``root`` that asks it.

    The result is the same either way. The question only tells the kernel where the answer lies.
    """
    batch = form.batch.among(form.key.names | form.value.names)
    features = likely(form.depth.size), likely(form.width.size)

    def magnitude(*at: Index) -> Term:
        *outer, key, feature = at
        shared = {**dict(zip(batch.names, outer, strict=True)), KEY: key}
        a, b = (
            Substitution(shared | axes.at(minimum(feature, axes.size - 1)))(x).apply("abs")
            for x, axes in ((form.key, form.depth), (form.value, form.width))
        )
        return a.apply("max", b)

    graph, extents = StageGraph([]), (*batch.extents, form.keys.size, max(features))
    bound = graph.compute((), lambda _: terms.reduce("max", extents, magnitude))
    is_huge = terms.load(bound, ()).apply("le", LARGEST_OPERAND).apply("not")
    asking = tuple(terms.unlikely(is_huge, x, x) for x in root.expressions)
    return graph.stages[0], Stage(root.results, asking)


def _is_huge(result: Term) -> Term | None:
    is_asking = isinstance(result, terms.Unlikely) and result.parts[1] == result.parts[2]
    return result.parts[0] if is_asking else None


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


def _conditions(term: Term) -> Iterator[Index | None]:
    """Indices that are zero or more where ``term`` is true, and None for each other condition."""
    if isinstance(term, terms.Apply) and term.function == "and":
        for operand in term.operands:
            yield from _conditions(operand)
    elif isinstance(term, terms.Apply) and term.function in ("le", "lt"):
        low, high = map(_as_index, term.operands)
        yield None if low is None or high is None else high - low - (term.function == "lt")
    else:
        yield None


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
