"""A stable sort of one row's keys, a byte at a time from the least significant."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ....core.dtypes import I64
from ....core.index import Index
from ....dialects.simd.builder import Value
from .routine import Routine

_DIGITS = 256
_MOST_BYTES = 8


class RadixSort:
    """Pairs of a key and its position move back and forth between the halves of its scratch."""

    def __init__(self, routine: Routine, capacity: Index) -> None:
        self.indices, self.builder, self.capacity = routine.indices, routine.builder, capacity
        self.counters = routine.scratch(_MOST_BYTES * _DIGITS, I64)
        self.pairs = routine.scratch(4 * capacity, I64)

    def order(
        self, length: Index, key_bytes: int, key_at: Callable[[Index], Value]
    ) -> Callable[[Index], Value]:
        """Sorts by the keys' low bytes, and gives what loads the position that has a rank."""
        indices, zero = self.indices, self.builder.constant(0, I64)

        def count(position: Index) -> None:
            self._write(0, position, key := key_at(position), indices.value(position))
            for byte in range(key_bytes):
                self._advance(byte, key)

        indices.repeat(key_bytes * _DIGITS, lambda n: self.counters.store(zero, n))
        indices.repeat(length, count)
        indices.repeat(key_bytes, lambda byte: self._distribute(length, byte))
        return lambda rank: self._read(key_bytes % 2, rank)[1]

    def _distribute(self, length: Index, byte: Index) -> None:
        indices = self.indices
        source, target = (indices.simplified((byte + n) % 2, 2) for n in (0, 1))

        def accumulate(digit: Index, before: Sequence[Value]) -> list[Value]:
            own = self.counters.load(at := byte * _DIGITS + digit)
            self.counters.store(before[0], at)
            return [before[0] + own]

        def move(number: Index) -> None:
            key, position = self._read(source, number)
            self._write(target, indices.name(self._advance(byte, key), length), key, position)

        indices.loop(_DIGITS, accumulate, [self.builder.constant(0, I64)])
        indices.repeat(length, move)

    def _advance(self, byte: Index, key: Value) -> Value:
        """Adds one to the counter of the key's digit, and gives what it held."""
        self.builder.forget_loads()
        digit = (key >> self.indices.value(8 * byte)) & (_DIGITS - 1)
        held = self.counters.load(at := byte * _DIGITS + self.indices.name(digit, _DIGITS))
        self.counters.store(held + 1, at)
        return held

    def _read(self, half: Index, number: Index) -> tuple[Value, Value]:
        at = 2 * (half * self.capacity + number)
        return self.pairs.load(at), self.pairs.load(at + 1)

    def _write(self, half: Index, number: Index, key: Value, position: Value) -> None:
        at = 2 * (half * self.capacity + number)
        self.pairs.store(key, at)
        self.pairs.store(position, at + 1)
