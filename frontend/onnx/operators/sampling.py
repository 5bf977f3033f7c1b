"""Operators that read an image at coordinates that are data."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import inf, prod
from typing import Any

from ....dialects.nn import Tensor
from ....dialects.nn.axes import along, insert_axis, positions, take
from ....dialects.scalar import identity
from ....dialects.syntax import require
from ....runtime.dtypes import I64, is_float, working_type
from ....runtime.index import Index
from ..operands import require_choice, require_rank
from ..rules import RuleTable, rounded_once
from ..sizes import measure
from ..windows import channels_first, channels_last
from .arithmetic import is_nan, where
from .convolution import conv, conv_window
from .resize import cubic_weight

rule = RuleTable()

_MODES = {"bilinear": "linear", "bicubic": "cubic"}
"""The names that opset 16 has."""


def _reflected(place: Tensor, extent: Index, align_corners: int) -> Tensor:
    """Mirrors at the centres of the outer pixels, or at their outer edges."""
    margin = 0 if align_corners else 0.5
    span = place.graph.full((), extent - bool(align_corners), place.dtype)
    folded = abs(place + margin).apply("rem", 2 * span)
    return where(span > 0, folded.apply("min", 2 * span - folded) - margin, 0)


def _near(place: Tensor, extent: Index) -> Tensor:
    """Moves a far, infinite or NaN coordinate to where its taps are just outside the axis."""
    return where(place > -3, place, -3).apply("min", extent + 2)


def _taps(place: Tensor, mode: str) -> list[tuple[Tensor, Tensor]]:
    """The whole coordinates that contribute to a sample, with their weights."""
    below = place.apply("floor")
    fraction = place - below  # Far out, adding 1 to a coordinate would not change it.
    if mode == "linear":
        return [(below, 1 - fraction), (below + 1, fraction)]
    return [(below + n, cubic_weight(abs(n - fraction), -0.75)) for n in range(-1, 3)]


@dataclass(frozen=True)
class _Sampler:
    """Reads pixels at places, which have a tensor per spatial axis. Channels are last."""

    images: Tensor
    image_indices: Tensor
    padding_mode: str
    align_corners: int = 0

    def read(self, places: Sequence[Tensor]) -> Tensor:
        indices, inside = [], []
        for place, extent in zip(places, self.images.shape[1:-1], strict=True):
            if self.padding_mode == "reflection":
                place = _reflected(place, extent, self.align_corners)
            inside.append((place >= 0) & (place < extent))
            indices.append(place.astype(I64).apply("max", 0).apply("min", extent - 1))
        pixels = self.images.gather(0, self.image_indices, *indices)
        if self.padding_mode != "zeros":
            return pixels
        return where(insert_axis(reduce(Tensor.__and__, inside), pixels.rank - 1), pixels, 0)

    def weighted_taps(self, places: Sequence[Tensor], mode: str) -> Iterator[Tensor]:
        if self.padding_mode != "reflection":
            pairs = zip(places, self.images.shape[1:-1], strict=True)
            places = [_near(place, extent) for place, extent in pairs]
        for taps in itertools.product(*(_taps(place, mode) for place in places)):
            weight = reduce(Tensor.__mul__, (weight for _, weight in taps))
            pixels = self.read([place for place, _ in taps])
            yield pixels * insert_axis(weight.astype(pixels.dtype), weight.rank)

    def sample(self, places: Sequence[Tensor], mode: str) -> Tensor:
        if mode == "nearest":
            return self.read([place.apply("round") for place in places])
        return reduce(Tensor.__add__, self.weighted_taps(places, mode))


@rule("GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: int
) -> Tensor:
    mode = _MODES.get(mode, mode)
    require_choice("mode", mode, ("nearest", "linear", "cubic"))
    require_choice("padding_mode", padding_mode, ("zeros", "border", "reflection"))
    require_rank(x, "the input", 3, or_more=True)
    require_rank(grid, "the grid", x.rank)
    require(mode == "nearest" or is_float(x.dtype), f"it cannot interpolate {x.dtype}")
    spatial, image = x.shape[2:], channels_last(x).astype(working_type(x.dtype))
    grid = grid.assume_shape((x.shape[0], *grid.shape[1:-1], len(spatial)))
    grid = grid.astype(working_type(grid.dtype))
    sampler = _Sampler(image, positions(x.graph, grid.shape[:-1], 0), padding_mode, align_corners)
    places = []
    for axis, extent in enumerate(spatial):
        shifted = take(grid, x.rank - 1, len(spatial) - 1 - axis) + 1
        place = shifted / 2 * (extent - 1) if align_corners else (shifted * extent - 1) / 2
        # As in PyTorch and ONNX Runtime, a coordinate that means nothing counts as -1.
        has_meaning = abs(place) < inf if padding_mode == "reflection" else ~is_nan(place)
        places.append(where(has_meaning, place, 0 if align_corners else -0.5))
    return channels_first(sampler.sample(places, mode)).astype(x.dtype)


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
    kernel_shape: Sequence[int] | None = None,
    **geometry: Any,
) -> Tensor:
    window = conv_window(x, weight, group, kernel_shape, **geometry)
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
    seen = _Sampler(image, positions(graph, shape, 0), "zeros").sample(places, "linear")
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
        places.append(place.apply("max", 0).apply("min", extent - 1))
    sampler = _Sampler(channels_last(x), along(batch_indices, 0, shape), "border")
    # ONNX takes the maximum over the weighted corners, not over the interpolated samples.
    kind = "add" if mode == "avg" else "max"
    samples = reduce(lambda a, b: a.apply(kind, b), sampler.weighted_taps(places, "linear"))
    samples = where(insert_axis(inside[0] & inside[1], 5), samples, 0)
    samples = where(insert_axis(wanted[0] & wanted[1], 5), samples, identity(kind, x.dtype).item())
    pooled = samples.reduce(kind, [2, 4])
    taken = along(ratios[0] * ratios[1], 0, pooled.shape)
    return channels_first(where(taken > 0, pooled / taken if mode == "avg" else pooled, 0))
