"""Packs a call's temporary buffers into one arena."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...core.index import Index, estimate, free_names
from ...dialects import plan
from ...dialects.common.syntax import node_name
from ...dialects.entry import functions
from ...runtime.system.files import write_atomically
from .liveness import steps_and_lifetimes
from .packing import Lifetime, pack


@dataclass(frozen=True)
class AssignMemoryPass(ModulePass):
    """Makes each ``plan.alloc`` a view of one arena, which buffers share unless live together.

        %a = plan.alloc : !plan.buffer<f32[16]>   ->   %a = plan.view %arena offset 64 : ...

    Buffers whose sizes depend on a ``plan.measure`` get another arena, which follows it.
    With a ``log_path``, it writes there what each launch allocates and frees.
    """

    name = "plan-assign-memory"
    log_path: str = ""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        log: list[str] = []
        for function in functions(op):
            block = function.body.block
            allocs = (x.buffer for x in plan.walk(block) if isinstance(x, plan.AllocOp))
            steps, lifetimes = steps_and_lifetimes(block, allocs)
            offsets: dict[SSAValue, Index] = {}
            total: Index = 0
            for start, buffers in _by_arena(block, lifetimes):
                starts, size = pack([lifetimes[buffer] for buffer in buffers])
                placed = dict(zip(buffers, starts, strict=True))
                offsets |= {buffer: total + offset for buffer, offset in placed.items()}
                total += size
                if len(lifetimes) > 1:
                    _move_to_arena(start, placed, size)
            if self.log_path:
                in_order = [offsets[buffer] for buffer in lifetimes]
                log += _trace(steps, list(lifetimes.values()), in_order, total)
        if self.log_path:
            with write_atomically(Path(self.log_path)) as file:
                file.write("".join(f"{line}\n" for line in log).encode())


def _by_arena(
    block: Block, buffers: Iterable[SSAValue]
) -> Iterator[tuple[InsertPoint, list[SSAValue]]]:
    """The buffers, by the earliest point at which their sizes are known."""
    measures = [op for op in block.ops if isinstance(op, plan.MeasureOp)]
    phases = {name: number for number, op in enumerate(measures, 1) for name in op.bound}
    groups: dict[int, list[SSAValue]] = {}
    for buffer in buffers:
        names = free_names(plan.bytes_of(buffer))
        groups.setdefault(max((phases.get(x, 0) for x in names), default=0), []).append(buffer)
    for phase, group in sorted(groups.items()):
        start = InsertPoint.after(measures[phase - 1]) if phase else InsertPoint.at_start(block)
        yield start, group


def _move_to_arena(start: InsertPoint, offsets: Mapping[SSAValue, Index], size: Index) -> None:
    arena = plan.AllocOp.of([], plan.BufferType(((size,), np.dtype(np.uint8))))
    arena.buffer.name_hint = "arena"
    Rewriter.insert_op(arena, start)
    for buffer, offset in offsets.items():
        assert isinstance(buffer.owner, plan.AllocOp)
        Rewriter.replace_op(
            buffer.owner, plan.ViewOp.of([arena.buffer], buffer.type, offset=offset)
        )


def _trace(
    steps: Sequence[Sequence[Operation]],
    lifetimes: Sequence[Lifetime],
    offsets: Sequence[Index],
    arena_size: Index,
) -> Iterator[str]:
    born: dict[int, list[int]] = {}
    dying: dict[int, list[int]] = {}
    for number, lifetime in enumerate(lifetimes):
        born.setdefault(lifetime.first, []).append(number)
        dying.setdefault(lifetime.last, []).append(number)
    live: Index = 0
    peak: Index = 0
    for time, step in enumerate(steps):
        yield from map(_heading, step)
        for event, numbers, sign in (("allocate", born, 1), ("free", dying, -1)):
            for n in numbers.get(time, ()):
                size = lifetimes[n].size
                yield f"  [{event}] name: buffer{n}, offset: {offsets[n]}, size: {size}"
                live = live + size * sign
            peak = max(peak, live, key=estimate)
    yield f"total allocated: {sum(lifetime.size for lifetime in lifetimes)} bytes"
    yield f"peak live: {peak} bytes"
    yield f"arena: {arena_size} bytes"


def _heading(work: Operation) -> str:
    if not isinstance(work, plan.KernelWorkOp):
        return work.name
    nodes = ", ".join(map(repr, work.nodes or filter(None, [node_name(work)])))
    return f"launch {work.callee}" + (f" for {nodes}" if nodes else "")
