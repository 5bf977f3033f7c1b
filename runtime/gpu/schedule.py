"""From launches to the tasks of streams: what each must wait for, and the copies between GPUs.

Both follow from the bytes that launches read and write, so they hold however the arena is shared.
Every GPU has the same regions at the same offsets, and fetches a range when it first reads it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from ...core.index import evaluate
from ...core.intervals import IntervalMap
from ...core.targets import GpuTarget
from ...errors import InputError
from ..copy_kernel import BLOCK_BYTES, COPY_KERNEL
from ..gpu_kernel import BUFFER_ALIGNMENT
from ..program import ALL_REDUCE, Command, Launch, Program, Region, Slot, launches_in, walk
from ..system.memory import aligned

BOUNCE = -1
"""One more region, for an aligned copy of a buffer that is not aligned, such as a loop's slice."""


class Lane(NamedTuple):
    """A stream of a GPU."""

    device: int
    stream: int


MAIN_LANE = Lane(0, 0)


class Span(NamedTuple):
    device: int
    region: int
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start


@dataclass(frozen=True, slots=True)
class Task:
    lane: Lane
    after: tuple[int, ...]
    """The tasks of other lanes to wait for, by their place in the batch."""
    buffers: tuple[Span, ...]
    launch: Launch | None
    """The one that it is part of, if any."""
    grid: tuple[int, ...] = ()
    """Empty for a copy of the first buffer to the second, and for an all-reduce."""
    extents: tuple[int, ...] = ()
    shared_bytes: int = 0


Batch: TypeAlias = Sequence[Task]
"""Starts when the main lane is ready. The main lane goes on when all of it is done."""


class _Users(NamedTuple):
    writer: int | None = None
    readers: tuple[tuple[Lane, int], ...] = ()


