"""Finds the tiles of keys that a block of attention need not visit."""

from __future__ import annotations

import math
from functools import reduce

from xdsl.ir import SSAValue

from ....core.dtypes import F32, I32
from ....core.index import Index, ceildiv, maximum, minimum
from ....dialects import simt
from ....dialects.simt.ops import SHARED, WIDEST_ACCESS
from ..matchers.band import LARGEST_OPERAND, Band
from ..matchers.space import Axes
from .launch import Thread
from .operands import Operand
from .rows import LOADS_IN_FLIGHT, across_warp, bits_between


def visited_tiles(
    thread: Thread, band: Band, top: Index, tile: tuple[int, int], *operands: Operand
) -> tuple[Index, Index]:
    """The first, and how many. The ``operands`` are the query, the key and the value.

    A weight of zero still turns an infinite value into NaN. So the block skips nothing unless the
    hidden keys and values are moderate. It reads them itself, unless an earlier launch did.
    """
    b, (height, width), (query, key, value) = thread.builder, tile, operands
    keys, queries = key.outer.size, query.outer.size
    tiles = ceildiv(keys, width)
    lowest, highest = query_range(query.outer, top, height)

    def tile_number(name: str, index: Index) -> Index:
        return b.let(name, minimum(maximum(index, 0), tiles), tiles + 1)

    first = tile_number("first", reduce(maximum, ((lowest + x) // width for x in band.lows), 0))
    ends = (ceildiv(highest + x + 1, width) for x in band.highs)
    end = tile_number("end", reduce(minimum, ends, tiles))
    size = _magnitude(thread, query, query.outer, query.depth, top, minimum(top + height, queries))
    hidden = (0, minimum(first * width, keys)), (end * width, keys)
    for start, stop in () if band.is_huge else hidden:
        for operand, features in ((key, key.depth), (value, value.outer)):
            size = b.apply(
                "add", size, _magnitude(thread, operand, key.outer, features, start, stop)
            )
    is_moderate = b.apply("le", _block_sum(thread, size), LARGEST_OPERAND)
    if band.is_huge:
        is_moderate = b.apply(
            "and", is_moderate, thread.evaluator.scalar(band.is_huge.apply("not"), {})
        )
    skips = b.bind("skips", b.cast(is_moderate, I32), 2)
    count = tile_number("steps", tiles + skips * (end - first - tiles))
    return b.let("skipped", skips * first, tiles + 1), count


def query_range(queries: Axes, top: Index, height: int) -> tuple[Index, Index]:
    """Along the last axis. A tile may reach into the next of several heads that share keys."""
    if len(queries.names) == 1:
        return top, top + height - 1
    length = queries.extents[-1]
    last = top % length + height - 1
    return top % length * (1 - minimum(last // length, 1)), last


def _magnitude(
    thread: Thread, operand: Operand, rows: Axes, features: Axes, start: Index, stop: Index
) -> SSAValue:
    """The sum of the absolute values in this thread's share of some rows."""
    b = thread.builder
    lanes = features.widest_vector(WIDEST_ACCESS // operand.expression.dtype.itemsize)
    vectors, total = features.size // lanes, b.allocate("magnitude", F32, 1)
    total[0] = b.constant(0, F32)
    first = start * vectors + thread.number
    with b.strided("vector", first, stop * vectors, thread.peers, LOADS_IN_FLIGHT) as n:
        row, column = b.let("row", n // vectors, rows.size), b.let("column", n % vectors, vectors)
        at = {**operand.at, **rows.at(row), **features.vector_at(column, lanes)}
        for x in thread.evaluator.vector(operand.expression, at, lanes):
            total[0] = b.apply("add", total[0], b.apply("abs", b.cast(x, F32)))
    return total[0]


def _block_sum(thread: Thread, x: SSAValue) -> SSAValue:
    b, width = thread.builder, thread.target.wave_width
    warps = math.ceil(thread.peers / width)
    sums = b.allocate("magnitudes", F32, warps, SHARED)
    x = across_warp(b, "add", x, bits_between(1, width))
    with b.when(-(thread.number % width)):
        sums[thread.number // width] = x
    b.emit(simt.BarrierOp)
    return reduce(lambda a, warp: b.apply("add", a, sums[warp]), range(1, warps), sums[0])
