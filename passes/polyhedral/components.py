"""Loop distribution: the groups of statements that can run one after another."""

from __future__ import annotations

from graphlib import TopologicalSorter

import islpy as isl

from .dependences import maps_in
from .scop import Scop, Statement
from .tree import Scope

Group = tuple[Statement, ...]

_SIDES = isl.dim_type.in_, isl.dim_type.out


def components(scop: Scop, scope: Scope) -> list[Group]:
    """The strongly connected ones, in a legal order."""
    statements = scop.statements_in(scope.domain)
    sources = {x: {x} for x in statements}
    for pairs in maps_in(scope.dependences) if statements[1:] else ():
        source, sink = (scop.statements[pairs.get_tuple_name(x)] for x in _SIDES)
        sources[sink].add(source)
    for via in statements:
        for known in sources.values():
            known |= sources[via] if via in known else set()
    group_of = {
        x: tuple(y for y in statements if y in sources[x] and x in sources[y]) for x in statements
    }
    sorter = TopologicalSorter(
        {g: {group_of[x] for x in sources[g[0]]} - {g} for g in group_of.values()}
    )
    sorter.prepare()
    ready: list[Group] = []
    order: list[Group] = []
    depths = {group: max(len(x.loops) for x in group) for group in group_of.values()}

    def rank(group: Group) -> tuple[int, int]:
        """Deep nests end up next to each other, so that they can be fused."""
        if depths[group] < max(depths.values()):
            return 1, statements.index(group[0])
        shared = slice(depths[group] - 1)
        goes_on = order and order[-1][0].loops[shared] == group[0].loops[shared]
        return 0 if goes_on and depths[order[-1]] == depths[group] else 2, statements.index(
            group[0]
        )

    while sorter.is_active():
        ready += sorter.get_ready()
        order.append(first := min(ready, key=rank))
        ready.remove(first)
        sorter.done(first)
    return order
