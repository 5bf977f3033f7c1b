"""The meaning of loops, conditionals and data-dependent dimensions, in ``nn`` and in ``plan``."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from itertools import count

import numpy as np

from ...core.guards import check_guards, measured
from ...core.index import evaluate
from ...core.shapes import concrete
from .. import nn, plan
from ..common.types import dtype_of, shape_of
from ..entry import guards_of
from .core import Interpreter, Rule


def _steps(run: Interpreter, op: nn.LoopOp | plan.LoopOp) -> Iterable[int]:
    return range(evaluate(op.count.data, run.symbols)) if op.count else count()


def loop(run: Interpreter, op: nn.LoopOp, *operands: np.ndarray) -> list[np.ndarray]:
    states, scanned, read = op.split(operands)
    stacks = [np.empty(concrete(shape_of(x), run.symbols), dtype_of(x)) for x in op.stacks]
    inside = run.repeating(op.body.block)
    for step in _steps(run, op):
        if op.conditional and not states[0]:
            break
        row = -1 - step if op.backward else step
        results = inside.block(op.body.block, [*states, *(x[row, ...] for x in scanned), *read])
        states = results[: len(states)]
        for stack, value in zip(stacks, results[len(states) :], strict=True):
            stack[row] = value
    return [*states, *stacks]


def if_(run: Interpreter, op: nn.IfOp, holds: np.ndarray, *inputs: np.ndarray) -> list[np.ndarray]:
    if holds:
        return run.block(op.then_body.block, inputs[: len(op.then_inputs)])
    return run.block(op.else_body.block, inputs[len(op.then_inputs) :])


class _BreakError(Exception):
    pass


def plan_loop(run: Interpreter, op: plan.LoopOp) -> np.ndarray:
    inside, done = run.repeating(op.body.block), 0
    with suppress(_BreakError):
        for step in _steps(run, op):
            inside.block(op.body.block, [np.array(step)])
            done += 1
    return np.array(done)


def break_unless(run: Interpreter, op: plan.BreakUnlessOp, holds: np.ndarray) -> list[np.ndarray]:
    if not holds:
        raise _BreakError
    return []


def slot(run: Interpreter, op: plan.SlotOp, source: np.ndarray, counter: np.ndarray) -> np.ndarray:
    position = evaluate(op.first, run.symbols) + op.step * int(counter)
    return source[position % len(source), ...]


def measure(run: Interpreter, op: nn.BindingOp, sizes: np.ndarray) -> list[np.ndarray]:
    function, symbols = op.parent_op(), run.symbols
    assert function is not None and isinstance(symbols, dict)
    symbols.update(measured(op.bound, sizes.tolist()))
    check_guards(guards_of(function), symbols)
    return []


def bind_dim(run: Interpreter, op: nn.BindDimOp, size: np.ndarray) -> list[np.ndarray]:
    assert isinstance(run.symbols, dict)
    run.symbols[op.bound] = int(size)
    return []


RULES: dict[type, Rule] = {
    nn.BindingOp: measure,
    nn.BindDimOp: bind_dim,
    nn.LoopOp: loop,
    nn.IfOp: if_,
    plan.LoopOp: plan_loop,
    plan.BreakUnlessOp: break_unless,
    plan.IfOp: lambda run, op, holds: run.block(op.regions[0 if holds else 1].block, []),
    plan.CommitOp: lambda run, op: [],
    plan.SlotOp: slot,
}
