"""Builds the loops that a SCoP's schedule describes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import islpy as isl
from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr, UnitAttr, i1, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects import upstream
from ..affine import loops
from ..affine.expressions import Affine
from ..affine.functions import is_pure
from ..affine.loops import (
    IN_BOUNDS,
    Constraint,
    comparison,
    like,
    make_apply,
    make_for,
    make_if,
    make_load,
    make_store,
    make_yield,
    memref_of,
    subscripts_of,
)
from ..affine.sets import context
from ..nn.rewriting import remark
from . import tree
from .base import ScopPass
from .bounds import Bounds
from .legality import check_schedule
from .regions import contents
from .scop import Scop
from .tree import Band, Filters, Mark, Member, Node

_ARITHMETIC: Mapping[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "minus": operator.neg,
    **dict.fromkeys(("div", "fdiv_q", "pdiv_q"), operator.floordiv),
    **dict.fromkeys(("pdiv_r", "zdiv_r"), operator.mod),  # The second is only compared to 0.
}
_COMPARISONS = {"eq": "eq", "le": "sle", "lt": "slt", "ge": "sge", "gt": "sgt"}
_BOTH, _EITHER = ("and", "and_then"), ("or", "or_else")
_MARKS = {tree.THREADS: loops.THREADS, tree.LANES: loops.LANES, tree.CONTRACTION: loops.CONTRACTION}


@dataclass(frozen=True)
class CodegenPass(ScopPass):
    """Replaces each SCoP by affine loops in its schedule's order, once it has checked that order.

    Accesses that are in bounds lose their checks. If that depends on the sizes, one test chooses
    between these loops and those that were written, which keep their checks.
    """

    name = "polyhedral-codegen"

    def run(self, scop: Scop) -> None:
        check_schedule(scop, scop.scope, scop.schedule)
        bounds = Bounds(scop)
        if bounds.possible.is_subset(bounds.unsafe):
            remark(scop.op, "kept as written: an access is out of bounds")
            return
        is_safe, build = bounds.unsafe.is_empty(), isl.AstBuild.from_context(bounds.possible)
        unsafe = None if is_safe else build.expr_from_set(bounds.unsafe)
        ast = syntax_tree(scop, bounds.possible)
        context().set_max_operations(0)
        generator = _Generator(
            scop, bounds, {name: Affine.of(x) for name, x in scop.names.parameters.items()}
        )
        ops = generator.ops(ast)
        if unsafe is not None:
            ops = generator.unless(unsafe, ops)
        Rewriter.replace_op(scop.op, [*bounds.new_ops, *ops], new_results=())


def syntax_tree(scop: Scop, parameters: isl.Set) -> isl.AstNode:
    context().set_ast_build_detect_min_max(True)
    schedule = tree.to_isl(scop.domain, _annotated(scop.schedule, scop.domain, ()))
    return isl.AstBuild.from_context(parameters).node_from_schedule(schedule)


def _annotated(node: Node, domain: isl.UnionSet, outer: Sequence[Member]) -> Node:
    """Each mark gets the name of its loop's counter, since isl may drop or repeat that loop."""
    match node:
        case Band():  # One loop over tiles, and not one with a copy of their code for each case.
            child = _annotated(node.child, domain, [*outer, *node.members])
            return replace(
                node, child=child, options="{ atomic[x] }" * tree.has_mark(node, tree.TILE)
            )
        case Filters():
            return Filters(
                [(x, _annotated(y, domain.intersect(x), outer)) for x, y in node.children]
            )
        case Mark(tree.UNROLL, Band([front, rows], None), count):
            whole = _whole_strips(domain, [*outer, front], rows, count)
            return Band([front], Band([rows], None), options=str(whole))
        case Mark() if node.kind in _MARKS:
            return Mark(
                f"c{len(outer)}: {node.kind}", _annotated(node.child, domain, outer), node.size
            )
        case _:
            return node and _annotated(node.child, domain, outer)


