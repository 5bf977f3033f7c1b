"""The element types. Everywhere else, one is known by its NumPy dtype.

Importing ``ml_dtypes`` takes longer than loading a model, so the dtypes that NumPy lacks are made
on first use, and the runtime does without them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .index import Index

DType: TypeAlias = np.dtype[Any]
Extent = TypeVar("Extent", int, Index)

BOOL: DType = np.dtype(np.bool_)
I8: DType = np.dtype(np.int8)
I16: DType = np.dtype(np.int16)
I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)
U8: DType = np.dtype(np.uint8)
U16: DType = np.dtype(np.uint16)
U32: DType = np.dtype(np.uint32)
U64: DType = np.dtype(np.uint64)
F16: DType = np.dtype(np.float16)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)


class FloatFormat(NamedTuple):
    """A sign, an exponent and a mantissa, as in IEEE 754."""

    exponent_bits: int
    mantissa_bits: int
    has_infinity: bool = True
    """Otherwise the top exponent holds numbers too, and only all ones is NaN."""

    @property
    def shift(self) -> int:
        """How far up a float32 has the same bits of the mantissa."""
        return 23 - self.mantissa_bits

    @property
    def rebias(self) -> int:
        """What then makes the exponent a float32's."""
        return 128 - (1 << self.exponent_bits - 1) << 23

    @property
    def overflow(self) -> int:
        """The bits that follow those of the largest number: an infinity, or NaN."""
        spare = 1 << self.mantissa_bits if self.has_infinity else 1
        return (1 << self.exponent_bits + self.mantissa_bits) - spare

    @property
    def smallest_subnormal(self) -> float:
        return 2.0 ** (2 - (1 << self.exponent_bits - 1) - self.mantissa_bits)


class ElementType(NamedTuple):
    name: str
    """In the IR, where it is MLIR's, and in stored files."""
    numpy: str
    """The name that NumPy or ``ml_dtypes`` gives it, which is PyTorch's too."""
    bits: int
    onnx: str
    safetensors: str
    dlpack: int
    """Its ``DLDataTypeCode``."""
    c: str = ""
    """A language that lacks the type holds its bits in an integer."""
    cuda: str = ""
    """HIP's too."""
    hlsl: str = ""
    format: FloatFormat | None = None
    """Of a float that is narrower than float32, which decides how it is converted."""

    @property
    def dtype(self) -> DType:
        if self.numpy not in np.sctypeDict:
            import_module("ml_dtypes")  # Gives NumPy the name.
        return np.dtype(self.numpy)


ELEMENT_TYPES = (
    ElementType("i1", "bool", 8, "BOOL", "BOOL", 6, "bool", "bool", "bool"),
    ElementType("i8", "int8", 8, "INT8", "I8", 0, "int8_t", "signed char"),
    ElementType("i16", "int16", 16, "INT16", "I16", 0, "int16_t", "short"),
    ElementType("i32", "int32", 32, "INT32", "I32", 0, "int32_t", "int", "int"),
    ElementType("i64", "int64", 64, "INT64", "I64", 0, "int64_t", "long long", "int64_t"),
    ElementType("ui8", "uint8", 8, "UINT8", "U8", 1, "uint8_t", "unsigned char"),
    ElementType("ui16", "uint16", 16, "UINT16", "U16", 1, "uint16_t", "unsigned short"),
    ElementType("ui32", "uint32", 32, "UINT32", "U32", 1, "uint32_t", "unsigned", "uint"),
    ElementType(
        "ui64", "uint64", 64, "UINT64", "U64", 1, "uint64_t", "unsigned long long", "uint64_t"
    ),
    ElementType("f16", "float16", 16, "FLOAT16", "F16", 2, format=FloatFormat(5, 10)),
    ElementType("f32", "float32", 32, "FLOAT", "F32", 2, "float", "float", "float"),
    ElementType("f64", "float64", 64, "DOUBLE", "F64", 2, "double", "double", "double"),
    ElementType("bf16", "bfloat16", 16, "BFLOAT16", "BF16", 4, format=FloatFormat(8, 7)),
    ElementType(
        "f8E4M3FN",
        "float8_e4m3fn",
        8,
        "FLOAT8E4M3FN",
        "F8_E4M3",
        10,
        format=FloatFormat(4, 3, has_infinity=False),
    ),
    ElementType("f8E5M2", "float8_e5m2", 8, "FLOAT8E5M2", "F8_E5M2", 12, format=FloatFormat(5, 2)),
)
_BY_NAME = {x.name: x for x in ELEMENT_TYPES}
_BY_NUMPY = {x.numpy: x for x in ELEMENT_TYPES}

if TYPE_CHECKING:
    BF16: DType
    DTYPES: dict[str, DType]
    DTYPE_NAMES: dict[DType, str]


def __getattr__(name: str) -> Any:
    if name not in ("BF16", "DTYPES", "DTYPE_NAMES"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    dtypes = {x.name: x.dtype for x in ELEMENT_TYPES}
    names = {dtype: key for key, dtype in dtypes.items()}
    globals().update(BF16=dtypes["bf16"], DTYPES=dtypes, DTYPE_NAMES=names)
    return globals()[name]


@cache
def type_info(dtype: DType) -> ElementType:
    """Its row of the table."""
    return _BY_NUMPY[dtype.name]


def dtype_named(name: str) -> DType:
    """From its name in the IR."""
    return _BY_NAME[name].dtype


def dtype_name(dtype: DType) -> str:
    """Its name in the IR."""
    return type_info(dtype).name


def bytes_of(shape: Sequence[Extent], dtype: DType) -> Extent:
    """The size of a row-major tensor."""
    count: Any = math.prod(shape)
    return (count * _bits(dtype) + 7) // 8


@cache
def _bits(dtype: DType) -> int:
    """A caller's array may be of any type."""
    return type_info(dtype).bits if dtype.name in _BY_NUMPY else 8 * dtype.itemsize


@cache
def is_narrow_float(dtype: DType) -> bool:
    """Whether it is a float that is only stored, and rounded to."""
    return dtype.name in _BY_NUMPY and type_info(dtype).format is not None


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_narrow_float(dtype)


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def is_float8(dtype: DType) -> bool:
    """Those have no arithmetic. They are moved, cast and tested for equality."""
    return is_narrow_float(dtype) and type_info(dtype).bits == 8


def working_type(dtype: DType) -> DType:
    """The type that arithmetic runs in."""
    return F32 if is_narrow_float(dtype) else dtype


def storage_type(dtype: DType) -> DType:
    """The type that generated code loads and stores."""
    if is_narrow_float(dtype):
        return np.dtype(f"uint{type_info(dtype).bits}")
    return I8 if dtype == BOOL else dtype


def portable_type(dtype: DType) -> DType:
    """The type itself, or its bits if it is from ``ml_dtypes``, which NumPy cannot hand on."""
    return storage_type(dtype) if dtype.isbuiltin == 2 else dtype


def native(dtype: DType) -> DType:
    """The same type in this machine's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")
