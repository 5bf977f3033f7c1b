"""Divides a reduction among blocks. A second launch joins their parts, always in one order."""

from __future__ import annotations

import math
from collections.abc import Callable

from ...core.dtypes import F32, I64
from ...core.index import Index, ceildiv
from ...core.shapes import Shape
from ...dialects.common.scalar import identity
from ...dialects.te import terms
from ...dialects.te.stage_graph import Stage, StageGraph, at_position, axis_variables
from ...dialects.te.terms import Substitution, TensorRef, Term
from .matchers.attention import KEY, AttentionForm
from .matchers.decoding import weight
from .matchers.space import Axes, Replacement

GRAIN = 32
"""A part's length is a multiple of it, so that each starts with a whole vector."""


def split_reduction(stage: Stage, total: terms.Reduce, parts: int) -> tuple[Stage, Stage]:
    """A stage of partial results, and one that gives the results of ``stage`` from them."""
    axes = Axes(total.axes)
    length = ceildiv(axes.size, parts * GRAIN) * GRAIN
    count = -(-axes.size // length) if isinstance(axes.size, int) else parts

    def partial(at: Shape) -> Term:
        def element(step: Index) -> Term:
            position = at[0] * length + step
            values = at_position(at[1:]) | axes.at(position)
            return terms.branch(
                [axes.size - 1 - position],
                lambda: Substitution(values, depth=1)(total.body),
                lambda: terms.constant(identity(total.kind, total.dtype), total.dtype),
            )

        return terms.reduce(total.kind, [length], element)

    graph = StageGraph([])
    partials, at = graph.compute((count, *stage.shape), partial), axis_variables(stage.shape)
    joined = terms.reduce(total.kind, [count], lambda part: terms.load(partials, (part, *at)))
    expressions = tuple(map(Replacement({total: joined}), stage.expressions))
    return graph.stages[0], Stage(stage.results, expressions)


def split_keys(root: Stage, form: AttentionForm, parts: int) -> tuple[list[Stage], list[Stage]]:
    """The stages of a softmax over each part of the keys, and those that join the parts."""
    keys, axes, graph = form.keys.size, form.space.axes, StageGraph([])
    length, rows = ceildiv(keys, parts), axes.without(form.width.names)

    def at_key(term: Term, at: dict[str, Index], part: Index, key: Index, beyond: float) -> Term:
        return terms.branch(
            [keys - 1 - (position := part * length + key)],
            lambda: Substitution(at | {KEY: position})(term),
            lambda: terms.constant(beyond, F32),
        )

    def score(at: Shape) -> Term:
        row = dict(zip(rows.names, at[1:-1], strict=True))
        return at_key(form.score, row, at[0], at[-1], -math.inf)

    scores = graph.compute((parts, *rows.extents, length), score)
    peaks = graph.compute(
        (parts, *rows.extents),
        lambda at: terms.reduce("max", [length], lambda key: terms.load(scores, (*at, key))),
    )
    part, *position = axis_variables(shape := (parts, *axes.extents))
    at = dict(zip(axes.names, position, strict=True))
    peak = terms.load(peaks, row := (part, *(at[name] for name in rows.names)))

    def own(key: Index) -> Term:
        return weight(terms.load(scores, (*row, key)), peak)

    mass = terms.reduce("add", [length], own)
    total = terms.reduce("add", [length], lambda k: own(k) * at_key(form.value, at, part, k, 0))
    partials = tuple(TensorRef(shape, F32) for _ in range(3))
    return [*graph.stages, Stage(partials, (peak, mass, total))], _joined(root, form, *partials)


def _joined(
    root: Stage, form: AttentionForm, peaks: TensorRef, masses: TensorRef, totals: TensorRef
) -> list[Stage]:
    at: dict[str, Index] = {}
    for name, index in at_position(root.variables).items():
        split = {x for x in form.space.axes.names if x.partition(".")[0] == name}
        at |= form.space.axes.among(split).at(index) if split else {}

    def over_parts(kind: str, term: Callable[[Shape], Term]) -> Term:
        position = [at[name] for name in form.space.axes.names]
        return terms.reduce(kind, peaks.shape[:1], lambda part: term((part, *position)))

    graph = StageGraph([])
    highest = graph.compute(root.shape, lambda _: over_parts("max", lambda x: terms.load(peaks, x)))
    peak = terms.load(highest, root.variables)

    def summed(tensor: TensorRef) -> Term:
        return over_parts(
            "add", lambda x: (terms.load(peaks, x) - peak).apply("exp") * terms.load(tensor, x)
        )

    # A sum over no keys is zero, and so is one whose weights were all NaN and zeroed.
    mass, zero = summed(masses), terms.constant(0, F32)
    has_keys = terms.constant(0, I64).apply("lt", terms.position(form.keys.size))
    counts = zero.apply("lt", mass) if form.zeroes_nans else has_keys
    result = counts.select(summed(totals).apply("div", mass), zero)
    hole = terms.load(TensorRef((), F32), ())
    epilogues = map(Substitution(at), map(Replacement({form.total: hole}), form.space.expressions))
    return [*graph.stages, Stage(root.results, terms.replaced(list(epilogues), {hole: result}))]
