"""Which work is ordered before which. Work runs at once here, so a race shows only in this."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from ....core.intervals import IntervalMap
from ....errors import DeviceError

Clock: TypeAlias = dict["Timeline", int]
"""How much of each timeline is known to be over."""


class RaceError(DeviceError):
    """Two pieces of work touch the same bytes, one writes them, and nothing orders the two."""


class Timeline:
    """Work in one order: a stream, or a chain of a graph's nodes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._clock: Clock = {}
        self._issued = 0
        self._seen_by_host = 0
        self._deliveries: list[tuple[int, Callable[[], object]]] = []

    def now(self) -> Clock:
        return self._clock | {self: self._issued}

    def follow(self, clock: Clock) -> None:
        for line, count in clock.items():
            self._clock[line] = max(count, self._clock.get(line, 0))
        self._clock = {line: n for line, n in self._clock.items() if n > line._seen_by_host}

    def issue(self, what: str) -> Work:
        self._issued += 1
        return Work(self, self._issued, what)

    def is_after(self, work: Work) -> bool:
        known = max(self._clock.get(work.timeline, 0), work.timeline._seen_by_host)
        return work.timeline is self or work.number <= known

    def deliver_later(self, deliver: Callable[[], object]) -> None:
        """The host sees the newest work's result only once it has waited for it."""
        self._deliveries.append((self._issued, deliver))

    def synchronize(self) -> None:
        for line, count in self.now().items():
            line._seen_by_host = max(line._seen_by_host, count)
            while line._deliveries and line._deliveries[0][0] <= count:
                line._deliveries.pop(0)[1]()


class Work(NamedTuple):
    timeline: Timeline
    number: int
    what: str

    def __str__(self) -> str:
        return f"{self.what} on {self.timeline.name}"


class History:
    """The last write of each byte of an allocation, and the reads since."""

    def __init__(self) -> None:
        self._uses = IntervalMap[tuple[Work | None, tuple[Work, ...]]]((None, ()))

    def read(self, start: int, end: int, work: Work) -> None:
        for first, last, (writer, readers) in self._uses.pieces(start, end):
            _require_order(work, "reads", [writer], "writes")
            unordered = (reader for reader in readers if not work.timeline.is_after(reader))
            self._uses.assign(first, last, (writer, (*unordered, work)))

    def write(self, start: int, end: int, work: Work) -> None:
        for _, _, (writer, readers) in self._uses.pieces(start, end):
            _require_order(work, "writes", [writer], "writes")
            _require_order(work, "writes", readers, "reads")
        self._uses.assign(start, end, (work, ()))


def _require_order(work: Work, does: str, others: Iterable[Work | None], did: str) -> None:
    for other in others:
        if other and not work.timeline.is_after(other):
            raise RaceError(f"missing event: {work} {does} memory that {other} {did}")
