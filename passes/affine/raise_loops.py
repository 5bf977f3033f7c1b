"""Turns loops, conditionals and accesses into those of ``affine``, where they are affine."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, ModuleOp, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import upstream
from ..nn.rewriting import remark
from .composition import NARROWED, Composer, dimension_key
from .expressions import Affine, constant_of
from .functions import is_pure, loop_functions
from .loops import (
    LOADS,
    LOOPS,
    PARALLEL_LOOPS,
    SIGNED_PREDICATES,
    STORES,
    Constraint,
    Range,
    ancestors,
    comparison,
    constraints_of,
    initial_values,
    is_induction_variable,
    like,
    make_for,
    make_if,
    make_load,
    make_parallel,
    make_store,
    make_yield,
    memref_of,
    ranges_of,
    subscripts_of,
)


@dataclass(frozen=True)
class RaiseLoopsPass(ModulePass):
    """Raises ``scf`` and ``memref`` to ``affine``, and folds index arithmetic into the maps.

    scf.for %i = %c0 to %n step %c1 {            affine.for %i = 0 to %n {
      %j = arith.addi %i, %c1 : index       ->     %x = affine.load %a[%i + 1]
      %x = memref.load %a[%j]
    """

    name = "affine-raise-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in loop_functions(op):
            _Raiser(function).run()


class _Raiser:
    def __init__(self, function: FuncOp) -> None:
        self.function = function
        self.compose = Composer(lambda x: is_induction_variable(x) or self.is_symbol(x))

    def is_symbol(self, value: SSAValue) -> bool:
        return value.owner.parent_op() is self.function

    def run(self) -> None:
        self.hoist_symbols()
        for op in list(self.function.body.walk()):
            if op.name in LOOPS:
                self.loop(op)
            elif op.name in ("scf.if", "affine.if"):
                self.conditional(op)
            elif op.name in (*LOADS, *STORES):
                self.access(op)
        for op in list(self.function.body.walk(reverse=True)):
            if is_pure(op) and not any(x.first_use for x in op.results):
                Rewriter.erase_op(op)

    def hoist_symbols(self) -> None:
        """An affine operation takes only symbols that are defined at the top of the function."""
        for block in self.function.body.blocks:
            extents: dict[Hashable, SSAValue] = {}
            for top in list(block.ops):
                for op in list(top.walk()):
                    if op is not top and _may_hoist(op) and all(map(self.is_symbol, op.operands)):
                        op.detach()
                        block.insert_op_before(op, top)
                    if op.parent is block and op.results and (key := dimension_key(op.results[0])):
                        op.results[0].replace_all_uses_with(extents.setdefault(key, op.results[0]))

    def loop(self, op: Operation) -> None:
        is_parallel, ranges = op.name in PARALLEL_LOOPS, list[Range]()
        if is_parallel and op.results:
            return
        for x in ranges_of(op):
            lower, upper = ([self.as_index(y, op) for y in side] for side in (x.lower, x.upper))
            lower, upper = self.compose.bounds(lower, "max"), self.compose.bounds(upper, "min")
            if lower is None or upper is None or x.step.terms or x.step.constant <= 0:
                remark(op, "not raised: its bounds are not affine, or its step is not constant")
                return
            ranges.append(Range(x.variable, lower, upper, x.step))
        body, first = _affine_region(op.regions[0]), ranges[0]
        if is_parallel:
            new = make_parallel(ranges, body)
        else:
            new = make_for(first.lower, first.upper, first.step.constant, body, initial_values(op))
        Rewriter.replace_op(op, like(new, op))
        if not isinstance(type := first.variable.type, IndexType):
            index = body.block.insert_arg(IndexType(), 0)
            cast = upstream.create("arith.index_cast", [index], [type])
            cast.attributes[NARROWED] = UnitAttr()
            Rewriter.insert_op(cast, InsertPoint.at_start(body.block))
            first.variable.replace_all_uses_with(cast.results[0])
            body.block.erase_arg(body.block.args[1])

    def as_index(self, bound: Affine, loop: Operation) -> Affine:
        (value,) = bound.terms if len(bound.terms) == 1 else (None,)
        if not isinstance(value, SSAValue) or isinstance(value.type, IndexType):
            return bound
        top = next(x for x in (loop, *ancestors(loop)) if x.parent_op() is self.function)
        cast = upstream.create("arith.index_cast", [value], [IndexType()])
        Rewriter.insert_op(cast, InsertPoint.before(top if self.is_symbol(value) else loop))
        return Affine.of(cast.results[0])

    def conditional(self, op: Operation) -> None:
        given = constraints_of(op) if op.name == "affine.if" else _constraints(op.operands[0])
        expressions = self.compose.each(x.expression for x in given or ())
        if given and expressions:
            constraints = list(map(Constraint, expressions, (x.is_equality for x in given)))
            new = make_if(constraints, list(map(_affine_region, op.regions)), op.result_types)
            Rewriter.replace_op(op, like(new, op))

    def access(self, op: Operation) -> None:
        if (subscripts := self.compose.each(subscripts_of(op))) is None:
            return
        if op.name in LOADS:
            new = make_load(memref_of(op), subscripts)
        else:
            new = make_store(op.operands[0], memref_of(op), subscripts)
        Rewriter.replace_op(op, like(new, op))


def _may_hoist(op: Operation) -> bool:
    """MLIR leaves a division by zero undefined, and a ``memref.dim`` of no axis is an error."""
    if op.name == "memref.dim":
        return dimension_key(op.results[0]) is not None
    divides = "div" in op.name or "rem" in op.name
    return is_pure(op) and not (divides and (constant_of(op.operands[1]) or 0) <= 0)


def _affine_region(region: Region) -> Region:
    """Takes the region's block, and ends it with ``affine.yield``."""
    if region.blocks and (end := region.block.last_op):
        Rewriter.replace_op(end, make_yield(end.operands))
    return Rewriter.move_region_contents_to_new_regions(region)


def _constraints(condition: SSAValue) -> Sequence[Constraint] | None:
    op: Any = condition.owner
    if isinstance(op, arith.AndIOp):
        first, second = map(_constraints, op.operands)
        return first and second and [*first, *second]
    if not isinstance(op, arith.CmpiOp) or not isinstance(op.lhs.type, IndexType):
        return None
    predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
    sides = map(Affine.of, op.operands)
    return [comparison(predicate, *sides)] if predicate in SIGNED_PREDICATES else None
