"""Seeded random inputs, on which a rule is checked."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...core.dtypes import BOOL, I64, DType, is_float
from ...dialects.common.types import decode_type
from .tracing import Types

_EXTENTS = (1, 3, 5, 8)
_TRIES = 300


def samples_like(types: Types) -> Iterator[list[np.ndarray]]:
    """Of these types' ranks or others, and with integers for floats. Many will not suit a rule."""
    random = np.random.default_rng(0)
    ranks, dtypes = zip(*((len(shape), x) for shape, x in map(decode_type, types)), strict=True)
    for number in range(_TRIES):
        kinds = [I64 if is_float(x) else x for x in dtypes] if number % 5 == 4 else dtypes
        if number < 5:
            shapes = [(12 + 4 * number,) * rank for rank in ranks]
        elif number % 2:
            common = random.choice(_EXTENTS, 4)
            shapes = [common[4 - random.integers(5) :] for _ in ranks]
        else:
            pair = random.choice(_EXTENTS[1:], 2, replace=False)
            shapes = [random.choice(pair, rank) for rank in ranks]
        yield [_draw(random, tuple(x), kind) for x, kind in zip(shapes, kinds, strict=True)]


def _draw(random: np.random.Generator, shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    """Integers are small and not zero, so that they serve as indices and as divisors."""
    if is_float(dtype):
        return np.asarray(random.normal(size=shape)).astype(dtype)
    choices = (0, 1) if dtype == BOOL else (-3, -2, -1, 1, 2) if dtype.kind == "i" else (1, 2)
    return np.asarray(random.choice(choices, shape)).astype(dtype)
