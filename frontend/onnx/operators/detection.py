"""Operators on boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....core.dtypes import BOOL, I64
from ....core.index import maximum
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor, tracing
from ....dialects.nn.axes import along, flatten, insert_axis, positions, stack, take
from ....dialects.nn.helpers.functions import rounded_once
from ....dialects.nn.helpers.indexing import argsort
from ...graph import measure
from ...selection import true_positions
from ..operands import require_choice, require_rank, scalar
from ..rules import RuleTable

rule = RuleTable()


@rule("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most_per_class: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int,
) -> Tensor:
    """Only the boxes that score high enough are sorted, and all classes advance together."""
    require_rank(scores, "the scores", 3)
    require_choice("center_point_box", center_point_box, (0, 1))
    graph, (batch, classes, count) = scores.graph, scores.shape
    boxes = boxes.assume_shape((batch, count, 4))
    passes = scores.apply("eq", scores)
    if score_threshold is not None:
        passes = scores > scalar(score_threshold, "score_threshold")
    passing = passes.astype(I64).reduce("add", [2])
    if score_threshold is not None:
        count = measure(passing.reduce("max", [0, 1]).apply("max", 0))
    order = argsort(graph.where(passes, scores, -math.inf), 2, count, descending=True)
    candidates = boxes.gather(0, positions(graph, order.shape, 0), order)
    kept = _greedy(
        _edges(candidates, is_centred=bool(center_point_box)),
        positions(graph, order.shape, 2) < insert_axis(passing, 2),
        0 if most_per_class is None else scalar(most_per_class, "max_output_boxes_per_class"),
        0 if iou_threshold is None else scalar(iou_threshold, "iou_threshold"),
    )
    offsets = true_positions(kept)
    row, per_batch = offsets / maximum(count, 1), maximum(classes, 1)
    chosen = flatten(order).gather(0, offsets)
    return stack([row / per_batch, row.apply("rem", per_batch), chosen], 1)


def _edges(boxes: Tensor, *, is_centred: bool) -> list[Tensor]:
    """The low and the high edge along one axis, and then along the other."""
    numbers, edges = [take(boxes, 3, n) for n in range(4)], []
    for a, b in (numbers[0::2], numbers[1::2]):
        edges += [a - b / 2, a + b / 2] if is_centred else [a.apply("min", b), a.apply("max", b)]
    return edges


def _overlap(a: Sequence[Tensor], b: Sequence[Tensor]) -> Tensor:
    """Intersection over union, which is 0 for a box with no area."""
    height, width = (a[n + 1].apply("min", b[n + 1]) - a[n].apply("max", b[n]) for n in (0, 2))
    first, second = ((x[1] - x[0]) * (x[3] - x[2]) for x in (a, b))
    common = height * width
    return common.graph.where((height > 0) & (width > 0), common / (first + second - common), 0)


def _greedy(
    edges: Sequence[Tensor], alive: Tensor, most: Tensor | int, threshold: Tensor | float
) -> Tensor:
    """Each step keeps the best box that is left in each class, and drops those that overlap it."""
    graph, shape = alive.graph, alive.shape
    place = positions(graph, shape, 2)

    def goes_on(alive: Tensor, steps: Tensor) -> Tensor:
        return (alive.astype(I64).reduce("add", [0, 1, 2]) > 0) & (steps < most)

    def keep_best(_: Tensor, steps: Tensor, alive: Tensor, kept: Tensor) -> list[Tensor]:
        best = graph.where(alive, place, shape[2] - 1).reduce("min", [2], keepdims=True)
        rows = [positions(graph, best.shape, axis) for axis in (0, 1)]
        is_best = place.apply("eq", best)
        is_near = _overlap([edge.gather(0, *rows, best) for edge in edges], edges) > threshold
        left = alive & ~is_best & ~is_near
        return [goes_on(left, steps + 1), steps + 1, left, kept | (alive & is_best)]

    start = graph.full((), 0, I64)
    initial = [goes_on(alive, start), start, alive, graph.full(shape, False, BOOL)]
    return tracing.loop(graph, keep_best, None, initial, conditional=True)[3]


@rule("MaxRoiPool")
@rounded_once
def max_roi_pool(
    x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float
) -> Tensor:
    """Along the width and then the height, each cell is a maximum over the whole masked axis."""
    require_rank(x, "the input", 4)
    require_rank(rois, "the regions", 2)
    is_valid = len(pooled_shape) == 2 and min(pooled_shape) > 0
    require(is_valid, f"pooled_shape must be two positive numbers, got {pooled_shape}")
    graph, count = x.graph, rois.shape[0]
    rois = rois.assume_shape((count, 5))
    scaled = rois * spatial_scale
    corners = graph.where(scaled < 0, (scaled - 0.5).apply("ceil"), (scaled + 0.5).apply("floor"))
    pooled, is_filled = x.gather(0, take(rois, 1, 0)), []
    for axis, column in ((3, 1), (2, 2)):
        grid = (count, pooled_shape[axis - 2], x.shape[axis])
        first, last = (along(take(corners, 1, n), 0, grid) for n in (column, column + 2))
        cell, place = (positions(graph, grid, n).astype(x.dtype) for n in (1, 2))
        step = (last - first + 1).apply("max", 1) / grid[1]
        covers = (place >= first + (cell * step).apply("floor")) & (
            place < first + ((cell + 1) * step).apply("ceil")
        )
        shape = (*pooled.shape[:axis], grid[1], *pooled.shape[axis:])
        mask = covers.broadcast_to(shape, [0, axis, axis + 1])
        pooled = graph.where(mask, insert_axis(pooled, axis), -math.inf).reduce("max", [axis + 1])
        is_filled.append(covers.astype(I64).reduce("add", [2]) > 0)
    across, down = is_filled
    filled = across.broadcast_to(pooled.shape, [0, 3]) & down.broadcast_to(pooled.shape, [0, 2])
    return graph.where(filled, pooled, 0)
