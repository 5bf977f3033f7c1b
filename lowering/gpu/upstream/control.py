"""Conditionals, ``while`` loops, and branches between blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.post_order import PostOrderIterator

from ....core.dtypes import BOOL, I64
from ....dialects.common.types import element_dtype
from ....dialects.simt.builder import Values
from ....dialects.upstream.cf import shown_operands
from ....errors import UnsupportedError
from ....passes.affine.loops import constraints_of, terminator
from .emitter import Emitter, Item, MemRef, Rule

Case = tuple[SSAValue, Callable[[], Values]]
"""A condition, and what builds the code for it."""


def run_region(
    e: Emitter, region: Region, arguments: Sequence[Item], types: Sequence[Attribute]
) -> list[Item]:
    """What it yields or returns, which has these types."""
    if len(region.blocks) <= 1:
        return e.run(region.block, arguments) if region.blocks else []
    e.run(region.blocks[0], arguments)
    return _Jumps(e, region, types).run()


def _first_of(e: Emitter, cases: Sequence[Case], otherwise: Callable[[], Values]) -> Values:
    """By halves, since blocks of C++ cannot nest deeply."""
    if len(cases) <= 1:
        return e.b.branch(*cases[0], otherwise) if cases else otherwise()
    early, late = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    is_early = reduce(partial(e.b.apply, "or"), (condition for condition, _ in early))
    sides = partial(_first_of, e, early[:-1], early[-1][1]), partial(_first_of, e, late, otherwise)
    return e.b.branch(is_early, *sides)


class _Jumps:
    """A loop that runs one block at each step, and carries all that crosses between blocks."""

    def __init__(self, e: Emitter, region: Region, types: Sequence[Attribute]) -> None:
        self.e, self.types = e, types
        self.entry, *self.blocks = reversed(list(PostOrderIterator(region.blocks[0])))
        self.crossing: list[SSAValue] = [x for block in self.blocks for x in block.args]
        for block in self.blocks:
            for x in (x for op in block.ops for x in op.results):
                if not all(block.is_ancestor(use.operation) for use in x.uses):
                    self.crossing.append(x)

    def run(self) -> list[Item]:
        e, types = self.e, [*(x.type for x in self.crossing), *self.types]
        unset = [self._unset(x) for x in types]

        def test(state: Values) -> Values:
            return [e.b.apply("lt", state[0], len(self.blocks)), *state]

        def step(state: Values) -> Values:
            def visit(block: Block) -> Values:
                items = e.unflatten(state[1:], types)
                e.items.update(zip(self.crossing, items, strict=False))
                e.run(block)
                return self._leave(block, [e.items[x] for x in self.crossing], items)

            cases = [
                (e.b.apply("eq", state[0], number), partial(visit, block))
                for number, block in enumerate(self.blocks)
            ]
            return _first_of(e, cases[:-1], cases[-1][1]) if cases else state

        state = e.b.repeat(self._leave(self.entry, unset[: len(self.crossing)], unset), test, step)
        return e.unflatten(state[1:], types)[len(self.crossing) :]

    def _unset(self, type: Attribute) -> Item:
        if not isinstance(type, MemRefType):
            return self.e.b.constant(0, element_dtype(type))
        array = self.e.b.allocate("nowhere", element_dtype(type), 1)
        return MemRef.row_major(array, [0] * type.get_num_dims())

    def _leave(self, block: Block, crossing: Sequence[Item], old: Sequence[Item]) -> Values:
        """The next state: the number of a block, the values that cross, and the results."""
        e, results = self.e, old[len(crossing) :]
        op: Any = terminator(block)

        def jump(target: Block, operands: Sequence[SSAValue]) -> Values:
            items = dict(zip(self.crossing, crossing, strict=True))
            items.update(zip(target.args, (e.items[x] for x in operands), strict=True))
            number = e.b.constant(self.blocks.index(target), I64)
            return e.flatten([number, *items.values(), *results])

        if not op.successors:
            end = e.b.constant(len(self.blocks), I64)
            return e.flatten([end, *crossing, *(e.items[x] for x in op.operands)])
        if op.name == "cf.br":
            return jump(op.successor, op.operands)
        if op.name == "cf.cond_br":
            then = partial(jump, op.then_block, op.then_arguments)
            return e.b.branch(e[op.cond], then, partial(jump, op.else_block, op.else_arguments))
        numbers = op.case_values.get_values() if op.case_values else ()
        cases = [
            (e.b.apply("eq", e[op.flag], number), partial(jump, target, operands))
            for number, target, operands in zip(
                numbers, op.case_blocks, op.case_operand, strict=True
            )
        ]
        return _first_of(e, cases, partial(jump, op.default_block, op.default_operands))


def _side(e: Emitter, op: Operation, region: Region) -> Callable[[], Values]:
    return lambda: e.flatten(run_region(e, region, (), op.result_types))


def _conditional(e: Emitter, op: Operation, condition: SSAValue) -> list[Item]:
    sides = (_side(e, op, region) for region in op.regions)
    return e.unflatten(e.b.branch(condition, *sides), op.result_types)


def _affine_if(e: Emitter, op: Operation) -> list[Item]:
    tests = (
        e.b.apply("eq" if is_equality else "le", 0, e.integer(x))
        for x, is_equality in constraints_of(op)
    )
    return _conditional(e, op, reduce(partial(e.b.apply, "and"), tests, e.b.constant(1, BOOL)))


def _index_switch(e: Emitter, op: Any) -> list[Item]:
    default, *sides = (_side(e, op, region) for region in op.regions)
    tests = (e.b.apply("eq", e[op.operands[0]], number) for number in op.cases.get_values())
    cases = list(zip(tests, sides, strict=True))
    return e.unflatten(_first_of(e, cases, default), op.result_types)


def _while(e: Emitter, op: Operation) -> list[Item]:
    def run(block: Block, values: Values) -> Values:
        return e.flatten(e.run(block, e.unflatten(values, block.arg_types)))

    test, step = (partial(run, region.block) for region in op.regions)
    first = e.flatten([e.items[x] for x in op.operands])
    return e.unflatten(e.b.repeat(first, test, step), op.result_types)


def _assert(e: Emitter, op: Any) -> None:
    message, shown = op.msg.data, [e[x] for x in shown_operands(op)]
    if shown:
        message = message.replace("{", "{{").replace("}", "}}") + ": {} and {}"
    e.fail_if(op, e.b.apply("not", e[op.operands[0]]), message, *shown)


def _region(e: Emitter, op: Operation) -> list[Item]:
    return run_region(e, op.regions[0], (), op.result_types)


def _refused(reason: str) -> Rule:
    def refuse(e: Emitter, op: Operation) -> None:
        raise UnsupportedError(reason)

    return refuse


RULES: dict[str, Rule] = {
    "scf.if": lambda e, op: _conditional(e, op, e[op.operands[0]]),
    "affine.if": _affine_if,
    "scf.index_switch": _index_switch,
    "scf.while": _while,
    "scf.execute_region": _region,
    "memref.alloca_scope": _region,
    "cf.assert": _assert,
    "func.call": _refused("a GPU cannot call a recursive function"),
    "vector.print": _refused("a GPU cannot print"),
}
