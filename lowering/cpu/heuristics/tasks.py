"""Chooses the loops of a stage at the top level, and so the kernel's tasks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ....core.dtypes import bytes_of
from ....core.index import Index, ceildiv, evaluate, free_names, product
from ....core.shapes import Shape
from ....core.targets.cpu import CpuTarget
from ....dialects.te import Nest, terms
from ....dialects.te.accesses import panel_width
from ....dialects.te.stage_graph import Stage, axis_name
from ....dialects.te.terms import Load
from ...work import INSTRUCTIONS_PER_CYCLE, SMALLEST_TASK, instructions_per_vector
from .tiles import Tiled

MOST_TASKS = 96
"""Enough to balance many cores, for a kernel that has the work."""

FEWEST_TASKS = 16
"""With fewer, a contraction would end with one core working and the others waiting."""

MIN_ROW_TILES = 24
"""Tiles that should use a packed panel each time it is fetched from memory."""

TYPICAL_LENGTH = 128


@dataclass(frozen=True)
class Sizes:
    """Guesses at the symbolic dimensions. A batch is taken to be 1, which has least to share."""

    symbols: Mapping[str, int]
    others: int = TYPICAL_LENGTH

    @staticmethod
    def guess(shape: Shape) -> Sizes:
        names = list(dict.fromkeys(n for extent in shape for n in sorted(free_names(extent))))
        has_batch = len(names) > 1 or (len(shape) > 2 and free_names(shape[0]))
        return Sizes({names[0]: 1} if has_batch else {})

    def __call__(self, index: Index) -> int:
        values = {name: self.symbols.get(name, self.others) for name in free_names(index)}
        return max(evaluate(index, values), 1)


def cycles_per_element(stage: Stage, nest: Nest, sizes: Sizes) -> float:
    return sizes(instructions_per_vector(stage)) / INSTRUCTIONS_PER_CYCLE / nest.lanes


def tile_counts(shape: Shape, nest: Nest) -> list[Index]:
    fused_axes = zip(nest.axes, nest.tile, strict=True)
    return [ceildiv(product(shape[axis] for axis in fused), size) for fused, size in fused_axes]


def even_step(count: int, most: int) -> int:
    """At most ``most``, and such that the last step is not much shorter than the others."""
    return math.ceil(count / math.ceil(count / max(most, 1)))


def with_tasks(
    nest: Nest, counts: Sequence[Index], steps: Mapping[int, int], inner: Sequence[int]
) -> Nest:
    """Tasks of ``steps`` tiles along each fused axis, in order, around loops over ``inner``."""
    tasks = [
        (fused, step)
        for fused, step in steps.items()
        if not isinstance(count := counts[fused], int) or step < count
    ]
    loops = [(fused, 1) for fused in inner if (fused, 1) not in tasks]
    return replace(nest, loops=(*tasks, *loops), parallel=len(tasks))


def inner_order(tiled: Tiled) -> list[int]:
    """A contraction takes all its rows past one panel of columns, which then stays in cache."""
    order = list(range(len(tiled.nest.axes)))
    return [*order[:-2], order[-1], order[-2]] if tiled.operands else order


def plain_tasks(stage: Stage, tiled: Tiled, sizes: Sizes) -> Nest:
    """Consecutive pieces of the output."""
    nest = tiled.nest
    counts = tile_counts(stage.shape, nest)
    work = cycles_per_element(stage, nest, sizes) * math.prod(nest.tile)
    order = inner_order(tiled)
    steps = steps_for(order, counts, work, grain_of(work, counts, sizes), sizes)
    return with_tasks(nest, counts, steps, order)


def grain_of(work: float, counts: Sequence[Index], sizes: Sizes) -> float:
    tiles = math.prod(map(sizes, counts))
    if 1 < (tasks := work * tiles / SMALLEST_TASK) < 8:
        # So few divide evenly among the cores only as a power of two.
        return work * math.ceil(tiles / 2 ** round(math.log2(tasks)))
    return max(work * tiles / MOST_TASKS, SMALLEST_TASK)


def steps_for(
    order: Sequence[int], counts: Sequence[Index], work: float, grain: float, sizes: Sizes
) -> dict[int, int]:
    """Fills a task of about ``grain`` with tiles of ``work``, from the innermost axis out."""
    steps: dict[int, int] = {}
    for fused in reversed(order):
        count, fitting = counts[fused], max(round(grain / work), 1)
        steps[fused] = even_step(count or 1, fitting) if isinstance(count, int) else fitting
        work *= sizes(count)
    return {fused: steps[fused] for fused in order}


def contraction_tasks(
    stage: Stage, tiled: Tiled, target: CpuTarget, sizes: Sizes, *, copies_columns: bool
) -> Nest:
    """Keeps one operand in a core's cache, and streams the other past it once."""
    assert tiled.operands is not None
    nest, counts = tiled.nest, tile_counts(stage.shape, tiled.nest)
    *batch, rows, columns = range(len(counts))
    work = cycles_per_element(stage, nest, sizes) * math.prod(nest.tile)
    grain = grain_of(work, counts, sizes)
    batches = math.prod(sizes(counts[fused]) for fused in batch)
    left, right = (_bytes(x, sizes) // batches for x in tiled.operands)
    row_tiles, room = sizes(counts[rows]), target.l2_bytes // 2
    cached_rows = max(room * row_tiles // max(left, 1), 1)
    order = [*batch, columns, rows]
    if right <= min(room, left) and not copies_columns:
        steps = steps_for([*batch, rows, columns], counts, work, grain, sizes)
        steps[rows] = min(max(steps[rows], min(4, row_tiles // FEWEST_TASKS)), cached_rows)
        return with_tasks(nest, counts, steps, order)
    # Fetching a panel again costs more than reading rows from an outer cache, unless many use it.
    block = max(cached_rows, MIN_ROW_TILES * (4 if copies_columns else 1))
    is_one_block = row_tiles <= 1.5 * block
    pieces = math.ceil(FEWEST_TASKS / (sizes(counts[columns]) * batches))
    if pieces > 1:
        block = min(block, max(math.ceil(row_tiles / pieces), 4))
    elif is_one_block:
        block = max(block, row_tiles)
    block = even_step(row_tiles, block) if isinstance(counts[rows], int) else block
    steps = steps_for([*batch, columns], counts, work * min(block, row_tiles), grain, sizes)
    steps[rows] = block
    # A thread takes consecutive tasks, which then share whichever operand is outermost.
    outer = order if is_one_block and isinstance(counts[rows], int) else [*batch, rows, columns]
    nest = replace(nest, prefetch=int(streams_panels(tiled)), split=_parts(stage, tiled, target))
    return with_tasks(nest, counts, {fused: steps[fused] for fused in outer}, order)


def streams_panels(tiled: Tiled) -> bool:
    """Whether a tile reads one packed panel, so that what lies after it is read soon too."""
    if not tiled.operands:
        return False
    nest = tiled.nest
    return panel_width(tiled.operands[1], axis_name(nest.axes[-1][-1])) == nest.tile[-1]


def _parts(stage: Stage, tiled: Tiled, target: CpuTarget) -> int:
    """Into how many parts a sum must go for a panel, and the next one, to stay in cache."""
    term, *others = terms.reductions(*stage.expressions)
    (_, first), depth, width = term.axes[0], tiled.depth, tiled.nest.tile[-1]
    is_plain = not others and not any(
        isinstance(x, terms.If) for x in terms.walk(*stage.expressions)
    )
    if not (is_plain and isinstance(depth, int) and isinstance(first, int)):
        return 1
    needed = math.ceil(depth * width * term.dtype.itemsize / (target.l2_bytes / 4))
    return next((n for n in range(max(needed, 1), 4 * needed) if first % n == 0), 1)


def _bytes(load: Load, sizes: Sizes) -> int:
    return sizes(bytes_of(load.tensor.shape, load.dtype))
