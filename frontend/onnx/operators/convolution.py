"""Convolution and its transpose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ....core.index import Index, maximum
from ....core.shapes import format_shape
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import along
from ....dialects.nn.base import require_per_axis
from ....dialects.nn.helpers.functions import rounded_once, widened
from ....dialects.nn.helpers.windows import (
    channels_first,
    channels_last,
    fold,
    pad_spatially,
    transposed_conv,
)
from ..operands import extents, fixed, integers, require_rank
from ..rules import RuleTable
from ..windows import AutoWindow

rule = RuleTable()


def conv_window(
    x: Tensor, weight: Tensor, group: int, kernel_shape: Sequence[int] = (), **geometry: Any
) -> AutoWindow:
    require_rank(weight, "the weight", x.rank)
    require(group > 0, f"group must be positive, got {group}")
    sizes = [fixed(size, "the weight's shape") for size in weight.shape[2:]]
    for channels in weight.shape[:2] if group > 1 else ():
        fixed(channels, "the weight's shape")
    if kernel_shape:
        failure = f"kernel_shape is {format_shape(kernel_shape)}, but the weight's is {sizes}"
        require(list(kernel_shape) == sizes, failure)
    return AutoWindow.of(x.rank - 2, sizes, **geometry)


def _with_channels(x: Tensor, channels: Index) -> Tensor:
    """``x`` with its channels last, given how many the weight takes."""
    fits = x.graph.unify(x.shape[1], channels) is not None
    require(fits, f"the weight takes {channels} channels, got {format_shape(x.shape)}")
    return channels_last(x.assume_shape((x.shape[0], channels, *x.shape[2:])))


def _biased(y: Tensor, bias: Tensor | None) -> Tensor:
    return channels_first(y if bias is None else y + along(bias, y.rank - 1, y.shape))


@rule("Conv")
def conv(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, group: int, **geometry: Any
) -> Tensor:
    window = conv_window(x, weight, group, **geometry)
    padded = pad_spatially(_with_channels(x, weight.shape[1] * group), *window.padding(x.shape[2:]))
    taps = weight.transpose([*range(2, x.rank), 1, 0])
    if bias is not None:  # A sum of 16-bit floats is rounded only once it has its bias.
        padded, taps, bias = map(widened, (padded, taps, bias))
    return _biased(padded.conv(taps, window.strides, window.dilations), bias).astype(x.dtype)


@rule("ConvTranspose")
@rounded_once
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    group: int,
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
    **geometry: Any,
) -> Tensor:
    window = conv_window(x, weight, group, **geometry)
    rank, spatial = x.rank - 2, x.shape[2:]
    extra = output_padding or [0] * rank
    require_per_axis(rank, output_padding=extra)
    full = [
        (n - 1) * step + reach + more
        for n, step, reach, more in zip(spatial, window.strides, window.reaches, extra, strict=True)
    ]
    low, high = window.low, window.high
    if output_shape or window.keeps_size:
        scaled = [n * step for n, step in zip(spatial, window.strides, strict=True)]
        wanted = output_shape[-rank:] if output_shape else scaled
        require_per_axis(rank, output_shape=wanted)
        excess = [n - size for n, size in zip(full, wanted, strict=True)]
        low, _ = window.share([maximum(n, 0) for n in excess])
        high = [n - before for n, before in zip(excess, low, strict=True)]
    sizes = [n - before - after for n, before, after in zip(full, low, high, strict=True)]
    x = _with_channels(x, weight.shape[0])
    return _biased(transposed_conv(x, weight, group, replace(window, low=low), sizes), bias)


@rule("Col2Im")
@rounded_once
def col2im(x: Tensor, image_shape: Tensor, block_shape: Tensor, **geometry: Any) -> Tensor:
    require_rank(x, "the input", 3)
    image = extents(image_shape, "image_shape")
    window = AutoWindow.of(len(image), integers(block_shape, "block_shape"), **geometry)
    return fold(x, window, image)
