"""Which instances of statements must run before which."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from typing import NamedTuple

import islpy as isl

from ..affine.sets import context


class Array(NamedTuple):
    """Its accesses, as isl's text."""

    name: str
    reads: str
    must_writes: str
    may_writes: str


class Dependence(NamedTuple):
    kind: str
    """``flow``, ``anti`` or ``output``."""
    array: str
    pairs: isl.UnionMap


@dataclass(frozen=True)
class Dependences:
    each: Sequence[Dependence]

    @cached_property
    def all(self) -> isl.UnionMap:
        nothing = isl.UnionMap("{ }", context())
        return reduce(isl.UnionMap.union, (x.pairs for x in self.each), nothing).coalesce()

    def describe(self, pairs: isl.UnionMap, place: Callable[[str], str]) -> str:
        for kind, array, own in self.each:
            for found in maps_in(own.intersect(pairs)):
                sides = isl.dim_type.in_, isl.dim_type.out
                lines = " to ".join(dict.fromkeys(place(found.get_tuple_name(x)) for x in sides))
                relation = found.gist_domain(found.domain()).gist_range(found.range())
                return f"the {kind} dependence on {array}, {relation} ({lines})"
        return "a dependence"


def maps_in(union: isl.UnionMap) -> Iterator[isl.Map]:
    """In an order that does not depend on isl's hashing."""
    maps = union.get_map_list()
    found = (x for x in map(maps.get_at, range(maps.n_map())) if not x.is_empty())
    return iter(sorted(found, key=lambda x: str(x.get_space())))


@lru_cache(32)
def dependences_of(arrays: tuple[Array, ...], order: str, independent: str) -> Dependences:
    """Only to the next access that conflicts, which orders the later ones in turn.

    Each pass asks for them again, so they are remembered.
    """
    schedule, found = isl.Schedule.read_from_str(context(), order), []
    free = isl.UnionMap(independent, context())
    for array in arrays:
        given = (isl.UnionMap(x, context()) for x in array[1:])
        reads, must, may = (x.intersect_domain_union_set(schedule.get_domain()) for x in given)
        writes = must.union(may)
        for kind, sink, source in (
            ("flow", reads, writes),
            ("output", writes, writes),
            ("anti", writes, reads),
        ):
            problem = isl.UnionAccessInfo.from_sink(sink).set_may_source(source).set_kill(must)
            pairs = problem.set_schedule(schedule).compute_flow().get_may_dependence()
            if not (pairs := pairs.subtract(free).coalesce()).is_empty():
                found.append(Dependence(kind, array.name, pairs))
    return Dependences(found)
