"""Operators that resample images. PyTorch itself decomposes plain upsampling and padding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....core.dtypes import F32, working_type
from ....core.index import Index
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import insert_axis
from ....dialects.nn.helpers.functions import is_nan, widened
from ....dialects.nn.helpers.resize import ResizedAxis, Resizer
from ....dialects.nn.helpers.sampling import grid_sample
from ....dialects.nn.helpers.windows import MOST_TAPS, Window, fold
from ..rules import Context, RuleTable, per_axis, vjp

rule = RuleTable()

_MODES = ("linear", "nearest", "cubic")
_PADDINGS = ("zeros", "border", "reflection")


@rule("grid_sampler_2d", "grid_sampler_3d")
def grid_sampler(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Tensor:
    """Each of PyTorch's kernels has its own way with a coordinate that is NaN or infinite."""
    how, outside, is_volume = _MODES[mode], _PADDINGS[padding], x.rank == 5
    require(not is_volume or how != "cubic", "a volume has no cubic mode")
    x, grid = widened(x), widened(grid)
    if is_volume and outside != "zeros":
        grid = (is_nan(grid) if outside == "border" else is_nan(grid * 0)).select(1, grid)
    y = grid_sample(x, grid, how, outside, align_corners, rounds_last=True)
    spoilt = insert_axis((grid * 0).reduce("add", [x.rank - 1]), 1)
    if how == "cubic" or (how, outside, is_volume) == ("linear", "zeros", False):
        return y + spoilt
    return is_nan(spoilt).select(0, y) if outside == "zeros" else y


@rule("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def grid_sampler_backward(g: Tensor, x: Tensor, grid: Tensor, *rest: Any) -> list[Tensor]:
    mode, padding, align_corners, _ = rest
    require(_PADDINGS[padding] == "zeros", "PyTorch has its own slope at a border")
    require(_MODES[mode] != "cubic", "a cubic slope would be less accurate than PyTorch's")
    g, x, grid = map(widened, (g, x, grid))
    return [
        vjp(lambda x: grid_sampler(x, grid, mode, padding, align_corners), x, g),
        vjp(lambda grid: grid_sampler(x, grid, mode, padding, align_corners), grid, g),
    ]


@rule("col2im")
def col2im(x: Tensor, image: Sequence[Index], *geometry: Any, node: Context) -> Tensor:
    sizes, dilations, padding, strides = (per_axis(values, 2) for values in geometry)
    window = Window(sizes, strides, dilations, padding, padding)
    return fold(widened(x if x.rank == 3 else insert_axis(x, 0)), window, image).reshape(node.shape)


def _antialiased(mode: str) -> None:
    def resized(x: Tensor, sizes: Sequence[Index], align_corners: bool, *scales: Any) -> Tensor:
        require(working_type(x.dtype) == F32, f"antialiasing of {x.dtype} is not supported")
        require(not align_corners, "antialiasing with align_corners is not supported")
        axes = [*zip((2, 3), per_axis(x.shape[2:], 2), per_axis(sizes, 2), scales, strict=True)]
        is_plain = all(old != new or scale in (None, 1) for _, old, new, scale in axes)
        require(is_plain, "PyTorch has its own way with a scale that keeps the size")
        plan = [
            ResizedAxis(a, old, new, scale or new / old)
            for a, old, new, scale in axes
            if old != new
        ]
        is_gentle = all(x.scale and x.scale * MOST_TAPS >= 2 for x in plan)
        require(is_gentle, "it shrinks too much")  # Each tap costs a few operations.
        resizer = Resizer(mode, "half_pixel", "floor", -0.5, exclude_outside=True, antialias=True)
        return resizer.resize(x, plan)

    def gradient(g: Tensor, sizes: Any, shape: Sequence[Index], *rest: Any) -> Tensor:
        g = widened(g)
        return vjp(lambda x: resized(x, sizes, *rest), g.graph.full(shape, 0, g.dtype), g)

    rule(f"_upsample_bi{mode}2d_aa")(resized)
    rule(f"_upsample_bi{mode}2d_aa_backward")(gradient)


_antialiased("linear")
_antialiased("cubic")
