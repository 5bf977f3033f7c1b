"""Lowers ``affine`` to ``scf``, ``memref``, ``vector`` and ``arith``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from math import inf, nan
from typing import Any

from xdsl.context import Context
from xdsl.dialects.arith import CMPI_COMPARISON_OPERATIONS
from xdsl.dialects.builtin import AnyFloat, FloatAttr, IndexType, IntegerAttr, ModuleOp, i1, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstraintKind,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ..dialects.common.diagnostics import place_of
from ..dialects.common.syntax import segment_sizes
from ..dialects.common.xdsl_workarounds import every_op
from ..dialects.upstream import create
from ..dialects.upstream.arith import ATOMIC_KINDS
from ..errors import UnsupportedError

_INDEX = IndexType()

_OPERATORS = {
    AffineBinaryOpKind.Add: "arith.addi",
    AffineBinaryOpKind.Mul: "arith.muli",
    AffineBinaryOpKind.FloorDiv: "arith.floordivsi",
    AffineBinaryOpKind.CeilDiv: "arith.ceildivsi",
}
_PREDICATES = {
    AffineConstraintKind.eq: "eq",
    AffineConstraintKind.ge: "sge",
    AffineConstraintKind.le: "sle",
}
_ACCESSES = {
    "affine.load": "memref.load",
    "affine.store": "memref.store",
    "affine.vector_load": "vector.load",
    "affine.vector_store": "vector.store",
}
_IDENTITIES = {
    "addf": 0.0,
    "mulf": 1.0,
    "maximumf": -inf,
    "minimumf": inf,
    "maxnumf": nan,
    "minnumf": nan,
    "addi": 0,
    "muli": 1,
    "ori": 0,
    "andi": -1,
    "maxu": 0,
    "minu": -1,
}


@dataclass(frozen=True)
class LowerAffinePass(ModulePass):
    """Turns affine loops, conditions, accesses and maps into scf, memref, vector and arith.

    It replaces xDSL's pass of this name, whose ``mod`` is wrong for a negative operand, and which
    fails on bounds with operands, on symbols, and on ``affine.if`` and ``affine.parallel``.
    """

    name = "lower-affine"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for inner in every_op(op):
            if inner.dialect_name() == "affine" and inner.name != "affine.yield":
                results = _Builder(inner).lower()
                for old, new in zip(inner.results, results, strict=True):
                    new.name_hint = new.name_hint or old.name_hint
                Rewriter.replace_op(inner, [], results)


@dataclass(frozen=True)
class _Builder:
    """Builds, in front of ``op``, what replaces it."""

    op: Any

    def lower(self) -> Sequence[SSAValue]:
        op = self.op
        match op.name:
            case "affine.for":
                lower = self._bound("maxsi", op.lowerBoundMap.data, op.lowerBoundOperands)
                upper = self._bound("minsi", op.upperBoundMap.data, op.upperBoundOperands)
                step = self._constant(op.step.value.data)
                return self._replacement("scf.for", [lower, upper, step, *op.inits])
            case "affine.if":
                return self._replacement("scf.if", [self._condition()])
            case "affine.parallel":
                return self._parallel()
            case name if name in _ACCESSES:
                map, leading = op.map.data, op.operands[: len(op.operands) - len(op.indices)]
                subscripts = [self._value(x, map, op.indices) for x in map.results]
                return self._replacement(_ACCESSES[name], [*leading, *subscripts])
        return [
            self._bound("maxsi" if op.name == "affine.max" else "minsi", op.map.data, op.operands)
        ]

    def _add(
        self, name: str, *operands: SSAValue, type: Attribute = _INDEX, **properties: Any
    ) -> SSAValue:
        return self._insert(create(name, operands, [type], properties)).results[0]

    def _insert(self, new: Operation) -> Operation:
        new.location = self.op.location
        Rewriter.insert_op(new, InsertPoint.before(self.op))
        return new

    def _constant(self, value: Any, type: Any = _INDEX) -> SSAValue:
        kind: Any = FloatAttr if isinstance(type, AnyFloat) else IntegerAttr
        return self._add("arith.constant", type=type, value=kind(value, type))

    def _compare(self, predicate: str, a: SSAValue, b: SSAValue) -> SSAValue:
        number = IntegerAttr(CMPI_COMPARISON_OPERATIONS.index(predicate), i64)
        return self._add("arith.cmpi", a, b, type=i1, predicate=number)

    def _value(self, x: Any, space: Any, operands: Sequence[SSAValue]) -> SSAValue:
        if isinstance(x, AffineDimExpr | AffineSymExpr):
            return operands[x.position + space.num_dims * isinstance(x, AffineSymExpr)]
        if not isinstance(x, AffineBinaryOpExpr):
            return self._constant(x.value)
        a, b = (self._value(side, space, operands) for side in (x.lhs, x.rhs))
        if x.kind in _OPERATORS:
            return self._add(_OPERATORS[x.kind], a, b)
        rest = self._add("arith.remsi", a, b)
        is_negative = self._compare("slt", rest, self._constant(0))
        return self._add("arith.select", is_negative, self._add("arith.addi", rest, b), rest)

    def _bound(
        self, kind: str, map: Any, operands: Sequence[SSAValue], results: Sequence[AffineExpr] = ()
    ) -> SSAValue:
        values = [self._value(x, map, operands) for x in results or map.results]
        return reduce(partial(self._add, f"arith.{kind}"), values)

    def _condition(self) -> SSAValue:
        space, tests = self.op.condition.data, []
        for constraint in space.constraints:
            a, b = (
                self._value(x, space, self.op.operands) for x in (constraint.lhs, constraint.rhs)
            )
            tests.append(self._compare(_PREDICATES[constraint.kind], a, b))
        return reduce(partial(self._add, "arith.andi", type=i1), tests or [self._constant(1, i1)])

    def _parallel(self) -> Sequence[SSAValue]:
        op, groups = self.op, []
        for side, kind in (("lower", "maxsi"), ("upper", "minsi")):
            map, operands, bounds = op.bounds(side)
            groups.append([self._bound(kind, map, operands, results) for results in bounds])
        groups.append([self._constant(step.value.data) for step in op.steps])
        kinds = [ATOMIC_KINDS[number.value.data] for number in op.reductions]
        pairs = list(zip(kinds, op.result_types, strict=True))
        groups.append([self._identity(*pair) for pair in pairs])
        last = op.body.block.last_op
        combiners = [_combiner(*pair) for pair in pairs]
        Rewriter.replace_op(last, create("scf.reduce", last.operands, regions=combiners))
        operands = [x for group in groups for x in group]
        sizes = segment_sizes(*(len(group) for group in groups))
        return self._replacement("scf.parallel", operands, operandSegmentSizes=sizes)

    def _identity(self, kind: str, type: Attribute) -> SSAValue:
        sign = 1 << getattr(type, "bitwidth", 64) - 1
        identities = _IDENTITIES | {"maxs": -sign, "mins": sign - 1}
        if kind not in identities or hasattr(type, "element_type"):
            raise UnsupportedError(f"{place_of(self.op)}: scf has no reduction by {kind} of {type}")
        return self._constant(identities[kind], type)

    def _replacement(
        self, name: str, operands: Sequence[SSAValue], **properties: Any
    ) -> Sequence[SSAValue]:
        """It takes over the regions and the attributes."""
        regions = [Rewriter.move_region_contents_to_new_regions(x) for x in self.op.regions]
        for last in (block.last_op for region in regions for block in region.blocks):
            if last is not None and last.name == "affine.yield":
                Rewriter.replace_op(last, new := create("scf.yield", last.operands))
                new.location = last.location
        new = self._insert(create(name, operands, self.op.result_types, properties, regions))
        new.attributes |= self.op.attributes
        return new.results


def _combiner(kind: str, type: Attribute) -> Region:
    block = Block(arg_types=[type, type])
    combined = create(f"arith.{kind}{'i' * (kind[-1] in 'su')}", block.args, [type])
    block.add_ops([combined, create("scf.reduce.return", combined.results)])
    return Region(block)
