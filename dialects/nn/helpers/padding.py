"""Extends a tensor at its edges, or crops it there."""

from __future__ import annotations

from collections.abc import Sequence

from ....core.index import Index, is_nonnegative, maximum
from ...common.syntax import require
from ..builder import Graph, Tensor, valid_shape
from .functions import clamp


def _cropped(amount: Index) -> Index:
    """The negative part of an amount of padding. One of unknown sign is taken to add."""
    return amount if is_nonnegative(-amount) else 0


def pad_or_crop(
    x: Tensor, low: Sequence[Index], high: Sequence[Index], fill: Tensor | float = 0
) -> Tensor:
    """Pads by the positive amounts, and then crops by the negative ones."""
    x = x.pad([n - _cropped(n) for n in low], [n - _cropped(n) for n in high], fill)
    sizes = [n + _cropped(a) + _cropped(b) for n, a, b in zip(x.shape, low, high, strict=True)]
    return x.slice([-_cropped(n) for n in low], valid_shape(x.graph, sizes))


def extend(x: Tensor, low: Sequence[Index], high: Sequence[Index], mode: str) -> Tensor:
    """Crops by the negative amounts, and then pads as NumPy's ``edge``, ``reflect`` or ``wrap``."""
    x = pad_or_crop(x, [_cropped(n) for n in low], [_cropped(n) for n in high])
    for axis in range(x.rank):
        before, after = (n - _cropped(n) for n in (low[axis], high[axis]))
        if before != 0 or after != 0:
            x = x.gather(axis, source_indices(x.graph, x.shape[axis], before, after, mode))
    return x


def source_indices(graph: Graph, extent: Index, before: Index, after: Index, mode: str) -> Tensor:
    require(extent != 0, f"an empty axis has nothing to pad with in mode '{mode}'")
    for amount in (before, after, extent - 1):
        graph.assume(amount)
    offsets = graph.iota(before + extent + after) - before
    if mode == "edge":
        return clamp(offsets, 0, extent - 1)
    if mode == "wrap":
        return offsets.apply("rem", extent)  # A negative index counts from the end.
    folded = abs(offsets).apply("rem", 2 * (extent - 1))
    return folded.apply("min", 2 * (extent - 1) - folded)


def placed(x: Tensor, starts: Sequence[Index], shape: Sequence[Index]) -> Tensor:
    """Zeros of ``shape`` that hold ``x`` from ``starts`` on. What does not fit is cut off."""
    low = [maximum(start, 0) for start in starts]
    high = [
        maximum(n - start - own, 0) for n, start, own in zip(shape, starts, x.shape, strict=True)
    ]
    return x.pad(low, high).slice([a - start for a, start in zip(low, starts, strict=True)], shape)
