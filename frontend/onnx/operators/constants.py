"""Operators that make a tensor from attributes or from a shape."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ....core.dtypes import F32, I64, is_float, working_type
from ....core.index import Index, ceildiv, maximum, product
from ....dialects.common.arrays import Array
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import positions
from ....dialects.nn.builder import small_constant
from ...graph import measure
from ...measures import UnknownError
from ..operands import elements, extent, fixed, require_rank, scalar
from ..rules import Node, RuleTable
from ..sizes import sizes
from ..tensors import element_type

rule = RuleTable()


@rule("Constant")
def constant(
    *,
    node: Node,
    value: Array | None = None,
    sparse_value: Array | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Tensor:
    numbers = ((value_float, F32), (value_floats, F32), (value_int, I64), (value_ints, I64))
    given = [array for array in (value, sparse_value) if array is not None]
    given += [Array.of(np.array(number, dtype)) for number, dtype in numbers if number is not None]
    require(len(given) == 1, f"it must have one value, got {len(given)}")
    return node.graph.constant(given[0])


@rule("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Array | None = None) -> Tensor:
    fill = np.zeros((), F32) if value is None else value.read()
    require(fill.size == 1, f"value must be one number, got {fill.size}")
    return shape.graph.full(sizes(shape.graph, shape, "the shape"), fill.reshape(()), fill.dtype)


@rule("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return x.graph.extents(x.shape[start:end])


@rule("Size")
def size_of(x: Tensor) -> Tensor:
    return x.graph.extents([product(x.shape)], ())


@rule("Range")
def range_(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    start, limit, delta = scalar(start, "start"), scalar(limit, "limit"), scalar(delta, "delta")
    wide = working_type(start.dtype)
    try:
        length = _range_length(start, limit, delta)
    except UnknownError:
        length = measure(_steps_between(start, limit, delta))
    steps = start.graph.iota(length).astype(wide)
    return (start.astype(wide) + steps * delta.astype(wide)).astype(start.dtype)


def _range_length(start: Tensor, limit: Tensor, delta: Tensor) -> Index:
    if is_float(start.dtype):
        first, step = elements(start, "start")[0], elements(delta, "delta")[0]
        if small_constant(limit) is None and first % 1 == step % 1 == 0 and step > 0:
            # Whole steps can count up to a symbolic dimension.
            return _range_length(*(x.apply("ceil").astype(I64) for x in (start, limit, delta)))
        last = elements(limit, "limit")[0]
        require(step and math.isfinite(last - first + step), "the range must be finite")
        return max(math.ceil((last - first) / step), 0)
    step = fixed(extent(delta, "delta"), "delta")
    require(step, "delta cannot be 0")
    span = extent(limit, "limit") - extent(start, "start")
    return maximum(ceildiv(span if step > 0 else -span, abs(step)), 0)


def _steps_between(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    """-1 if there is no end to them, which fails the call."""
    if is_float(start.dtype):
        wide = working_type(start.dtype)
        steps = ((limit.astype(wide) - start.astype(wide)) / delta.astype(wide)).apply("ceil")
        return start.graph.where(abs(steps) < 2**62, steps.apply("max", 0), -1)
    span, step = limit.astype(I64) - start.astype(I64), abs(delta.astype(I64))
    steps = (start.graph.where(delta < 0, -span, span) + step - 1) / step.apply("max", 1)
    return start.graph.where(step > 0, steps.apply("max", 0), -1)


@rule("EyeLike")
def eye_like(x: Tensor, *, k: int, dtype: int | None = None) -> Tensor:
    require_rank(x, "the input", 2)
    offsets = positions(x.graph, x.shape, 1) - positions(x.graph, x.shape, 0)
    return offsets.apply("eq", k).astype(x.dtype if dtype is None else element_type(dtype))
