"""Keeps Python's cycle collector from walking a growing graph again and again."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS = 100_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """Dead IR is cyclic, so the collector must still run, but far less often than by default."""
    first, *older = gc.get_threshold()
    if not 0 < first < _ALLOCATIONS:  # It is off, or another compilation has done this.
        yield
        return
    gc.set_threshold(_ALLOCATIONS, *older)
    try:
        yield
    finally:
        gc.set_threshold(first, *older)
