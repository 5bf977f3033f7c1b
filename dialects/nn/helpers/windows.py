"""Sliding windows: their geometry, pools, and transposed convolution. Channels are last."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from ....core.dtypes import I64
from ....core.index import Index, ceildiv, maximum, minimum
from ....core.shapes import Shape
from ...common.scalar import identity
from ..axes import insert_axis, merge_axes, move_axis, pad_axis, take
from ..builder import Tensor
from .functions import is_nan, where
from .padding import pad_or_crop

MOST_TAPS = 25
"""A pool with more is taken an axis at a time, since each tap costs a few operations."""


def channels_last(x: Tensor) -> Tensor:
    return move_axis(x, 1, x.rank - 1)


def channels_first(x: Tensor) -> Tensor:
    return move_axis(x, x.rank - 1, 1)


def pad_spatially(
    x: Tensor, low: Sequence[Index], high: Sequence[Index], fill: float = 0
) -> Tensor:
    return x.pad([0, *low, 0], [0, *high, 0], fill)


@dataclass(frozen=True)
class Window:
    """Each sequence has an entry per spatial axis."""

    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    low: Sequence[Index]
    high: Sequence[Index]

    @property
    def reaches(self) -> list[int]:
        """How many elements the window spans."""
        return [(n - 1) * gap + 1 for n, gap in zip(self.sizes, self.dilations, strict=True)]


class Pool:
    """A window over one shape. In ceil mode, the last one may overhang the padding."""

    def __init__(self, window: Window, spatial: Shape, *, ceil_mode: bool = False) -> None:
        self.window, self.spatial = window, spatial
        axes = zip(spatial, window.low, window.high, window.strides, window.reaches, strict=True)
        self.overhang: list[Index] = [_overhang(*axis) if ceil_mode else 0 for axis in axes]

    def padded(self, x: Tensor, fill: float) -> Tensor:
        high = [a + b for a, b in zip(self.window.high, self.overhang, strict=True)]
        return pad_spatially(x, self.window.low, high, fill)

    def slide(self, kind: str, padded: Tensor) -> Tensor:
        return padded.pool(kind, self.window.sizes, self.window.strides, self.window.dilations)

    def reduce(self, kind: str, x: Tensor) -> Tensor:
        return self.slide(kind, self.padded(x, identity(kind, x.dtype).item()))

    def averaged(self, totals: Tensor, *, counts_padding: bool) -> Tensor:
        """Divides each window's total by how many elements it holds."""
        window, rank = self.window, len(self.spatial)
        if not any([*self.overhang, *([] if counts_padding else [*window.low, *window.high])]):
            return totals / prod(window.sizes)
        ones = totals.graph.full((1, *self.spatial, 1), 1, totals.dtype)
        counted = pad_spatially(ones, window.low, window.high, counts_padding)
        return totals / self.slide("add", pad_spatially(counted, [0] * rank, self.overhang))

    def taps(self, padded: Tensor, positions: Shape) -> list[Tensor]:
        """What each tap sees of the windows at so many positions, in row-major order."""
        window, shape = self.window, (padded.shape[0], *positions, padded.shape[-1])
        axes = zip(window.reaches, window.dilations, strict=True)
        starts = itertools.product(*(range(0, reach, gap) for reach, gap in axes))
        return [padded.slice([0, *start, 0], shape, [1, *window.strides, 1]) for start in starts]

    def places_of(
        self, peaks: Tensor, x: Tensor, places: Tensor, *, last_nan: bool = False
    ) -> Tensor:
        """The element of ``places`` that lies where each window of ``x`` first has its peak."""
        found = x.graph.full(peaks.shape, -1, I64)
        padded = (self.padded(x, 0), self.padded(places, -1))
        for value, place in zip(*(self.taps(t, peaks.shape[1:-1]) for t in padded), strict=True):
            wins = (found < 0) & (value.apply("eq", peaks) | is_nan(value))
            found = where(wins | is_nan(value) if last_nan else wins, place, found)
        return found


def _overhang(extent: Index, low: Index, high: Index, step: int, reach: int) -> Index:
    """A window that would start in the padding at the end is dropped."""
    last = minimum(ceildiv(extent + low + high - reach, step), (extent + low - 1) // step)
    return maximum(last * step + reach - (extent + low + high), 0)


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
        count = -(-reach // step)
        whole = pad_axis(spread.narrow(axis + 1, 0, reach), axis + 1, 0, count * step - reach)
        blocks = whole.reshape((*whole.shape[: axis + 1], count, step, *whole.shape[axis + 2 :]))
        head, *rest = (
            pad_axis(take(blocks, axis + 1, n), axis, n, count - 1 - n) for n in range(count)
        )
        patches = merge_axes(sum(rest, head), axis)
    return patches


def transposed_conv(
    x: Tensor, weight: Tensor, groups: int, window: Window, spatial: Sequence[Index]
) -> Tensor:
    """With ``[C, O / groups, window...]``. The result has ``spatial`` from ``window.low`` on.

    A pointwise convolution gives each pixel's patch, and the patches are added where they meet.
    Spreading the input out with zeros instead would multiply the work by the strides.
    """
    rank = x.rank - 2
    inputs, outputs, taps = weight.shape[0] // groups, weight.shape[1], prod(window.sizes)
    matrix = weight.reshape((groups, inputs, outputs, taps)).transpose([1, 0, 3, 2])
    matrix = matrix.reshape((*[1] * rank, inputs, groups * taps * outputs))
    patches = x.conv(matrix, [1] * rank, [1] * rank)
    patches = patches.reshape((*x.shape[:-1], groups, *window.sizes, outputs))
    paired = [axis for n in range(1, rank + 1) for axis in (n, n + rank + 1)]
    patches = patches.transpose([0, *paired, rank + 1, patches.rank - 1])
    y = merge_axes(_overlap_add(patches, 1, window), rank + 1)
    after = [n + low - own for n, low, own in zip(spatial, window.low, y.shape[1:-1], strict=True)]
    return pad_or_crop(y, [0, *(-n for n in window.low), 0], [0, *after, 0])


def fold(x: Tensor, window: Window, image: Sequence[Index]) -> Tensor:
    """Adds patches ``[N, C * taps, positions]`` into ``[N, C, image...]``: col2im."""
    rank = len(image)
    axes = zip(image, window.low, window.high, window.reaches, window.strides, strict=True)
    places = [(n + low + high - reach) // step + 1 for n, low, high, reach, step in axes]
    patches = x.reshape((x.shape[0], x.shape[1] // prod(window.sizes), *window.sizes, *places))
    paired = [axis for n in range(2, rank + 2) for axis in (n + rank, n)]
    y = _overlap_add(patches.transpose([0, 1, *paired]), 2, window)
    after = [size + low - n for size, low, n in zip(image, window.low, y.shape[2:], strict=True)]
    return pad_or_crop(y, [0, 0, *(-n for n in window.low)], [0, 0, *after])
