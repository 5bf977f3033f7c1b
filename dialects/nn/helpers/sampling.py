"""Reads an image at coordinates that are data."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import inf

from ....core.dtypes import I64
from ....core.index import Index
from ..axes import insert_axis, positions, take
from ..builder import Tensor
from .functions import clamp, is_nan, where, widened
from .resize import cubic_weight
from .windows import channels_first, channels_last


def _reflected(place: Tensor, extent: Index, align_corners: int) -> Tensor:
    """Mirrors at the centres of the outer pixels, or at their outer edges."""
    margin = 0 if align_corners else 0.5
    span = place.graph.full((), extent - bool(align_corners), place.dtype)
    folded = abs(place + margin).apply("rem", 2 * span)
    return where(span > 0, folded.apply("min", 2 * span - folded) - margin, 0)


def _near(place: Tensor, extent: Index) -> Tensor:
    """Moves a far, infinite or NaN coordinate to where its taps are just outside the axis."""
    return where(place > -3, place, -3).apply("min", extent + 2)


def _taps(place: Tensor, mode: str) -> list[tuple[Tensor, Tensor]]:
    """The whole coordinates that contribute to a sample, with their weights."""
    below = place.apply("floor")
    fraction = place - below  # Far out, adding 1 to a coordinate would not change it.
    if mode == "linear":
        return [(below, 1 - fraction), (below + 1, fraction)]
    return [(below + n, cubic_weight(abs(n - fraction), -0.75)) for n in range(-1, 3)]


@dataclass(frozen=True)
class Sampler:
    """Reads pixels at places, which have a tensor per spatial axis. Channels are last."""

    images: Tensor
    image_indices: Tensor
    padding_mode: str
    align_corners: int = 0

    def read(self, places: Sequence[Tensor]) -> Tensor:
        indices, inside = [], []
        for place, extent in zip(places, self.images.shape[1:-1], strict=True):
            if self.padding_mode == "reflection":
                place = _reflected(place, extent, self.align_corners)
            inside.append((place >= 0) & (place < extent))
            indices.append(clamp(place.astype(I64), 0, extent - 1))
        pixels = self.images.gather(0, self.image_indices, *indices)
        if self.padding_mode != "zeros":
            return pixels
        return where(insert_axis(reduce(Tensor.__and__, inside), pixels.rank - 1), pixels, 0)

    def weighted_taps(self, places: Sequence[Tensor], mode: str) -> Iterator[Tensor]:
        if self.padding_mode != "reflection":
            pairs = zip(places, self.images.shape[1:-1], strict=True)
            places = [_near(place, extent) for place, extent in pairs]
        for taps in itertools.product(*(_taps(place, mode) for place in places)):
            weight = reduce(Tensor.__mul__, (weight for _, weight in taps))
            pixels = self.read([place for place, _ in taps])
            yield pixels * insert_axis(weight.astype(pixels.dtype), weight.rank)

    def sample(self, places: Sequence[Tensor], mode: str) -> Tensor:
        if mode == "nearest":
            return self.read([place.apply("round") for place in places])
        return reduce(Tensor.__add__, self.weighted_taps(places, mode))


def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str,
    padding_mode: str,
    align_corners: int,
    *,
    rounds_last: bool = False,
) -> Tensor:
    """Samples ``[N, C, spatial...]`` at ``[N, positions..., coordinates]``, from -1 to 1.

    The mode is nearest, linear or cubic, and the padding zeros, border or reflection.
    Halfway between two pixels it matters whether the nearest is found before or after reflecting.
    """
    spatial, image = x.shape[2:], widened(channels_last(x))
    grid = grid.assume_shape((x.shape[0], *grid.shape[1:-1], len(spatial)))
    grid = widened(grid)
    sampler = Sampler(image, positions(x.graph, grid.shape[:-1], 0), padding_mode, align_corners)
    places = []
    for axis, extent in enumerate(spatial):
        shifted = take(grid, x.rank - 1, len(spatial) - 1 - axis) + 1
        place = shifted / 2 * (extent - 1) if align_corners else (shifted * extent - 1) / 2
        # As in PyTorch and ONNX Runtime, a coordinate that means nothing counts as -1.
        has_meaning = abs(place) < inf if padding_mode == "reflection" else ~is_nan(place)
        places.append(where(has_meaning, place, 0 if align_corners else -0.5))
    if rounds_last and (mode, padding_mode) == ("nearest", "reflection"):
        places = [_reflected(p, n, align_corners) for p, n in zip(places, spatial, strict=True)]
    return channels_first(sampler.sample(places, mode)).astype(x.dtype)
