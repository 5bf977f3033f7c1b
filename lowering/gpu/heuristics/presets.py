"""Contraction schedules for GPUs whose warps have 64 threads. Convolutions are contractions too.

Each has four warps, one for each SIMD unit of a compute unit, and panels small enough for three
blocks to share its 64 KiB. They are chosen by that reasoning, and have not been timed.
"""

from __future__ import annotations

from ....core.dtypes import DType
from ....core.targets.gpu import GpuTarget
from ....dialects.simt.schedule import Product

_PRESETS = tuple(
    Product(tile, workers, "fma", stages=2)
    for tile, workers in (
        ((128, 128, 8), (16, 16)),
        ((128, 64, 8), (16, 16)),
        ((64, 128, 8), (16, 16)),
        ((64, 64, 16), (16, 16)),
        ((64, 32, 16), (16, 16)),
        ((32, 64, 16), (16, 16)),
        ((32, 32, 32), (16, 16)),
    )
)


def presets_for(target: GpuTarget, sizes: tuple[int, int, int], dtype: DType) -> list[Product]:
    """Those whose tile the rows, the columns and the depth fill."""
    if target.wave_width != 64 or dtype.itemsize != 4:
        return []
    return [x for x in _PRESETS if all(a <= b for a, b in zip(x.tile, sizes, strict=True))]
