"""Between xDSL's types and Python's shapes and dtypes.

A tensor with symbolic dimensions names them in its encoding:
``tensor<?x768xf32, #nn.indices<[batch * length]>>``.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache

from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, ContainerType, IndexType, NoneAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from ...core.dtypes import DTYPE_NAMES, ELEMENT_TYPES, I64, DType
from ...core.index import Index
from ...core.limits import MAX_ELEMENTS, MAX_RANK
from ...core.shapes import Shape, format_shape
from .syntax import IndicesAttr

SCALAR_TYPES: Mapping[DType, Attribute] = {
    x.dtype: Parser(Context(), x.name).parse_type() for x in ELEMENT_TYPES
}
_DTYPES: Mapping[Attribute, DType] = {scalar: dtype for dtype, scalar in SCALAR_TYPES.items()}


def tensor_type(shape: Sequence[Index], dtype: DType) -> TensorType:
    return _tensor_type(tuple(shape), dtype)


@lru_cache(4096)
def _tensor_type(shape: Shape, dtype: DType) -> TensorType:
    symbolic = tuple(extent for extent in shape if not isinstance(extent, int))
    dimensions = [extent if isinstance(extent, int) else DYNAMIC_INDEX for extent in shape]
    encoding = IndicesAttr(symbolic) if symbolic else NoneAttr()
    return TensorType(SCALAR_TYPES[dtype], dimensions, encoding)


def decode_type(type: Attribute) -> tuple[Shape, DType]:
    """The shape and dtype of a tensor or a scalar."""
    # Kept on the attribute, since hashing a type costs as much as decoding it.
    if (decoded := getattr(type, "_decoded", None)) is None:
        object.__setattr__(type, "_decoded", decoded := _decode(type))
    return decoded


def _decode(type: Attribute) -> tuple[Shape, DType]:
    element = type.element_type if isinstance(type, TensorType) else type
    if element not in _DTYPES:
        raise VerifyException(f"{type} is not a tensor or a scalar of a supported element type")
    if not isinstance(type, TensorType):
        return (), _DTYPES[element]
    symbolic = list(type.encoding.data) if isinstance(type.encoding, IndicesAttr) else []
    dimensions = type.get_shape()
    if len(dimensions) > MAX_RANK:
        raise VerifyException(f"a tensor may have up to {MAX_RANK} axes, got {len(dimensions)}")
    if math.prod(max(extent, 1) for extent in dimensions) > MAX_ELEMENTS:
        raise VerifyException(f"a tensor may have up to {MAX_ELEMENTS:,} elements, got {type}")
    if dimensions.count(DYNAMIC_INDEX) != len(symbolic):
        raise VerifyException(
            f"{type} must name each symbolic dimension, as in tensor<?x4xf32, #nn.indices<[batch]>>"
        )
    shape = tuple(symbolic.pop(0) if d == DYNAMIC_INDEX else d for d in dimensions)
    return shape, _DTYPES[element]


def element_dtype(type: Attribute) -> DType:
    """Of a scalar or of any shaped type, in upstream's dialects. An ``index`` has 64 bits."""
    element = type.get_element_type() if isinstance(type, ContainerType) else type
    if not isinstance(element, IndexType) and element not in _DTYPES:
        raise VerifyException(f"the type {type} is not supported")
    return _DTYPES.get(element, I64)


def is_tensor(value: SSAValue) -> bool:
    return isinstance(value.type, TensorType)


def shape_of(value: SSAValue) -> Shape:
    return decode_type(value.type)[0]


def dtype_of(value: SSAValue) -> DType:
    return decode_type(value.type)[1]


def describe_type(shape: Sequence[Index], dtype: DType) -> str:
    return f"{DTYPE_NAMES[dtype]}{format_shape(shape)}"


def describe(value: SSAValue) -> str:
    return describe_type(*decode_type(value.type))
