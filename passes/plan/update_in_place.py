"""Lets kernels write the next values of variables straight over the old ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, takewhile

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...core.index import is_nonnegative
from ...core.shapes import flatten
from ...dialects import plan, te
from ...dialects.common.diagnostics import place_of
from ...dialects.common.syntax import find_symbol
from ...dialects.entry import functions
from ...dialects.te.accesses import accesses, offset_of
from ...dialects.te.ops import IN_PLACE
from ...dialects.te.stage_graph import StageGraph, axis_variables, read_kernel
from ...dialects.te.terms import TensorRef
from ..nn.rewriting import remark
from .failures import Failures

_SMALL_BYTES = 16 << 10
"""A launch with no more than this in each buffer, such as a counter's, loses nothing by waiting."""


@dataclass(frozen=True)
class UpdateInPlacePass(ModulePass):
    """Removes the copy into a variable, where the old value is dead once the new one is written.

        plan.launch @step(%w, %g) into (%next)   ->   plan.launch @step(%w, %g) into (%w)
        plan.copy %next, %w

    The launch moves down past the last reader of the old value. It may read that value itself, if
    each element is read only to compute the one that takes its place. ``plan.commit`` moves up to
    the first such launch, but never past work that can fail, for which the launches wait instead.
    """

    name = "plan-update-in-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            block = function.body.block
            commit = next((x for x in block.ops if isinstance(x, plan.CommitOp)), None)
            is_sequential = not any(isinstance(x, plan.WorkOp) and x.stream for x in block.ops)
            if commit and is_sequential:
                copies = [x for x in block.ops if isinstance(x, plan.CopyOp) and _is_update(x)]
                updater = _Updater(block, commit, Failures(op))
                updater.raise_commit(copies)
                for copy in copies:
                    if reason := updater.elide(copy):
                        remark(copy, f"the variable is updated by a copy: {reason}")


def _is_update(copy: plan.CopyOp) -> bool:
    source, destination = copy.source.owner, copy.destination.owner
    return isinstance(source, plan.AllocOp) and isinstance(destination, plan.VariableOp)


def _is_small(work: plan.WorkOp) -> bool:
    return all(is_nonnegative(_SMALL_BYTES - plan.bytes_of(x)) for x in work.operands)


