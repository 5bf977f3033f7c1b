"""The default schedule of a kernel, derived from its expressions and the target."""

from __future__ import annotations

from dataclasses import replace

from ....core.index import estimate
from ....core.targets.cpu import CpuTarget
from ....dialects.te import Nest
from ....dialects.te.accesses import box_conditions
from ....dialects.te.stage_graph import Stage, StageGraph
from .chains import chain_schedule
from .placement import Placer
from .tasks import (
    Sizes,
    contraction_tasks,
    inner_order,
    plain_tasks,
    streams_panels,
    tile_counts,
    with_tasks,
)
from .tiles import Tiled, choose_tile

STREAMED_WEIGHTS = 1 << 14
"""Of a task. They take longer to arrive than the task does to be handed out."""


def default_schedule(
    graph: StageGraph,
    target: CpuTarget,
    *,
    plain: bool = False,
    one_task: bool = False,
    is_strided: bool = False,
) -> list[Nest]:
    """A nest for each stage. A ``plain`` one computes a single vector at a time.

    A kernel inside a parallel loop has ``one_task``, and one on slices of memory ``is_strided``.
    """
    if not (plain or one_task) and (nests := chain_schedule(graph, target)):
        return nests
    *earlier, root = graph.stages
    is_serial = not set(graph.outputs) <= set(root.results)

    def tile(stage: Stage) -> Tiled:
        # The borders of padding get loops of their own, so only its inside decides the tile.
        is_cut = (stage is not root or is_serial) and box_conditions(stage.expressions) is not None
        expressions = stage.expressions[0].parts[:1] if is_cut else stage.likely_expressions
        may_fuse = not (earlier or is_strided)
        return choose_tile(stage.shape, expressions, target, may_fuse=may_fuse, plain=plain)

    tiled = {stage: tile(stage) for stage in graph.stages}
    if is_serial or (one_task and not earlier):
        return [_in_order(tiled[stage]) for stage in graph.stages]
    sizes, operands = Sizes({}) if one_task else Sizes.guess(root.shape), tiled[root].operands
    if not earlier and operands:
        return [contraction_tasks(root, tiled[root], target, sizes, copies_columns=False)]
    if not earlier and tiled[root].nest.prefetch:
        return [_streaming_tasks(root, tiled[root])]
    if not earlier:
        return [plain_tasks(root, tiled[root], sizes)]
    placer = Placer(graph, tiled, target, sizes)
    if one_task:
        nest = placer.with_row_blocks(_in_order(tiled[root]), placer.tiles)
    elif operands and operands[0].tensor in graph.inputs:
        copies = operands[1].tensor not in graph.inputs
        nest = contraction_tasks(root, tiled[root], target, sizes, copies_columns=copies)
    else:
        nest = placer.tasks()
    depths = placer.depths(nest)
    return [*(replace(_in_order(tiled[x]), at=(len(earlier), depths[x])) for x in earlier), nest]


def _streaming_tasks(stage: Stage, tiled: Tiled) -> Nest:
    """One row waits for memory, whatever its arithmetic. Small tasks keep the cores level."""
    step = max(STREAMED_WEIGHTS // (estimate(tiled.depth) * tiled.nest.tile[-1]), 1)
    return with_tasks(tiled.nest, tile_counts(stage.shape, tiled.nest), {0: step}, [0])


def _in_order(tiled: Tiled) -> Nest:
    loops = tuple((fused, 1) for fused in inner_order(tiled))
    is_deep = estimate(tiled.depth) >= 64  # Shallower weights are in cache, or not worth it.
    return replace(tiled.nest, loops=loops, prefetch=int(is_deep and streams_panels(tiled)))
