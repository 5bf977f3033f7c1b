"""Chooses the order of a SCoP's instances: interchange, skewing, distribution and fusion."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations

import islpy as isl

from ..affine.sets import context, is_spent
from . import tree
from .base import ScopPass
from .components import components
from .contractions import contraction_dims
from .dependences import maps_in
from .geometry import Geometry, Stride, geometries
from .scop import Scop
from .tree import Band, Filters, Member, Node, Scope

_DIMS = isl.dim_type
_MAX_COEFFICIENT, _MAX_SHIFT = 4, 8
"""Larger ones would only join two loops into one, or run one nest after another."""


@dataclass(frozen=True)
class SchedulePass(ScopPass):
    """Finds bands of loops that may be tiled, by isl's scheduler, which skews them if it must.

    Nests that walk the same array alike are then fused, if that leaves a loop parallel. A loop
    whose dependences all meet at one iteration is split there, into parallel loops.
    """

    name = "polyhedral-schedule"
    fuse: bool = True

    def run(self, scop: Scop) -> None:
        if tree.has_mark(scop.schedule):  # Someone has gone further already.
            return
        node = _distributed(scop, scop.scope)
        node = _fused(scop, scop.scope, node) if self.fuse else node
        scop.schedule = _split(scop, scop.scope, node)


def _distributed(scop: Scop, scope: Scope) -> Node:
    parts = [scop.instances(*x) for x in components(scop, scope)]
    return tree.sequence([(x, _scheduled(scop, scope.among(x))) for x in parts])


def _scheduled(scop: Scop, scope: Scope) -> Node:
    options = context()
    options.set_schedule_serialize_sccs(True)
    options.set_schedule_treat_coalescing(False)
    options.set_schedule_max_coefficient(_MAX_COEFFICIENT)
    options.set_schedule_max_constant_term(_MAX_SHIFT)
    problem = isl.ScheduleConstraints.on_domain(scope.domain.universe())
    try:
        found = problem.set_validity(_relaxed(scope.dependences)).compute_schedule()
    except isl.Error:
        if is_spent():
            raise
        scop.remark(scope, "kept as written", scope.dependences)
        return _restricted(scop, scop.written_order, scope.domain)
    return _ordered(scop, scope, tree.from_isl(found.get_root()))


def _relaxed(dependences: isl.UnionMap) -> isl.UnionMap:
    """Without the upper ends of the loops, with which isl takes a hundred times as long."""
    relaxed = isl.UnionMap("{ }", context())
    for piece in (
        x for pairs in maps_in(dependences) for x in pairs.remove_divs().get_basic_maps()
    ):
        kept = isl.BasicMap.universe(piece.get_space())
        for x in piece.get_constraints():
            sides = ((side, n) for side in (_DIMS.in_, _DIMS.out) for n in range(piece.dim(side)))
            signs = [sign for at in sides if (sign := x.get_coefficient_val(*at).sgn())]
            if x.is_equality() or signs not in ([], [-1]):
                kept = kept.add_constraint(x)
        relaxed = relaxed.union(isl.UnionMap.from_basic_map(kept))
    return relaxed.coalesce()


def _restricted(scop: Scop, node: Node, domain: isl.UnionSet) -> Node:
    if isinstance(node, Filters):
        parts = ((x.intersect(domain.universe()), child) for x, child in node.children)
        return tree.sequence([(x, _restricted(scop, y, x)) for x, y in parts if not x.is_empty()])
    return (
        Band(node.members, _restricted(scop, node.child, domain))
        if isinstance(node, Band)
        else node
    )


def _ordered(scop: Scop, scope: Scope, node: Node) -> Node:
    """isl leaves independent statements in any order, where fusion wants them as written."""
    if isinstance(node, Filters):
        places = {x: n for n, group in enumerate(components(scop, scope)) for x in group}
        children = [
            (x, y) for x, y in node.children if scop.statements_in(scope.domain.intersect(x))
        ]
        if len(set(places.values())) == len(children):
            children.sort(
                key=lambda child: min(places.get(x, 0) for x in scop.statements_in(child[0]))
            )
        node = Filters(children)
    return scope.descend(node, partial(_ordered, scop))


def _fused(scop: Scop, scope: Scope, node: Node) -> Node:
    if isinstance(node, Filters):
        children = list(node.children[:1])
        for child in node.children[1:]:
            if both := _fusion(scop, scope, children[-1], child):
                children[-1] = both
            else:
                children.append(child)
        node = tree.sequence(children)
    node = scope.descend(node, partial(_fused, scop))
    if isinstance(node, Band) and isinstance(inner := node.child, Band):
        members = [*node.members, *inner.members]
        if all(map(scope.allows, members)):
            return Band(members, inner.child, is_permutable=True)
    return node


Child = tuple[isl.UnionSet, Node]


def _fusion(scop: Scop, scope: Scope, first: Child, second: Child) -> Child | None:
    """On all their loops if it can, and else on the outermost. One of those must stay parallel."""
    (ours, a), (theirs, b) = first, second
    if not (isinstance(a, Band) and isinstance(b, Band)):
        return None
    groups = [geometries(scop, scope.among(x)) for x in (ours, theirs)]
    if any(contraction_dims(x) for group in groups for x in group):
        return None
    is_alike = a.is_permutable and b.is_permutable and 1 < len(a.members) == len(b.members) <= 3
    both, stopped = scope.among(instances := ours.union(theirs)), None
    for order in [*(permutations(b.members) if is_alike else ()), b.members[:1]]:
        pairs = list(zip(a.members, order, strict=False))
        if set.isdisjoint(*map(_arrays_walked, groups, zip(*pairs, strict=True))):
            continue
        members = [
            x.intersect_domain_union_set(ours).union_add(y.intersect_domain_union_set(theirs))
            for x, y in pairs
        ]
        if not (all(map(both.allows, members)) and any(map(both.is_parallel, members))):
            stopped = both.carried_by(members[0]).union(both.reversed_by(members[-1]))
            continue
        children: list[Child] = []
        for x, band in ((ours, a), (theirs, b)):
            rest = tree.band(
                band.members[len(members) :], band.child, is_permutable=band.is_permutable
            )
            children += rest.children if isinstance(rest, Filters) else [(x, rest)]
        return instances, Band(members, Filters(children), is_permutable=True)
    if stopped is not None:
        scop.remark(scope.among(theirs), "not fused with the nest before", stopped)
    return None


def _arrays_walked(group: Sequence[Geometry], members: Sequence[Member]) -> set[object]:
    """Each array that all these loops move through, and how, unless that cuts its rows up."""
    found: set[object] = set()
    for x in group:
        dims = [dim for dim in x.dims_of(members) if dim is not None]
        for access in x.statement.accesses if len(dims) == len(members) else ():
            strides = [x.stride(access, x.unit(dim)) for dim in dims]
            if all(strides) and (len(dims) == len(x.free_dims) or Stride.UNIT not in strides):
                found.add((access.memref, *strides))
    return found


def _split(scop: Scop, scope: Scope, node: Node, start: int = 0) -> Node:
    """Index-set splitting, as for the row and the column of a pivot."""
    if not isinstance(node, Band) or node.child is not None or not scope.outer:
        return scope.descend(node, partial(_split, scop))
    for place, member in enumerate(node.members[start:], start):
        here = scope.inside(*node.members[:place])
        pivot = _pivot(scope, here.carried_by(member), member) if node.is_permutable else None
        if pivot is not None:
            distance = member.sub(pivot)
            parts = [x.intersect(scope.domain.universe()) for x in _by_sign(distance)]
            return Filters([(x, _split(scop, scope.among(x), node, place + 1)) for x in parts])
    return node


def _pivot(scope: Scope, carried: isl.UnionMap, member: Member) -> Member | None:
    """An outer loop's counter, if one end of each dependence is where ``member`` equals it."""
    for outer in () if carried.is_empty() else scope.outer:
        at = member.sub(outer).zero_union_set()
        if carried.subtract_domain(at).subtract_range(at).is_empty():
            return outer
    return None


def _by_sign(x: Member) -> list[isl.UnionSet]:
    values = isl.UnionMap.from_union_pw_aff(x)
    signs = (isl.UnionSet(f"{{ [x] : x {relation} 0 }}", context()) for relation in "<=>")
    return [values.intersect_range_union_set(sign).domain() for sign in signs]
