"""Tiles in shared memory, padded so that no way of reading them meets a bank twice."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ....core.dtypes import DType
from ....core.index import Index
from ....dialects.simt.builder import Array, Builder
from ....dialects.simt.ops import SHARED
from .launch import Thread

BANKS, BANK_BYTES = 32, 4
LINE_BYTES = BANKS * BANK_BYTES
"""One word in each bank."""


@dataclass(frozen=True)
class Tile:
    """Rows of ``width``, with a gap wherever a row ends together with a line.

    The gap moves the rows after it to other banks. Unlike a gap after every row, it leaves a
    warp's run of consecutive elements in one piece, and unlike a swizzle, it keeps offsets affine.
    """

    array: Array
    height: int
    width: int
    gap: int
    start: Index = 0

    @staticmethod
    def allocate(
        b: Builder, name: str, dtype: DType, shape: tuple[int, int], gap_bytes: int, copies: int = 1
    ) -> Tile:
        gap = -(-gap_bytes // dtype.itemsize)
        size = _footprint(*shape, gap, dtype)
        return Tile(b.allocate(name, dtype, size * copies, SHARED), *shape, gap)

    def copy(self, number: Index) -> Tile:
        size = _footprint(self.height, self.width, self.gap, self.array.dtype)
        return replace(self, start=number * size)

    def offset(self, row: Index, column: Index) -> Index:
        gaps = row // _rows_between_gaps(self.width, self.array.dtype)
        return self.start + row * self.width + gaps * self.gap + column


def _rows_between_gaps(width: int, dtype: DType) -> int:
    return LINE_BYTES // math.gcd(width * dtype.itemsize, LINE_BYTES)


def _footprint(height: int, width: int, gap: int, dtype: DType) -> int:
    return height * width + height // _rows_between_gaps(width, dtype) * gap


@contextmanager
def shared_out(thread: Thread, height: int, width: int) -> Iterator[tuple[Index, Index, Index]]:
    """Deals out a grid's cells along its rows. Gives the turn, and this thread's row and column."""
    b = thread.builder
    with b.loop("turn", turns(thread, height, width)) as turn:
        cell = turn * thread.peers + thread.number
        with b.when(height * width - 1 - cell):
            if height * width % thread.peers:
                cell = b.let("cell", cell, height * width)
            yield turn, cell // width, cell % width


def turns(thread: Thread, height: int, width: int) -> int:
    return -(-height * width // thread.peers)
