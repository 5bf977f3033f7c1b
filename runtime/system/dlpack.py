"""DLPack capsules, for what NumPy does not take: GPU memory, and ``ml_dtypes``."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, Structure, c_int32, c_int64, c_uint8, c_uint16, c_uint64
from typing import Any, NamedTuple

import numpy as np

from ...core.dtypes import ELEMENT_TYPES, DType, portable_type, type_info
from .memory import array_at

CPU, CUDA, ROCM, CUDA_MANAGED = 1, 2, 10, 13
LEGACY_DEFAULT_STREAM = 1

_VERSION = (1, 0)
_TYPES = {(x.dlpack, x.bits): x for x in ELEMENT_TYPES}
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}
_FLAGS_OFFSET = 24

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("type_code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Description(NamedTuple):
    ordinal: int
    address: int
    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...] | None
    """In elements. Nothing means row-major."""


def _tensor_in(capsule: Any) -> _Tensor:
    if (name := _capsule_name(capsule)) not in _TENSOR_OFFSETS:
        raise BufferError("it is not an unused DLPack capsule")
    return _Tensor.from_address(_capsule_pointer(capsule, name) + _TENSOR_OFFSETS[name])


def capsule_of(value: Any, stream: int) -> Any:
    try:
        return value.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:  # How the protocol tells a producer from before its version 1.
        return value.__dlpack__(stream=stream)


def is_read_only(capsule: Any) -> bool:
    if (name := _capsule_name(capsule)) != b"dltensor_versioned":
        return False
    return bool(c_uint64.from_address(_capsule_pointer(capsule, name) + _FLAGS_OFFSET).value & 1)


def host_array(value: Any) -> np.ndarray:
    """``np.from_dlpack``, with the types that NumPy lacks."""
    array = np.from_dlpack(bits := _AsBits(value))
    return array if bits.dtype is None else array.view(bits.dtype)


class _AsBits:
    """Passes such a type off as an unsigned integer."""

    def __init__(self, value: Any) -> None:
        self._value = value
        self.dtype: DType | None = None

    def __dlpack__(self, **request: Any) -> Any:
        tensor = _tensor_in(capsule := self._value.__dlpack__(**request))
        if (found := _TYPES.get((tensor.type_code, tensor.bits))) and found.format:
            self.dtype = found.dtype
            tensor.type_code = type_info(portable_type(self.dtype)).dlpack
        return capsule


def describe(capsule: Any) -> Description:
    """Leaves the capsule unused, so its memory lives exactly as long as the capsule does."""
    tensor = _tensor_in(capsule)
    if (tensor.type_code, tensor.bits) not in _TYPES or tensor.lanes != 1:
        raise BufferError(f"DLPack's type {tensor.type_code} of {tensor.bits} bits is unsupported")
    dtype = _TYPES[tensor.type_code, tensor.bits].dtype
    shape = tuple(tensor.shape[n] for n in range(tensor.rank))
    strides = tuple(tensor.strides[n] for n in range(tensor.rank)) if tensor.strides else None
    return Description(tensor.device_id, tensor.data + tensor.byte_offset, shape, dtype, strides)


def make_capsule(
    array: Description, device_type: int, owner: object, max_version: tuple[int, int] | None
) -> Any:
    """NumPy makes it, never reading the address: a deleter in Python could not run at exit."""
    dtype = portable_type(array.dtype)
    capsule = array_at(array.address, array.shape, dtype, owner).__dlpack__(max_version=max_version)
    tensor = _tensor_in(capsule)
    tensor.device_type, tensor.device_id, tensor.data = device_type, array.ordinal, array.address
    if dtype != array.dtype:
        tensor.type_code = type_info(array.dtype).dlpack
    return capsule
