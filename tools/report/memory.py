"""Where in the arena each buffer of a plan lies, and when."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from ...core.index import Index, evaluate
from ...dialects import nn, plan
from ...dialects.common.syntax import node_name
from ...dialects.common.types import describe_type
from ...passes.plan.liveness import steps_and_lifetimes
from ...runtime.system.memory import aligned


@dataclass(frozen=True)
class Buffer:
    type: str
    offset: int
    bytes: int
    first: int
    last: int
    """The steps in which it is live, both included."""


@dataclass(frozen=True)
class Step:
    work: list[str]
    """The kernel, or else the operation, of each thing that runs in it."""
    node: str


@dataclass(frozen=True)
class MemoryPlan:
    steps: list[Step]
    buffers: list[Buffer]
    arena: int
    weights: int
    state: int


def describe_memory(function: func.FuncOp, sizes: Mapping[str, int]) -> MemoryPlan | None:
    """Nothing, if the function is not a plan."""
    ops = list(plan.walk(function.body.block))
    if not any(isinstance(op, plan.WorkOp) for op in ops):
        return None
    offsets: dict[SSAValue, int] = {}
    arena = 0
    for alloc in (op for op in ops if isinstance(op, plan.AllocOp)):
        offsets |= {part: arena + evaluate(start, sizes) for part, start in _parts(alloc.buffer)}
        arena += evaluate(aligned(plan.bytes_of(alloc.buffer)), sizes)
    steps, lifetimes = steps_and_lifetimes(function.body.block, offsets)
    buffers = [
        Buffer(describe_type(*plan.layout_of(x)), offsets[x], evaluate(size, sizes), first, last)
        for x, (size, first, last) in lifetimes.items()
    ]

    def total(*kinds: type[Operation]) -> int:
        held = (x for op in ops if isinstance(op, kinds) for x in op.results if x.first_use)
        return sum(evaluate(plan.bytes_of(x), sizes) for x in held)

    return MemoryPlan(
        list(map(_step, steps)),
        sorted(buffers, key=lambda buffer: (buffer.first, buffer.offset)),
        arena,
        weights=total(nn.ConstantOp, nn.InitOp),
        state=total(plan.StateOp, plan.VariableOp),
    )


def _parts(memory: SSAValue) -> Iterator[tuple[SSAValue, Index]]:
    """The views of an arena, or a buffer that is memory of its own, and where each starts."""
    users = [use.operation for use in memory.uses]
    views = [op for op in users if isinstance(op, plan.ViewOp) and op.offset is not None]
    if len(views) == len(users) and plan.layout_of(memory)[1] == np.uint8:
        yield from ((view.buffer, view.start) for view in views)
    else:
        yield memory, 0


def _step(ops: Sequence[Operation]) -> Step:
    work = [
        op.callee.string_value() if isinstance(op, plan.KernelWorkOp) else op.name for op in ops
    ]
    return Step(work, node_name(ops[0]) or "")
