"""Finds the tiles that are whole boxes of a contraction."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import product

import islpy as isl

from ..affine.functions import is_pure
from ..affine.loops import may_alias
from ..affine.sets import conjunction, context
from ..nn.rewriting import remark
from . import tree
from .base import ScopPass
from .geometry import Geometry, Stride, geometries
from .regions import contents
from .scop import Access, Scop
from .tree import CONTRACTION, TILE, Band, Mark, Node, Scope

_LEAST_EXTENT = 4


@dataclass(frozen=True)
class ContractionsPass(ScopPass):
    """Marks for the generator of register tiles each tile that is a box of a contraction.

    A statement is one if it updates an element step by step, from operands that its rows or its
    columns share. A tile on the edge of a triangle, or one that reads what it writes, is left out.
    """

    name = "polyhedral-contractions"

    def run(self, scop: Scop) -> None:
        if not tree.has_mark(node := scop.schedule, CONTRACTION, tree.LANES):
            scop.schedule = _marked(scop, scop.scope, node)


def contraction_dims(x: Geometry) -> tuple[int, int, int] | None:
    """The rows, the columns and the steps."""
    accesses, variables = x.statement.accesses, set(x.statement.variables)
    stores = [y for y in accesses if y.is_write]
    if len(stores) != 1 or len(x.free_dims) < 3 or not all(y.is_exact for y in accesses):
        return None
    (store,), ops = stores, contents(x.statement.op)
    computing = [op for op in ops if is_pure(op)]
    if len(computing) + len(accesses) < len(ops) or store.op.operands[0] in variables:
        return None
    is_linear = all(y and y.is_linear for access in accesses for y in access.subscripts)
    if not is_linear or any(not variables.isdisjoint(op.operands) for op in computing):
        return None
    alone = [variables.intersection(y.values()) for y in filter(None, store.subscripts)]
    kept = [dim for dim in x.free_dims if {x.statement.variables[dim]} in alone]
    column = next((dim for dim in kept if x.stride(store, x.unit(dim)) == Stride.UNIT), None)
    reduced = [dim for dim in x.free_dims if not x.uses(store, dim)]
    if column is None or not reduced:
        return None
    step = reduced[-1]
    for row in reversed(kept):
        shares = {(x.uses(y, row), x.uses(y, column)) for y in accesses if x.uses(y, step)}
        is_large = min(x.extents[dim] for dim in (row, column, step)) >= _LEAST_EXTENT
        if row != column and is_large and (False, True) in shares:
            return row, column, step
    return None


def _marked(scop: Scop, scope: Scope, node: Node) -> Node:
    if not (isinstance(node, Mark) and node.kind == TILE) or tree.has_mark(node.child):
        return scope.descend(node, partial(_marked, scop))
    rest, boxes = scope.domain, list[tuple[isl.UnionSet, Node]]()
    for x in geometries(scop, scope):
        if not (roles := contraction_dims(x)):
            continue
        own = isl.UnionSet.from_set(x.instances)
        onward = scope.dependences.intersect_domain_union_set(own).subtract_range(own)
        stopped = (
            onward.domain()
            .union(reading_own_stores(x))
            .union(isl.UnionSet.from_set(x.missing_from_box(roles)))
        )
        if (whole := own.subtract(_same_tile(x, stopped)).coalesce()).is_empty():
            rows = x.scope.among(own).carried_by(x.member(x.unit(roles[0])))
            what = "not sent to the generator of register tiles"
            if (pairs := onward.union(rows)).is_empty():
                remark(x.statement.op, f"{what}: no tile is a box that is apart from its operands")
            else:
                scop.remark(scope.among(own), what, pairs)
            continue
        outer = [x.member(x.unit(dim)) for dim in x.free_dims if dim not in roles]
        inner = Mark(CONTRACTION, Band([x.member(x.unit(dim)) for dim in roles], None))
        boxes.append((whole, tree.band(outer, inner)))
        rest = rest.subtract(whole)
    return Mark(
        TILE, tree.sequence([*[(rest.coalesce(), node.child)] * (not rest.is_empty()), *boxes])
    )


def _same_tile(x: Geometry, instances: isl.UnionSet) -> isl.UnionSet:
    """The points of the statement's space that share their outer loops with any of these."""
    space = x.scop.instances(x.statement)
    if not x.scope.outer:
        return space.intersect_params(instances.params())
    tiles = isl.UnionMap.from_multi_union_pw_aff(tree.joined(x.scope.outer))
    return (
        instances.apply(tiles).coalesce().apply(tiles.intersect_domain_union_set(space).reverse())
    )


def reading_own_stores(x: Geometry) -> isl.UnionSet:
    """The instances with an operand that the statement also stores within the same outer loops."""
    scop, statement = x.scop, x.statement

    def elements(access: Access) -> isl.UnionMap:
        at = enumerate(access.subscripts)
        equal = conjunction([f"o{n} = {scop.names.text(y)}" for n, y in at if y is not None])
        element = ", ".join(f"o{n}" for n in range(len(access.subscripts)))
        text = scop.names.declared([f"{scop.tuple_of(statement)} -> [{element}] : {equal}"])
        return isl.UnionMap(text, context()).intersect_domain_union_set(x.scope.domain)

    pairs = isl.UnionMap("{ }", context())
    for store, y in product(statement.accesses, repeat=2):
        if store.is_write and may_alias(y.memref, store.memref):
            if y.memref is not store.memref:
                return x.scope.domain
            if y.subscripts != store.subscripts:
                pairs = pairs.union(elements(y).apply_range(elements(store).reverse()))
    return Scope(x.scope.domain, pairs).inside(*x.scope.outer).dependences.domain()
