"""Orders the loops inside a tile, so that one of them can run in vectors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import islpy as isl
from xdsl.ir import Operation

from ...dialects.settings import cpu_target_of
from ...errors import OptionError
from ..affine.loops import LOADS, LOOPS, memref_of
from ..affine.reductions import IDENTITIES, allows
from ..affine.vectorizable import lanes_for
from ..affine.work import latency, operations
from . import tree
from .base import ScopPass
from .components import components
from .geometry import Geometry, Row, Stride, geometries, heaviest
from .regions import contents
from .scop import Scop, Statement
from .tree import CONTRACTION, LANES, Band, Filters, Mark, Member, Node, Scope

_FORWARDING_CYCLES = 4
"""From a store to a load of the same element."""
_MAX_SKEW = 3


@dataclass(frozen=True)
class VectorizePass(ScopPass):
    """Distributes and interchanges the innermost loops, and marks one for vectors.

    It prefers a loop that walks along rows. If only the rows are independent, each takes a lane,
    and if no loop is parallel, the lanes lie along a wavefront. ``lanes`` replaces the target's.
    """

    name = "polyhedral-vectorize"
    lanes: int = 0

    def run(self, scop: Scop) -> None:
        if self.lanes < 0 or self.lanes.bit_count() > 1:
            raise OptionError(f"{self.name}: lanes must be a power of two, got {self.lanes}")
        if not tree.has_mark(node := scop.schedule, LANES):
            scop.schedule = _Vectorizer(scop, self.lanes).visit(scop.scope, node)


def _path(node: Node, statement: isl.UnionSet) -> list[Member] | None:
    """The loops around a statement. ``None`` if its instances lie in several branches."""
    if isinstance(node, Filters):
        own = [child for x, child in node.children if not x.intersect(statement).is_empty()]
        return _path(own[0], statement) if len(own) == 1 else None
    if not isinstance(node, Band):
        return []
    return None if (inner := _path(node.child, statement)) is None else [*node.members, *inner]


class _Vectorizer:
    def __init__(self, scop: Scop, lanes: int) -> None:
        self.scop, self.given_lanes = scop, lanes
        self.paths: dict[Statement, Sequence[Member]] = {}

    def lanes(self, *statements: Statement) -> int:
        ops = (op for x in statements for op in x.op.walk())
        return self.given_lanes or lanes_for(ops, cpu_target_of(self.scop.op))

    def visit(self, scope: Scope, node: Node) -> Node:
        if isinstance(node, Mark) and node.kind == CONTRACTION:
            return node
        if (
            isinstance(node, Mark)
            and node.kind == tree.THREADS
            and isinstance(band := node.child, Band)
        ):
            rest = tree.band(band.members[1:], band.child, is_permutable=band.is_permutable)
            return Mark(
                node.kind, scope.descend(Band(band.members[:1], rest), self.visit), node.size
            )
        statements = self.scop.statements_in(scope.domain)
        paths = {x: _path(node, scope.domain.intersect(self.scop.instances(x))) for x in statements}
        if not statements or tree.has_mark(node) or None in paths.values():
            return scope.descend(node, self.visit)
        self.paths = {x: path or [] for x, path in paths.items()}
        return self.arrange(scope)

    def left(self, scope: Scope, statements: Sequence[Statement]) -> list[Member]:
        """The loops that they all share, and that are not yet placed."""
        first, *others = (self.paths[x] for x in statements)
        shared = [x for x in first if all(any(x is y for y in path) for path in others)]
        return [x for x in shared if not any(x is y for y in scope.outer)]

    def arrange(self, scope: Scope) -> Node:
        if fused := self.fused(scope):
            return fused
        children = []
        for group in components(self.scop, scope):
            own = scope.among(instances := self.scop.instances(*group))
            inside = (
                self.cycle(own) if group[1:] else self.single(Geometry(self.scop, own, group[0]))
            )
            children.append((instances, inside))
        return tree.sequence(children)

    def as_it_was(self, scope: Scope) -> Node:
        groups = components(self.scop, scope)
        if members := self.left(scope, [x for group in groups for x in group]):
            return Band(members, self.as_it_was(scope.inside(*members)))
        parts = [self.scop.instances(*x) for x in groups]
        return (
            tree.sequence([(x, self.as_it_was(scope.among(x))) for x in parts])
            if parts[1:]
            else None
        )

    def fused(self, scope: Scope) -> Node:
        """Statements on the same elements stay in one loop, and so share their registers."""
        group = geometries(self.scop, scope)
        members = self.left(scope, statements := [x.statement for x in group])
        if (
            len(group) < 2
            or not members
            or any(len(self.left(scope, [x])) > len(members) for x in statements)
        ):
            return None
        for x in group:
            dim = x.dims_of(members)[-1]
            if dim is None or Stride.LONG in x.strides(dim) or not x.instances.is_box():
                return None
        if not all(map(scope.is_parallel, members)) or len({tuple(x.extents) for x in group}) > 1:
            return None
        body = Band(members[-1:], self.as_it_was(scope.inside(*members)))
        return tree.band(members[:-1], Mark(LANES, body, self.lanes(*statements)))

    def cycle(self, scope: Scope) -> Node:
        """Statements that depend on each other need a loop that carries the cycle around them."""
        group = geometries(self.scop, scope)
        main, statements = heaviest(group), [x.statement for x in group]
        first, *others = self.left(scope, statements)
        (dim,), lanes = main.dims_of([first]), self.lanes(*statements)
        if dim is not None and others:
            is_across = Stride.LONG in main.strides(dim) and len(main.free_dims) <= 2
            if is_across and scope.is_parallel(first) and _is_box(group):
                return Mark(LANES, Band([first], self.as_it_was(scope.inside(first))), lanes)
            if dim == _vector_dim(main, lanes) and scope.allows(others[0]):
                first = others[0]
        return Band([first], self.arrange(scope.inside(first)))

    def single(self, x: Geometry) -> Node:
        lanes, choices = self.lanes(x.statement), list[tuple[float, Node]]()
        if any(op.name in (*LOOPS, "scf.while") for op in x.statement.op.walk()) or not x.free_dims:
            return self.as_it_was(x.scope)
        blame = None
        costs = {dim: _vector_cycles(x, x.unit(dim), lanes) for dim in reversed(x.free_dims)}
        for dim in sorted(costs, key=costs.__getitem__):
            if choices and choices[0][0] <= costs[dim]:
                break
            if (members := _with_innermost(x, dim)) is None:
                continue
            *outer, inner = members
            if (carried := x.scope.inside(*outer).carried_by(inner)).is_empty():
                choices.append((costs[dim], _in_vectors(x, members, dim, lanes)))
            elif _may_regroup(x, dim):  # Later passes put it in registers, and then in vectors.
                choices.append((1.25 * costs[dim], Band(members, None)))
            else:
                choices.append((_scalar_cycles(x, dim), Band(members, None)))
                blame = carried if blame is None else blame
            choices.sort(key=lambda choice: choice[0])
        if not choices or not tree.has_mark(choices[0][1], LANES):
            choices += _wavefronts(x, lanes)
        _, best = min(choices, key=lambda choice: choice[0], default=(0, self.as_it_was(x.scope)))
        if blame is not None and not tree.has_mark(best, LANES):
            self.scop.remark(x.scope, "not vectorised", blame)
        return best


def _vector_dim(x: Geometry, lanes: int) -> int | None:
    """The best one for vectors, if it turns out to be parallel."""
    stores = [y for y in x.statement.accesses if y.is_write]
    moving = [dim for dim in reversed(x.free_dims) if all(x.uses(y, dim) for y in stores)]
    return min(moving, key=lambda dim: _vector_cycles(x, x.unit(dim), lanes), default=None)


def _is_box(group: Sequence[Geometry]) -> bool:
    """Whether the bounds of their loops are independent of each other."""
    return all(x.instances.is_box() for x in group)


def _with_innermost(x: Geometry, dim: int) -> list[Member] | None:
    """The other dimensions in their written order, and then this one, if that is legal."""
    rows: list[Row] = []
    for other in x.free_dims:
        if other != dim and x.is_free(x.unit(other), [*rows, x.unit(dim)]):
            rows.append(x.unit(other))
    members, scope = [x.member(row) for row in (*rows, x.unit(dim))], x.scope
    for member in members:
        if not scope.allows(member):
            return None
        scope = scope.inside(member)
    return members


def _in_vectors(x: Geometry, members: Sequence[Member], dim: int, lanes: int) -> Node:
    *outer, inner = members
    vector = Mark(LANES, Band([inner], None), lanes)
    if x.extents[dim] < 3:
        return Band(members, None)
    if not outer or Stride.LONG not in x.strides(dim):
        return tree.band(outer, vector)
    # A few rows at a time, so that each line of the cache is used up while it is there.
    here = x.scope.inside(*outer[:-1])
    if here.is_parallel(inner) and _is_box([x]) and all(map(_is_unit, map(x.row, x.scope.outer))):
        return tree.band(outer[:-1], Mark(LANES, Band([inner], Band(outer[-1:], None)), lanes))
    strips = [tree.tiled(inner, 2 * lanes)] if here.allows(inner) else []
    return Band([*outer[:-1], *strips, outer[-1]], vector)


def _is_unit(row: Row | None) -> bool:
    return row is None or sum(map(abs, row)) <= 1


def _wavefronts(x: Geometry, lanes: int) -> Iterator[tuple[float, Node]]:
    """Neighbouring rows take a lane each, and each runs a few elements behind the one above."""
    if (
        len(x.free_dims) < 2
        or (members := _with_innermost(x, x.free_dims[-1])) is None
        or not members[1:]
    ):
        return
    (*outer, rows, _), (down, along) = members, map(x.unit, x.free_dims[-2:])
    scope = x.scope.inside(*outer, strips := tree.tiled(rows, 2 * lanes))
    for skew in range(1, _MAX_SKEW + 1):
        front = x.member([skew * a + b for a, b in zip(down, along, strict=True)])
        if scope.allows(front) and scope.inside(front).is_parallel(rows):
            direction = [a - skew * b for a, b in zip(down, along, strict=True)]
            vector = Mark(LANES, Band([rows], None), lanes)
            yield 1.5 * _vector_cycles(x, direction, lanes), Band([*outer, strips, front], vector)
            return


def _vector_cycles(x: Geometry, direction: Row, lanes: int) -> float:
    """For each instance. The elements of a vector that lie apart are loaded one by one."""
    lanes = min(lanes, *(n for n, step in zip(x.extents, direction, strict=True) if step))
    costs = {Stride.NONE: 0, Stride.UNIT: 1 / lanes, Stride.LONG: 1}
    moves = sum(costs[x.stride(y, direction)] * (1 + y.is_write / 2) for y in x.statement.accesses)
    return moves + operations(x.statement.op) / (2 * lanes)


def _scalar_cycles(x: Geometry, dim: int) -> float:
    """For each instance, if it waits for the one before."""
    stores = [y for y in x.statement.accesses if y.is_write]
    written, waits = {memref_of(y.op) for y in stores}, dict[object, int]()
    for op in contents(x.statement.op):
        if op.name in LOADS and memref_of(op) in written:
            waits[op] = 0
        elif earlier := [waits[y.owner] for y in op.operands if y.owner in waits]:
            waits[op] = max(earlier) + latency(op)
    is_in_memory = any(x.uses(y, dim) for y in stores)
    chain = max(waits.values(), default=0) + _FORWARDING_CYCLES * is_in_memory
    return max(chain, operations(x.statement.op) / 3) + x.strides(dim).count(Stride.LONG)


def _may_regroup(x: Geometry, dim: int) -> bool:
    """Whether it only adds to one element along ``dim``, or the like, in an order that is free."""
    stores = [y for y in x.statement.accesses if y.is_write]
    if len(stores) != 1 or x.uses(stores[0], dim):
        return False
    op = stores[0].op.operands[0].owner
    if not isinstance(op, Operation) or op.name.removeprefix("arith.") not in IDENTITIES:
        return False
    return op.name not in ("arith.addf", "arith.mulf") or allows(op, "reassoc")