class Scheduler:
    def __init__(self, program: Program, symbols: Mapping[str, int], target: GpuTarget) -> None:
        """``target`` gives the limits of the GPUs, which may not be those of the program's."""
        self._codes, self._symbols, self._target = program.gpu_codes, symbols, target
        self._holders: dict[int, IntervalMap[tuple[int, ...]]] = {}
        self._first_output = Region.FIRST_ARGUMENT + len(program.signature.inputs)
        self._variables = [
            Span(0, Region.STATE, x.offset, x.offset + x.first_value.nbytes)
            for x in program.variables
        ]
        for span in self._variables:
            self._holders_of(span.region).assign(span.start, span.end, (0,))
        self._begin_batch()

    def _begin_batch(self) -> None:
        self._tasks: list[Task] = []
        self._users: dict[tuple[int, int], IntervalMap[_Users]]
        self._users = defaultdict(lambda: IntervalMap(_Users()))
        self._awaited: dict[tuple[Lane, Lane], int] = {}

    def take_batch(self) -> Batch:
        batch = self._tasks
        self._begin_batch()
        return batch

    def add(self, launch: Launch) -> None:
        """Its places must be in no slot."""
        lane = Lane(launch.device, launch.stream)
        extents = tuple(evaluate(extent, self._symbols) for extent in launch.extents)
        if launch.kernel == COPY_KERNEL:
            self._add_copy(lane, launch, *extents)
            return
        if launch.kernel == ALL_REDUCE:
            (bucket,) = self._spans(launch, [math.prod(extents)])
            self.fetch(bucket, lane)
            self._emit(lane, [], [bucket], launch, extents=extents)
            self._holders_of(bucket.region).assign(bucket.start, bucket.end, (lane.device,))
            return
        code = self._codes[launch.kernel]
        grid = tuple(evaluate(extent, self._symbols) for extent in code.kernel.grid)
        if min(grid) <= 0:
            return
        largest = self._target.largest_grid(code.kernel.block)
        if any(blocks > most for blocks, most in zip(grid, largest, strict=True)):
            raise InputError(
                f"{launch.origin}: for these sizes it needs a grid of {grid} blocks, and "
                f"{self._target.arch} allows {largest}: give smaller inputs"
            )
        shared_bytes = evaluate(code.kernel.shared_bytes, self._symbols)
        if shared_bytes > self._target.shared_bytes:
            raise InputError(
                f"{launch.origin}: for these sizes its tiles need {shared_bytes} bytes of shared "
                f"memory, and {self._target.arch} allows {self._target.shared_bytes}: make the "
                "tiles smaller"
            )
        spans = self._spans(launch, [evaluate(size, self._symbols) for size in code.buffer_bytes])
        read = len(spans) if code.kernel.reads_outputs else code.inputs
        for span in spans[:read]:
            self.fetch(span, lane)
        given = _bounced(spans)
        moved = [(n, a, b) for n, (a, b) in enumerate(zip(spans, given, strict=True)) if a != b]
        for number, span, bounce in moved:
            if number < read:
                self._emit(lane, [span], [bounce], launch)
        inputs, outputs = given[: code.inputs], given[code.inputs :]
        self._emit(lane, inputs, outputs, launch, grid, extents, shared_bytes)
        for number, span, bounce in moved:
            if number >= code.inputs:
                self._emit(lane, [bounce], [span], launch)
        for span in spans[code.inputs :]:
            self._holders_of(span.region).assign(span.start, span.end, (lane.device,))

    def fetch(self, span: Span, lane: Lane = MAIN_LANE) -> None:
        """Brings the newest content of a span to its GPU."""
        holders = self._holders_of(span.region)
        for start, end, devices in holders.pieces(span.start, span.end):
            if devices and span.device not in devices:
                piece = span._replace(start=start, end=end)
                self._emit(lane, [piece._replace(device=devices[0])], [piece], None)
                holders.assign(start, end, (*devices, span.device))

    def fetch_variables(self) -> None:
        """Ends a call, since the next one looks for them on the first GPU."""
        for span in self._variables:
            self.fetch(span)

    def _holders_of(self, region: int) -> IntervalMap[tuple[int, ...]]:
        """No holder means that there is nothing to fetch: every GPU has its own constants."""
        if region not in self._holders:
            is_input = Region.FIRST_ARGUMENT <= region < self._first_output
            self._holders[region] = IntervalMap((0,) if is_input else ())
        return self._holders[region]

    def _spans(self, launch: Launch, sizes: Sequence[int]) -> list[Span]:
        starts = (evaluate(place.offset, self._symbols) for place in launch.buffers)
        return [
            Span(launch.device, place.region, start, start + size)
            for place, start, size in zip(launch.buffers, starts, sizes, strict=True)
        ]

    def _add_copy(self, lane: Lane, launch: Launch, size: int, stride: int) -> None:
        """A fill copies its one block, and then doubles what it has."""
        if size <= 0:
            return
        done = size if stride else min(size, BLOCK_BYTES)
        source, whole = self._spans(launch, [done, size])
        self.fetch(source, lane)
        self._emit(lane, [source], [whole._replace(end=whole.start + done)], launch)
        while more := min(done, size - done):
            rest = whole._replace(start=whole.start + done, end=whole.start + done + more)
            self._emit(lane, [whole._replace(end=whole.start + more)], [rest], launch)
            done += more
        self._holders_of(whole.region).assign(whole.start, whole.end, (lane.device,))

    def _emit(
        self,
        lane: Lane,
        reads: Sequence[Span],
        writes: Sequence[Span],
        launch: Launch | None,
        grid: tuple[int, ...] = (),
        extents: tuple[int, ...] = (),
        shared_bytes: int = 0,
    ) -> None:
        number, earlier = len(self._tasks), set[int | None]()
        for span in reads:
            if span.region != Region.WEIGHTS:
                users = self._users[span.device, span.region]
                for start, end, (writer, readers) in users.pieces(span.start, span.end):
                    earlier.add(writer)
                    latest = dict(readers) | {lane: number}
                    users.assign(start, end, _Users(writer, tuple(latest.items())))
        for span in writes:
            users = self._users[span.device, span.region]
            for _, _, (writer, readers) in users.pieces(span.start, span.end):
                earlier.update([writer], (reader for _, reader in readers))
            users.assign(span.start, span.end, _Users(number))
        after = []
        for task in sorted((n for n in earlier if n is not None and n != number), reverse=True):
            other = self._tasks[task].lane
            if other != lane and task > self._awaited.get((lane, other), -1):
                self._awaited[lane, other] = task
                after.append(task)
        buffers = (*reads, *writes)
        self._tasks.append(Task(lane, tuple(after), buffers, launch, grid, extents, shared_bytes))


def _bounced(spans: Sequence[Span]) -> list[Span]:
    given, offset = [], 0
    for span in spans:
        if span.start % BUFFER_ALIGNMENT and span.size:
            span = Span(span.device, BOUNCE, offset, offset + span.size)
            offset += evaluate(aligned(span.size), {})
        given.append(span)
    return given


def bounce_bytes(program: Program, steps: Sequence[Command], symbols: Mapping[str, int]) -> int:
    """Enough for any of these launches. Where a slot lies is known only as the call runs."""
    slots, most = {x.region for x in walk(program.steps) if isinstance(x, Slot)}, 0
    for launch in launches_in(steps):
        if code := program.gpu_codes.get(launch.kernel):
            sizes = (
                evaluate(aligned(size), symbols)
                for (region, offset), size in zip(launch.buffers, code.buffer_bytes, strict=True)
                if region in slots or evaluate(offset, symbols) % BUFFER_ALIGNMENT
            )
            most = max(most, sum(sizes))
    return most
