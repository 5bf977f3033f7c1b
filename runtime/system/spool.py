"""Bytes that a model must keep, but seldom reads."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from contextlib import suppress

from .memory import Memory

_SMALL_BYTES = 4 << 20
"""Less is not worth a file descriptor."""
_CHUNK_BYTES = 256 << 10


class Spool:
    """They lie in a temporary file without a name or, where there is no room for one, in memory."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._place = (_temporary_file(size) if size > _SMALL_BYTES else None) or Memory(size)
        if isinstance(self._place, int):
            weakref.finalize(self, os.close, self._place).atexit = False

    def write(self, offset: int, data: memoryview) -> None:
        if isinstance(self._place, Memory):
            self._place.bytes()[offset : offset + len(data)] = data
            return
        done = 0
        while done < len(data):  # One call moves at most 2 GB.
            done += os.pwrite(self._place, data[done:], offset + done)

    def read(self, offset: int, size: int) -> memoryview:
        if isinstance(self._place, Memory):
            return self._place.bytes()[offset : offset + size]
        data, done = memoryview(bytearray(size)), 0
        while done < size and (count := os.preadv(self._place, [data[done:]], offset + done)):
            done += count
        return data

    def chunks(self) -> Iterator[memoryview]:
        for start in range(0, self.size, _CHUNK_BYTES):
            yield self.read(start, min(_CHUNK_BYTES, self.size - start))


def _temporary_file(size: int) -> int | None:
    from tempfile import TemporaryFile

    with suppress(AttributeError, OSError), TemporaryFile() as file:
        os.posix_fallocate(file.fileno(), 0, size)
        return os.dup(file.fileno())
    return None
