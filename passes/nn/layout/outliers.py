"""Finds the tiles of an image that Winograd's algorithm would get wrong.

Its transforms mix all the inputs of a tile. So each result takes a rounding error in proportion
to the largest of them, and any NaN or infinity, even from outside its own window.
"""

from __future__ import annotations

from collections.abc import Sequence

from ....core.dtypes import F32
from ....core.index import Index, minimum
from ....dialects.nn import Tensor
from ....dialects.te import terms
from ....dialects.te.compute import emit_expression
from ....dialects.te.stage_graph import axis_variables
from ....dialects.te.terms import Term
from .phases import phase_extents

MOST_ENERGY = 2048
"""Of a tile, over that of its faintest four pixels. An even image has 9, and this costs 4 bits."""


def pixel_energy(image: Tensor, filters: Tensor) -> Tensor:
    """A sum of squares over the channels, each scaled as the filters would scale it."""
    scaled = image * abs(filters).reduce("max", [3]).reduce("max", [0, 1])
    return (scaled * scaled).reduce("add", [3])


def tiles_with_outliers(
    energy: Tensor, results: Sequence[Index], side: int, dilations: Sequence[int]
) -> Tensor:
    """For each tile of ``side`` by ``side`` results, whether an outlier would swamp some of them.

    ``energy`` is padded to whole tiles, and ``results`` is the height and width that count.
    With ``dilations``, its images are the phases that share those results.
    """
    source = terms.TensorRef(energy.shape, F32)
    shape = (energy.shape[0], *((extent - 2) // side for extent in energy.shape[1:]))
    image, *tile = axis_variables(shape)
    results = phase_extents(image, results, dilations)
    corner = [number * side for number in tile]

    def total(start: Sequence[Index], size: int, depth: int = 0) -> Term:
        def pixel(row: Index, column: Index) -> Term:
            return terms.load(source, (image, start[0] + row, start[1] + column))

        return terms.reduce("add", [size, size], pixel, depth=depth)

    def shared(*pair: Index) -> Term:
        """Two by two results all read the four pixels in their middle."""
        axes = zip(corner, pair, results, strict=True)
        middle = [minimum(start + 2 * n, extent - 1) + 1 for start, n, extent in axes]
        return total(middle, 2, depth=2 * (side > 2))

    faintest = terms.reduce("min", [side // 2] * 2, shared)
    # A difference, since that of two infinities is NaN.
    is_even = (total(corner, side + 2) * (1 / MOST_ENERGY) - faintest).apply("le", 0)
    return emit_expression(energy.graph, shape, is_even.apply("not"), {source: energy})
