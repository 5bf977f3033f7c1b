"""Shares the outermost loop that allows it between the threads."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import islpy as isl

from ..affine.loops import PARALLEL, PARALLEL_LOOPS, ancestors
from ..affine.work import SMALLEST_FORK, SMALLEST_TASK
from . import tree
from .base import ScopPass
from .geometry import extents_of, geometries
from .scop import Scop
from .tree import THREADS, TILE, Band, Mark, Member, Node, Scope


@dataclass(frozen=True)
class ParallelizePass(ScopPass):
    """Marks a parallel loop for the threads. A band of tiles with none runs as a wavefront.

    A loop that does less than ``min_work`` operations each time that it runs stays on one thread.
    """

    name = "polyhedral-parallelize"
    min_work: int = SMALLEST_FORK

    def run(self, scop: Scop) -> None:
        if any(x.name in PARALLEL_LOOPS or PARALLEL in x.attributes for x in ancestors(scop.op)):
            return  # That loop has the threads, so these are better left for the vectors.
        if not tree.has_mark(node := scop.schedule, THREADS):
            scop.schedule = self.threaded(scop, scop.scope, node)

    def threaded(self, scop: Scop, scope: Scope, node: Node) -> Node:
        if scope.domain.is_empty() or (work := work_per_entry(scop, scope)) < self.min_work:
            return node
        if isinstance(node, Mark) and node.kind != TILE:
            return node
        if not isinstance(node, Band):
            return scope.descend(node, partial(self.threaded, scop))
        members = list(node.members)
        movable = members if node.is_permutable else members[:1]
        trips = {n: _trips(scop, scope, x) for n, x in enumerate(movable) if scope.is_parallel(x)}
        if (place := next((n for n in trips if trips[n] > 1), None)) is not None:
            grain = max(min(SMALLEST_TASK * trips[place] // max(work, 1), trips[place] // 2), 1)
            inner = [members.pop(place), *members]
            return Mark(THREADS, Band(inner, node.child, node.is_permutable), grain)
        is_tiled = isinstance(node.child, Mark) and node.child.kind == TILE and len(movable) > 1
        if (
            is_tiled
            and work // _trips(scop, scope, front := members[0].add(members[1])) >= self.min_work
        ):
            return Band(
                [front], Mark(THREADS, Band(members[1:], node.child, is_permutable=True), 1)
            )
        if not trips:
            scop.remark(scope, "a loop is not threaded", scope.carried_by(members[0]))
        rest = tree.band(members[1:], node.child, is_permutable=node.is_permutable)
        inside = self.threaded(scop, scope.inside(members[0]), rest)
        return Band(members[:1], inside) if tree.has_mark(inside, THREADS) else node


def _trips(scop: Scop, scope: Scope, member: Member) -> int:
    values = scope.domain.apply(isl.UnionMap.from_union_pw_aff(member))
    return extents_of(isl.Set.from_union_set(values))[0]


def work_per_entry(scop: Scop, scope: Scope) -> int:
    """About how many operations run in the scope, for one value of each outer loop."""
    entries = math.prod(_trips(scop, scope, x) for x in scope.outer)
    return sum(x.work for x in geometries(scop, scope)) // entries
