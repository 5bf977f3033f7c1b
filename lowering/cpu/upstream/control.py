"""Conditionals, ``while`` loops, branches between blocks, and calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import and_
from typing import Any

from xdsl.dialects import cf, scf
from xdsl.dialects.builtin import MemRefType, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.post_order import PostOrderIterator

from ....core.dtypes import BOOL, I64, working_type
from ....core.limits import MAX_CALL_DEPTH
from ....dialects import simd
from ....dialects.common.syntax import find_symbol
from ....dialects.simd.builder import Builder, Value, value_type
from ....dialects.upstream.cf import shown_operands
from ....errors import UnsupportedError
from ....passes.affine.loops import constraints_of
from ..loops.indices import Indices
from ..loops.memory import memref_type
from .emitter import Emitter, Item, Rule, dtype_of, lanes_of


def flat_types(types: Sequence[Attribute]) -> list[Attribute]:
    """Of what ``Emitter.flatten`` gives."""
    flat: list[Attribute] = []
    for x in types:
        if isinstance(x, MemRefType):
            flat += [memref_type(dtype_of(x)), *[i64] * (1 + 2 * x.get_num_dims())]
        else:
            flat.append(value_type(working_type(dtype_of(x)), lanes_of(x)))
    return flat


def _passed(e: Emitter, values: Sequence[SSAValue]) -> list[SSAValue]:
    return [x.ssa for x in e.flatten([e.items[x] for x in values])]


def run_region(
    e: Emitter, region: Region, arguments: Sequence[Item], types: Sequence[Attribute]
) -> list[Item]:
    """What it yields or returns, which has these types."""
    if len(region.blocks) <= 1:
        return e.block(region.block, arguments) if region.blocks else []
    entry, *others = reversed(list(PostOrderIterator(region.blocks[0])))
    copies = {entry: Block()} | {x: Block(arg_types=flat_types(x.arg_types)) for x in others}
    blocks: list[Block] = []
    for block, copy in copies.items():
        blocks.append(copy)
        with e.builder.inside(copy):
            e.block(block, arguments if block is entry else e.unflatten(copy.args, block.arg_types))
            blocks += _terminate(e, block.last_op, copies)
    e.builder.insert(op := scf.ExecuteRegionOp(flat_types(types), Region(blocks)))
    return e.unflatten(op.results, types)


def _terminate(e: Emitter, op: Any, copies: dict[Block, Block]) -> list[Block]:
    """Gives the further blocks that a switch needs: one for each case but the first."""
    if not op.successors:
        e.builder.insert(scf.YieldOp(*_passed(e, op.operands)))
        return []
    if op.name == "cf.br":
        default, cases = (op.successor, op.operands), []
    elif op.name == "cf.cond_br":
        default = op.else_block, op.else_arguments
        cases = [(e[op.cond], op.then_block, op.then_arguments)]
    else:
        default, numbers = (op.default_block, op.default_operands), op.case_values
        tests = [e[op.flag].equals(n) for n in numbers.get_values()] if numbers else []
        cases = list(zip(tests, op.case_blocks, op.case_operand, strict=True))
    blocks = [Block() for _ in cases]
    ends: list[Operation] = [
        cf.ConditionalBranchOp(test.ssa, copies[block], _passed(e, operands), following, [])
        for (test, block, operands), following in zip(cases, blocks, strict=True)
    ]
    first, *rest = *ends, cf.BranchOp(copies[default[0]], *_passed(e, default[1]))
    e.builder.insert(first)
    for block, end in zip(blocks, rest, strict=True):
        block.add_op(end)
    return blocks


def _conditional(e: Emitter, op: Operation, condition: Value) -> list[Item]:
    def side(e: Emitter, region: Region) -> list[Value]:
        return e.flatten(run_region(e, region, (), op.result_types))

    if not condition.lanes:
        sides = (partial(side, e, region) for region in op.regions)
        return e.unflatten(e.builder.branch(condition, *sides), op.result_types)

    def where(mask: Value, region: Region) -> Sequence[Value]:
        mask = mask & e.mask if e.mask else mask
        dtypes = (working_type(dtype_of(x)) for x in op.result_types)
        unused = [e.builder.constant(0, dtype, e.lanes) for dtype in dtypes]
        return e.builder.branch(
            mask.any(), partial(side, replace(e, mask=mask), region), lambda: unused
        )

    return list(map(condition.select, *map(where, (condition, ~condition), op.regions)))


def _affine_if(e: Emitter, op: Operation) -> list[Item]:
    tests = [
        e.value(e.integer(x)).equals(0) if is_equality else e.value(e.integer(x)) >= 0
        for x, is_equality in constraints_of(op)
    ]
    return _conditional(e, op, reduce(and_, tests) if tests else e.builder.constant(1, BOOL))


def _index_switch(e: Emitter, op: Any) -> list[Item]:
    default, *regions = op.regions
    cases = list(zip(op.cases.get_values(), regions, strict=True))

    def taken(region: Region) -> list[Value]:
        return e.flatten(run_region(e, region, (), op.result_types))

    def among(cases: Sequence[tuple[int, Region]]) -> Sequence[Value]:
        if not cases:
            return taken(default)
        x, (number, region) = e[op.operands[0]], cases[middle := len(cases) // 2]
        halves = (partial(among, half) for half in (cases[:middle], cases[middle + 1 :]))
        others = partial(e.builder.branch, x < number, *halves) if cases[1:] else partial(among, ())
        return e.builder.branch(x.equals(number), partial(taken, region), others)

    return e.unflatten(among(sorted(cases, key=lambda case: case[0])), op.result_types)


def _while(e: Emitter, op: Operation) -> list[Item]:
    regions = []
    for region in op.regions:
        block = region.block
        with e.builder.inside(copy := Block(arg_types=flat_types(block.arg_types))):
            given = e.flatten(e.block(block, e.unflatten(copy.args, block.arg_types)))
            end = scf.YieldOp if regions else scf.ConditionOp
            e.builder.insert(end(*(x.ssa for x in given)))
        regions.append(Region(copy))
    loop = scf.WhileOp(_passed(e, op.operands), flat_types(op.result_types), *regions)
    e.builder.insert(loop)
    return e.unflatten(loop.results, op.result_types)


def _call(e: Emitter, op: Any) -> list[Item]:
    """Only recursive functions are still called: the others have been inlined."""
    name, callee = op.callee.string_value(), find_symbol(op, op.callee)
    if callee is None or not callee.regions[0].blocks:
        raise UnsupportedError(f"{op.callee} has no body")
    if name not in e.shared.functions:
        e.shared.functions[name] = block = Block(arg_types=[i64, *flat_types(op.operand_types)])
        depth = (builder := Builder(block)).wrap(block.args[0], I64)
        inside = Emitter(e.shared, Indices(builder), may_fork=False, depth=depth)
        arguments = inside.unflatten(block.args[1:], op.operand_types)
        results = run_region(inside, callee.regions[0], arguments, op.result_types)
        builder.insert(simd.ReturnOp.of([x.ssa for x in inside.flatten(results)]))
    e.fail_if(op, e.depth >= MAX_CALL_DEPTH, f"calls nest more than {MAX_CALL_DEPTH} deep")
    operands = [e.value(e.depth + 1).ssa, *_passed(e, op.operands)]
    e.builder.insert(call := simd.InvokeOp.of(operands, *flat_types(op.result_types), callee=name))
    return e.unflatten(call.results, op.result_types)


def _assert(e: Emitter, op: Any) -> None:
    message, shown = op.msg.data, [e[x] for x in shown_operands(op)]
    if shown:
        message = message.replace("{", "{{").replace("}", "}}") + ": {} and {}"
    e.fail_if(op, ~e[op.operands[0]], message, *shown)


def _region(e: Emitter, op: Operation) -> list[Item]:
    return run_region(e, op.regions[0], (), op.result_types)


RULES: dict[str, Rule] = {
    "scf.if": lambda e, op: _conditional(e, op, e[op.operands[0]]),
    "affine.if": _affine_if,
    "scf.index_switch": _index_switch,
    "scf.while": _while,
    "scf.execute_region": _region,
    "memref.alloca_scope": _region,
    "cf.assert": _assert,
    "func.call": _call,
}
