"""What the heuristics know of a statement: its extents, and how its accesses move."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cached_property, reduce

import islpy as isl
import numpy as np
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import SSAValue

from ..affine.expressions import Affine
from ..affine.sets import context
from ..affine.work import TYPICAL_EXTENT, operations
from .scop import Access, Scop, Statement
from .tree import Member, Scope

Row = Sequence[int]
"""A factor for each of a statement's dimensions, which are its loops as written."""

_DIMS = isl.dim_type


class Stride(IntEnum):
    NONE = 0
    UNIT = 1
    LONG = 2


def element_bytes(memref: SSAValue) -> int:
    assert isinstance(memref.type, MemRefType)
    return max(getattr(memref.type.element_type, "bitwidth", 64) // 8, 1)


def typical(instances: isl.Set) -> isl.Set:
    """With a value for each parameter."""
    for number in range(instances.dim(_DIMS.param)):
        instances = instances.fix_val(
            _DIMS.param, number, isl.Val.int_from_si(context(), TYPICAL_EXTENT)
        )
    return instances


def extents_of(instances: isl.Set) -> list[int]:
    """Of the box around it."""
    box, dims = typical(instances), range(instances.dim(_DIMS.set))
    spans = (box.dim_max_val(n).sub(box.dim_min_val(n)) for n in dims)
    return [x.to_python() + 1 if x.is_int() else TYPICAL_EXTENT for x in spans]


def _rank(rows: Sequence[Row]) -> int:
    return int(np.linalg.matrix_rank(np.array(rows))) if rows and rows[0] else 0


class Geometry:
    """Of the instances of one statement in a scope."""

    def __init__(self, scop: Scop, scope: Scope, statement: Statement) -> None:
        self.scop, self.scope, self.statement = scop, scope, statement
        self.dims = range(len(statement.loops))

    @cached_property
    def instances(self) -> isl.Set:
        return isl.Set.from_union_set(
            self.scope.domain.intersect(self.scop.instances(self.statement))
        )

    @cached_property
    def extents(self) -> list[int]:
        return extents_of(self.instances)

    @cached_property
    def is_box(self) -> bool:
        """Whether the bounds of its free loops are independent of each other, also in a tile."""
        is_skewed = any(
            len(self._involved(x).intersection(self.free_dims)) > 1 for x in self.scope.outer
        )
        return not is_skewed and self.missing_from_box(self.free_dims).is_empty()

    def _involved(self, member: Member) -> set[int]:
        own = self._own(member)
        return {n for n in self.dims if own is not None and own.involves_dims(_DIMS.in_, n, 1)}

    def _own(self, member: Member) -> isl.PwAff | None:
        own = member.intersect_domain_union_set(
            self.scop.instances(self.statement)
        ).get_pw_aff_list()
        return own.get_at(0) if own.n_pw_aff() else None

    def missing_from_box(self, dims: Sequence[int]) -> isl.Set:
        """The points that would make these dimensions independent of each other."""

        def shadow(kept: int) -> isl.Set:
            others = (dim for dim in dims if dim != kept)
            return reduce(lambda x, dim: x.eliminate(_DIMS.set, dim, 1), others, self.instances)

        box = reduce(isl.Set.intersect, map(shadow, dims)) if dims else self.instances
        return box.subtract(self.instances)

    @property
    def is_static(self) -> bool:
        return not self.instances.involves_dims(_DIMS.param, 0, self.instances.dim(_DIMS.param))

    @cached_property
    def work(self) -> int:
        sizes = (
            n for dim, n in enumerate(self.extents) if dim not in self.pivots(self._equalities)
        )
        return operations(self.statement.op) * math.prod(sizes)

    @cached_property
    def _equalities(self) -> list[Row]:
        hull = self.instances.affine_hull().remove_divs()
        return [
            [x.get_coefficient_val(_DIMS.set, n).to_python() for n in self.dims]
            for x in hull.get_constraints()
            if x.is_equality()
        ]

    @cached_property
    def fixed(self) -> list[Row]:
        """What has one value in the scope. The loops over tiles fix nothing."""
        return [*self._equalities, *filter(None, map(self.row, self.scope.outer))]

    def row(self, member: Member) -> Row | None:
        """``None`` unless it is linear."""
        pieces = [] if (own := self._own(member)) is None else own.get_pieces()
        if len(pieces) != 1:
            return None
        affine = pieces[0][1]
        if any(
            affine.get_coefficient_val(_DIMS.div, n).sgn() for n in range(affine.dim(_DIMS.div))
        ):
            return None
        return [affine.get_coefficient_val(_DIMS.in_, n).get_num_si() for n in self.dims]

    def unit(self, dim: int) -> Row:
        return [int(n == dim) for n in self.dims]

    def member(self, row: Row) -> Member:
        names = (self.scop.names[x] for x in self.statement.variables)
        text = " + ".join(f"{n}*{name}" for n, name in zip(row, names, strict=True))
        return isl.UnionPwAff(
            f"{{ {self.scop.tuple_of(self.statement)} -> [({text})] }}", context()
        )

    def is_free(self, row: Row | None, others: Sequence[Row] = ()) -> bool:
        """Whether it still varies once the scope and ``others`` are fixed."""
        rows = [*self.fixed, *others]
        return row is not None and _rank([*rows, row]) > _rank(rows)

    @cached_property
    def free_dims(self) -> list[int]:
        return [dim for dim in self.dims if self.is_free(self.unit(dim))]

    def pivots(self, rows: Iterable[Row | None]) -> list[int | None]:
        """For each, the first dimension that it brings in."""
        found: list[int | None] = []
        for row in rows:
            found.append(next((n for n in self.dims if row and row[n] and n not in found), None))
        return found

    def dims_of(self, members: Sequence[Member]) -> list[int | None]:
        """The dimension that each of the next loops chiefly runs over."""
        rows = [row if self.is_free(row := self.row(x)) else None for x in members]
        return self.pivots([*self.fixed, *rows])[len(self.fixed) :]

    def stride(self, access: Access, direction: Row) -> Stride:
        steps, variables = [], self.statement.variables
        moving = {v for v, n in zip(variables, direction, strict=True) if n}
        if not moving.isdisjoint(access.picked_by):
            return Stride.LONG
        for x in (x or Affine() for x in access.subscripts):
            if not x.is_linear and not moving.isdisjoint(x.values()):
                return Stride.LONG
            steps.append(
                sum(x.terms.get(v, 0) * n for v, n in zip(variables, direction, strict=True))
            )
        if not any(steps):
            return Stride.NONE
        return Stride.UNIT if not any(steps[:-1]) and abs(steps[-1]) == 1 else Stride.LONG

    def strides(self, dim: int) -> list[Stride]:
        return [self.stride(x, self.unit(dim)) for x in self.statement.accesses]

    def uses(self, access: Access, dim: int) -> bool:
        variable = self.statement.variables[dim]
        return any(x is None or variable in x.values() for x in access.subscripts)

    @cached_property
    def contiguous_dim(self) -> int | None:
        """The free dimension along which the accesses move least, though some do."""
        moving = [dim for dim in self.free_dims if Stride.UNIT in self.strides(dim)]
        return min(reversed(moving), key=lambda x: self.strides(x).count(Stride.LONG), default=None)


def geometries(scop: Scop, scope: Scope) -> list[Geometry]:
    return [Geometry(scop, scope, x) for x in scop.statements_in(scope.domain)]


def heaviest(among: Iterable[Geometry]) -> Geometry:
    return max(among, key=lambda x: x.work)
