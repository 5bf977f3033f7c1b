"""The shape of the micro-kernel's register tile, which packed weights must match."""

from __future__ import annotations

from ..core.dtypes import DType
from ..core.targets.cpu import CpuTarget

WIDEST_VECTOR = 16
"""Elements. A multiple of it splits into whole vectors on every target."""

BLOCK_VECTORS = 2
"""Of a tile whose sum goes by groups, so that each element needs two accumulators."""

MEMORY_BYTES_PER_CYCLE = 4
"""What one core can stream while the others do too."""


def vector_lanes(target: CpuTarget, dtype: DType) -> int:
    """Narrower types are widened for arithmetic, or meet wider ones, so they count as 4 bytes."""
    return target.vector_bytes // max(dtype.itemsize, 4)


def tile_rows(target: CpuTarget, vectors: int) -> int:
    """The most rows of accumulators that fit beside one row of B and one broadcast of A."""
    return (target.vector_registers - vectors - 1) // vectors


def panel_vectors(target: CpuTarget, vectors: int) -> int:
    """How many of a row's ``vectors`` one tile takes: if possible, a number that leaves no rest."""
    choices = (4, 3, 2) if target.vector_registers >= 32 else (2, 3)
    return min(next((n for n in choices if vectors % n == 0), choices[0]), vectors)