class _Updater:
    def __init__(self, block: Block, commit: plan.CommitOp, failures: Failures) -> None:
        self.block, self.commit, self.failures = block, commit, failures
        self.moves = count(1)
        self.places: dict[Operation, tuple[int, ...]] = {}
        """They compare as the operations stand in the block, and leave room between them."""
        self.readers: dict[SSAValue, set[Operation]] = defaultdict(set)
        self.writers: dict[SSAValue, set[Operation]] = defaultdict(set)
        self.programs: dict[te.KernelOp, StageGraph] = {}
        for place, op in enumerate(block.ops):
            self.places[op] = (place,)
            for inner in op.walk():
                if isinstance(inner, plan.WorkOp):
                    self._note(op, inner.reads, self.readers)
                    self._note(op, inner.writes, self.writers)
                elif isinstance(inner, plan.ControlOp):
                    self._note(op, inner.operands, self.readers)

    @staticmethod
    def _note(
        op: Operation, buffers: Sequence[SSAValue], users: dict[SSAValue, set[Operation]]
    ) -> None:
        for buffer in buffers:
            users[plan.memory_of(buffer)].add(op)

    def raise_commit(self, copies: Sequence[plan.CopyOp]) -> None:
        """It stays as late as costs nothing, since only the work before it can be interrupted."""
        updates = ((self._writer(copy), copy.destination) for copy in copies)
        firsts = [
            self._latest(writer, *self.readers[variable])
            for writer, variable in updates
            if writer and not _is_small(writer)
        ]
        first = min([self.commit, *firsts], key=self.places.__getitem__)
        earlier = list(takewhile(lambda op: op is not self.commit, self.block.ops))
        barrier = self.failures.last_among(earlier)
        if barrier and self.places[barrier] >= self.places[first]:
            self._move(self.commit, barrier)
        elif first is not self.commit and first.prev_op:
            self._move(self.commit, first.prev_op)

    def _writer(self, copy: plan.CopyOp) -> plan.WorkOp | None:
        writer, *others = self.writers[copy.source] or [None]
        return writer if isinstance(writer, plan.WorkOp) and not others else None

    def _latest(self, *ops: Operation) -> Operation:
        return max(ops, key=self.places.__getitem__)

    def _move(self, op: Operation, after: Operation) -> None:
        Rewriter.insert_op(self.block.detach_op(op), InsertPoint.after(after))
        self.places[op] = (*self.places[after], -next(self.moves))

    def elide(self, copy: plan.CopyOp) -> str | None:
        """Removes the copy, or says why it must stay."""
        following, variable = copy.operands
        if (writer := self._writer(copy)) is None:
            return "its next value is not the work of one launch"
        if self.failures.can_fail(writer):
            return "its launch can fail"
        last = self._latest(writer, *self.readers[variable], self.commit)
        if self.writers[variable] != {copy} or self.places[last] > self.places[copy]:
            return "it is written or read again afterwards"
        if blocker := self._blocker(writer, last):
            return f"{place_of(blocker)} cannot wait for {place_of(last)}"
        if writer in self.readers[variable]:
            if (kernel := self._overwriting_kernel(writer, variable, following)) is None:
                return "its kernel reads other elements than it writes"
            kernel.attributes[IN_PLACE] = UnitAttr()
        if last is not writer:
            self._move(writer, last)
        self.readers[variable] |= self.readers.pop(following) - {copy}
        self.writers[variable] = {writer}
        self.block.erase_op(copy)
        assert isinstance(following.owner, Operation)
        Rewriter.replace_op(following.owner, [], [variable])
        return None

    def _blocker(self, work: plan.WorkOp, last: Operation) -> Operation | None:
        """What keeps ``work`` from moving down to just after ``last``."""
        reads, writes = (list(map(plan.memory_of, side)) for side in (work.reads, work.writes))
        others = [op for memory in writes for op in self.readers[memory]]
        others += (op for memory in reads + writes for op in self.writers[memory])
        between = (op for op in others if self.places[work] < self.places[op] <= self.places[last])
        return min(between, key=self.places.__getitem__, default=None)

    def _overwriting_kernel(
        self, work: plan.WorkOp, variable: SSAValue, following: SSAValue
    ) -> te.KernelOp | None:
        """The kernel of ``work``, if it stays right when ``following`` lies on ``variable``."""
        kernel = find_symbol(work, work.callee) if isinstance(work, plan.LaunchOp) else None
        if not isinstance(kernel, te.KernelOp):
            return None
        if kernel not in self.programs:
            self.programs[kernel] = read_kernel(kernel)
        graph = self.programs[kernel]
        inputs = zip(work.reads, graph.inputs, strict=True)
        old = [tensor for buffer, tensor in inputs if plan.memory_of(buffer) is variable]
        new = graph.outputs[list(map(plan.memory_of, work.writes)).index(following)]
        is_whole = all(
            plan.bytes_of(x) == plan.bytes_of(variable)
            for x in work.operands
            if plan.memory_of(x) in (variable, following)
        )
        return kernel if is_whole and reads_in_place(graph, old, new) else None


def reads_in_place(graph: StageGraph, old: Sequence[TensorRef], new: TensorRef) -> bool:
    own, writer = flatten(axis_variables(new.shape), new.shape), graph.producers()[new]
    if any(load.tensor in writer.results for stage in graph.stages for load in stage.loads):
        return False  # A GPU may compute the stage again, in place of reading its result.
    return all(
        stage is writer and not access.reduced and offset_of(access.load) == own
        for stage in graph.stages
        for access in accesses(*stage.expressions)
        if access.load.tensor in old
    )
