"""Python functions in the guise of kernels."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, c_int32, c_int64, c_void_p
from typing import Any, TypeAlias

import numpy as np

from ..core.dtypes import bytes_of
from ..core.shapes import concrete
from ..errors import LaminaError
from .signature import TensorSpec

CALLBACK_FAILED = 2
"""A status. The scratch then starts with the ticket that ``take_failure`` needs."""

Body: TypeAlias = Callable[[list[np.ndarray], list[int]], None]
"""Takes the buffers and the extents."""

_KERNEL = CFUNCTYPE(
    c_int32, POINTER(c_void_p), POINTER(c_int64), POINTER(c_int64), c_int64, c_int64
)
_tickets = itertools.count()
_failures: dict[int, BaseException] = {}


def as_callback(
    body: Body,
    buffers: Sequence[TensorSpec],
    symbols: Sequence[str],
) -> Any:
    """A kernel of one task, whose extents are the values of ``symbols``."""

    def kernel(addresses: Any, extents: Any, scratch: Any, first: int, last: int) -> int:
        try:
            values = {name: extents[n] for n, name in enumerate(symbols)}
            arrays = []
            for number, spec in enumerate(buffers):
                shape = concrete(spec.extents, values)
                size = bytes_of(shape, spec.dtype)
                data = memoryview((ctypes.c_char * size).from_address(addresses[number]))
                arrays.append(np.ndarray(shape, spec.dtype, data))
            body(arrays, list(values.values()))
        except BaseException as error:  # An exception cannot cross native frames.
            scratch[0] = ticket = next(_tickets)
            _failures[ticket] = error
            return CALLBACK_FAILED
        return 0

    return _KERNEL(kernel)


def take_failure(ticket: int, origin: str | None) -> BaseException:
    """What to raise for a callback that failed. One of Lamina's own has no ``origin``."""
    cause = _failures.pop(ticket)
    if origin is None or not isinstance(cause, Exception):
        return cause
    error = LaminaError(
        f"{origin}: its hand-written kernel failed: {type(cause).__name__}: {cause}"
    )
    error.__cause__ = cause
    return error
