"""What ``lamina.parallel`` and ``lamina.tiles`` do when Python runs a kernel."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

T = TypeVar("T")


def parallel(items: T) -> T:
    """Gives ``items``, and promises that the iterations of the loop over them are independent."""
    return items


def tiles(n: int, size: int) -> Iterator[slice]:
    """Slices of ``size`` that cover ``range(n)``. The last may be shorter."""
    if size <= 0:
        raise ValueError(f"the size of a tile must be positive, got {size}")
    n, size = int(n), int(size)
    return (slice(start, min(start + size, n)) for start in range(0, n, size))
