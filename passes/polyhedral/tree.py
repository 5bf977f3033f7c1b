"""Schedule trees, as isl has them, in a form that is easy to take apart and rebuild."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import islpy as isl

from ...errors import InvalidModelError
from ..affine.sets import context

Member: TypeAlias = isl.UnionPwAff
"""One loop: its counter at each instance of each statement."""

MARKS = TILE, THREADS, LANES, UNROLL, CONTRACTION = (
    "tile",
    "threads",
    "lanes",
    "unroll",
    "contraction",
)
"""The marks. That of a tile stands over its points, and the others over their loops."""


@dataclass(frozen=True, eq=False)
class Band:
    members: Sequence[Member]
    child: Node
    is_permutable: bool = False
    options: str = ""
    """For isl's builder of loops."""


@dataclass(frozen=True, eq=False)
class Filters:
    """isl's sequence: each set of instances runs before the next."""

    children: Sequence[tuple[isl.UnionSet, Node]]


@dataclass(frozen=True, eq=False)
class Mark:
    kind: str
    child: Node
    size: int = 0


Node: TypeAlias = Band | Filters | Mark | None


def band(members: Sequence[Member], child: Node, *, is_permutable: bool = False) -> Node:
    return Band(members, child, is_permutable) if members else child


def sequence(children: Sequence[tuple[isl.UnionSet, Node]]) -> Node:
    return Filters(children) if len(children) > 1 else children[0][1] if children else None


def nodes(node: Node) -> Iterator[Band | Filters | Mark]:
    if node is not None:
        yield node
        for child in [x for _, x in node.children] if isinstance(node, Filters) else [node.child]:
            yield from nodes(child)


def has_mark(node: Node, *kinds: str) -> bool:
    """One of these kinds, or of any if none is given."""
    return any(isinstance(x, Mark) and (x.kind in kinds or not kinds) for x in nodes(node))


def from_isl(node: isl.ScheduleNode) -> Node:
    kinds, kind = isl.schedule_node_type, node.get_type()
    if kind == kinds.leaf:
        return None
    if kind in (kinds.sequence, kinds.set):
        filters = map(node.get_child, range(node.n_children()))
        return Filters([(x.filter_get_filter(), from_isl(x.get_child(0))) for x in filters])
    child = from_isl(node.get_child(0))
    if kind == kinds.band:
        partial = node.band_get_partial_schedule()
        members = list(map(partial.get_at, range(node.band_n_member())))
        return band(members, child, is_permutable=bool(node.band_get_permutable()))
    if kind == kinds.mark:
        name, _, size = node.mark_get_id().get_name().partition(" ")
        if name not in MARKS or not (size or "0").isdecimal():
            raise InvalidModelError(f"the schedule has an unknown mark '{name} {size}'")
        return Mark(name, child, int(size or 0))
    if kind != kinds.domain:
        raise InvalidModelError("a schedule may hold only bands, sequences, sets and marks")
    return child


def to_text(domain: isl.UnionSet, node: Node) -> str:
    return _mapping([("domain", json.dumps(str(domain)))], _entries(node, domain))


def to_isl(domain: isl.UnionSet, node: Node) -> isl.Schedule:
    return isl.Schedule.read_from_str(context(), to_text(domain, node))


def _mapping(entries: Sequence[tuple[str, str]], child: str = "") -> str:
    listed = [*entries, ("child", child)] if child else entries
    return f"{{ {', '.join(f'{key}: {value}' for key, value in listed)} }}"


def _entries(node: Node, domain: isl.UnionSet) -> str:
    match node:
        case Band():
            own = [x.intersect_domain_union_set(domain.universe()) for x in node.members]
            entries = [("schedule", json.dumps(str(joined(own))))]
            entries += [("permutable", "1")] * node.is_permutable
            entries += [("options", json.dumps(node.options))] * bool(node.options)
            return _mapping(entries, _entries(node.child, domain))
        case Filters():
            parts = (
                _mapping([("filter", json.dumps(str(x)))], _entries(y, x)) for x, y in node.children
            )
            return _mapping([("sequence", f"[ {', '.join(parts)} ]")])
        case Mark():
            name = f"{node.kind} {node.size}" if node.size else node.kind
            return _mapping([("mark", json.dumps(name))], _entries(node.child, domain))
        case None:
            return ""


def joined(members: Sequence[Member]) -> isl.MultiUnionPwAff:
    first, *others = map(isl.MultiUnionPwAff.from_union_pw_aff, members)
    for other in others:
        first = first.flat_range_product(other)
    return first


def tiled(member: Member, size: int) -> Member:
    """The number of the tile."""
    return member.scale_down_val(isl.Val.int_from_si(context(), size)).floor()


@dataclass(frozen=True)
class Scope:
    """A place in a tree: the instances there, and the dependences that outer loops do not order."""

    domain: isl.UnionSet
    dependences: isl.UnionMap
    outer: Sequence[Member] = ()

    def inside(self, *members: Member) -> Scope:
        left = self.dependences
        if members and not left.is_empty():
            left = left.eq_at_multi_union_pw_aff(joined(members))
        return Scope(self.domain, left, (*self.outer, *members))

    def among(self, instances: isl.UnionSet) -> Scope:
        left = self.dependences.intersect_domain_union_set(instances).intersect_range_union_set(
            instances
        )
        return replace(self, domain=self.domain.intersect(instances), dependences=left)

    def reversed_by(self, member: Member) -> isl.UnionMap:
        """The dependences that it would break as the next loop."""
        return self.dependences.lex_gt_at_multi_union_pw_aff(joined([member]))

    def carried_by(self, member: Member) -> isl.UnionMap:
        forward = self.dependences.lex_lt_at_multi_union_pw_aff(joined([member]))
        return forward.union(self.reversed_by(member))

    def allows(self, member: Member) -> bool:
        return self.reversed_by(member).is_empty()

    def is_parallel(self, member: Member) -> bool:
        return self.carried_by(member).is_empty()

    def descend(self, node: Node, change: Rewrite) -> Node:
        """The same node, over what ``change`` makes of its children."""
        match node:
            case Band():
                return replace(node, child=change(self.inside(*node.members), node.child))
            case Filters():
                return Filters([(x, change(self.among(x), y)) for x, y in node.children])
            case Mark():
                return replace(node, child=change(self, node.child))
            case None:
                return None


Rewrite: TypeAlias = "Callable[[Scope, Node], Node]"
