"""Made-up operands, to check a kernel on and to time it on."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..core.dtypes import DType, bytes_of, is_float
from ..runtime.system.memory import Memory

_PERIOD = 65521  # A prime, so that no stride of a tensor meets the same values again.


def made_up(shape: Sequence[int], dtype: DType, seed: int, *, signed: bool = True) -> np.ndarray:
    """Wide integers may be indices, so they are 0 or 1; and 0, where numbers are not signed."""
    random, count = np.random.default_rng(seed), min(math.prod(shape), _PERIOD)
    if is_float(dtype):
        block = random.uniform(-0.5 if signed else 0.01, 0.5, count)
    elif dtype.kind != "b" and dtype.itemsize <= 2:
        block = random.integers(0, 100 if signed else 2, count)
    else:
        block = random.integers(0, 2 if signed else 1, count)
    return np.resize(block.astype(dtype), shape)


class RotatingBuffers:
    """Memory handed out in a circle, so that a piece has left the caches by its next turn."""

    def __init__(self, dtype: DType, signed: bool) -> None:
        self._dtype, self._signed = dtype, signed
        self._bytes, self._next = np.empty(0, np.uint8), 0

    def take(self, sizes: Sequence[int], others: int) -> list[np.ndarray]:
        """Pieces of these sizes. About ``others`` more bytes go by before they come again."""
        length = sum(sizes) + others
        if length > self._bytes.size:
            count = -(-length // self._dtype.itemsize)
            array = Memory(bytes_of([count], self._dtype)).array((count,), self._dtype)
            block = made_up([_PERIOD], self._dtype, 0, signed=self._signed)
            for start in range(0, count, _PERIOD):
                array[start : start + _PERIOD] = block[: count - start]
            self._bytes = array.view(np.uint8)
        if self._next > others:
            self._next = 0
        pieces = []
        for size in sizes:
            pieces.append(self._bytes[self._next : self._next + size])
            self._next += size
        return pieces
