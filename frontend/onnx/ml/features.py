"""Operators that scale, select and encode features, which lie along the last axis."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ....core.dtypes import F32, F64, I64, is_float
from ....core.index import minimum, product
from ....dialects.common.arrays import Array
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import along, flatten, insert_axis, pad_axis
from ....dialects.nn.helpers.functions import is_nan, where
from ..operands import require_choice, require_rank
from ..rules import RuleTable

rule = RuleTable(domain="ai.onnx.ml")


def _per_feature(numbers: Sequence[float], x: Tensor, what: str) -> Tensor:
    """One number serves every feature."""
    require_rank(x, "the input", 1, or_more=True)
    vector = x.graph.constant(np.array(numbers, x.dtype))
    if len(numbers) == 1:
        return vector
    fits = x.graph.unify(x.shape[-1], len(numbers)) is not None
    require(fits, f"{what} must have 1 or {x.shape[-1]} entries, got {len(numbers)}")
    return along(vector, x.rank - 1, (*x.shape[:-1], len(numbers)))


@rule("Scaler")
def scaler(x: Tensor, *, offset: Sequence[float] = (0,), scale: Sequence[float] = (1,)) -> Tensor:
    x = x if x.dtype == F64 else x.astype(F32)
    return ((x - _per_feature(offset, x, "offset")) * _per_feature(scale, x, "scale")).astype(F32)


@rule("Normalizer")
def normalizer(x: Tensor, *, norm: str) -> Tensor:
    require_choice("norm", norm, ("MAX", "L1", "L2"))
    require_rank(x, "the input", 1, or_more=True)
    x, last = x.astype(F32), [x.rank - 1]
    if norm == "MAX":
        size = x.reduce("max", last, keepdims=True)
    elif norm == "L1":
        size = abs(x).reduce("add", last, keepdims=True)
    else:
        size = (x * x).reduce("add", last, keepdims=True)
    size = where(size.apply("eq", 0), 1, size)
    return x / (size.apply("sqrt") if norm == "L2" else size)


@rule("Binarizer")
def binarizer(x: Tensor, *, threshold: float) -> Tensor:
    return ((x if is_float(x.dtype) else x.astype(F64)) > threshold).astype(x.dtype)


@rule("Imputer")
def imputer(
    x: Tensor,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float,
    replaced_value_int64: int,
) -> Tensor:
    if is_float(x.dtype):
        old, new, what = replaced_value_float, imputed_value_floats, "imputed_value_floats"
    else:
        old, new, what = replaced_value_int64, imputed_value_int64s, "imputed_value_int64s"
    is_missing = is_nan(x) if np.isnan(old) else x.apply("eq", old)
    return where(is_missing, _per_feature(new, x, what), x)


@rule("ArrayFeatureExtractor")
def extract_features(x: Tensor, indices: Tensor) -> Tensor:
    require_rank(x, "the input", 1, or_more=True)
    rows = insert_axis(x, 0) if x.rank == 1 else x
    return rows.gather(rows.rank - 1, flatten(indices))


def as_rows(x: Tensor) -> Tensor:
    """``[examples, features]`` in float32. A vector is one example."""
    require_rank(x, "the input", 1, or_more=True)
    x = insert_axis(x, 0) if x.rank == 1 else x
    return x.reshape((x.shape[0], product(x.shape[1:]))).astype(F32)


@rule("FeatureVectorizer")
def join_features(*inputs: Tensor, inputdimensions: Sequence[int]) -> Tensor:
    """Each input is cut to its number of features, or padded with zeros."""
    count = len(inputs)
    require(len(inputdimensions) == count, f"inputdimensions needs {count} entries")
    require(min(inputdimensions) >= 0, "inputdimensions cannot be negative")
    parts = []
    for x, width in zip(map(as_rows, inputs), inputdimensions, strict=True):
        kept = minimum(x.shape[1], width)
        parts.append(pad_axis(x.narrow(1, 0, kept), 1, 0, width - kept))
    return inputs[0].graph.concat(parts, 1)


def _look_up(x: Tensor, keys: np.ndarray) -> Tensor:
    """The position of each element's first key, or else the number of keys. NaN finds NaN."""
    graph, missing = x.graph, len(keys)
    ordered, positions = np.unique(keys, return_index=True)
    table, last = graph.constant(ordered), len(ordered) - 1
    place = graph.full(x.shape, 0, I64)
    for bit in reversed(range(last.bit_length())):  # A binary search.
        further = (place + (1 << bit)).apply("min", last)
        place = where(table.gather(0, further) <= x, further, place)
    is_key = table.gather(0, place).apply("eq", x)
    found = where(is_key, graph.constant(positions.astype(I64)).gather(0, place), missing)
    return where(is_nan(x), int(positions[-1]), found) if np.isnan(ordered[-1]) else found


@rule("OneHotEncoder")
def one_hot_encoder(x: Tensor, *, cats_int64s: Sequence[int], zeros: int) -> Tensor:
    """Without ``zeros``, an unknown category is an index out of range, which fails the call."""
    require(cats_int64s, "it has no categories")
    places = x.graph.iota(len(cats_int64s))
    found = _look_up(x.astype(I64), np.array(cats_int64s, I64))
    found = found if zeros else places.gather(0, found)
    return insert_axis(found, x.rank).apply("eq", places).astype(F32)


def _one_of(
    what: str, tensor: Array | None, floats: Sequence[float], ints: Sequence[int]
) -> np.ndarray:
    given = [np.array(floats, F32), np.array(ints, I64), *([tensor.read()] if tensor else [])]
    given = [array.reshape(-1) for array in given if array.size]
    require(len(given) == 1, f"it needs one list of {what}, got {len(given)}")
    return given[0]


@rule("LabelEncoder", since=2, ignores=("default_string",))
def label_encoder(
    x: Tensor,
    *,
    keys_tensor: Array | None = None,
    keys_floats: Sequence[float] = (),
    keys_int64s: Sequence[int] = (),
    values_tensor: Array | None = None,
    values_floats: Sequence[float] = (),
    values_int64s: Sequence[int] = (),
    default_tensor: Array | None = None,
    default_float: float,
    default_int64: int,
) -> Tensor:
    keys = _one_of("keys", keys_tensor, keys_floats, keys_int64s)
    values = _one_of("values", values_tensor, values_floats, values_int64s)
    require(len(keys) == len(values), f"it has {len(keys)} keys and {len(values)} values")
    require(keys.dtype == x.dtype, f"the keys are {keys.dtype}, but the input is {x.dtype}")
    default = np.array(default_float if is_float(values.dtype) else default_int64)
    default = default if default_tensor is None else default_tensor.read()
    require(default.size == 1, f"default_tensor must be one number, got {default.size}")
    table = np.append(values, default.astype(values.dtype))
    return x.graph.constant(table).gather(0, _look_up(x, keys))
