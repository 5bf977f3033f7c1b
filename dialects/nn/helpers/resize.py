"""Resampling of a tensor, one axis at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....core.dtypes import F32, I64, is_float, working_type
from ....core.index import Index
from ...common.syntax import require
from ..axes import along, repeat
from ..builder import Graph, Tensor
from .functions import clamp, where

TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
)


ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


@dataclass(frozen=True)
class ResizedAxis:
    """An axis of ``old`` elements that becomes one of ``new``."""

    number: int
    old: Index
    new: Index
    scale: float | None
    """None stands for ``new / old``, where one of them is symbolic."""
    region: tuple[float, float] = (0.0, 1.0)

    def sources(self, graph: Graph, transform: str) -> Tensor:
        """The place in the input that each output samples."""
        old, new = graph.full((), self.old, F32), graph.full((), self.new, F32)
        scale = new / old if self.scale is None else graph.full((), self.scale, F32)
        place = graph.iota(self.new).astype(F32)
        centred = (place + 0.5) / scale - 0.5
        match transform:
            case "half_pixel":
                return centred
            case "half_pixel_symmetric":
                return old * 0.5 * (1 - new / (scale * old)) + centred
            case "pytorch_half_pixel":
                return where(new > 1, centred, 0)
            case "tf_half_pixel_for_nn":
                return (place + 0.5) / scale
            case "asymmetric":
                return place / scale
            case "align_corners":
                return where(new > 1, place * (old - 1) / (new - 1), 0)
        start, end = self.region
        spread = start * (old - 1) + place * (end - start) * (old - 1) / (new - 1)
        return where(new > 1, spread, 0.5 * (start + end) * (old - 1))


@dataclass(frozen=True)
class Resizer:
    """The mode is nearest, linear or cubic. Antialiasing needs the scale of each axis."""

    mode: str
    transform: str
    rounding: str
    sharpness: float = -0.75
    exclude_outside: int = 0
    extrapolation_value: float = 0.0
    antialias: int = 0

    def resize(self, x: Tensor, axes: Sequence[ResizedAxis]) -> Tensor:
        transform, dtype = self.transform, x.dtype
        if self.mode != "nearest":
            x = x.astype(working_type(dtype) if is_float(dtype) else F32)
        outside: list[Tensor] = []
        for axis in axes:
            if axis.scale == 1 and axis.old == axis.new and axis.region == (0, 1):
                continue
            require(axis.old != 0 or axis.new == 0, f"axis {axis.number} has nothing to sample")
            sources = axis.sources(x.graph, transform)
            sample = self._nearest if self.mode == "nearest" else self._interpolate
            x = sample(x, axis, sources)
            if transform == "tf_crop_and_resize":
                beyond = (sources < 0) | (sources > axis.old - 1)
                outside.append(beyond.reshape((axis.new, *[1] * (x.rank - axis.number - 1))))
        for beyond in outside:
            x = where(beyond, self.extrapolation_value, x)
        if x.dtype != dtype and not is_float(dtype):
            limits = np.iinfo(dtype)
            x = clamp(x.apply("round"), limits.min, limits.max)
        return x.astype(dtype)

    def _nearest(self, x: Tensor, axis: ResizedAxis, sources: Tensor) -> Tensor:
        if axis.scale and self._repeats(axis, axis.scale):
            return repeat(x, axis.number, int(axis.scale))
        match self.rounding:
            case "round_prefer_floor":
                nearest = (sources - 0.5).apply("ceil")
            case "round_prefer_ceil":
                nearest = (sources + 0.5).apply("floor")
            case direction:
                nearest = sources.apply(direction)
        return _sample(x, axis, nearest)

    def _repeats(self, axis: ResizedAxis, scale: float) -> bool:
        """Whether each element is simply repeated, which needs no indices."""
        is_whole = scale % 1 == 0 and axis.new == axis.old * int(scale)
        transform, rounding = self.transform, self.rounding
        return is_whole and (
            (transform, rounding) == ("asymmetric", "floor")
            or (transform == "half_pixel" and rounding.startswith("round"))
        )

    def _interpolate(self, x: Tensor, axis: ResizedAxis, sources: Tensor) -> Tensor:
        narrowing = 1.0
        if self.antialias:
            narrowing = min(axis.scale or 1, 1)
        radius = math.ceil((1 if self.mode == "linear" else 2) / narrowing)
        places = [sources.apply("floor") + offset for offset in range(1 - radius, radius + 1)]
        weights = [self._kernel(abs(place - sources) * narrowing) for place in places]
        if self.exclude_outside:
            inside = [(place >= 0) & (place < axis.old) for place in places]
            weights = [where(kept, w, 0) for kept, w in zip(inside, weights, strict=True)]
        if self.exclude_outside or narrowing < 1:
            total = sum(weights[1:], weights[0])
            weights = [weight / total for weight in weights]
        samples = [_sample(x, axis, place) for place in places]
        first, *others = (
            sample * along(weight.astype(x.dtype), axis.number, sample.shape)
            for sample, weight in zip(samples, weights, strict=True)
        )
        return sum(others, first)

    def _kernel(self, distance: Tensor) -> Tensor:
        if self.mode == "linear":
            return (1 - distance).apply("max", 0)
        return cubic_weight(distance, self.sharpness)


def cubic_weight(distance: Tensor, a: float) -> Tensor:
    """Keys' cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return where(distance <= 1, near, where(distance < 2, far, 0))


def _sample(x: Tensor, axis: ResizedAxis, places: Tensor) -> Tensor:
    return x.gather(axis.number, clamp(places.astype(I64), 0, axis.old - 1))
