"""Orders the loops inside a tile, so that one of them can run in vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import islpy as isl

from ...dialects.settings import cpu_target_of
from ...errors import OptionError
from ..affine.loops import LOOPS
from ..affine.vectorizable import lanes_for
from . import tree
from .base import ScopPass
from .components import components
from .geometry import Geometry, Stride, geometries, heaviest
from .innermost import ROWS_IN_LANES, around_own_loops, best_loops, vector_cycles
from .scop import Scop, Statement
from .tree import CONTRACTION, LANES, Band, Filters, Mark, Member, Node, Scope


@dataclass(frozen=True)
class VectorizePass(ScopPass):
    """Distributes and interchanges the innermost loops, and marks one for vectors.

    It prefers a loop that walks along rows. If only the rows are independent, each takes a lane,
    or a few are unrolled and jammed, along a wavefront if need be. ``lanes`` replaces the target's.
    """

    name = "polyhedral-vectorize"
    lanes: int = 0

    def run(self, scop: Scop) -> None:
        if self.lanes < 0 or self.lanes.bit_count() > 1:
            raise OptionError(f"{self.name}: lanes must be a power of two, got {self.lanes}")
        if not tree.has_mark(node := scop.schedule, LANES, tree.UNROLL):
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
            if dim is None or Stride.LONG in x.strides(dim) or not x.is_box:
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
            if is_across and scope.is_parallel(first) and all(x.is_box for x in group):
                rows = Band([first], self.as_it_was(scope.inside(first)))
                return Mark(LANES, rows, min(lanes, ROWS_IN_LANES))
            if dim == _vector_dim(main, lanes) and scope.allows(others[0]):
                first = others[0]
        return Band([first], self.arrange(scope.inside(first)))

    def single(self, x: Geometry) -> Node:
        loops = {op.name for op in x.statement.op.walk()} & {*LOOPS, "scf.while"}
        choose = around_own_loops if loops else best_loops
        best = choose(x, self.lanes(x.statement)) if loops <= {"scf.for"} else None
        return best or self.as_it_was(x.scope)


def _vector_dim(x: Geometry, lanes: int) -> int | None:
    """The best one for vectors, if it turns out to be parallel."""
    stores = [y for y in x.statement.accesses if y.is_write]
    moving = [dim for dim in reversed(x.free_dims) if all(x.uses(y, dim) for y in stores)]
    return min(moving, key=lambda dim: vector_cycles(x, dim, lanes), default=None)
