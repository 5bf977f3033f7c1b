"""The small changes to one loop nest that the search moves by."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from ....core.index import estimate
from ....core.targets.cpu import CpuTarget
from ....dialects.te import Nest, terms
from ....dialects.te.accesses import panel_width
from ....dialects.te.stage_graph import Stage, axis_name
from ....passes.panels import tile_rows
from ..heuristics.tasks import even_step, tile_counts

Loops = Sequence[tuple[int, int]]
Changes = Iterator[tuple[str, Nest]]

UNROLLS = (1, 2, 4, 8, 16)
SPLITS = (1, 2, 3, 4, 6, 8)
OPEN_TILES = 256
"""What a fused axis of symbolic length is taken to have."""


def tile_changes(stage: Stage, nest: Nest, target: CpuTarget) -> Changes:
    """What happens in registers."""
    reductions = terms.reductions(*stage.likely_expressions)
    for fused, size in enumerate(nest.tile):
        unit = nest.lanes if fused == len(nest.tile) - 1 and not nest.across else 1
        count = size // unit
        for other in sorted({count - 1, count + 1, count // 2, 2 * count} - {0}):
            yield from _tiled(f"tile {fused}", stage, nest, {fused: other * unit})
    if not reductions:
        return
    if len(nest.tile) > 1 and not nest.across:
        rows, columns = range(len(nest.tile))[-2:]
        for vectors in range(1, 5):  # A wider tile needs fewer rows to stay in registers.
            sizes = {rows: tile_rows(target, vectors), columns: vectors * nest.lanes}
            yield from _tiled("tile", stage, nest, sizes)
    yield from (("unroll", replace(nest, unroll=n)) for n in UNROLLS)
    if nest.across:
        yield from (("across", replace(nest, across=n)) for n in (1, 2, 4, 8))
    elif nest.axes:
        yield from (("split", replace(nest, split=n)) for n in SPLITS)
        column = axis_name(nest.axes[-1][-1])
        if any(panel_width(load, column) for load in terms.loads(*reductions)):
            yield from (("prefetch", replace(nest, prefetch=n)) for n in (0, 1, 2))


def _tiled(name: str, stage: Stage, nest: Nest, sizes: dict[int, int]) -> Changes:
    """Each loop keeps about as many elements to a step."""
    tile = tuple(sizes.get(fused, size) for fused, size in enumerate(nest.tile))
    counts = _counts(stage, nest)
    if all(tile[fused] < nest.tile[fused] or counts[fused] > 1 for fused in sizes):
        loops = [
            (fused, max(round(step * nest.tile[fused] / tile[fused]), 1) if step > 1 else 1)
            for fused, step in nest.loops
        ]
        retiled = replace(nest, tile=tile)
        yield name, _with_loops(retiled, loops[: nest.parallel], loops[nest.parallel :])


def loop_changes(stage: Stage, nest: Nest, has_tasks: bool) -> Changes:
    """The order of the loops, their blocks, and how threads share them."""
    tasks, inner = nest.loops[: nest.parallel], nest.loops[nest.parallel :]
    counts = _counts(stage, nest)
    for name, changed in _task_changes(tasks, counts) if has_tasks else ():
        yield name, _with_loops(nest, changed, inner)
    for changed in _swaps(inner, counts):
        yield "order", _with_loops(nest, tasks, changed)
    if len(nest.axes) < 2:
        return
    for fused, count in enumerate(counts):
        window = dict(tasks).get(fused, count)
        others = [loop for loop in inner if loop[0] != fused or loop[1] == 1]
        yield "blocks", _with_loops(nest, tasks, others)
        if has_tasks and fused in dict(inner):
            for step in (n for n in (2, 4, 8, 16, 32) if 2 * n <= window):
                yield "blocks", _with_loops(nest, tasks, [(fused, step), *others])


def _task_changes(tasks: Loops, counts: Sequence[int]) -> Iterator[tuple[str, Loops]]:
    steps = dict(tasks)
    for fused, count in enumerate(counts):
        step = min(steps.get(fused, count), count)
        for factor in (1 / 8, 1 / 4, 1 / 2, 2 / 3, 3 / 2, 2, 4, math.inf):
            wanted = even_step(count, round(min(step * factor, count)))
            changed = {n: size for n, size in (steps | {fused: wanted}).items() if size < counts[n]}
            yield f"{'larger' if factor > 1 else 'smaller'} tasks {fused}", list(changed.items())
    yield from (("task order", changed) for changed in _swaps(tasks, counts))


def _swaps(loops: Loops, counts: Sequence[int]) -> Iterator[Loops]:
    turning = [n for n, (fused, _) in enumerate(loops) if counts[fused] > 1]
    for first, second in pairwise(turning):
        swapped = list(loops)
        swapped[first], swapped[second] = loops[second], loops[first]
        yield swapped


def _with_loops(nest: Nest, tasks: Loops, inner: Loops) -> Nest:
    """Mends the serial loops, so that each divides the one outside it and ends at one tile."""
    steps, loops = dict(tasks), list(tasks)
    for fused, step in [*inner, *((fused, 1) for fused in range(len(nest.axes)))]:
        outer = steps.get(fused)
        step = math.gcd(step, outer or step)
        if step != outer:
            steps[fused] = step
            loops.append((fused, step))
    return replace(nest, loops=tuple(loops), parallel=len(tasks), unrolled=())


def _counts(stage: Stage, nest: Nest) -> list[int]:
    counts = tile_counts(stage.shape, nest)
    return [max(n if isinstance(n, int) else estimate(n, OPEN_TILES), 1) for n in counts]
