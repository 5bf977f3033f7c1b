"""Operators that reduce each window of an image."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from math import prod
from typing import Any

from ....dialects.nn import Tensor
from ....dialects.scalar import identity
from ....dialects.syntax import require
from ....runtime.dtypes import I64
from ....runtime.index import Index, ceildiv, maximum, minimum, product
from ....runtime.shapes import Shape
from ..operands import require_rank
from ..rules import Node, RuleTable, rounded_once
from ..sizes import sizes, valid_shape
from ..windows import Window, channels_first, channels_last, pad_spatially
from .arithmetic import is_nan, where
from .scatter import scatter_elements

rule = RuleTable()


class _Pool:
    """A window over one shape. In ceil mode, the last one may overhang the padding."""

    def __init__(
        self, spatial: Shape, *, kernel_shape: Sequence[int], ceil_mode: int = 0, **geometry: Any
    ) -> None:
        self.window = Window.of(len(spatial), kernel_shape, **geometry)
        self.low, self.high = self.window.padding(spatial)
        self.overhang: list[Index] = [0] * len(spatial)
        if ceil_mode and self.window.auto_pad == "NOTSET":
            axes = zip(
                spatial, self.low, self.high, self.window.strides, self.window.reaches, strict=True
            )
            self.overhang = [_overhang(*axis) for axis in axes]

    def padded(self, x: Tensor, fill: float) -> Tensor:
        high = [a + b for a, b in zip(self.high, self.overhang, strict=True)]
        return pad_spatially(x, self.low, high, fill)

    def slide(self, kind: str, padded: Tensor) -> Tensor:
        return padded.pool(kind, self.window.sizes, self.window.strides, self.window.dilations)

    def reduce(self, kind: str, x: Tensor) -> Tensor:
        """Of a tensor that has its channels last."""
        return self.slide(kind, self.padded(x, identity(kind, x.dtype).item()))


def _overhang(extent: Index, low: Index, high: Index, step: int, reach: int) -> Index:
    """A window that would start in the padding at the end is dropped."""
    last = minimum(ceildiv(extent + low + high - reach, step), (extent + low - 1) // step)
    return maximum(last * step + reach - (extent + low + high), 0)


@rule("MaxPool")
def max_pool(x: Tensor, *, storage_order: int = 0, node: Node, **window: Any) -> tuple[Tensor, ...]:
    pool = _Pool(x.shape[2:], **window)
    peaks = pool.reduce("max", channels_last(x))
    if node.outputs == 1:
        return (channels_first(peaks),)
    return channels_first(peaks), channels_first(_places_of(peaks, x, pool, storage_order))


def _places_of(peaks: Tensor, x: Tensor, pool: _Pool, column_major: int) -> Tensor:
    """Where in the flattened input each window's first maximum lies."""
    spatial = x.shape[2:]
    places = x.graph.iota(product(x.shape))
    if column_major:
        reverse = [0, 1, *range(x.rank - 1, 1, -1)]
        places = places.reshape((*x.shape[:2], *spatial[::-1])).transpose(reverse)
    values = pool.padded(channels_last(x), 0)
    places = pool.padded(channels_last(places.reshape(x.shape)), -1)
    window, found = pool.window, x.graph.full(peaks.shape, -1, I64)
    steps = [1, *window.strides, 1]
    for tap in itertools.product(*map(range, window.sizes)):
        starts = [0, *(n * gap for n, gap in zip(tap, window.dilations, strict=True)), 0]
        value = values.slice(starts, peaks.shape, steps)
        wins = (found < 0) & (value.apply("eq", peaks) | is_nan(value))
        found = where(wins, places.slice(starts, peaks.shape, steps), found)
    return found


@rule("MaxUnpool")
def max_unpool(
    x: Tensor, indices: Tensor, output_shape: Tensor | None = None, **geometry: Any
) -> Tensor:
    window = Window.of(x.rank - 2, **geometry)
    axes = zip(x.shape[2:], window.strides, window.sizes, window.low, window.high, strict=True)
    spatial = [(n - 1) * step + size - low - high for n, step, size, low, high in axes]
    shape = valid_shape(x.graph, (*x.shape[:2], *spatial))
    if output_shape is not None:
        shape = sizes(x.graph, output_shape, "output_shape")
    flat = (t.assume_shape(x.shape).reshape([product(x.shape)]) for t in (indices, x))
    zeros = x.graph.full([product(shape)], 0, x.dtype)
    return scatter_elements(zeros, *flat, axis=0).reshape(shape)


@rule("AveragePool")
@rounded_once
def average_pool(x: Tensor, *, count_include_pad: int = 0, **window: Any) -> Tensor:
    pool = _Pool(x.shape[2:], **window)
    totals = pool.reduce("add", channels_last(x))
    uncounted = [*pool.overhang, *([] if count_include_pad else [*pool.low, *pool.high])]
    if not any(uncounted):
        return channels_first(totals / prod(pool.window.sizes))
    ones = x.graph.full((1, *x.shape[2:], 1), 1, x.dtype)
    counted = pad_spatially(ones, pool.low, pool.high, bool(count_include_pad))
    counts = pool.slide("add", pad_spatially(counted, [0] * (x.rank - 2), pool.overhang))
    return channels_first(totals / counts)


def _powers(x: Tensor, p: float) -> Tensor:
    require(p > 0, f"p must be positive, got {p}")
    return abs(x).apply("pow", p)


@rule("LpPool", since=2)
@rounded_once
def lp_pool(x: Tensor, *, p: int, **window: Any) -> Tensor:
    totals = _Pool(x.shape[2:], **window).reduce("add", channels_last(_powers(x, p)))
    return channels_first(totals).apply("pow", 1 / p)


def _spatial_axes(x: Tensor) -> range:
    require_rank(x, "the input", 2, or_more=True)
    return range(2, x.rank)


@rule("GlobalAveragePool")
@rounded_once
def global_average_pool(x: Tensor) -> Tensor:
    return x.mean(_spatial_axes(x), keepdims=True)


@rule("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return x.reduce("max", _spatial_axes(x), keepdims=True)


@rule("GlobalLpPool")
@rounded_once
def global_lp_pool(x: Tensor, *, p: float) -> Tensor:
    return _powers(x, p).reduce("add", _spatial_axes(x), keepdims=True).apply("pow", 1 / p)
