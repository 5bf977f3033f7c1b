"""Reductions with loops outside the register tile, whose totals wait in memory between turns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ....core.dtypes import working_type
from ....core.index import Index, var
from ....dialects.common.scalar import identity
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
        parts = whole.over(axes, body)
        stage.expressions = terms.replaced(stage.expressions, {whole: parts})
        stage.nest = replace(nest, split=1, hoisted=(depth,))
        for guest in graph.stages:
            if (own := guest.nest) and own.at[:1] == (number,) and own.at[1] > depth:
                guest.nest = replace(own, at=(number, own.at[1] + 1))


def sources_of(whole: terms.Reduce) -> Sequence[Term]:
    """What each total is made of, in the type that it is kept in."""
    if isinstance(whole, terms.GenericReduce):
        return whole.body.parts
    return [terms.cast(whole.body, working_type(whole.dtype))]


def starts_of(whole: terms.Reduce) -> Sequence[Term]:
    if isinstance(whole, terms.GenericReduce):
        return whole.identity.parts
    wide = working_type(whole.dtype)
    return [terms.constant(identity(whole.kind, wide), wide)]


def names_of_totals(whole: terms.Reduce) -> list[frozenset[str]]:
    """What each total depends on. That includes whatever the totals that it reads depend on."""
    if not isinstance(whole, terms.GenericReduce):
        return [whole.names]
    own = zip(*(x.parts for x in whole.parts), strict=True)
    names = [frozenset[str]().union(*(x.names for x in parts)) for parts in own]
    reads = [
        {x.number % len(names) for x in terms.walk(result) if isinstance(x, terms.Argument)}
        for result in whole.combiner.parts
    ]
    for _ in names:
        names = [x.union(*(names[n] for n in read)) for x, read in zip(names, reads, strict=True)]
    return names


@dataclass(frozen=True)
class Update:
    """Combines ``totals`` with the reduction of ``sources`` over ``axes``, in one outer turn."""

    whole: terms.Reduce
    totals: Sequence[Term]
    axes: tuple[tuple[str, Index], ...]
    sources: Sequence[Term]

    @staticmethod
    def of(whole: terms.Reduce, totals: Sequence[Term]) -> Update:
        return Update(whole, totals, whole.axes, sources_of(whole))

    def at(self, counter: Index) -> Update:
        """In one turn of the loop over its first variable."""
        in_turn = Substitution({self.axes[0][0]: counter}, depth=len(self.whole.axes))
        return replace(self, axes=self.axes[1:], sources=list(map(in_turn, self.sources)))

    @property
    def expressions(self) -> Sequence[Term]:
        if isinstance(self.whole, terms.GenericReduce):
            values = terms.side_by_side(self.sources)
            rest = self.whole.over(self.axes, values) if self.axes else values
            return self.whole.combine(self.totals, terms.results_of(rest))
        (total,), (source,) = self.totals, self.sources
        rest = self.whole.over(self.axes, source) if self.axes else source
        return [Step(total.dtype, self.whole.kind, (total, rest))]

    @property
    def condition(self) -> Term | None:
        """Where it is false, every source is the identity, so that the turn changes nothing."""
        conditions = {
            x.parts[0]
            if isinstance(x, terms.Apply) and x.function == "select" and x.parts[2] is start
            else None
            for x, start in zip(self.sources, starts_of(self.whole), strict=True)
        }
        return conditions.pop() if len(conditions) == 1 and not self.axes else None
