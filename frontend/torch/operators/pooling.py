"""Pools and their gradients. The batch axis may be absent, and channels come before the others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from ....core.dtypes import I64
from ....core.index import Index, ceildiv, is_nonnegative, product
from ....core.shapes import Shape, flatten
from ....dialects.common.scalar import identity
from ....dialects.common.syntax import require
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.axes import insert_axis, positions, repeat
from ....dialects.nn.helpers.functions import is_nan, widened
from ....dialects.nn.helpers.indexing import scatter_elements
from ....dialects.nn.helpers.padding import placed
from ....dialects.nn.helpers.window_gradients import Windows, spread_to_winners, sum_pool_gradient
from ....dialects.nn.helpers.windows import MOST_TAPS, Pool, Window, channels_first, channels_last
from ..rules import Context, RuleTable, per_axis, vjp

rule = RuleTable()


def _images(x: Tensor, rank: int) -> Tensor:
    """With a batch axis, and channels last."""
    return channels_last(x if x.rank == rank + 2 else insert_axis(x, 0))


def _restored(images: Tensor, node: Context) -> Tensor:
    y = channels_first(images)
    return y.reshape(y.shape[y.rank - len(node.shape) :])


def _pool(
    spatial: Shape, sizes: Any, strides: Any, padding: Any, dilations: Any, ceil_mode: bool
) -> Pool:
    rank = len(spatial)
    geometry = (sizes, strides or sizes, dilations, padding, padding)
    return Pool(Window(*(per_axis(x, rank) for x in geometry)), spatial, ceil_mode=ceil_mode)


def _windows(pool: Pool, shape: Shape) -> Windows:
    window = pool.window
    low = per_axis(window.low, 1)
    return Windows(shape, low, tuple(window.sizes), window.strides, window.dilations)


def _places(x: Tensor) -> Tensor:
    """Each pixel's offset in its image, as PyTorch's indices count."""
    spatial = x.shape[1:-1]
    return x.graph.iota(product(spatial)).reshape((1, *spatial, 1)).broadcast_to(x.shape)


@dataclass(frozen=True)
class _Taps:
    """Windows along one axis, of any size. Both tensors are ``[window, tap]``."""

    axis: int
    sources: Tensor
    is_inside: Tensor

    def read(self, x: Tensor, fill: Any) -> Tensor:
        """The taps are a new axis, after the windows'."""
        seen = x.gather(self.axis, self.is_inside.select(self.sources, 0))
        return self.is_inside.broadcast_to(seen.shape, [self.axis, self.axis + 1]).select(
            seen, fill
        )

    def peaks(self, x: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """The first maximum wins, or else the last NaN."""
        taps, highest = [self.axis + 1], identity("min", I64).item()
        values, found = self.read(x, identity("max", x.dtype)), self.read(places, highest)
        wins = values.apply("eq", values.reduce("max", taps, keepdims=True))
        first = wins.select(found, highest).reduce("min", taps)
        peaks, last_nan = values.reduce("max", taps), is_nan(values).select(found, 0)
        return peaks, is_nan(peaks).select(last_nan.reduce("max", taps), first)


def _sliding(graph: Graph, pool: Pool, number: int, count: Index) -> _Taps:
    window = pool.window
    place, tap = (positions(graph, (count, window.sizes[number]), n) for n in (0, 1))
    sources = place * window.strides[number] + tap * window.dilations[number] - window.low[number]
    return _Taps(number + 1, sources, (sources >= 0) & (sources < pool.spatial[number]))


def _adaptive(x: Tensor, axis: int, count: Index) -> _Taps:
    extent = x.shape[axis]
    require(count != 0 and extent != 0, "an empty image is not supported")
    most = extent // count if extent % count == 0 else ceildiv(extent, count) + 1
    place, tap = (positions(x.graph, (count, most), n) for n in (0, 1))
    sources = place * extent / count + tap
    return _Taps(axis, sources, sources * count < (place + 1) * extent)


def _peaks_by_axis(x: Tensor, axes: Sequence[_Taps], node: Context) -> list[Tensor]:
    places = _places(x)
    for taps in reversed(axes):
        x, places = taps.peaks(x, places)
    return [_restored(y, node) for y in (x, places)]


def _adaptive_average(x: Tensor, spatial: Shape) -> Tensor:
    for axis, count in enumerate(spatial, 1):
        if count != 0 and (extent := x.shape[axis]) % count == 0:
            apart = (*x.shape[:axis], count, extent // count, *x.shape[axis + 1 :])
            x = x.reshape(apart).mean([axis + 1])
        else:
            taps = _adaptive(x, axis, count)
            totals = taps.read(x, 0).reduce("add", [axis + 1])
            sizes = taps.is_inside.astype(x.dtype).reduce("add", [1])
            x = totals / sizes.broadcast_to(totals.shape, [axis])
    return x


def _scattered(g: Tensor, x: Tensor, indices: Tensor, rank: int) -> Tensor:
    """Adds each window's gradient where its index points."""
    planes = product(x.shape[:-rank])
    zeros = g.graph.full((planes, product(x.shape[-rank:])), 0, g.dtype)
    indices, g = (y.reshape((planes, product(g.shape[-rank:]))) for y in (indices, g))
    return scatter_elements(zeros, indices, g, 1, "add").reshape(x.shape)


def _averaged(pool: Pool, totals: Tensor, counts_padding: bool, divisor: int | None) -> Tensor:
    return totals / divisor if divisor else pool.averaged(totals, counts_padding=counts_padding)


def _pools(rank: int) -> None:
    @rule(f"max_pool{rank}d_with_indices")
    def max_pool(x: Tensor, *geometry: Any, node: Context) -> list[Tensor]:
        pool, x = _pool(x.shape[-rank:], *geometry), _images(x, rank)
        # Dilated taps can all miss the image, and PyTorch then points to the next pixel in step.
        axes = zip(pool.spatial, pool.window.dilations, strict=True)
        for extent, gap in axes:
            require(gap == 1 or is_nonnegative(extent - gap), "a window may be empty")
        if prod(pool.window.sizes) > MOST_TAPS:
            counts = enumerate(node.shape[-rank:])
            return _peaks_by_axis(x, [_sliding(x.graph, pool, *each) for each in counts], node)
        peaks = pool.reduce("max", x)
        places = pool.places_of(peaks, x, _places(x), last_nan=True)
        return [_restored(y, node) for y in (peaks, places)]

    @rule(f"max_pool{rank}d_with_indices_backward")
    def max_pool_backward(g: Tensor, x: Tensor, *rest: Any, node: Context) -> Tensor:
        *geometry, indices = rest
        pool = _pool(spatial := x.shape[-rank:], *geometry)
        window = pool.window
        if max(prod(window.sizes), prod(window.strides)) > MOST_TAPS:
            return _scattered(g, x, indices, rank)
        indices, corners = _images(indices, rank), x.graph.full((), 0, I64)
        for axis, (n, step, low) in enumerate(
            zip(spatial, window.strides, window.low, strict=True)
        ):
            corners = corners * n + positions(x.graph, indices.shape, axis + 1) * step - low

        def offset_of(tap: Sequence[Index]) -> Index:
            return flatten([n * gap for n, gap in zip(tap, window.dilations, strict=True)], spatial)

        windows, g = _windows(pool, _images(x, rank).shape), widened(_images(g, rank))
        return _restored(spread_to_winners(windows, g, indices - corners, offset_of), node)

    @rule(f"avg_pool{rank}d")
    def average_pool(x: Tensor, *arguments: Any, node: Context) -> Tensor:
        sizes, strides, padding, ceil_mode, *averaging = arguments
        pool = _pool(x.shape[-rank:], sizes, strides, padding, 1, ceil_mode)
        totals = pool.reduce("add", widened(_images(x, rank)))
        return _restored(_averaged(pool, totals, *averaging), node)

    @rule(f"avg_pool{rank}d_backward")
    def average_pool_backward(g: Tensor, x: Tensor, *arguments: Any, node: Context) -> Tensor:
        sizes, strides, padding, ceil_mode, *averaging = arguments
        pool = _pool(x.shape[-rank:], sizes, strides, padding, 1, ceil_mode)
        g, shape = _averaged(pool, widened(_images(g, rank)), *averaging), _images(x, rank).shape
        if (window := pool.window).sizes != window.strides:
            return _restored(sum_pool_gradient(_windows(pool, shape), g), node)
        for axis, size in enumerate(window.sizes, 1):
            g = repeat(g, axis, size)
        return _restored(placed(g, [0, *(-n for n in window.low), 0], shape), node)

    @rule(f"adaptive_max_pool{rank}d")
    def adaptive_max_pool(x: Tensor, _: Any, *, node: Context) -> list[Tensor]:
        x, counts = _images(x, rank), enumerate(node.shape[-rank:], 1)
        return _peaks_by_axis(x, [_adaptive(x, *each) for each in counts], node)

    @rule(f"adaptive_max_pool{rank}d_backward")
    def adaptive_max_pool_backward(g: Tensor, x: Tensor, indices: Tensor) -> Tensor:
        return _scattered(g, x, indices, rank)

    @rule(f"_adaptive_avg_pool{rank}d")
    def adaptive_average_pool(x: Tensor, _: Any, *, node: Context) -> Tensor:
        return _restored(_adaptive_average(widened(_images(x, rank)), node.shape[-rank:]), node)

    @rule(f"_adaptive_avg_pool{rank}d_backward")
    def adaptive_average_pool_backward(g: Tensor, x: Tensor, *, node: Context) -> Tensor:
        g, x = widened(_images(g, rank)), widened(_images(x, rank))
        return _restored(vjp(lambda x: _adaptive_average(x, g.shape[1:-1]), x, g), node)


_pools(2)
_pools(3)