def _whole_strips(
    domain: isl.UnionSet, outer: Sequence[Member], rows: Member, count: int
) -> isl.Set:
    """isl's option to set apart the turns of the last outer loop that have so many rows."""
    times = isl.Set.from_union_set(
        domain.apply(isl.UnionMap.from_multi_union_pw_aff(tree.joined([*outer, rows])))
    )
    *names, last = (f"c{n}" for n in range(len(outer)))
    place, option = ", ".join([*names, last]), f"isolate[[{', '.join(names)}] -> [{last}]]"
    later = (
        isl.Map(f"{{ [{place}, row] -> [{place}, row - {n}] }}", context()) for n in range(count)
    )
    firsts = reduce(isl.Set.intersect, map(times.apply, later))
    return firsts.apply(
        isl.Map(f"{{ [{place}, row] -> {option} : row mod {count} = 0 }}", context())
    ).coalesce()


def _arguments(x: isl.AstExpr) -> list[isl.AstExpr]:
    return list(map(x.op_get_arg, range(x.op_get_n_arg())))


def _kind(x: isl.AstExpr) -> str:
    """``id``, ``int``, or the name of its operation."""
    if (kind := isl.ast_expr_type(x.get_type())) == isl.ast_expr_type.op:
        kind = isl.ast_expr_op_type(x.op_get_type())
    return kind.name.rstrip("_")


def _region(ops: Sequence[Operation], end: str = "affine.yield") -> Region:
    return Region(Block([*ops, upstream.create(end)]))


