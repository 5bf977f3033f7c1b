"""Resampling of a tensor, one axis at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from ....dialects.nn import Graph, Tensor
from ....dialects.nn.axes import along, repeat
from ....dialects.syntax import require
from ....runtime.dtypes import F32, I64, is_float, working_type
from ....runtime.index import Index, floordiv
from ....runtime.shapes import format_shape
from ..operands import Integers, axes_of, elements, fixed, require_choice
from ..rules import RuleTable
from ..sizes import Numbers
from .arithmetic import where

rule = RuleTable()

_TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
)
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")


@dataclass(frozen=True)
class _Axis:
    """An axis of ``old`` elements that becomes one of ``new``."""

    number: int
    old: Index
    new: Index
    scale: float | None
    """None stands for ``new / old``, where one of them is open."""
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
class _Sampler:
    """Its fields are the attributes of Resize."""

    mode: str
    coordinate_transformation_mode: str
    nearest_mode: str
    cubic_coeff_a: float = -0.75
    exclude_outside: int = 0
    extrapolation_value: float = 0.0
    antialias: int = 0

    def resize(self, x: Tensor, axes: Sequence[_Axis]) -> Tensor:
        transform, dtype = self.coordinate_transformation_mode, x.dtype
        require_choice("mode", self.mode, ("nearest", "linear", "cubic"))
        require_choice("nearest_mode", self.nearest_mode, _ROUNDINGS)
        require_choice("coordinate_transformation_mode", transform, _TRANSFORMS)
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
            x = x.apply("round").apply("max", limits.min).apply("min", limits.max)
        return x.astype(dtype)

    def _nearest(self, x: Tensor, axis: _Axis, sources: Tensor) -> Tensor:
        if axis.scale and self._repeats(axis, axis.scale):
            return repeat(x, axis.number, int(axis.scale))
        match self.nearest_mode:
            case "round_prefer_floor":
                nearest = (sources - 0.5).apply("ceil")
            case "round_prefer_ceil":
                nearest = (sources + 0.5).apply("floor")
            case direction:
                nearest = sources.apply(direction)
        return _sample(x, axis, nearest)

    def _repeats(self, axis: _Axis, scale: float) -> bool:
        """Whether each element is simply repeated, which needs no indices."""
        is_whole = scale % 1 == 0 and axis.new == axis.old * int(scale)
        transform, rounding = self.coordinate_transformation_mode, self.nearest_mode
        return is_whole and (
            (transform, rounding) == ("asymmetric", "floor")
            or (transform == "half_pixel" and rounding.startswith("round"))
        )

    def _interpolate(self, x: Tensor, axis: _Axis, sources: Tensor) -> Tensor:
        narrowing = 1.0
        if self.antialias:
            narrowing = min(axis.scale or _ratio(axis.new, axis.old), 1)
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
        return cubic_weight(distance, self.cubic_coeff_a)


def cubic_weight(distance: Tensor, a: float) -> Tensor:
    """Keys' cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return where(distance <= 1, near, where(distance < 2, far, 0))


def _sample(x: Tensor, axis: _Axis, places: Tensor) -> Tensor:
    return x.gather(axis.number, places.astype(I64).apply("max", 0).apply("min", axis.old - 1))


def _ratio(new: Index, old: Index) -> float:
    return fixed(new, "a size") / max(fixed(old, "a resized axis"), 1)


def _scaled(extent: Index, scale: float) -> Index:
    """Rounds down the product in float32, where 10 times 0.7 is 7."""
    require(0 < scale < math.inf, f"a scale must be positive, got {scale}")
    if isinstance(extent, int):
        return int(np.float32(scale) * np.float32(extent))
    simple = Fraction(scale).limit_denominator(1000)
    ratio = simple if np.float32(simple) == np.float32(scale) else Fraction(scale)
    return floordiv(extent * ratio.numerator, ratio.denominator)


def _targets(
    old: Sequence[Index], scales: Sequence[float], sizes: Sequence[Index], policy: str
) -> list[tuple[Index, float | None]]:
    """Each resized axis's new extent and scale."""
    require(bool(scales) != bool(sizes), "it needs either scales or sizes")
    require(len(scales or sizes) == len(old), f"it needs a scale or size for {format_shape(old)}")
    require_choice("keep_aspect_ratio_policy", policy, ("stretch", "not_larger", "not_smaller"))
    if scales:
        return [(_scaled(n, scale), scale) for n, scale in zip(old, scales, strict=True)]
    if policy == "stretch":
        return [(new, _scale_between(n, new)) for n, new in zip(old, sizes, strict=True)]
    scale = (min if policy == "not_larger" else max)(map(_ratio, sizes, old))
    return [(math.floor(scale * fixed(n, "a resized axis") + 0.5), scale) for n in old]


def _scale_between(old: Index, new: Index) -> float | None:
    if isinstance(old, int) and isinstance(new, int):
        return _ratio(new, old)
    multiple = floordiv(new, old)
    return multiple if isinstance(multiple, int) and multiple * old == new else None


@rule("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | Sequence[float] | None = None,
    sizes: Tensor | None = None,
    *,
    axes: Integers | None = None,
    keep_aspect_ratio_policy: str = "stretch",
    **sampling: Any,
) -> Tensor:
    sampler = _Sampler(**sampling)
    numbers = axes_of(range(x.rank) if axes is None else axes, x.rank)
    old = [x.shape[number] for number in numbers]
    factors = [] if scales is None else elements(scales, "scales")
    shape = () if sizes is None else Numbers(x.graph, sizes, "sizes").as_sizes()
    targets = _targets(old, factors, shape, keep_aspect_ratio_policy)
    regions = [(0.0, 1.0)] * len(old)
    if sampler.coordinate_transformation_mode == "tf_crop_and_resize":
        bounds = [] if roi is None else elements(roi, "roi")
        require(len(bounds) == 2 * len(old), f"roi needs {2 * len(old)} entries, got {len(bounds)}")
        regions = list(zip(bounds, bounds[len(old) :], strict=False))
    plan = zip(numbers, old, targets, regions, strict=True)
    return sampler.resize(x, [_Axis(a, n, *target, region) for a, n, target, region in plan])


@rule("Resize", "Upsample", since=7)
def upsample(x: Tensor, scales: Tensor | Sequence[float], *, mode: str) -> Tensor:
    """Before opset 11, the nearest sample is the one below, or above where an axis shrinks."""
    factors = elements(scales, "scales")
    require(len(factors) == x.rank, f"it needs a scale for {format_shape(x.shape)}")
    for number, (old, scale) in enumerate(zip(x.shape, factors, strict=True)):
        sampler = _Sampler(mode, "asymmetric", "ceil" if scale < 1 else "floor")
        x = sampler.resize(x, [_Axis(number, old, _scaled(old, scale), scale)])
    return x
