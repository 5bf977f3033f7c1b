"""How the interpreter holds upstream's values.

A tensor, a vector or a memref is an array, and only a memref's is ever written. A rule takes a
scalar as an array of rank 0. Translated code holds an integer as an ``int``, and a float as a NumPy
scalar, whose arithmetic rounds as its type does.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import builtin
from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ....core.dtypes import BOOL, DType, is_float
from ....errors import InputError, UnsupportedError
from ...common import types


def is_scalar(value: SSAValue) -> bool:
    return not hasattr(value.type, "element_type")


def element_dtype(type: Attribute) -> DType:
    try:
        return types.element_dtype(type)
    except VerifyException as error:
        raise UnsupportedError(str(error)) from None


def static_shape(value: SSAValue) -> tuple[int, ...]:
    """With ``DYNAMIC_INDEX`` for each ``?``."""
    type: Any = value.type
    return () if is_scalar(value) else type.get_shape()


def result_shape(op: Operation, sizes: Sequence[Any] = ()) -> tuple[int, ...]:
    """``sizes`` are those of its ``?`` axes."""
    given = iter(sizes)
    shape = tuple(
        int(next(given)) if n == DYNAMIC_INDEX else n for n in static_shape(op.results[0])
    )
    if min(shape, default=0) < 0:
        raise InputError(f"a size must not be negative, got {list(shape)}")
    return shape


def integers(attribute: Any) -> list[int]:
    """Of a dense array, dense elements or an array of attributes."""
    if isinstance(attribute, builtin.ArrayAttr):
        entries: Any = attribute.data
        return [x.value.data for x in entries]
    return list(attribute.get_values())


def filled(op: Operation, name: str, dynamic: Iterator[Any]) -> list[Any]:
    """The static list of that name, with the next of ``dynamic`` in each open place."""
    return [next(dynamic) if x == DYNAMIC_INDEX else x for x in integers(op.properties[name])]


def constant_array(data: Any) -> np.ndarray:
    dtype = element_dtype(data.type)
    if isinstance(data, builtin.IntegerAttr):
        return np.array(data.value.data % 2**64, np.uint64).astype(dtype)
    if isinstance(data, builtin.FloatAttr):
        return np.array(data.value.data).astype(dtype)
    if not isinstance(data, builtin.DenseIntOrFPElementsAttr):
        raise UnsupportedError(f"a constant of {data.name} is not supported")
    array = np.frombuffer(data.data.data, np.uint8 if dtype == BOOL else dtype)
    return array.astype(dtype, copy=False).reshape(data.type.get_shape())


def unboxed(array: np.ndarray) -> Any:
    return array[()] if is_float(array.dtype) else array.item()


def require_indices(indices: Sequence[Any], shape: Sequence[int]) -> None:
    for index, extent in zip(indices, shape, strict=True):
        if not 0 <= index < extent:
            raise InputError(f"index {index} is out of range for an axis of {extent}")


def require_same_shapes(*shapes: tuple[int, ...]) -> None:
    if len(set(shapes)) > 1:
        listed = " and ".join(str(list(shape)) for shape in dict.fromkeys(shapes))
        raise InputError(f"the shapes must be equal, got {listed}")
