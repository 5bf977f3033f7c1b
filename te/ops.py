"""Operations on whole tensors: the functions of ``nn.vocabulary``, and constants.

Each gives an ordinary ``te`` tensor, or an ``nn.Tensor`` if it is given one.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

from ..dialects.nn import vocabulary
from . import functions
from .tensors import Tensor, compute
from .variables import as_shape, public_shape
from .whole import asarray, call

__all__ = ["arange", "asarray", "full", "ones", "zeros"]


def full(shape: Any, fill_value: Any, dtype: Any = "float32") -> Tensor:
    extents = public_shape(as_shape(shape, "te.ops.full"))
    return compute(extents, lambda *_: functions.const(fill_value, dtype), "full")


def zeros(shape: Any, dtype: Any = "float32") -> Tensor:
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: Any = "float32") -> Tensor:
    return full(shape, 1, dtype)


def arange(stop: Any, dtype: Any = "int64") -> Tensor:
    return compute((stop,), lambda i: i.astype(dtype), "arange")


globals().update({name: wraps(x)(partial(call, name)) for name, x in vocabulary.FUNCTIONS.items()})
__all__ += vocabulary.FUNCTIONS  # pyright: ignore[reportUnsupportedDunderAll]

if TYPE_CHECKING:  # A type checker cannot see into the table.

    def __getattr__(name: str) -> Callable[..., Any]: ...
