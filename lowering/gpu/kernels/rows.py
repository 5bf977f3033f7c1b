"""A thread group takes each row, and reduces it by shuffles and then through shared memory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from xdsl.ir import SSAValue

from ....core.index import Index, ceildiv, var
from ....core.targets.gpu import GpuTarget
from ....dialects import simt
from ....dialects.common.scalar import identity
from ....dialects.common.syntax import require
from ....dialects.common.types import dtype_of
from ....dialects.simt.builder import Builder, Values
from ....dialects.simt.ops import SHARED
from ....dialects.simt.schedule import Columns, Rows
from ....dialects.te import terms
from ..matchers.rows import SLOT, RowsForm
from ..matchers.space import LANE, Axes, inner_steps
from .launch import Launch, Thread

KEPT_ELEMENTS = 32
"""A thread's share of a row that is this short is unrolled, and so is loaded only once."""

LOADS_IN_FLIGHT = 4


def rows_launch(form: RowsForm, schedule: Rows, target: GpuTarget) -> Launch:
    threads, is_across = schedule.teams * schedule.members, isinstance(schedule, Columns)
    require(threads % target.wave_width == 0, f"{threads} threads are not whole warps")
    reduced = [Axes(total.axes) for total in form.reductions]
    for axes in [form.rows] if is_across else [*reduced, *[form.along] * bool(form.along.names)]:
        fits = axes.size % schedule.vector == 0
        require(fits, f"vectors of {schedule.vector} do not divide {axes.size} elements")
    rows = form.rows.size // (schedule.vector if is_across else 1)
    return Launch(
        ceildiv(rows, schedule.teams), threads, lambda x: _ThreadGroup(x, form, schedule).emit()
    )


def across_warp(b: Builder, kind: str, value: SSAValue, masks: Iterable[int]) -> SSAValue:
    """Reduces over the threads whose numbers differ in these bits. Each gets the result."""
    for mask in masks:
        value = b.apply(kind, value, *b.emit(simt.ShuffleOp, [value], dtype_of(value), mask=mask))
    return value


def bits_between(low: int, high: int) -> list[int]:
    """The powers of two from ``low`` up to, but without, ``high``."""
    return [1 << bit for bit in range(low.bit_length() - 1, high.bit_length() - 1)]


class _ThreadGroup:
    def __init__(self, thread: Thread, form: RowsForm, schedule: Rows) -> None:
        self.thread, self.form, self.schedule = thread, form, schedule
        self.b, self.evaluator = thread.builder, thread.evaluator
        teams, members, self.lanes = schedule.teams, schedule.members, schedule.vector
        if isinstance(schedule, Columns):
            self.member, self.group = thread.number // teams, thread.number % teams
            self.rows_each, self.run, self.apart = self.lanes, 1, teams
        else:
            self.group, self.member = thread.number // members, thread.number % members
            self.rows_each, self.run, self.apart = 1, self.lanes, 1
        # A thread group past the last row repeats it, since every thread must reach every barrier.
        rows, row = form.rows.size // self.rows_each, thread.block * teams + self.group
        self.spare_rows = rows - 1 - row
        self.row = form.rows.vector_at(self.b.clamp("row", row, rows), self.rows_each)
        self.row[SLOT] = var(LANE, self.rows_each)

    def emit(self) -> None:
        for tensor, term in self.form.steps:
            if isinstance(term, terms.Reduce):
                values = self.combine(term.kind, self.own_share(term))
            else:
                values = self.evaluator.vector(term, self.row, self.rows_each)
            self.evaluator.arrays[tensor] = self.b.allocate("per_row", term.dtype, len(values))
            self.evaluator.arrays[tensor].store(0, values)
        with self.b.when(self.spare_rows):
            self.write_results()

    def unrolled(self, axes: Axes) -> list[Index] | None:
        """The vectors that this thread takes, if they are few. The last may lie past the end."""
        members, vectors = self.schedule.members, axes.size // self.run
        if not isinstance(vectors, int) or vectors * self.lanes > KEPT_ELEMENTS * members:
            return None
        return [first + self.member for first in range(0, vectors, members)]

    def at(self, axes: Axes, number: Index) -> Mapping[str, Index]:
        return self.row | axes.vector_at(number, self.run)

    def own_share(self, total: terms.Reduce) -> Values:
        b, axes, members = self.b, Axes(total.axes), self.schedule.members
        vectors = axes.size // self.run
        nothing = b.constant(identity(total.kind, total.dtype), total.dtype)

        def joined(totals: Values, values: Values) -> Values:
            return [b.apply(total.kind, *pair) for pair in zip(totals, values, strict=True)]

        def step(turn: Index, totals: Values) -> Values:
            at = self.at(axes, b.let("vector", turn * members + self.member, vectors))
            return joined(totals, self.evaluator.vector(total.body, at, self.lanes))

        totals: Values = [nothing] * self.lanes
        is_nested = inner_steps(total) >= LOADS_IN_FLIGHT  # One turn then has enough in flight.
        if (numbers := None if is_nested else self.unrolled(axes)) is None:
            turns = ceildiv(vectors - self.member, members)
            totals = b.fold("turn", turns, totals, step, 1 if is_nested else LOADS_IN_FLIGHT)
        for number in numbers or ():
            at = self.at(axes, b.clamp("vector", number, vectors))
            is_inside = b.holds([vectors - 1 - number])
            values = self.evaluator.vector(total.body, at, self.lanes)
            totals = joined(totals, [b.apply("select", is_inside, x, nothing) for x in values])
        while len(totals) > self.rows_each:
            totals = joined(totals[::2], totals[1::2])
        return totals

    def combine(self, kind: str, shares: Values) -> Values:
        """Gives every member the reduction of all the members' shares."""
        b, teams, members = self.b, self.schedule.teams, self.schedule.members
        in_warp = min(max(self.thread.target.wave_width // self.apart, 1), members)
        masks = bits_between(self.apart, self.apart * in_warp)
        totals: Values = [across_warp(b, kind, share, masks) for share in shares]
        if (warps := members // in_warp) == 1:
            return totals
        count = len(totals)
        partial = b.allocate("partial", dtype_of(totals[0]), warps * teams * count, SHARED)
        with b.when(-(self.member % in_warp)):
            partial.store((self.member // in_warp * teams + self.group) * count, totals)
        b.emit(simt.BarrierOp)

        def step(warp: Index, totals: Values) -> Values:
            others = partial.load(((warp + 1) * teams + self.group) * count, count)
            return [b.apply(kind, *pair) for pair in zip(totals, others, strict=True)]

        return b.fold(
            "wave", warps - 1, partial.load(self.group * count, count), step, LOADS_IN_FLIGHT
        )

    def write_results(self) -> None:
        b, along, space = self.b, self.form.along, self.form.space
        if not along.names:
            with b.when(-self.member):
                self.evaluator.results(space, self.row, self.rows_each)()
            return
        members, vectors = self.schedule.members, along.size // self.run
        if (numbers := self.unrolled(along)) is None:
            with b.loop("turn", ceildiv(vectors - self.member, members), LOADS_IN_FLIGHT) as turn:
                at = self.at(along, b.let("vector", turn * members + self.member, vectors))
                self.evaluator.results(space, at, self.lanes)()
        for number in numbers or ():
            at = self.at(along, b.clamp("vector", number, vectors))
            with b.when(vectors - 1 - number):
                self.evaluator.results(space, at, self.lanes)()
