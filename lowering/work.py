"""How much arithmetic an expression does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..core.index import Index, estimate, product
from ..core.targets.matrix_instructions import PACKINGS
from ..dialects.common.scalar import FUNCTIONS
from ..dialects.te import terms
from ..dialects.te.stage_graph import Stage, StageGraph
from ..dialects.te.terms import Term

FLOPS: Mapping[str, int] = {"cast": 0, "bitcast": 0} | {
    x.multiply: 2 * x.depth - 1 for x in PACKINGS
}
"""Counts every other function once."""

INSTRUCTIONS: Mapping[str, int] = {name: function.cost for name, function in FUNCTIONS.items()}

INSTRUCTIONS_PER_CYCLE = 4

TYPICAL_STEPS = 32
"""Of a reduction whose bounds come from data."""

SMALLEST_TASK = 6000
"""Cycles. Handing out a task, and moving its data to another core, must be small beside it."""


def flops_of(graph: StageGraph) -> Index:
    return sum(product(x.shape) * operations(x.likely_expressions) for x in graph.stages)


def instructions_per_vector(stage: Stage) -> Index:
    """Each tensor that is read or written counts as a whole cycle."""
    expressions = stage.likely_expressions
    streams = len({load.tensor for load in terms.loads(*expressions)}) + len(stage.results)
    return operations(expressions, INSTRUCTIONS) + INSTRUCTIONS_PER_CYCLE * streams


def operations(expressions: Sequence[Term], weights: Mapping[str, int] = FLOPS) -> Index:
    """Per element."""
    total: Index = 0
    seen, pending = set[Term](), list(expressions)
    while pending:
        if (term := pending.pop()) in seen:
            continue
        seen.add(term)
        if isinstance(term, terms.Reduce):
            total += product(dict(term.axes).values()) * (1 + operations(term.parts, weights))
        elif isinstance(term, terms.DynamicReduce):
            total += TYPICAL_STEPS * (1 + operations([term.body], weights))
        elif isinstance(term, terms.Choose):
            total += operations(term.options, weights) // len(term.options)  # They share a tile.
        elif isinstance(term, terms.If):
            total += max((operations([side], weights) for side in term.parts), key=estimate)
        else:
            total += weights.get(term.function, 1) if isinstance(term, terms.Apply) else 0
            pending += term.parts
    return total
