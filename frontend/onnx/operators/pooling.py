"""Operators that reduce each window of an image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ....core.index import product
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.builder import valid_shape
from ....dialects.nn.helpers.functions import rounded_once
from ....dialects.nn.helpers.indexing import scatter_elements
from ....dialects.nn.helpers.windows import Pool, channels_first, channels_last
from ..operands import require_rank
from ..rules import Node, RuleTable
from ..sizes import sizes
from ..windows import AutoWindow

rule = RuleTable()


def _pool(x: Tensor, *, kernel_shape: Sequence[int], ceil_mode: int = 0, **geometry: Any) -> Pool:
    window = AutoWindow.of(x.rank - 2, kernel_shape, **geometry)
    low, high = window.padding(x.shape[2:])
    may_overhang = bool(ceil_mode) and window.auto_pad == "NOTSET"
    return Pool(replace(window, low=low, high=high), x.shape[2:], ceil_mode=may_overhang)


@rule("MaxPool")
def max_pool(x: Tensor, *, storage_order: int = 0, node: Node, **window: Any) -> tuple[Tensor, ...]:
    pool = _pool(x, **window)
    peaks = pool.reduce("max", channels_last(x))
    if node.outputs == 1:
        return (channels_first(peaks),)
    return channels_first(peaks), channels_first(_places_of(peaks, x, pool, storage_order))


def _places_of(peaks: Tensor, x: Tensor, pool: Pool, column_major: int) -> Tensor:
    """Where in the flattened input each window's first maximum lies."""
    spatial = x.shape[2:]
    places = x.graph.iota(product(x.shape))
    if column_major:
        reverse = [0, 1, *range(x.rank - 1, 1, -1)]
        places = places.reshape((*x.shape[:2], *spatial[::-1])).transpose(reverse)
    return pool.places_of(peaks, channels_last(x), channels_last(places.reshape(x.shape)))


@rule("MaxUnpool")
def max_unpool(
    x: Tensor, indices: Tensor, output_shape: Tensor | None = None, **geometry: Any
) -> Tensor:
    window = AutoWindow.of(x.rank - 2, **geometry)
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
    pool = _pool(x, **window)
    totals = pool.reduce("add", channels_last(x))
    return channels_first(pool.averaged(totals, counts_padding=bool(count_include_pad)))


def _powers(x: Tensor, p: float) -> Tensor:
    require(p > 0, f"p must be positive, got {p}")
    return abs(x).apply("pow", p)


@rule("LpPool", since=2)
@rounded_once
def lp_pool(x: Tensor, *, p: int, **window: Any) -> Tensor:
    totals = _pool(x, **window).reduce("add", channels_last(_powers(x, p)))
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
