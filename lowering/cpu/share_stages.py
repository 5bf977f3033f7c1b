"""Computes once what each of a kernel's tasks would compute again."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...core.dtypes import bytes_of
from ...core.index import Index, free_names, product
from ...core.shapes import is_static
from ...core.targets.cpu import CpuTarget
from ...dialects import te
from ...dialects.settings import cpu_target_of
from ...dialects.te import terms
from ...dialects.te.ops import GLOBAL
from ...dialects.te.stage_graph import Stage, StageGraph, at_position, axis_name, axis_variables
from ...dialects.te.terms import Substitution, TensorRef, Term
from ..pieces import cut_kernels, piece_of
from ..work import SMALLEST_TASK, operations
from .heuristics import default_schedule
from .heuristics.tasks import Sizes, cycles_per_element, tile_counts
from .loops.regions import Span, needed_boxes

FEWEST_REPEATS = 3
LEAST_SAVING = 16 * SMALLEST_TASK
"""Cycles. Less does not pay for a launch, and for moving the result between cores."""
MOST_CACHES = 16
"""A result that would fill more L2 caches costs more to store than to compute again."""


@dataclass(frozen=True)
class ShareStagesPass(ModulePass):
    """Makes a kernel of the arithmetic before a contraction, where tasks divide its columns.

    Every such task would need all of it: for one, Winograd's transform of a small image. A stage
    whose scope is ``global`` becomes a kernel too. A kernel that has a schedule stays whole.
    """

    name = "te-share-stages"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        kernels = [
            kernel
            for kernel in op.ops
            if isinstance(kernel, te.KernelOp)
            and len(kernel.stages) > 2
            and not any(stage.nest or stage.attributes for stage in kernel.stages)
        ]
        cut_kernels(op, kernels, partial(_pieces, target=cpu_target_of(op)))


def _pieces(graph: StageGraph, target: CpuTarget) -> list[StageGraph]:
    stages, inputs = graph.stages, graph.inputs
    if any(stage.scope for stage in stages):
        return _at_global_stages(graph)
    count = next((n for n, x in enumerate(stages) if terms.reductions(*x.expressions)), 0)
    if not 0 < count < len(stages) - 1 or list(stages[-1].results) != graph.outputs:
        return []
    *earlier, shared = stages[:count]
    is_only_link = {*inputs, *shared.results[:1]}.issuperset(
        piece_of(stages[count:], inputs).inputs
    )
    if not (is_only_link and _is_worth_sharing(graph, shared, target)):
        return []
    shared, *later = _with_near_choices(shared, stages[count:])
    return [piece_of([*earlier, shared], inputs), piece_of(later, inputs)]


def _at_global_stages(graph: StageGraph) -> list[StageGraph]:
    *earlier, root = graph.stages
    ends = [stage for stage in earlier if stage.scope == GLOBAL]
    if not ends or list(root.results) != graph.outputs:
        return []

    def up_to(end: Stage) -> StageGraph:
        stages, read = [replace(end, scope=None)], {x.tensor for x in end.loads}
        for stage in reversed(earlier):
            if stage not in ends and not read.isdisjoint(stage.results):
                stages.insert(0, stage)
                read.update(x.tensor for x in stage.loads)
        return piece_of(stages, graph.inputs)

    return list(map(up_to, [*ends, root]))


def _is_worth_sharing(graph: StageGraph, shared: Stage, target: CpuTarget) -> bool:
    root, size = graph.stages[-1], product(shared.shape)
    if not (root.shape and is_static(root.shape) and isinstance(size, int)):
        return False  # A symbolic size may prove too large to store.
    fits = bytes_of([size], shared.results[0].dtype) <= MOST_CACHES * target.l2_bytes
    if not (fits and operations(shared.expressions)):
        return False
    whole = tuple(map(Span.whole, root.shape))
    for_all, for_one_column = (
        needed_boxes(graph.stages, root, box, graph.inputs).get(shared)
        for box in (whole, (*whole[:-1], Span(0, 1, 1)))
    )
    if for_all != for_one_column:
        return False
    nests = dict(zip(graph.stages, default_schedule(graph, target), strict=True))
    sizes = Sizes({})
    tiles, steps = tile_counts(root.shape, nests[root]), nests[root].loops[: nests[root].parallel]
    repeats = math.ceil(sizes(tiles[-1]) / dict(steps).get(len(tiles) - 1, math.inf))
    saved = (repeats - 1) * size * cycles_per_element(shared, nests[shared], sizes)
    return repeats >= FEWEST_REPEATS and saved > LEAST_SAVING


def _with_near_choices(shared: Stage, readers: Sequence[Stage]) -> list[Stage]:
    """Moves the last axis that chooses among expressions to just before the vectors' axis.

    One tile stores every choice, and lines that are far apart by a power of two evict each other.
    """
    (old, *_), axes = shared.results, range(len(shared.shape))
    choices = (x.index for x in terms.walk(*shared.expressions) if isinstance(x, terms.Choose))
    choosing = free_names(*choices)
    moved = [axis for axis in axes[:-1] if axis_name(axis) in choosing][-1:]
    order = [*(axis for axis in axes[:-1] if axis not in moved), *moved, *axes[-1:]]
    new = TensorRef(tuple(old.shape[axis] for axis in order), old.dtype)

    def element(tensor: TensorRef, at: tuple[Index | Term, ...], depth: int) -> Term:
        return terms.load(new, [at[x] for x in order]) if tensor is old else terms.load(tensor, at)

    position = axis_variables(new.shape)
    reordered = Substitution(at_position([position[order.index(axis)] for axis in axes]))
    reading = Substitution({}, element)
    return [
        Stage((new,), (reordered(shared.expressions[0]),)),
        *(Stage(stage.results, tuple(map(reading, stage.expressions))) for stage in readers),
    ]
