"""Operators that read an image at coordinates that are data."""

from __future__ import annotations

from functools import reduce
from math import prod
from typing import Any

from ....core.dtypes import I64, is_float
from ....dialects.common.scalar import identity
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import along, insert_axis, positions, take
from ....dialects.nn.helpers.functions import clamp, rounded_once, where
from ....dialects.nn.helpers.sampling import Sampler, grid_sample
from ....dialects.nn.helpers.windows import channels_first, channels_last
from ...graph import measure
from ..operands import require_choice, require_rank
from ..rules import RuleTable
from .convolution import conv, conv_window

rule = RuleTable()

_MODES = {"bilinear": "linear", "bicubic": "cubic"}
"""The names that opset 16 has."""


@rule("GridSample")
def sample_grid(
    x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: int
) -> Tensor:
    mode = _MODES.get(mode, mode)
    require_choice("mode", mode, ("nearest", "linear", "cubic"))
    require_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    require_rank(x, "the input", 3, or_more=True)
    require_rank(grid, "the grid", x.rank)
    require(mode == "nearest" or is_float(x.dtype), f"it cannot interpolate {x.dtype}")
    return grid_sample(x, grid, mode, padding_mode, align_corners)


@rule("DeformConv")
@rounded_once
def deformable_conv(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int,
    offset_group: int,
    **geometry: Any,
) -> Tensor:
    window = conv_window(x, weight, group, **geometry)
    require_rank(offset, "the offsets", x.rank)
    require(offset_group > 0, f"offset_group must be positive, got {offset_group}")
    graph, (batch, channels), rank = x.graph, x.shape[:2], x.rank - 2
    images, outputs, taps = batch * offset_group, offset.shape[2:], prod(window.sizes)
    shape = (images, *window.sizes, *outputs)
    offsets = offset.reshape((images, taps, rank, *outputs))
    places = []
    for axis, (step, gap) in enumerate(zip(window.strides, window.dilations, strict=True)):
        tap, output = positions(graph, shape, 1 + axis), positions(graph, shape, 1 + rank + axis)
        regular = output * step + tap * gap - window.low[axis]
        places.append(regular.astype(x.dtype) + take(offsets, 2, axis).reshape(shape))
    image = channels_last(x.reshape((images, channels // offset_group, *x.shape[2:])))
    seen = Sampler(image, positions(graph, shape, 0), "zeros").sample(places, "linear")
    seen = seen if mask is None else seen * mask.reshape((*shape, 1))
    columns = channels_first(seen).reshape((batch, channels * taps, *outputs))
    pointwise = weight.reshape((weight.shape[0], weight.shape[1] * taps, *[1] * rank))
    return conv(columns, pointwise, bias, group=group)


@rule("RoiAlign")
@rounded_once
def roi_align(
    x: Tensor,
    rois: Tensor,
    batch_indices: Tensor,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Tensor:
    require_rank(x, "the input", 4)
    require_rank(batch_indices, "batch_indices", 1)
    require_choice("mode", mode, ("avg", "max"))
    transforms = ("half_pixel", "output_half_pixel")
    require_choice("coordinate_transformation_mode", coordinate_transformation_mode, transforms)
    require(min(output_height, output_width) > 0, "the output's size must be positive")
    graph, is_aligned = x.graph, coordinate_transformation_mode == "half_pixel"
    count, cells = batch_indices.shape[0], (output_height, output_width)
    corners = rois.assume_shape((count, 4)) * spatial_scale - 0.5 * is_aligned
    starts = [take(corners, 1, column) for column in (1, 0)]
    spans = [
        take(corners, 1, column + 2) - start for column, start in zip((1, 0), starts, strict=True)
    ]
    steps = [
        (span if is_aligned else span.apply("max", 1)) / n
        for span, n in zip(spans, cells, strict=True)
    ]
    if sampling_ratio > 0:
        ratios, most = [graph.full([count], sampling_ratio, x.dtype)] * 2, [sampling_ratio] * 2
    else:  # Every region gets the grid of the largest, and ignores what it does not need.
        ratios = [step.apply("ceil").apply("max", 0) for step in steps]
        most = [measure(ratio.astype(I64).reduce("max", [0]).apply("max", 1)) for ratio in ratios]
    shape = (count, cells[0], most[0], cells[1], most[1])
    places, inside, wanted = [], [], []
    for axis, extent in enumerate(x.shape[2:]):
        start, step, ratio = (along(t[axis], 0, shape) for t in (starts, steps, ratios))
        cell, sample = (positions(graph, shape, 2 * axis + n).astype(x.dtype) for n in (1, 2))
        place = start + (cell + (sample + 0.5) / ratio.apply("max", 1)) * step
        inside.append((place >= -1) & (place <= extent))
        wanted.append(sample < ratio)
        places.append(clamp(place, 0, extent - 1))
    sampler = Sampler(channels_last(x), along(batch_indices, 0, shape), "border")
    # ONNX takes the maximum over the weighted corners, not over the interpolated samples.
    kind = "add" if mode == "avg" else "max"
    samples = reduce(lambda a, b: a.apply(kind, b), sampler.weighted_taps(places, "linear"))
    samples = where(insert_axis(inside[0] & inside[1], 5), samples, 0)
    samples = where(insert_axis(wanted[0] & wanted[1], 5), samples, identity(kind, x.dtype).item())
    pooled = samples.reduce(kind, [2, 4])
    taken = along(ratios[0] * ratios[1], 0, pooled.shape)
    return channels_first(where(taken > 0, pooled / taken if mode == "avg" else pooled, 0))