class _Generator:
    def __init__(self, scop: Scop, bounds: Bounds, values: dict[str, Affine]) -> None:
        self.scop, self.bounds, self.values = scop, bounds, values
        self.marks: list[tuple[str, str, Attribute]] = []
        self.built: list[Operation] = []

    def ops(self, node: isl.AstNode) -> list[Operation]:
        outside, self.built = self.built, []
        self.node(node)
        ops, self.built = self.built, outside
        return ops

    def emit(self, op: Operation) -> Operation:
        op.location = self.scop.op.location
        self.built.append(op)
        return op

    def unless(self, unsafe: isl.AstExpr, ops: Sequence[Operation]) -> list[Operation]:
        condition, written = self.truth(unsafe), [x.clone() for x in contents(self.scop.op)]
        regions = [_region(x, "scf.yield") for x in (written, ops)]
        self.emit(upstream.create("scf.if", [condition], regions=regions))
        return self.built

    def node(self, node: isl.AstNode) -> None:
        kind = isl.ast_node_type(node.get_type()).name.rstrip("_")
        if kind == "block":
            children = node.block_get_children()
            for number in range(children.n_ast_node()):
                self.node(children.get_at(number))
        elif kind == "mark":
            counter, name, *size = node.mark_get_id().get_name().split()
            self.marks.append(
                (counter, name, IntegerAttr(int(size[0]), i64) if size else UnitAttr())
            )
            self.node(node.mark_get_node())
            self.marks.pop()
        elif kind == "for":
            self.loop(node)
        elif kind == "if":
            self.conditional(node)
        else:
            self.statement(*_arguments(node.user_get_expr()))

    def loop(self, node: isl.AstNode) -> None:
        name, lower = (
            node.for_get_iterator().get_id().get_name(),
            self.extreme(node.for_get_init(), "max"),
        )
        if node.for_is_degenerate():
            self.values[name] = self.affine(node.for_get_init())
            self.node(node.for_get_body())
            return
        limit = node.for_get_cond()
        upper = [x + (_kind(limit) == "le") for x in self.extreme(_arguments(limit)[1], "min")]
        body = Block(arg_types=[IndexType()])
        loop = self.emit(
            make_for(lower, upper, node.for_get_inc().get_val().to_python(), Region(body))
        )
        loop.attributes.update((_MARKS[x], size) for at, x, size in self.marks if at == f"{name}:")
        self.values[name] = Affine.of(body.args[0])
        body.add_ops([*self.ops(node.for_get_body()), make_yield()])

    def conditional(self, node: isl.AstNode) -> None:
        condition = node.if_get_cond()
        sides = [
            node.if_get_then_node(),
            *([node.if_get_else_node()] if node.if_has_else_node() else []),
        ]
        is_affine = all(_kind(x) in _COMPARISONS for x in _conjuncts(condition))
        constraints = [self.constraint(x) for x in _conjuncts(condition)] if is_affine else []
        regions = [
            *(_region(self.ops(x), "affine.yield" if is_affine else "scf.yield") for x in sides),
            Region(),
        ][:2]
        if is_affine:
            self.emit(make_if(constraints, regions))
        else:
            self.emit(upstream.create("scf.if", [self.truth(condition)], regions=regions))

    def constraint(self, x: isl.AstExpr) -> Constraint:
        return comparison(_COMPARISONS[_kind(x)], *map(self.affine, _arguments(x)))

    def extreme(self, x: isl.AstExpr, kind: str) -> list[Affine]:
        if _kind(x) == kind:
            return [part for y in _arguments(x) for part in self.extreme(y, kind)]
        return [self.affine(x)]

    def affine(self, x: isl.AstExpr) -> Affine:
        if (kind := _kind(x)) == "id":
            return self.values[x.get_id().get_name()]
        if kind == "int":
            return Affine.of(x.get_val().to_python())
        if kind in _ARITHMETIC:
            return _ARITHMETIC[kind](*map(self.affine, _arguments(x)))
        if kind in ("min", "max"):
            op = make_apply(self.extreme(x, kind), f"affine.{kind}")
        else:
            condition, *choices = _arguments(x)
            operands = [self.truth(condition), *(self.value(self.affine(y)) for y in choices)]
            op = upstream.create("arith.select", operands, [IndexType()])
        return Affine.of(self.emit(op).results[0])

    def value(self, x: Affine) -> SSAValue:
        only = next(iter(x.terms), None)
        if isinstance(only, SSAValue) and x == Affine.of(only):
            return only
        return self.emit(make_apply([x])).results[0]

    def truth(self, x: isl.AstExpr) -> SSAValue:
        if (kind := _kind(x)) in (*_BOTH, *_EITHER):
            name = "arith.andi" if kind in _BOTH else "arith.ori"
            return self.emit(
                upstream.create(name, list(map(self.truth, _arguments(x))), [i1])
            ).results[0]
        sides = (
            [self.affine(y) for y in _arguments(x)]
            if kind in _COMPARISONS
            else [self.affine(x), Affine()]
        )
        predicate = arith.CMPI_COMPARISON_OPERATIONS.index(_COMPARISONS.get(kind, "ne"))
        properties = {"predicate": IntegerAttr(predicate, i64)}
        return self.emit(
            upstream.create("arith.cmpi", list(map(self.value, sides)), [i1], properties)
        ).results[0]

    def statement(self, name: isl.AstExpr, *arguments: isl.AstExpr) -> None:
        """A copy of it, whose subscripts are in terms of the new loops."""
        statement, start = self.scop.statements[name.get_id().get_name()], len(self.built)
        at = dict(zip(statement.variables, map(self.affine, arguments), strict=True))
        copies: dict[SSAValue, SSAValue] = {x: self.value(y) for x, y in at.items()}
        for op in contents(statement.op):
            copy = op.clone(copies)
            for old, new in zip(op.walk(), copy.walk(), strict=True):
                if old in self.bounds.proven:
                    new.attributes[IN_BOUNDS] = UnitAttr()
            if op in self.bounds.proven:
                given = self.scop.compose.each(subscripts_of(op)) or []
                subscripts = [x.substitute(lambda v: at.get(v) or Affine.of(v)) for x in given]
                old, memref = copy, memref_of(copy)
                new = (
                    make_load(memref, subscripts)
                    if op.results
                    else make_store(old.operands[0], memref, subscripts)
                )
                copy = like(new, old)
                copies.update(zip(op.results, copy.results, strict=True))
                old.drop_all_references()
            self.built.append(copy)
        for op in reversed(self.built[start:]):
            if is_pure(op) and not any(x.first_use for x in op.results):
                self.built.remove(op)
                op.drop_all_references()


def _conjuncts(x: isl.AstExpr) -> Iterator[isl.AstExpr]:
    if _kind(x) in _BOTH:
        for part in _arguments(x):
            yield from _conjuncts(part)
    else:
        yield x
