"""Moves a loop along a row outside a loop that the polyhedral passes cannot schedule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i1, i64
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import upstream
from .expressions import constant_of
from .functions import is_pure, loop_functions
from .loops import (
    LOADS,
    LOOPS,
    STORES,
    body_of,
    is_inside,
    like,
    make_if,
    make_yield,
    may_alias,
    memref_of,
    subscripts_of,
    terminator,
)
from .scalrep import carry, guard_of, updated_elements
from .vectorizable import walks_across_rows, why_not_vectorizable
from .work import TYPICAL_EXTENT, trips


@dataclass(frozen=True)
class InterchangePass(ModulePass):
    """Lets a row stay in vector registers while a loop whose bounds come from data updates it.

    scf.for %k = %first to %end {            affine.for %j = 0 to %n {
      affine.for %j = 0 to %n {         ->     %0 = affine.load %y[%j]
        %0 = affine.load %y[%j]                %1 = scf.for %k = %first to %end iter_args(%s = %0)
        ...                                    affine.store %1, %y[%j]
        affine.store %1, %y[%j]              }
    """

    name = "affine-interchange"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in loop_functions(op):
            for outer in [x for x in function.walk() if x.name == "scf.for"]:
                inner = terminator(body_of(outer)).prev_op
                if inner and _is_nest(outer, inner) and (groups := _rows(outer, inner)):
                    _interchange(outer, inner, groups)


def _is_nest(outer: Operation, inner: Operation) -> bool:
    """Whether only loads and arithmetic come before the inner loop, which could run in vectors."""
    if inner.name != "affine.for" or any(x.results or x.attributes for x in (outer, inner)):
        return False
    before = list(body_of(outer).ops)[:-2]
    return (
        (constant_of(outer.operands[2]) or 0) > 0
        and trips(inner, TYPICAL_EXTENT)[0] > 2
        and all(is_pure(op) or op.name in LOADS for op in before)
        and not any(is_inside(x, outer) for x in inner.operands)
        and not any(op.name in LOOPS for op in inner.regions[0].walk())
        and not (why_not_vectorizable(inner) or walks_across_rows(inner))
    )


def _rows(outer: Operation, inner: Operation) -> list[list[Operation]]:
    """The accesses of the elements that it stores, if each inner iteration has its own."""
    column = body_of(inner).args[0]
    groups = updated_elements(body_of(inner), lambda x: x is column or not is_inside(x, outer))
    accesses = [op for op in outer.walk() if op.name in (*LOADS, *STORES)]
    for group in groups:
        *_, last = None, *subscripts_of(group[0])
        others = (memref_of(op) for op in accesses if op not in group)
        if last is None or not last.is_linear or column not in last.terms:
            return []
        if any(may_alias(memref_of(group[0]), x) for x in others):
            return []
    stores = (op for op in accesses if op.name in STORES)
    return groups if all(any(op in group for group in groups) for op in stores) else []


def _interchange(outer: Operation, inner: Operation, groups: Sequence[Sequence[Operation]]) -> None:
    steps, row, bounds = body_of(outer), body_of(inner), list(outer.operands)
    steps.detach_op(inner)
    # Even beside an empty row, an index may be out of range.
    guard = guard_of(inner) if any(op.name in LOADS for op in steps.ops) else []
    checks = [outer.clone()] if guard else []
    steps.insert_ops_before(list(map(row.detach_op, list(row.ops)[:-1])), terminator(steps))

    def with_totals(body: Region, initial: Sequence[SSAValue]) -> Operation:
        types = [x.type for x in initial]
        return upstream.create("scf.for", [*bounds, *initial], types, regions=[body])

    row.insert_ops_before(carry(outer, groups, with_totals), terminator(row))
    if guard:
        inner = make_if(guard, [Region(Block([*x, make_yield()])) for x in ([inner], checks)])
    less = {"predicate": IntegerAttr(arith.CMPI_COMPARISON_OPERATIONS.index("slt"), i64)}
    runs = upstream.create("arith.cmpi", bounds[:2], [i1], less)
    then = Region(Block([inner, upstream.create("scf.yield")]))
    guarded = upstream.create("scf.if", runs.results, regions=[then, Region()])
    Rewriter.insert_op([like(x, outer) for x in (runs, guarded)], InsertPoint.before(outer))
    Rewriter.erase_op(outer)
