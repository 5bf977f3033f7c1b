"""How far a result may lie from the reference."""

from __future__ import annotations

import numpy as np

from .dtypes import is_float, is_float8, type_info

_REORDERING_TOLERANCES = {2: 1e-2, 4: 2e-5, 8: 1e-12}
"""By the bytes of a float. They are for one kernel, so they are tighter than a model's."""


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest difference as a share of the largest finite magnitude.

    Infinite where shapes, integers or non-finite values differ at all.
    """
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return np.inf
    if not is_float(expected.dtype):
        return 0.0 if np.array_equal(actual, expected) else np.inf
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected) & np.isfinite(actual)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return np.inf
    difference = np.abs(actual[finite] - expected[finite]).max(initial=0)
    return float(difference / (np.abs(expected[finite]).max(initial=0) or 1))


def _float8_step(array: np.ndarray) -> float:
    """The least difference before a cast to float8 may be a whole step after it."""
    format = type_info(array.dtype).format if is_float8(array.dtype) else None
    return 2.0**-format.mantissa_bits if format else 0


def tolerance(array: np.ndarray, *, fast_math: bool = False) -> float:
    """For a model's ``relative_error``. Sixteen bits round far more coarsely than 1e-4."""
    usual = 3e-2 if fast_math else 2e-2 if array.itemsize == 2 else 1e-4
    return _float8_step(array) or usual


def agree(actual: np.ndarray, expected: np.ndarray, looseness: float = 1) -> bool:
    """Whether they differ by no more than the order of a sum can explain."""
    limit = looseness * _REORDERING_TOLERANCES.get(expected.itemsize, 0) + _float8_step(expected)
    return np.array_equal(actual, expected) or relative_error(actual, expected) <= limit
