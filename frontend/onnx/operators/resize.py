"""Operators that resample a tensor to other extents."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from ....core.index import Index, floordiv
from ....core.shapes import format_shape
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.helpers.resize import ROUNDINGS, TRANSFORMS, ResizedAxis, Resizer
from ..operands import Integers, axes_of, elements, fixed, require_choice
from ..rules import RuleTable
from ..sizes import Numbers

rule = RuleTable()

_MODES = ("nearest", "linear", "cubic")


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
    coordinate_transformation_mode: str,
    mode: str,
    nearest_mode: str,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
) -> Tensor:
    transform = coordinate_transformation_mode
    require_choice("mode", mode, _MODES)
    require_choice("nearest_mode", nearest_mode, ROUNDINGS)
    require_choice("coordinate_transformation_mode", transform, TRANSFORMS)
    sampler = Resizer(
        mode,
        transform,
        nearest_mode,
        cubic_coeff_a,
        exclude_outside,
        extrapolation_value,
        antialias,
    )
    numbers = axes_of(range(x.rank) if axes is None else axes, x.rank)
    old = [x.shape[number] for number in numbers]
    factors = [] if scales is None else elements(scales, "scales")
    shape = () if sizes is None else Numbers(x.graph, sizes, "sizes").as_sizes()
    targets = _targets(old, factors, shape, keep_aspect_ratio_policy)
    if antialias and mode != "nearest":
        targets = [(new, s or _ratio(new, n)) for n, (new, s) in zip(old, targets, strict=True)]
    regions = [(0.0, 1.0)] * len(old)
    if transform == "tf_crop_and_resize":
        bounds = [] if roi is None else elements(roi, "roi")
        require(len(bounds) == 2 * len(old), f"roi needs {2 * len(old)} entries, got {len(bounds)}")
        regions = list(zip(bounds, bounds[len(old) :], strict=False))
    plan = zip(numbers, old, targets, regions, strict=True)
    return sampler.resize(x, [ResizedAxis(a, n, *target, region) for a, n, target, region in plan])


@rule("Resize", "Upsample", since=7)
def upsample(x: Tensor, scales: Tensor | Sequence[float], *, mode: str) -> Tensor:
    """Before opset 11, the nearest sample is the one below, or above where an axis shrinks."""
    require_choice("mode", mode, _MODES)
    factors = elements(scales, "scales")
    require(len(factors) == x.rank, f"it needs a scale for {format_shape(x.shape)}")
    for number, (old, scale) in enumerate(zip(x.shape, factors, strict=True)):
        sampler = Resizer(mode, "asymmetric", "ceil" if scale < 1 else "floor")
        x = sampler.resize(x, [ResizedAxis(number, old, _scaled(old, scale), scale)])
    return x
