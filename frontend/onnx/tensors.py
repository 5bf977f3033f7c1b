"""From ONNX's element types and tensors to Lamina's."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from math import prod
from pathlib import Path

import numpy as np
from onnx import SparseTensorProto, TensorProto, numpy_helper

from ...core.dtypes import ELEMENT_TYPES, DType, bytes_of
from ...core.shapes import format_shape
from ...dialects.common.arrays import Array
from ...errors import InvalidModelError, UnsupportedError
from .external_data import data_file, external_entries
from .sub_byte import SUB_BYTE_TYPES

DETACHED = "lamina.array"
"""The entry of ``external_data`` that holds the key of a tensor's array."""

TYPE_CODES: dict[DType, int] = {x.dtype: getattr(TensorProto, x.onnx) for x in ELEMENT_TYPES}
_DTYPES = {code: dtype for dtype, code in TYPE_CODES.items()}


def type_name(code: int) -> str:
    return TensorProto.DataType.Name(code).lower()


def element_type(code: int) -> DType:
    if code in _DTYPES:
        return _DTYPES[code]
    if code == TensorProto.UNDEFINED or code not in TensorProto.DataType.values():
        raise InvalidModelError(f"{code} is not an element type")
    raise UnsupportedError(f"the element type {type_name(code)} is not supported")


def _as_bytes(tensor: TensorProto) -> TensorProto:
    """ONNX stores each byte of such a tensor as it would a uint8."""
    bits = prod(tensor.dims) * SUB_BYTE_TYPES[tensor.data_type].bits
    copy = deepcopy(tensor)
    copy.data_type = TensorProto.UINT8
    copy.dims[:] = [min(tensor.dims)] if min(tensor.dims, default=0) < 0 else [-(-bits // 8)]
    return copy


class TensorReader:
    """Makes arrays of a model's tensors. External data stays in its file."""

    def __init__(self, model_path: Path | None, arrays: Mapping[str, Array] | None = None) -> None:
        self._model_path, self._arrays = model_path, arrays or {}
        self._files: dict[str, Path] = {}

    def read(self, tensor: TensorProto | SparseTensorProto, *, packed: bool = False) -> Array:
        """With ``packed``, integers of fewer than 8 bits are given as a vector of their bytes."""
        if isinstance(tensor, SparseTensorProto):
            return self._densify(tensor)
        tensor = _as_bytes(tensor) if packed and tensor.data_type in SUB_BYTE_TYPES else tensor
        key = external_entries(tensor).get(DETACHED, "")
        if key and key in self._arrays and tensor.data_type not in SUB_BYTE_TYPES:
            return self._arrays[key]
        try:
            dtype, shape = element_type(tensor.data_type), tuple(tensor.dims)
            if any(extent < 0 for extent in shape):
                raise InvalidModelError(f"extents cannot be negative, got {format_shape(shape)}")
            if tensor.data_location == TensorProto.EXTERNAL:
                return self._external(external_entries(tensor), shape, dtype)
            return Array.of(numpy_helper.to_array(tensor))
        except (InvalidModelError, ValueError) as error:
            raise InvalidModelError(f"tensor '{tensor.name}': {error}") from None

    def _external(self, entries: dict[str, str], shape: tuple[int, ...], dtype: DType) -> Array:
        location = entries.get("location", "")
        if self._model_path is None:
            raise InvalidModelError(
                f"its data is in '{location}': pass the model's path, or load its external data"
            )
        size = bytes_of(shape, dtype)
        offset, length = int(entries.get("offset", 0)), int(entries.get("length", size))
        if offset < 0 or length != size:
            raise InvalidModelError(
                f"{dtype}{format_shape(shape)} takes {size} bytes, got {length} at offset {offset}"
            )
        if location not in self._files:
            self._files[location] = data_file(self._model_path, location)
        return Array.in_file(self._files[location], offset, shape, dtype)

    def _densify(self, sparse: SparseTensorProto) -> Array:
        values, indices = self.read(sparse.values).read(), self.read(sparse.indices).read()
        try:
            dense = np.zeros(tuple(sparse.dims), values.dtype)
            if indices.ndim == 1:
                dense.reshape(-1)[indices] = values
            else:
                dense[tuple(indices.T)] = values
        except (IndexError, ValueError) as error:
            raise InvalidModelError(f"sparse tensor '{sparse.values.name}': {error}") from None
        return Array.of(dense)
