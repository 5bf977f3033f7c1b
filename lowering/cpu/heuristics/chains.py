"""Schedules a chain of contractions in which one gives the next its columns, as in attention.

Every stage then has the same columns, so a task takes a few panels of them through the whole chain.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace

from ....core.index import Index, ceildiv, free_names, product
from ....core.targets.cpu import CpuTarget
from ....dialects.te import Nest, terms
from ....dialects.te.ops import SCRATCH
from ....dialects.te.stage_graph import Stage, StageGraph, axis_name
from ....dialects.te.terms import Term
from ....passes.panels import vector_lanes
from .tasks import Sizes, cycles_per_element, grain_of, inner_order, steps_for, tile_counts
from .tiles import choose_tile

COLUMNS = 64
"""Of a task. Each element of a left operand is fetched once for all of them."""

STATISTICS = 4
"""Vectors whose sums or maxima are taken side by side, to hide the latency of each step."""

Moved = dict[Stage, set[int]]


def chain_schedule(graph: StageGraph, target: CpuTarget) -> list[Nest] | None:
    *earlier, root = graph.stages
    if not (last := _last_contraction(graph)) or not set(graph.outputs) <= set(root.results):
        return None
    moves = [_moved_by(graph, root, axis_name(axis)) for axis in range(len(root.shape))]
    columns = [axis for axis, moved in enumerate(moves) if len(last.shape) - 1 in moved[last]]
    if not columns:
        return None
    batch = [axis for axis, moved in enumerate(moves) if moved[last] - {len(last.shape) - 2}]
    batch.remove(columns[-1])

    def inside(stage: Stage) -> Nest:
        cut = moves[columns[-1]][stage]
        shape = [_one_task(x) if axis in cut else x for axis, x in enumerate(stage.shape)]
        if any(isinstance(x, terms.GenericReduce) for x in terms.reductions(*stage.expressions)):
            return _online(stage, target)
        tiled = choose_tile(tuple(shape), stage.expressions, target, may_fuse=False, plain=False)
        nest = replace(tiled.nest, loops=tuple((fused, 1) for fused in inner_order(tiled)))
        if tiled.operands or nest.across or not cut or not terms.reductions(*stage.expressions):
            return nest
        # A statistic of each column has one row in a task, however many the stage has.
        width = min(math.ceil(_one_task(shape[-1]) / nest.lanes), STATISTICS) * nest.lanes
        return replace(nest, tile=(*[1] * (len(nest.tile) - 1), width), unroll=2)

    nests = {stage: inside(stage) for stage in earlier}
    nests[root], depth = _tasks(graph, nests, batch, columns[-1], target)
    places = dict.fromkeys(earlier, (len(earlier), depth))
    for number, host in enumerate(earlier):
        if nests[host].hoisted:
            moved = _moved_by(graph, host, terms.reductions(*host.expressions)[0].axes[0][0])
            places |= {stage: (number, 1) for stage in earlier[:number] if moved[stage]}
    return [*(replace(nests[stage], at=places[stage]) for stage in earlier), nests[root]]


def _one_task(extent: Index) -> int:
    return min(extent, COLUMNS) if isinstance(extent, int) else COLUMNS


def _last_contraction(graph: StageGraph) -> Stage | None:
    """The last stage that multiplies by vectors from scratch memory, if an earlier one does too."""
    kept = {x for stage in graph.stages if stage.scope == SCRATCH for x in stage.results}

    def multiplies(stage: Stage) -> bool:
        column, totals = axis_name(len(stage.shape) - 1), terms.reductions(*stage.expressions)
        factors = [terms.loads(total.body) for total in totals if total.kind == "add"]
        wide = [[x.tensor for x in pair if column in x.names] for pair in factors if len(pair) == 2]
        return any(len(tensors) == 1 and tensors[0] in kept for tensors in wide)

    found = list(filter(multiplies, graph.stages))
    return found[-1] if len(found) > 1 else None


def _moved_by(graph: StageGraph, reader: Stage, name: str) -> Moved:
    """The axes of each earlier stage along which ``reader`` reads on as ``name`` grows."""
    moved: Moved = {stage: set() for stage in graph.stages}
    producers = graph.producers()
    for stage in reversed(graph.stages[: graph.stages.index(reader) + 1]):
        names = {name} if stage is reader else set(map(axis_name, moved[stage]))
        for load in (x for x in stage.loads if x.tensor in producers):
            used = (x.names if isinstance(x, Term) else free_names(x) for x in load.indices)
            moved[producers[load.tensor]].update(axis for axis, x in enumerate(used) if x & names)
    return moved


def _online(stage: Stage, target: CpuTarget) -> Nest:
    """The reduction is the outermost loop. A tall tile shares what depends on its column alone."""
    rank, lanes = len(stage.shape), vector_lanes(target, stage.results[0].dtype)
    rows = target.vector_registers // 2
    rows = math.gcd(rows, extent) if isinstance(extent := stage.shape[-2], int) else 1
    order = [*range(rank - 2), rank - 1, rank - 2]
    return Nest(
        axes=tuple((axis,) for axis in range(rank)),
        tile=(*[1] * (rank - 2), rows, lanes),
        loops=tuple((axis, 1) for axis in order),
        lanes=lanes,
        hoisted=(0,),
    )


def _tasks(
    graph: StageGraph,
    nests: dict[Stage, Nest],
    batch: Collection[int],
    axis: int,
    target: CpuTarget,
) -> tuple[Nest, int]:
    """The last stage's nest, and inside how many of its loops one block of columns is left."""
    root, sizes = graph.stages[-1], Sizes.guess(graph.stages[-1].shape)
    nest = choose_tile(root.shape, root.expressions, target, may_fuse=False, plain=False).nest
    (column,) = (fused for fused, axes in enumerate(nest.axes) if axis in axes)
    block = max(COLUMNS // nest.tile[column], 1)
    outer = [fused for fused, axes in enumerate(nest.axes) if set(axes) & set(batch)]
    outer = [*(fused for fused in outer if fused != column), column]
    counts = tile_counts(root.shape, nest)
    counts[column] = ceildiv(counts[column], block)
    cycles = sum(sizes(product(x.shape)) * cycles_per_element(x, nests[x], sizes) for x in nests)
    blocks = [counts[fused] for fused in outer]
    work = cycles / math.prod(map(sizes, blocks))
    steps = steps_for(outer, counts, work, min(grain_of(work, blocks, sizes), 8 * work), sizes)
    units = {fused: block if fused == column else 1 for fused in outer}
    tasks = [(fused, steps[fused] * units[fused]) for fused in outer]
    loops = [*tasks, *(loop for loop in units.items() if loop not in tasks)]
    rest = [(fused, 1) for fused in range(len(counts)) if (fused, 1) not in loops]
    return replace(nest, loops=(*loops, *rest), parallel=len(tasks)), len(loops)
