"""Operators on integers or float8 that stand for real numbers by a scale and a zero point."""

from __future__ import annotations

from typing import Any

from onnx import TensorProto

from ....core.dtypes import F32, U8, DType, is_float8
from ....core.index import ceildiv, product
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor, quantization
from ....dialects.nn.axes import along, repeat
from ....dialects.nn.helpers.functions import where
from ..operands import axis_of
from ..rules import RuleTable
from ..sub_byte import SUB_BYTE_TYPES, SubByteTensor, bits_of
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


def _levels(
    x: Tensor, scale: Tensor, zero: Tensor | None, dtype: DType, bits: int | None = None
) -> Tensor:
    return quantization.quantize(x, scale, zero or x.graph.full((), 0, dtype), bits)


def _centred(x: Tensor, zero: Tensor | None) -> Tensor:
    return quantization.dequantize(x, 1.0 if is_float8(x.dtype) else 1, zero)


def _requantized(x: Tensor, zero: Tensor) -> Tensor:
    if is_float8(zero.dtype):
        return converted(x + zero.astype(F32), zero.dtype, 1)
    return quantization.quantize(x, 1.0, zero)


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
    if zero_point:
        dtype, bits = zero_point.dtype, bits_of(zero_point)
    else:
        code = output_dtype or TensorProto.UINT8
        dtype, bits = SUB_BYTE_TYPES.get(code) or (element_type(code), None)
    x, step = x.astype(exact), _spread(scale.astype(exact), x, axis, block_size)
    zero = zero_point and _spread(zero_point, x, axis, block_size)
    if is_float8(dtype):
        return converted(x / step + zero.astype(exact) if zero else x / step, dtype, saturate)
    levels = _levels(x, step, zero, dtype, bits)
    return SubByteTensor(x.graph, levels.value, bits) if bits else levels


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
    zero = zero_point and _spread(zero_point, x, axis, block_size)
    step = _spread(scale.astype(F32), x, axis, block_size)
    y = quantization.dequantize(x, step, zero, bits_of(x))
    return y.astype(element_type(output_dtype) if output_dtype else scale.dtype)


@rule("DynamicQuantizeLinear")
def dynamic_quantize(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = (x.reduce(kind, range(x.rank)).apply(kind, 0) for kind in ("min", "max"))
    scale = where(high > low, (high - low) / 255, 1)
    zero_point = _levels(-low, scale, None, U8)
    return _levels(x, scale, zero_point, U8), scale, zero_point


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
    return _requantized(totals * factor, _per_row(y_zero))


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
    return _requantized(totals.astype(F32) * factor, y_zero)
