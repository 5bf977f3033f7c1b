"""A block turns a tile in shared memory, so that both its reads and its writes coalesce."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ....core.index import Index, ceildiv
from ....dialects import simt
from ....dialects.simt.schedule import Transpose
from ..matchers.space import Replacement
from ..matchers.transpose import TransposeForm
from .launch import Launch, Thread
from .tiles import BANK_BYTES, BANKS, Tile, shared_out


def transpose_launch(form: TransposeForm, schedule: Transpose) -> Launch:
    height, width = schedule.tile
    down, across = ceildiv(form.height.size, height), ceildiv(form.width.size, width)

    def emit(thread: Thread) -> None:
        b, evaluator = thread.builder, thread.evaluator
        batch, top, left = thread.block_in(batch=form.batch.size, down=down, across=across)

        @contextmanager
        def inside(row: Index, column: Index) -> Iterator[dict[str, Index]]:
            y, x = top * height + row, left * width + column
            with b.when(form.height.size - 1 - y, form.width.size - 1 - x):
                y, x = b.let("y", y, form.height.size), b.let("x", x, form.width.size)
                yield form.batch.at(batch) | form.height.at(y) | form.width.at(x)

        def offset(tile: Tile, row: Index, column: Index) -> Index:
            return tile.offset(row, column) if is_along_width else tile.offset(column, row)

        # Where a warp runs on from one line into the next, they must lie end to end.
        is_along_width = height % BANKS == 0
        shape = (height, width) if is_along_width else (width, height)
        tiles = {x: Tile.allocate(b, "tile", x.dtype, shape, BANK_BYTES) for x in form.crossed}
        with shared_out(thread, width, height) as (_, column, row), inside(row, column) as at:
            for term, tile in tiles.items():
                tile.array[offset(tile, row, column)] = evaluator.scalar(term, at)
        b.emit(simt.BarrierOp)
        with shared_out(thread, height, width) as (_, row, column), inside(row, column) as at:
            turned = {
                x: evaluator.element(t.array, offset(t, row, column)) for x, t in tiles.items()
            }
            expressions = tuple(map(Replacement(turned), form.space.expressions))
            evaluator.results(replace(form.space, expressions=expressions), at, 1)()

    return Launch(form.batch.size * down * across, schedule.threads, emit)
