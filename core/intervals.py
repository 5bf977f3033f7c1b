"""A value for each byte of a block of memory."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class IntervalMap(Generic[T]):
    def __init__(self, initial: T) -> None:
        self._starts, self._values = [0], [initial]

    def pieces(self, start: int, end: int) -> Iterator[tuple[int, int, T]]:
        """Cuts a range where its value changes. The map may be changed meanwhile."""
        while start < end:
            at = bisect_right(self._starts, start)
            stop = min(end, self._starts[at]) if at < len(self._starts) else end
            yield start, stop, self._values[at - 1]
            start = stop

    def assign(self, start: int, end: int, value: T) -> None:
        if start < end:
            first, last = bisect_left(self._starts, start), bisect_right(self._starts, end)
            self._values[first:last] = value, self._values[last - 1]
            self._starts[first:last] = start, end
