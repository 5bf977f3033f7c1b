"""Operators on integers or float8 that stand for real numbers by a scale and a zero point."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....core.dtypes import F32, I32, U8, DType, is_float8, is_integer
from ....core.index import ceildiv, product
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import along, repeat
from ....dialects.nn.helpers.functions import clamp, where
from ..operands import axis_of
from ..rules import RuleTable
from ..tensors import element_type
from .arithmetic import converted
from .convolution import conv

rule = RuleTable()


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point, which is per tensor, per axis or per block, for each element."""
    if product(parameter.shape) == 1:
        return parameter.reshape(())
    axis = axis_of(axis, x.rank)
    if not block_size:
        return along(parameter, axis, x.shape)
    require(block_size > 0, f"block_size cannot be negative, got {block_size}")
    blocks = (*x.shape[:axis], ceildiv(x.shape[axis], block_size), *x.shape[axis + 1 :])
    return repeat(parameter.assume_shape(blocks), axis, block_size).narrow(axis, 0, x.shape[axis])


def _saturated(x: Tensor, zero_point: Tensor | None, dtype: DType, saturate: int = 1) -> Tensor:
    if is_float8(dtype):
        return converted(
            x if zero_point is None else x + zero_point.astype(x.dtype), dtype, saturate
        )
    require(is_integer(dtype), f"it cannot quantise to {dtype}")
    levels = x.astype(F32).apply("round")
    levels = levels if zero_point is None else levels + zero_point.astype(F32)
    return clamp(levels, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def _centred(x: Tensor, zero_point: Tensor | None) -> Tensor:
    wide = x.astype(dtype := F32 if is_float8(x.dtype) else I32)
    return wide if zero_point is None else wide - zero_point.astype(dtype).broadcast_to(x.shape)


@rule("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    exact = element_type(precision) if precision else F32
    dtype = zero_point.dtype if zero_point else element_type(output_dtype) if output_dtype else U8
    levels = x.astype(exact) / _spread(scale.astype(exact), x, axis, block_size)
    zeros = zero_point and _spread(zero_point, x, axis, block_size)
    return _saturated(levels, zeros, dtype, saturate)


@rule("DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero_point: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    levels = _centred(x, zero_point and _spread(zero_point, x, axis, block_size))
    y = levels.astype(F32) * _spread(scale.astype(F32), x, axis, block_size)
    return y.astype(element_type(output_dtype) if output_dtype else scale.dtype)


@rule("DynamicQuantizeLinear")
def dynamic_quantize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = (x.reduce(kind, range(x.rank)).apply(kind, 0) for kind in ("min", "max"))
    scale = where(high > low, (high - low) / 255, 1)
    zero_point = _saturated(-low / scale, None, U8)
    return _saturated(x / scale, zero_point, U8), scale, zero_point


def _per_row(parameter: Tensor) -> Tensor:
    is_vector = parameter.rank == 1 and parameter.shape != (1,)
    return parameter.reshape((*parameter.shape, 1)) if is_vector else parameter


@rule("MatMulInteger")
def matmul_integer(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    lhs, rhs = _centred(a, a_zero and _per_row(a_zero)), _centred(b, b_zero)
    return lhs @ rhs if lhs.dtype == rhs.dtype else lhs.astype(F32) @ rhs.astype(F32)


@rule("QLinearMatMul")
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
) -> Tensor:
    factor = _per_row(a_scale).astype(F32) * b_scale.astype(F32) / _per_row(y_scale).astype(F32)
    totals = matmul_integer(a, b, a_zero, b_zero).astype(F32)
    return _saturated(totals * factor, _per_row(y_zero), y_zero.dtype)


@rule("ConvInteger")
def conv_integer(
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    taps = _centred(weight, weight_zero and _spread(weight_zero, weight, 0))
    return conv(_centred(x, x_zero), taps, **attributes)


@rule("QLinearConv")
def quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    weight_zero: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    totals = conv_integer(x, weight, x_zero, weight_zero, **attributes)
    totals = totals if bias is None else totals + along(bias, 1, totals.shape)
    factor = _spread(x_scale * weight_scale / y_scale, totals, 1)
    return _saturated(totals.astype(F32) * factor, y_zero, y_zero.dtype)
