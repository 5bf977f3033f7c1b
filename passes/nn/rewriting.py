"""Applies patterns to a graph in one forward sweep.

A pattern is a function ``(op, graph) -> Tensor | None``. The annotation of ``op`` says which
operations it sees. It looks at ``op`` and its producers, and returns a replacement built with
``graph``, or ``None``. Unlike xDSL's walker, the sweep keeps locations and guards, and erases what
a rewrite leaves unused at once, so that a test for a second user is exact.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias, get_type_hints

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from ...core.index import Index
from ...dialects import nn
from ...dialects.common.diagnostics import place_of
from ...dialects.common.types import describe, is_tensor
from ...dialects.entry import add_guards, functions
from ...dialects.nn import Graph, Tensor

Pattern: TypeAlias = Callable[[Any, Graph], Tensor | None]

REMARKS = logging.getLogger("lamina.remarks")


def remark(op: Operation, message: str) -> None:
    """Says why a rewrite that nearly matched was declined, to the debug log or ``--remarks``."""
    if REMARKS.isEnabledFor(logging.DEBUG):
        REMARKS.debug("%s: %s", place_of(op), message)


def graph_blocks(module: ModuleOp) -> Iterator[Block]:
    """Each function's body and each region of a loop or a conditional, the outer ones first."""
    pending = deque(block for function in functions(module) for block in function.body.blocks)
    while pending:
        yield (block := pending.popleft())
        holders = (op for op in block.ops if isinstance(op, nn.ControlOp))
        pending += (region.block for op in holders for region in op.regions)


@contextmanager
def building_before(op: Operation, made: list[Operation] | None = None) -> Iterator[Graph]:
    """A builder whose operations stand before ``op``, take its location, and join ``made``."""
    block, function = op.parent_block(), op.parent_op()
    while isinstance(function, nn.ControlOp):
        function = function.parent_op()
    assert block is not None and function is not None

    def insert(new: Operation) -> None:
        block.insert_op_before(new, op)
        if made is not None:
            made.append(new)

    graph = Graph(insert, op.location)
    yield graph
    add_guards(function, graph.guards)


def ready_places(block: Block) -> dict[SSAValue, int]:
    """For each value, the number of the first operation that could use it."""
    results = {x: number for number, op in enumerate(block.ops, 1) for x in op.results}
    return {**dict.fromkeys(block.args, 0), **results}


def rebuild(
    op: nn.ValueOp, operands: Sequence[Tensor], shape: Sequence[Index], **changes: Any
) -> Tensor:
    """The same operation on other operands, with ``changes`` to its properties."""
    return operands[0].graph.emit(type(op), operands, shape, op.dtype, **op.properties | changes)


def replace(op: Operation, values: Sequence[SSAValue]) -> None:
    """Replaces the results of ``op``, and erases it with whatever only it used."""
    for old, new in zip(op.results, values, strict=True):
        assert old.type == new.type, f"{place_of(op)}: {describe(old)} became {describe(new)}"
        if not isinstance(new, OpResult):
            old.name_hint = None  # xDSL would pass it on, and so rename an input.
        old.replace_all_uses_with(new)
    producers = _producers(op)
    op.detach()
    op.erase()
    erase_unused(producers)


def set_operand(op: Operation, position: int, value: SSAValue) -> None:
    producers = _producers(op)
    op.operands[position] = value
    erase_unused(producers)


def erase_unused(ops: Iterable[Operation]) -> None:
    """Erases those of ``ops`` that have no use and no effect, and then their producers."""
    pending = list(ops)
    while pending:
        op = pending.pop()
        if op.parent is None or any(result.first_use for result in op.results):
            continue
        if isinstance(op, nn.ValueOp) or is_trivially_dead(op):
            pending += _producers(op)
            op.detach()
            op.erase()


def _producers(op: Operation) -> list[Operation]:
    return [value.op for value in op.operands if isinstance(value, OpResult)]


def rewrite(block: Block, patterns: Sequence[Pattern]) -> None:
    """Gives each operation to the first pattern that takes it, and what that built likewise."""
    roots = [get_type_hints(pattern)["op"] for pattern in patterns]

    @cache
    def patterns_for(kind: type[Operation]) -> list[Pattern]:
        return [p for p, root in zip(patterns, roots, strict=True) if issubclass(kind, root)]

    erase_unused(block.ops)
    pending = list(reversed(block.ops))
    while pending:
        op = pending.pop()
        candidates = patterns_for(type(op))
        if not candidates or op.parent is None or not is_tensor(op.results[0]):
            continue
        made: list[Operation] = []
        with building_before(op, made) as graph:
            result = next(filter(None, (pattern(op, graph) for pattern in candidates)), None)
        if result is not None:
            replace(op, [result.value])
            pending += reversed(made)
        erase_unused(made)
