"""Reductions that each give one value per row, and expressions along the row that use them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ....core.index import Index, symbol
from ....dialects.te import terms
from ....dialects.te.accesses import accesses
from ....dialects.te.stage_graph import at_position
from ....dialects.te.terms import Substitution, TensorRef, Term
from .space import Axes, Part, Replacement, Space, inlining, outer_reductions

SLOT = "$slot"
"""Which of a thread's rows a value belongs to."""


@dataclass(frozen=True)
class RowsForm:
    space: Space
    rows: Axes
    steps: tuple[tuple[TensorRef, Term], ...]
    """What a row computes once, in order: a reduction, or an expression of earlier steps.

    Later expressions load it from the tensor, at ``SLOT``.
    """

    @property
    def along(self) -> Axes:
        """The result's axes within a row."""
        return self.space.axes.without(self.rows.names)

    @property
    def reductions(self) -> list[terms.Reduce]:
        return [term for _, term in self.steps if isinstance(term, terms.Reduce)]


def match_rows(part: Part) -> RowsForm | None:
    everything = terms.reductions(*part.root.expressions, *part.inner.values())
    if any(isinstance(x, terms.GenericReduce) for x in everything):
        return None  # Its terms keep their order, so one thread takes them all.
    pointwise = {
        x: expression for x, expression in part.inner.items() if not terms.reductions(expression)
    }
    space = Space.of(part.root, pointwise)
    per_row: dict[TensorRef, Term] = {}
    for tensor in reversed([x for x in part.inner if x not in pointwise]):
        uses = [
            x for x in accesses(*space.expressions, *per_row.values()) if x.load.tensor is tensor
        ]
        varies = any(x.is_conditional or x.load.names & dict(x.reduced).keys() for x in uses)
        if varies or len({x.load for x in uses}) != 1:
            return None
        position = at_position(uses[0].load.expressions)
        per_row[tensor] = inlining(pointwise, position)(part.inner[tensor])
    totals = outer_reductions(*space.expressions, *per_row.values())
    rows = {space.axes.among(total.names) for total in totals}
    if len(rows) != 1 or any(space.axes.among(x.names) not in rows for x in per_row.values()):
        return None
    return _with_steps(space, rows.pop(), dict(reversed(per_row.items())))


def _with_steps(space: Space, rows: Axes, per_row: dict[TensorRef, Term]) -> RowsForm:
    steps: dict[Term, TensorRef] = {}
    kept: dict[TensorRef, Term] = {}

    def step(term: Term) -> Term:
        return terms.load(
            steps.setdefault(term, TensorRef((symbol(SLOT),), term.dtype)), [symbol(SLOT)]
        )

    def load(tensor: TensorRef, at: tuple[Index | Term, ...], depth: int) -> Term:
        return kept.get(tensor) or terms.load(tensor, at)

    def after_steps(expression: Term) -> Term:
        expression = Substitution({}, load)(expression)
        return Replacement({total: step(total) for total in outer_reductions(expression)})(
            expression
        )

    for tensor, expression in per_row.items():
        rest = after_steps(expression)
        kept[tensor] = step(rest) if rest.parts else rest
    space = replace(space, expressions=tuple(map(after_steps, space.expressions)))
    return RowsForm(space, rows, tuple((tensor, term) for term, tensor in steps.items()))
