"""Convolution and its transpose."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

from ....dialects.nn import Tensor
from ....dialects.nn.axes import along, insert_axis, merge_axes, pad_axis, take
from ....dialects.nn.base import require_per_axis
from ....dialects.syntax import require
from ....runtime.index import Index, ceildiv, maximum
from ....runtime.shapes import format_shape
from ..operands import extents, fixed, integers, require_rank
from ..rules import RuleTable, rounded_once, widened
from ..windows import Window, channels_first, channels_last, pad_spatially
from .slicing import pad_or_crop

rule = RuleTable()


def conv_window(
    x: Tensor, weight: Tensor, group: int, kernel_shape: Sequence[int] | None, **geometry: Any
) -> Window:
    require_rank(weight, "the weight", x.rank)
    require(group > 0, f"group must be positive, got {group}")
    sizes = [fixed(size, "the weight's shape") for size in weight.shape[2:]]
    for channels in weight.shape[:2] if group > 1 else ():
        fixed(channels, "the weight's shape")
    if kernel_shape:
        failure = f"kernel_shape is {format_shape(kernel_shape)}, but the weight's is {sizes}"
        require(list(kernel_shape) == sizes, failure)
    return Window.of(x.rank - 2, sizes, **geometry)


def _with_channels(x: Tensor, channels: Index) -> Tensor:
    """``x`` with its channels last, given how many the weight takes."""
    fits = x.graph.unify(x.shape[1], channels) is not None
    require(fits, f"the weight takes {channels} channels, got {format_shape(x.shape)}")
    return channels_last(x.assume_shape((x.shape[0], channels, *x.shape[2:])))


def _biased(y: Tensor, bias: Tensor | None) -> Tensor:
    return channels_first(y if bias is None else y + along(bias, y.rank - 1, y.shape))


@rule("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    group: int,
    kernel_shape: Sequence[int] | None = None,
    **geometry: Any,
) -> Tensor:
    window = conv_window(x, weight, group, kernel_shape, **geometry)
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
    kernel_shape: Sequence[int] | None = None,
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
    **geometry: Any,
) -> Tensor:
    """A pointwise convolution gives each pixel's patch, and the patches are added where they meet.

    Spreading the input out with zeros instead would multiply the work by the strides.
    """
    window = conv_window(x, weight, group, kernel_shape, **geometry)
    batch, rank, spatial = x.shape[0], x.rank - 2, x.shape[2:]
    inputs, outputs, taps = weight.shape[0] // group, weight.shape[1], prod(window.sizes)
    matrix = weight.reshape((group, inputs, outputs, taps)).transpose([1, 0, 3, 2])
    matrix = matrix.reshape((*[1] * rank, inputs, group * taps * outputs))
    patches = _with_channels(x, weight.shape[0]).conv(matrix, [1] * rank, [1] * rank)
    patches = patches.reshape((batch, *spatial, group, *window.sizes, outputs))
    paired = [axis for n in range(1, rank + 1) for axis in (n, n + rank + 1)]
    patches = patches.transpose([0, *paired, rank + 1, patches.rank - 1])
    y = merge_axes(_overlap_add(patches, 1, window), rank + 1)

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
    after = [size - cut - n for size, cut, n in zip(full, high, y.shape[1:-1], strict=True)]
    return _biased(pad_or_crop(y, [0, *(-n for n in low), 0], [0, *after, 0]), bias)


def _overlap_add(patches: Tensor, first: int, window: Window) -> Tensor:
    """Turns each pair of axes from ``first``, a position and a tap, into the axis they point to.

    The result may end in zeros, up to a multiple of the stride.
    """
    for axis, (step, gap, reach) in enumerate(
        zip(window.strides, window.dilations, window.reaches, strict=True), first
    ):
        spread = merge_axes(
            pad_axis(insert_axis(patches, axis + 2), axis + 2, 0, gap - 1), axis + 1
        )
        count = fixed(ceildiv(reach, step), "a window")
        whole = pad_axis(spread.narrow(axis + 1, 0, reach), axis + 1, 0, count * step - reach)
        blocks = whole.reshape((*whole.shape[: axis + 1], count, step, *whole.shape[axis + 2 :]))
        head, *rest = (
            pad_axis(take(blocks, axis + 1, n), axis, n, count - 1 - n) for n in range(count)
        )
        patches = merge_axes(sum(rest, head), axis)
    return patches


@rule("Col2Im")
@rounded_once
def col2im(x: Tensor, image_shape: Tensor, block_shape: Tensor, **geometry: Any) -> Tensor:
    require_rank(x, "the input", 3)
    image = extents(image_shape, "image_shape")
    rank = len(image)
    window = Window.of(rank, integers(block_shape, "block_shape"), **geometry)
    axes = zip(image, window.low, window.high, window.reaches, window.strides, strict=True)
    places = [(n + low + high - reach) // step + 1 for n, low, high, reach, step in axes]
    patches = x.reshape((x.shape[0], x.shape[1] // prod(window.sizes), *window.sizes, *places))
    paired = [axis for n in range(2, rank + 2) for axis in (n + rank, n)]
    y = _overlap_add(patches.transpose([0, 1, *paired]), 2, window)
    after = [size + low - n for size, low, n in zip(image, window.low, y.shape[2:], strict=True)]
    return pad_or_crop(y, [0, 0, *(-n for n in window.low)], [0, 0, *after])
