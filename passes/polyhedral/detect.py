"""Finds the loop nests that can be scheduled, and gives them the form that the model reads."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ..affine.composition import Composer
from ..affine.expressions import Affine
from ..affine.functions import has_plain_accesses, is_pure, loop_functions
from ..affine.loops import (
    ALLOCATIONS,
    CONTRACTION,
    LANES,
    PARALLEL,
    STORES,
    THREADS,
    VIEWS,
    Constraint,
    body_of,
    constraints_of,
    initial_values,
    is_induction_variable,
    is_inside,
    like,
    make_apply,
    make_for,
    make_if,
    make_yield,
    ranges_of,
    subscripts_of,
    terminator,
)
from ..nn.rewriting import remark
from .regions import SCHEDULE, STATEMENT, blocks_of, contents, wrap
from .scalars import demote_carried, expand_scalars, is_scalar_buffer, put
from .statements import Statements

MAX_STORES = 32
"""Of one SCoP, since isl's work grows faster than they do. A nest with more is taken apart."""


@dataclass(frozen=True)
class DetectPass(ModulePass):
    """Wraps each run of affine nests in a SCoP, and each store in it in a statement.

    Loops get the step 1, and the scalars that they carry become arrays where that frees them of
    a dependence. What is not affine stays whole inside a statement, and may hold SCoPs itself.
    """

    name = "polyhedral-detect"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in loop_functions(op):
            _detect_in(function)


def _detect_in(holder: Operation) -> None:
    for block in blocks_of(holder):
        for run in list(_runs(block)):
            place = run[-1].next_op or terminator(block)
            scop = wrap(list(map(block.detach_op, run)), SCHEDULE, "")
            Rewriter.insert_op(scop, InsertPoint.before(place))
            _Normaliser(scop).run()
            for statement in [x for x in scop.walk() if STATEMENT in x.attributes]:
                _detect_in(statement)


def _stores(op: Operation) -> int:
    return sum(x.name in STORES for x in op.walk())


def _runs(block: Block) -> Iterator[list[Operation]]:
    """It moves what may move from between the nests to before them, and looks inside the rest."""
    run: list[Operation] = []
    for op in list(block.ops):
        if run and (is_pure(op) or op.name in ALLOCATIONS):
            block.insert_op_before(block.detach_op(op), run[0])
            continue
        is_nest = _is_nest(op)
        if run and not (is_nest and sum(map(_stores, (*run, op))) <= MAX_STORES):
            yield run
            run = []
        if is_nest:
            run.append(op)
        elif not any(x in op.attributes for x in (SCHEDULE, THREADS, LANES, CONTRACTION)):
            _detect_in(op)
        if run and op.results:
            yield run
            run = []


def _is_nest(op: Operation) -> bool:
    if not _is_control(op, Composer(lambda x: True)) or op.name == "affine.if" or not _stores(op):
        return False
    if any(
        mark in x.attributes for x in op.walk() for mark in (SCHEDULE, THREADS, LANES, CONTRACTION)
    ):
        return False
    if not has_plain_accesses(op):
        culprit = next(x for x in op.walk(region_first=True) if not has_plain_accesses(x))
        remark(op, f"not scheduled: it holds a {culprit.name}")
        return False
    return _stores(op) <= MAX_STORES


def _is_control(op: Operation, compose: Composer) -> bool:
    if op.name == "affine.if":
        return not op.results and compose.each(x.expression for x in constraints_of(op)) is not None
    if op.name != "affine.for" and (op.name != "affine.parallel" or op.results):
        return False
    return all(
        compose.each(x.bounds) is not None and (len(x.lower) == 1 or x.step.constant == 1)
        for x in ranges_of(op)
    )


class _Normaliser:
    def __init__(self, scop: Operation) -> None:
        self.scop, self.control = scop, set[Operation]()
        self.compose = Composer(self.is_operand)

    def is_operand(self, value: SSAValue) -> bool:
        if not is_inside(value, self.scop):
            return True
        block = value.owner
        return (
            isinstance(block, Block)
            and block.parent_op() in self.control
            and value is block.args[0]
        )

    def run(self) -> None:
        self.block(body_of(self.scop))
        statements = Statements(self.scop, self.control.__contains__)
        statements.demote()
        expand_scalars(self.scop, lambda op: op in self.control and op.name == "affine.for")
        statements.form()

    def block(self, block: Block) -> None:
        for op in list(block.ops):
            if is_scalar_buffer(op):
                Rewriter.insert_op(block.detach_op(op), InsertPoint.before(self.scop))
            elif _is_control(op, self.compose):
                op = self.conditional(op) if op.name == "affine.if" else self.loop(op)
                for inner in blocks_of(op):
                    if self.must_stay_whole(op, inner):
                        ops = list(map(inner.detach_op, list(inner.ops)[:-1]))
                        Rewriter.insert_op(wrap(ops), InsertPoint.at_start(inner))
                    else:
                        self.block(inner)

    def must_stay_whole(self, holder: Operation, block: Block) -> bool:
        """If it has buffers of its own, or only the user knows that its iterations are apart."""
        if any(x.name in (*ALLOCATIONS, *VIEWS) and not is_scalar_buffer(x) for x in block.ops):
            return True
        if PARALLEL not in holder.attributes:
            return False
        compose = Composer(lambda x: self.is_operand(x) or _is_inner_variable(x, holder))
        accesses = (x for x in block.walk() if x.name in STORES)
        return any(compose.each(subscripts_of(x)) is None for x in accesses)

    def conditional(self, op: Operation) -> Operation:
        given = constraints_of(op)
        expressions = self.compose.each(x.expression for x in given) or []
        constraints = list(map(Constraint, expressions, (x.is_equality for x in given)))
        regions = list(map(Rewriter.move_region_contents_to_new_regions, op.regions))
        Rewriter.replace_op(op, new := like(make_if(constraints, regions), op))
        self.control.add(new)
        return new

    def loop(self, op: Operation) -> Operation:
        """Gives the innermost of the loops that take its place."""
        op = demote_carried(op, self.scop) if initial_values(op) else op
        place, body, new = InsertPoint.before(op), body_of(op), op
        for x in ranges_of(op):
            lower, upper = (self.compose.each(side) or [] for side in (x.lower, x.upper))
            step, inner = x.step.constant, Block([make_yield()], arg_types=[x.variable.type])
            bounds = (
                (lower, upper)
                if step == 1
                else ([Affine()], [(end - lower[0] + step - 1) // step for end in upper])
            )
            Rewriter.insert_op(new := like(make_for(*bounds, 1, Region(inner)), op), place)
            if op.name == "affine.parallel":
                new.attributes[PARALLEL] = UnitAttr()
            self.control.add(new)
            value, place = inner.args[0], InsertPoint.before(inner.last_op)  # pyright: ignore[reportArgumentType]
            if step != 1:
                value = put(make_apply([Affine.of(value) * step + lower[0]]), place, op).results[0]
            x.variable.replace_all_uses_with(value)
        Rewriter.insert_op(list(map(body.detach_op, contents(op))), place)
        Rewriter.erase_op(op)
        return new


def _is_inner_variable(value: SSAValue, loop: Operation) -> bool:
    return is_induction_variable(value) and is_inside(value, loop)
