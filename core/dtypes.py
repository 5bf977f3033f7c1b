"""The element types, as NumPy dtypes.

Importing ``ml_dtypes`` takes longer than loading a model, so the names that need bfloat16 are made
on first use, and the runtime does without them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np

from .index import Index

DType: TypeAlias = np.dtype[Any]
Extent = TypeVar("Extent", int, Index)

BOOL: DType = np.dtype(np.bool_)
I8: DType = np.dtype(np.int8)
I16: DType = np.dtype(np.int16)
I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)
U16: DType = np.dtype(np.uint16)
U32: DType = np.dtype(np.uint32)
U64: DType = np.dtype(np.uint64)
F16: DType = np.dtype(np.float16)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)

_NUMPY_TYPES: dict[str, DType] = {
    "i1": BOOL,
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    "f16": F16,
    "f32": F32,
    "f64": F64,
}
_NUMPY_NAMES = {dtype: name for name, dtype in _NUMPY_TYPES.items()}

if TYPE_CHECKING:
    BF16: DType
    DTYPES: dict[str, DType]
    DTYPE_NAMES: dict[DType, str]


def __getattr__(name: str) -> Any:
    if name not in ("BF16", "DTYPES", "DTYPE_NAMES"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    dtypes = _NUMPY_TYPES | {"bf16": dtype_named("bf16")}
    names = {dtype: key for key, dtype in dtypes.items()}
    globals().update(BF16=dtypes["bf16"], DTYPES=dtypes, DTYPE_NAMES=names)
    return globals()[name]


def dtype_named(name: str) -> DType:
    """From its name in the IR."""
    return np.dtype(import_module("ml_dtypes").bfloat16) if name == "bf16" else _NUMPY_TYPES[name]


def dtype_name(dtype: DType) -> str | None:
    """Its name in the IR, if it is an element type."""
    return "bf16" if _is_bf16(dtype) else _NUMPY_NAMES.get(dtype)


def _is_bf16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or _is_bf16(dtype)


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def working_type(dtype: DType) -> DType:
    """The type that arithmetic runs in: 16-bit floats are only stored, and rounded to."""
    return F32 if dtype == F16 or _is_bf16(dtype) else dtype


def bytes_of(shape: Sequence[Extent], dtype: DType) -> Extent:
    """The size of a row-major tensor."""
    count: Any = math.prod(shape)
    return count * dtype.itemsize


def native(dtype: DType) -> DType:
    """The same type in this machine's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")
