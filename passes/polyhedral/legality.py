"""Checks a schedule against the dependences, since its text may have been edited."""

from __future__ import annotations

import islpy as isl

from ...dialects.common.diagnostics import place_of
from ...errors import InvalidModelError
from ..affine.sets import context
from .contractions import reading_own_stores
from .geometry import geometries
from .scop import Scop
from .tree import CONTRACTION, LANES, THREADS, UNROLL, Band, Filters, Mark, Node, Scope


def check_schedule(scop: Scop, scope: Scope, node: Node) -> None:
    def require(holds: object, reason: str) -> None:
        if not holds:
            raise InvalidModelError(f"{place_of(scop.op)}: the schedule {reason}")

    def require_none(pairs: isl.UnionMap, reason: str = "breaks") -> None:
        if not pairs.is_empty():
            require(False, f"{reason} {scop.blame(pairs)}")

    match node:
        case None:
            require_none(scope.dependences, "does not order")
        case Band():
            for member in node.members:
                require(
                    scope.domain.is_subset(member.domain()), "has a band that leaves out instances"
                )
                require_none(scope.reversed_by(member))
                scope = scope.inside(member)
            check_schedule(scop, scope, node.child)
        case Filters():
            done = isl.UnionSet("{ }", context())
            for instances, child in node.children:
                require(
                    done.intersect(instances).intersect(scope.domain).is_empty(),
                    "runs an instance twice",
                )
                require_none(
                    scope.dependences.intersect_domain_union_set(
                        instances
                    ).intersect_range_union_set(done)
                )
                check_schedule(scop, scope.among(instances), child)
                done = done.union(instances)
            require(scope.domain.is_subset(done), "has a sequence that leaves out instances")
        case Mark():
            members = node.child.members if isinstance(node.child, Band) else []
            if node.kind in (THREADS, LANES):
                require(
                    members and node.size, f"needs a number and a band for the mark '{node.kind}'"
                )
                require_none(
                    scope.carried_by(members[0]), f"marks '{node.kind}' a loop that carries"
                )
            elif node.kind == UNROLL:
                require(
                    len(members) == 2 and 0 < node.size <= 16,
                    "needs two loops and up to 16 rows to unroll",
                )
            elif node.kind == CONTRACTION:
                require(len(members) == 3, "needs a band of three loops for a contraction")
                for member in members[:2]:
                    require_none(scope.carried_by(member), "has a contraction that carries")
                is_apart = all(reading_own_stores(x).is_empty() for x in geometries(scop, scope))
                require(is_apart, "has a contraction that stores its own operands")
            check_schedule(scop, scope, node.child)
