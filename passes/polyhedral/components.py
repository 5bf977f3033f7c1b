"""Loop distribution: the groups of statements that can run one after another."""

from __future__ import annotations

from collections.abc import Sequence
from graphlib import TopologicalSorter

import islpy as isl

from .dependences import maps_in
from .scop import Scop, Statement
from .tree import Scope


def components(scop: Scop, scope: Scope) -> list[Sequence[Statement]]:
    """The strongly connected ones, in a legal order: shallow ones first, and then as written."""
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
    ready: list[tuple[Statement, ...]] = []
    order: list[Sequence[Statement]] = []
    while sorter.is_active():
        ready += sorter.get_ready()
        deepest = max(len(x.loops) for x in statements)
        first = min(
            ready, key=lambda g: (max(len(x.loops) for x in g) >= deepest, statements.index(g[0]))
        )
        ready.remove(first)
        sorter.done(first)
        order.append(first)
    return order


_SIDES = isl.dim_type.in_, isl.dim_type.out
