"""Lets independent launches run at once."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator

from ...dialects import plan
from ...dialects.common.syntax import IndexAttr
from ...dialects.entry import functions
from ...errors import OptionError

Schedule = list[dict[int, int]]
"""For each step, the number of the work that each stream does in it."""


@dataclass(frozen=True)
class AssignStreamsPass(ModulePass):
    """Sorts the work into steps of up to one launch per stream, with barriers between them.

    ``naive`` keeps each chain of launches on a stream, and deals the chains out in turn.
    ``kernel_prof_based`` fills each step with the ready launches that have the most measured time
    still behind them. It runs before ``plan-assign-memory``, whose sharing orders all the work.
    """

    name = "plan-assign-streams"
    streams: int = 2
    policy: Literal["naive", "kernel_prof_based"] = "naive"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.streams < 1:
            raise OptionError(f"{self.name}: streams must be 1 or more, got {self.streams}")
        in_order = {x.sym_name for x in op.ops if plan.is_loop_kernel(x)}
        for function in functions(op):
            for ops, end in list(_stretches(function.body.block)):
                work = [x for x in ops if isinstance(x, plan.WorkOp)]
                work = [item for item in work if not isinstance(item, plan.SetupOp)]
                schedule = self._schedule(work, in_order)
                if any(len(step) > 1 for step in schedule):
                    _rearrange(ops, end, work, schedule)

    def _schedule(self, work: Sequence[plan.WorkOp], in_order: Set[StringAttr]) -> Schedule:
        needs = _dependencies(work, in_order)
        if self.policy == "naive":
            return _by_chains(needs, self.streams)
        times = [item.nanoseconds.int if item.nanoseconds else 1 for item in work]
        return _by_critical_path(needs, times, self.streams)


def _stretches(block: Block) -> Iterator[tuple[list[Operation], InsertPoint]]:
    """The runs of operations between loops and conditionals, and inside them, with their ends."""
    ops: list[Operation] = []
    for op in block.ops:
        if isinstance(op, plan.ControlOp) or (op is block.last_op and op.has_trait(IsTerminator)):
            yield ops, InsertPoint.before(op)
            ops = []
            for region in op.regions:
                yield from _stretches(region.block)
        else:
            ops.append(op)
    yield ops, InsertPoint.at_end(block)


def _dependencies(work: Sequence[plan.WorkOp], in_order: Set[StringAttr]) -> list[list[int]]:
    """For each, the earlier work that must be over before it starts.

    The kernels ``in_order`` may print or fail, so they follow one another.
    """
    writer: dict[SSAValue, int] = {}
    readers: dict[SSAValue, list[int]] = {}
    needs, collective, ordered = [], [], []
    for number, item in enumerate(work):
        reads, writes = ([plan.memory_of(x) for x in side] for side in (item.reads, item.writes))
        earlier = [writer[memory] for memory in (*reads, *writes) if memory in writer]
        earlier += (reader for memory in writes for reader in readers.pop(memory, ()))
        if isinstance(item, plan.AllReduceOp):  # Every rank must make them in one order.
            earlier, collective = earlier + collective, [number]
        if isinstance(item, plan.LaunchOp) and item.callee.root_reference in in_order:
            earlier, ordered = earlier + ordered, [number]
        needs.append(list(dict.fromkeys(earlier)))
        for memory in reads:
            readers.setdefault(memory, []).append(number)
        writer.update(dict.fromkeys(writes, number))
    return needs


def _by_chains(needs: Sequence[Sequence[int]], streams: int) -> Schedule:
    schedule: Schedule = []
    step_of: list[int] = []
    chain_ends: dict[int, int] = {}  # The last work of each chain, and the chain's stream.
    free_from: dict[int, int] = {}
    chains = 0
    for number, earlier in enumerate(needs):
        if (previous := next((n for n in earlier if n in chain_ends), None)) is not None:
            stream = chain_ends.pop(previous)
        else:
            stream, chains = chains % streams, chains + 1
        step = max([free_from.get(stream, 0), *(step_of[n] + 1 for n in earlier)])
        if step == len(schedule):
            schedule.append({})
        schedule[step][stream] = number
        step_of.append(step)
        chain_ends[number], free_from[stream] = stream, step + 1
    return schedule


def _by_critical_path(
    needs: Sequence[Sequence[int]], times: Sequence[int], streams: int
) -> Schedule:
    followers: list[list[int]] = [[] for _ in needs]
    to_end = list(times)
    for number in reversed(range(len(needs))):
        for earlier in needs[number]:
            followers[earlier].append(number)
            to_end[earlier] = max(to_end[earlier], times[earlier] + to_end[number])
    waiting = list(map(len, needs))
    ready = sorted((-to_end[n], n) for n, count in enumerate(waiting) if not count)
    schedule: Schedule = []
    while ready:
        step = [heapq.heappop(ready)[1] for _ in range(min(streams, len(ready)))]
        schedule.append(dict(enumerate(step)))
        for follower in (follower for number in step for follower in followers[number]):
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, (-to_end[follower], follower))
    return schedule


def _rearrange(
    ops: Sequence[Operation], end: InsertPoint, work: Sequence[plan.WorkOp], schedule: Schedule
) -> None:
    """Moves the work after every buffer's definition, and the results after the work."""
    block = end.block
    for barrier in (op for op in ops if isinstance(op, plan.BarrierOp)):
        block.erase_op(barrier)
    for step in schedule:
        for stream, number in sorted(step.items()):
            work[number].stream = IndexAttr(stream)
            Rewriter.insert_op(block.detach_op(work[number]), end)
        Rewriter.insert_op(plan.BarrierOp.of(), end)
    for result in (op for op in ops if isinstance(op, plan.ResultOp)):
        Rewriter.insert_op(block.detach_op(result), end)
