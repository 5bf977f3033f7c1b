"""Applies patterns to a graph in one forward sweep.

A pattern is a function ``(op, graph) -> Replacement | None``. The annotation of ``op`` says which
operations it sees. It looks at ``op`` and its producers, and returns a replacement built with
``graph``, or ``None``. Unlike xDSL's walker, the sweep keeps locations and guards, and erases what
a rewrite leaves unused at once, so that a test for a second user is exact.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, OpResult, SSAValue
from xdsl.transforms.dead_code_elimination import is_trivially_dead
from xdsl.utils.exceptions import VerifyException

from ...core.index import Index
from ...core.log import logger
from ...dialects import nn
from ...dialects.common.diagnostics import place_of
from ...dialects.common.types import describe, is_tensor
from ...dialects.common.user_attributes import pass_on_attributes
from ...dialects.entry import add_guards, functions
from ...dialects.nn import Graph, Tensor
from ...errors import InvalidModelError, OptionError
from .pattern_signature import describe_function, roots_of

Replacement: TypeAlias = Tensor | Sequence[Tensor] | Mapping[SSAValue, Tensor]
"""For the result of ``op``, for each of its results, or for results of it and of later ones."""

Pattern: TypeAlias = Callable[[Any, Graph], Replacement | None]

REMARKS = logging.getLogger("lamina.remarks")


def remark(op: Operation, message: str) -> None:
    """Says why a rewrite that nearly matched was declined, to the debug log or ``--remarks``."""
    if REMARKS.isEnabledFor(logging.DEBUG):
        REMARKS.debug("%s: %s", place_of(op), message)


def warning(op: Operation, message: str) -> None:
    logger.warning("%s: %s", place_of(op), message)


def graph_blocks(module: ModuleOp) -> Iterator[Block]:
    """Each function's body and each region of a loop or a conditional, the outer ones first."""
    pending = deque(block for function in functions(module) for block in function.body.blocks)
    while pending:
        yield (block := pending.popleft())
        holders = (op for op in block.ops if isinstance(op, nn.ControlOp))
        pending += (region.block for op in holders for region in op.regions)


@contextmanager
def building_before(op: Operation, made: list[Operation] | None = None) -> Iterator[Graph]:
    """A builder whose operations stand before ``op`` and join ``made``.

    They take its location, and the attributes that a user gave it.
    """
    made = [] if made is None else made
    with _builder(op, made) as graph:
        yield graph
    pass_on_attributes(op, made)


@contextmanager
def _builder(op: Operation, made: list[Operation]) -> Iterator[Graph]:
    block, function = op.parent_block(), op.parent_op()
    while isinstance(function, nn.ControlOp):
        function = function.parent_op()
    assert block is not None and function is not None

    def insert(new: Operation) -> None:
        block.insert_op_before(new, op)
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
        _replace_uses(old, new)
    producers = _producers(op)
    op.detach()
    op.erase()
    erase_unused(producers)


def _replace_uses(old: SSAValue, new: SSAValue) -> None:
    if not isinstance(new, OpResult):
        old.name_hint = None  # xDSL would pass it on, and so rename an input.
    old.replace_all_uses_with(new)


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
    roots = list(map(roots_of, patterns))

    @cache
    def patterns_for(kind: type[Operation]) -> list[Pattern]:
        return [p for p, root in zip(patterns, roots, strict=True) if issubclass(kind, root)]

    erase_unused(block.ops)
    pending = [(op, 0) for op in reversed(block.ops)]
    deepest = 100 + 2 * len(pending)  # A rewrite may move an operation through the whole block.
    chain: list[Pattern] = []  # Those that led to the operation at hand.
    while pending:
        op, depth = pending.pop()
        candidates = patterns_for(type(op))
        if not candidates or op.parent is None or not all(map(is_tensor, op.results)):
            continue
        made: list[Operation] = []
        with _builder(op, made) as graph:
            found = _first_match(op, graph, candidates)
        if found:
            pattern, result = found
            chain[depth:] = [pattern]
            if depth > deepest:
                raise endless_rewrites(op, map(describe_function, chain[depth // 2 :]))
            _apply(pattern, op, result, made)
            pending += [(new, depth + 1) for new in reversed(made)]
        erase_unused(made)


def endless_rewrites(op: Operation, patterns: Iterable[str]) -> OptionError:
    *others, last = dict.fromkeys(patterns)
    fault = f"the pattern {last} matches its own output"
    if others:
        fault = f"the patterns {', '.join(others)} and {last} match each other's output"
    return OptionError(f"{place_of(op)}: {fault}, so the rewriting would never end")


def _first_match(
    op: Operation, graph: Graph, patterns: Sequence[Pattern]
) -> tuple[Pattern, Replacement] | None:
    for pattern in patterns:
        try:
            if (result := pattern(op, graph)) is not None:
                return pattern, result
        except VerifyException as error:
            raise InvalidModelError(f"{_blame(pattern, op)} built wrong IR: {error}") from None
    return None


def _apply(pattern: Pattern, op: Operation, result: Replacement, made: list[Operation]) -> None:
    values = _new_values(pattern, op, result)
    for old, new in values.items():
        if old.type != new.type:
            raise OptionError(f"{_blame(pattern, op)} gave {describe(new)} for {describe(old)}")
    used = [*values.values(), *(operand for new in made for operand in new.operands)]
    if any(value.owner is op for value in used):
        raise OptionError(
            f"{_blame(pattern, op)} used a result of the operation that it replaces: build from "
            "the operands, or return None to leave the operation"
        )
    # A user's pattern may match an attribute, and mean to drop it.
    if op.attributes and getattr(pattern, "__module__", "").startswith("lamina."):
        pass_on_attributes(op, made)
    if isinstance(result, Mapping):
        for old, new in values.items():
            _replace_uses(old, new)
        erase_unused(old.op for old in values if isinstance(old, OpResult))
    else:
        replace(op, list(values.values()))


def _new_values(pattern: Pattern, op: Operation, result: Any) -> dict[SSAValue, SSAValue]:
    tensors = result if isinstance(result, tuple | list) else [result]
    if isinstance(result, Mapping):
        pairs = list(result.items())
    elif len(tensors) == len(op.results):
        pairs = list(zip(op.results, tensors, strict=True))
    else:
        raise OptionError(
            f"{_blame(pattern, op)} must give one tensor for each of {len(op.results)} results, "
            f"and gave {len(tensors)}"
        )
    for old, new in pairs:
        if not isinstance(old, SSAValue):
            raise OptionError(f"{_blame(pattern, op)} must give results as keys, such as op.result")
        if not isinstance(new, Tensor):
            hint = ": wrap it as graph(value)" if isinstance(new, SSAValue) else ""
            raise OptionError(
                f"{_blame(pattern, op)} must give tensors of its graph or None, and gave "
                f"{type(new).__name__}{hint}"
            )
    return {old: new.value for old, new in pairs}


def _blame(pattern: Pattern, op: Operation) -> str:
    return f"{place_of(op)}: the pattern {describe_function(pattern)}"
