"""Divides a reduction among blocks. A second launch joins their parts, always in one order."""

from __future__ import annotations

from ...core.index import Index, ceildiv
from ...core.shapes import Shape
from ...dialects.common.scalar import identity
from ...dialects.te import terms
from ...dialects.te.stage_graph import Stage, StageGraph, at_position, axis_variables
from ...dialects.te.terms import Substitution, Term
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
