"""How a caller holds a tensor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..dialects.te import terms
from .expressions import as_dtype
from .variables import as_shape


@dataclass(frozen=True, eq=False)
class Buffer(terms.TensorRef):
    name: str


def decl_buffer(shape: Any, dtype: Any = "float32", name: str = "buffer") -> Buffer:
    """For ``binds``: gives an argument this name, and this shape of the same size."""
    return Buffer(as_shape(shape, name), as_dtype(dtype), name)
