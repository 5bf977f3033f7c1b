"""Reductions with loops outside the register tile, whose totals wait in memory between turns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ....core.dtypes import working_type
from ....core.index import Index, var
from ....dialects.te import terms
from ....dialects.te.stage_graph import StageGraph
from ....dialects.te.terms import Substitution, Term
from ....errors import InvalidModelError
from ...outer_terms import outer_terms
from .tile import Step


def hoistable(expressions: Sequence[Term], loops: int = 1) -> terms.Reduce:
    """The reduction, if so many of its variables can have loops outside the tile."""
    total = terms.own_reduction(expressions)
    if total is None or total not in outer_terms(*expressions):
        raise InvalidModelError("the stage needs one outermost reduction, under no condition")
    if loops > len(total.axes):
        raise InvalidModelError(f"cannot hoist {loops} loops of a reduction of {len(total.axes)}")
    return total


def splittable_sum(expressions: Sequence[Term], parts: int) -> terms.Reduce:
    total = hoistable(expressions)
    if (extent := total.axes[0][1]) % parts != 0:
        raise InvalidModelError(f"cannot split a reduction over {extent} into {parts} parts")
    return total


def hoist_splits(graph: StageGraph) -> None:
    """Writes each ``split`` as a variable for the parts, hoisted around the innermost loop."""
    for number, stage in enumerate(graph.stages):
        if not (nest := stage.nest) or nest.split == 1:
            continue
        whole = splittable_sum(stage.expressions, nest.split)
        (name, extent), *others = whole.axes
        length, depth = extent // nest.split, max(len(nest.loops) - 1, nest.parallel)
        position = var("_part", nest.split) * length + var(name, length)
        body = Substitution({name: position}, depth=len(whole.axes))(whole.body)
        axes = (("_part", nest.split), (name, length), *others)
        parts = terms.Reduce(whole.dtype, whole.kind, axes, body)
        stage.expressions = terms.replaced(stage.expressions, {whole: parts})
        stage.nest = replace(nest, split=1, hoisted=(depth,))
        for guest in graph.stages:
            if (own := guest.nest) and own.at[:1] == (number,) and own.at[1] > depth:
                guest.nest = replace(own, at=(number, own.at[1] + 1))


@dataclass(frozen=True)
class Update:
    """``total = kind(total, the reduction of body over axes)``, for one turn of the outer loops."""

    total: Term
    kind: str
    axes: tuple[tuple[str, Index], ...]
    body: Term
    depth: int
    """The variables that enclose ``body``, those that loops have taken too."""

    @staticmethod
    def of(whole: terms.Reduce, total: Term) -> Update:
        body = terms.cast(whole.body, working_type(whole.dtype))
        return Update(total, whole.kind, whole.axes, body, len(whole.axes))

    def at(self, counter: Index) -> Update:
        """In one turn of the loop over its first variable."""
        body = Substitution({self.axes[0][0]: counter}, depth=self.depth)(self.body)
        return replace(self, axes=self.axes[1:], body=body)

    @property
    def expression(self) -> Term:
        rest = terms.Reduce(self.body.dtype, self.kind, self.axes, self.body)
        return Step(self.total.dtype, self.kind, (self.total, rest if self.axes else self.body))
