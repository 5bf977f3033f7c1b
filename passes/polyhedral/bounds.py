"""For which values of its parameters a SCoP keeps its accesses in bounds."""

from __future__ import annotations

from collections.abc import Hashable

import islpy as isl
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr
from xdsl.ir import Operation, SSAValue

from ...dialects import upstream
from ..affine.composition import dimension_key, extent_key, stated_extent
from ..affine.expressions import Affine
from ..affine.loops import is_inside, memref_of, subscripts_of
from ..affine.sets import context
from .scop import Access, Scop, Statement


class Bounds:
    def __init__(self, scop: Scop) -> None:
        self.scop = scop
        self.new_ops: list[Operation] = []
        """They give extents that no operation gave. They are yet to be placed, before the SCoP."""
        keys = ((dimension_key(x), x) for x in scop.names.parameters.values())
        self._extents: dict[Hashable, SSAValue] = {key: x for key, x in keys if key is not None}
        found = {
            x.op: (x, outside)
            for statement in scop.statements.values()
            for x in statement.accesses
            if (outside := self._outside(statement, x)) is not None
        }
        lengths = " and ".join(f"{scop.names[x]} >= 0" for x in self._extents.values())
        self.possible = isl.Set(scop.names.declared([f": {lengths or 'true'}"]), context())
        self.unsafe = isl.Set("{ : false }", context())
        """Where an access that is sure to happen is out of bounds."""
        for x, outside in found.values():
            self.unsafe = self.unsafe if x.inner else self.unsafe.union(outside).coalesce()
        self.unsafe = self.unsafe.intersect(self.possible)
        self.proven = {
            op
            for op, (x, outside) in found.items()
            if not x.inner or outside.intersect(self.possible).is_subset(self.unsafe)
        }
        """The accesses that are in bounds everywhere else."""

    def _outside(self, statement: Statement, access: Access) -> isl.Set | None:
        scop, memref = self.scop, memref_of(access.op)
        if (
            is_inside(memref, scop.op)
            or (at := scop.compose.each(subscripts_of(access.op))) is None
        ):
            return None
        texts = [
            (scop.names.text(x), scop.names.text(self._extent(memref, n))) for n, x in enumerate(at)
        ]
        beyond = " or ".join(f"{x} < 0 or {x} >= {extent}" for x, extent in texts) or "false"
        text = f"{scop.tuple_of(statement)} : {scop.where(statement, access, [beyond])}"
        return isl.UnionSet(scop.names.declared([text]), context()).intersect(scop.domain).params()

    def _extent(self, memref: SSAValue, axis: int) -> Affine:
        stated = stated_extent(memref, axis)
        if stated is not None and (composed := self.scop.compose(stated)) is not None:
            return composed
        if isinstance(key := extent_key(memref, axis), int):
            return Affine.of(key)
        if key not in self._extents:
            number = arith.ConstantOp(IntegerAttr(axis, IndexType()))
            size = upstream.create("memref.dim", [memref, number.result], [IndexType()])
            self.new_ops += [number, size]
            self._extents[key] = size.results[0]
        return Affine.of(self._extents[key])
