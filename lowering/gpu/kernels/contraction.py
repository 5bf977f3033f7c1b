"""A block computes a tile of a contraction, while the panels of later steps are on their way."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from ....core.index import Index, ceildiv, minimum, var
from ....core.shapes import is_static
from ....core.targets.gpu import GpuTarget
from ....dialects.common.syntax import require
from ....dialects.simt.builder import Array
from ....dialects.simt.schedule import Product
from ....dialects.te.terms import Term
from ..matchers.contraction import ContractionForm
from ..matchers.space import LANE, Axes, Replacement, Space
from .launch import Launch, Thread
from .mma import MATRIX_SIDE, MULTIPLIERS, Multiplier
from .operands import Operand, Panel, await_panels, commit

TALL = 128
"""The rows of a tile that a short input would leave mostly empty."""

BAND = 8
"""Blocks go down so many tiles before they go across, so that those that run together share
panels in the second-level cache."""


def for_few_rows(schedule: Product, target: GpuTarget) -> Product | None:
    """A smaller and deeper tile for the same threads, whose panels fit in those of a large one."""
    (height, width, depth), (down, across) = schedule.tile, schedule.workers
    share = MATRIX_SIDE if schedule.unit == "mma" else 2
    tile = down * share, across * share, 2 * depth
    is_tall = target.device == "cuda" and height >= max(4 * tile[0], TALL)
    is_large = is_tall and width >= 2 * tile[1]
    if is_large and width < 4 * tile[1]:
        tile = (*tile[:2], depth)
    return replace(schedule, tile=tile) if is_large else None


def contraction_launch(form: ContractionForm, schedule: Product, target: GpuTarget) -> Launch:
    """With open rows, a large tile gives way to a small one if it would leave the GPU half idle."""
    arrays: dict[str, Array] = {}
    large = _tiled(form, schedule, target, arrays)
    if is_static([form.rows.size]) or not (smaller := for_few_rows(schedule, target)):
        return large
    small, enough = _tiled(form, smaller, target, arrays), target.multiprocessors // 2
    are_many = minimum(large.blocks // enough, 1)

    def emit(thread: Thread) -> None:
        b = thread.builder
        for launch, suits in ((large, large.blocks - enough), (small, enough - 1 - large.blocks)):
            with b.when(suits):
                launch.emit(replace(thread, block=b.let("block", thread.block, launch.blocks)))

    return Launch(small.blocks + are_many * (large.blocks - small.blocks), large.threads, emit)


def _tiled(
    form: ContractionForm, schedule: Product, target: GpuTarget, arrays: dict[str, Array]
) -> Launch:
    """Its panels take the ``arrays`` that are there, and add those that are not."""
    unit, (height, width, depth) = MULTIPLIERS[schedule.unit], schedule.tile
    lhs, rhs = unit.operands(form.lhs, form.rhs)
    require_multiples(schedule.tile, unit.granule(schedule.workers, lhs.dtype))
    require(schedule.stages >= 2, "a contraction needs two stages or more")
    down, across = ceildiv(form.rows.size, height), ceildiv(form.columns.size, width)
    steps = ceildiv(form.depth.size, depth)
    band = max(n for n in range(1, BAND + 1) if down % n == 0)

    def emit(thread: Thread) -> None:
        batch, upper, column, lower = thread.block_in(
            batch=form.batch.size, band=down // band, across=across, down=band
        )
        at, top, left = form.batch.at(batch), (upper * band + lower) * height, column * width
        operands = (
            Operand(lhs, form.rows, form.depth, at),
            Operand(rhs, form.columns, form.depth, at),
        )

        def panel(name: str, x: Operand, size: int) -> Panel:
            dtype, sides = x.expression.dtype, (size, depth)
            own = unit.panel(thread, name, dtype, sides, x.is_along_depth, schedule.stages)
            array = arrays.setdefault(name, own.array)
            return replace(own, tile=replace(own.tile, array=array))

        a, b = panel("lhs", operands[0], height), panel("rhs", operands[1], width)
        multiplier = unit(thread, (height, width), schedule.workers, a, b, form.total.dtype)

        def fetch(step: Index) -> list[Callable[[], None]]:
            # Named as inside, so that a depth of whole tiles needs no test for its end.
            first = thread.builder.let("fetched", step, steps) * depth
            return [
                operand.fetch(thread, panel.copy(step % schedule.stages), corner, first)
                for operand, panel, corner in zip(operands, (a, b), (top, left), strict=True)
            ]

        def multiply(step: Index) -> None:
            multiplier.accumulate(a.copy(step % schedule.stages), b.copy(step % schedule.stages))

        multiplier.clear()
        _pipeline(thread, steps, schedule.stages - 1, fetch, multiply)
        write_sums(multiplier, form.space, form.total, at, (form.rows, top), (form.columns, left))

    threads = unit.threads(schedule.workers, target)
    return Launch(form.batch.size * down * across, threads, emit)


def require_multiples(tile: tuple[int, ...], granule: tuple[int, ...]) -> None:
    fits = all(size % least == 0 for size, least in zip(tile, granule, strict=True))
    require(fits, f"the tile must be a multiple of {list(granule)}, got {list(tile)}")


def _pipeline(
    thread: Thread,
    steps: Index,
    ahead: int,
    fetch: Callable[[Index], list[Callable[[], None]]],
    multiply: Callable[[Index], None],
) -> None:
    """One barrier a step: it publishes this step's panels, and frees those of the step before."""
    b = thread.builder
    with b.loop("early", ahead) as step:
        with b.when(steps - 1 - step):
            for finish in fetch(step):
                finish()
        commit(thread)
    with b.loop("step", steps, unroll=1) as step:
        await_panels(thread, pending=ahead - 1)
        with b.when(steps - 1 - (step + ahead)):
            finishes = fetch(step + ahead)
        commit(thread)
        multiply(step)
        with b.when(steps - 1 - (step + ahead)):
            for finish in finishes:
                finish()


def write_sums(
    multiplier: Multiplier,
    space: Space,
    total: Term,
    at: Mapping[str, Index],
    rows: tuple[Axes, Index],
    columns: tuple[Axes, Index],
) -> None:
    """Applies the epilogue in registers. ``rows`` and ``columns`` also give the tile's corner."""
    b, evaluator = multiplier.b, multiplier.thread.evaluator
    (down, top), (across, left) = rows, columns
    lanes = across.widest_vector(multiplier.run)
    with multiplier.each_sum(lanes) as (i, j):
        row, vector = top + multiplier.row(i), (left + multiplier.column(j)) // lanes
        with b.when(down.size - 1 - row, across.size // lanes - 1 - vector):
            at = {**at, **down.at(b.let("row", row, down.size))}
            at |= across.vector_at(b.let("column", vector, across.size // lanes), lanes)
            held = evaluator.element(multiplier.sums, multiplier.slot(i, j) + var(LANE, lanes))
            expressions = tuple(map(Replacement({total: held}), space.expressions))
            evaluator.results(replace(space, expressions=expressions), at, lanes)()
