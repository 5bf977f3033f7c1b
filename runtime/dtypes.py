"""The element types, as NumPy dtypes."""

from __future__ import annotations

from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
I8: DType = np.dtype(np.int8)
I16: DType = np.dtype(np.int16)
I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)
U16: DType = np.dtype(np.uint16)
U32: DType = np.dtype(np.uint32)
U64: DType = np.dtype(np.uint64)
F16: DType = np.dtype(np.float16)
BF16: DType = np.dtype(ml_dtypes.bfloat16)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)

DTYPES: dict[str, DType] = {
    "i1": BOOL,
    **{f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"ui{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    "f16": F16,
    "bf16": BF16,
    "f32": F32,
    "f64": F64,
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == BF16


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def working_type(dtype: DType) -> DType:
    """The type that arithmetic runs in: 16-bit floats are only stored, and rounded to."""
    return F32 if dtype in (F16, BF16) else dtype


def native(dtype: DType) -> DType:
    """The same type in this machine's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")
