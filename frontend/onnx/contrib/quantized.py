"""Quantised operators. Most dequantise, apply a standard operator, and quantise again."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ....core.dtypes import F32, U8
from ....core.index import Index, ceildiv, product
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor, quantization
from ....dialects.nn.helpers import transcendental, windows
from ....dialects.nn.helpers.functions import biased
from ....errors import UnsupportedError
from ..operands import axis_of, require_choice, require_rank
from ..operators import activations, pooling, shapes
from ..operators.quantization import dequantize, dynamic_quantize, matmul_integer, quantize
from ..operators.recurrent import lstm
from ..rules import Node, RuleTable
from ..sub_byte import SubByteTensor, bits_of

_INT8_ACTIVATIONS = 4
"""The ``accuracy_level`` that allows them."""

rule = RuleTable(domain="com.microsoft", checks_types=True)
rule("QuantizeLinear")(quantize)
rule("DequantizeLinear")(dequantize)


def _through_reals(function: Callable[..., Tensor], *operands: Any) -> Tensor:
    """Each input comes with its scale and zero point, and then come those of the result."""
    *inputs, (scale, *rest) = (operands[n : n + 3] for n in range(0, len(operands), 3))
    is_whole = scale and all(x and x_scale for x, x_scale, _ in inputs)
    require(bool(is_whole), "each input and the result must have a scale")
    result = function(*(dequantize(*triple) for triple in inputs))
    zero = rest[0] if any(rest) else result.graph.full((), 0, operands[0].dtype)
    return quantize(result, scale, zero)


def _unary(function: Callable[..., Tensor], *operands: Tensor | None) -> Tensor:
    require(len(operands) in (4, 5), f"it must have 4 or 5 inputs, got {len(operands)}")
    return _through_reals(function, *operands)


def _binary(function: str, *operands: Tensor | None) -> Tensor:
    require(len(operands) in (7, 8), f"it must have 7 or 8 inputs, got {len(operands)}")
    return _through_reals(lambda a, b: a.apply(function, b), *operands)


rule("QLinearAdd")(partial(_binary, "add"))
rule("QLinearMul")(partial(_binary, "mul"))
rule("QLinearSigmoid")(partial(_unary, transcendental.sigmoid))


@rule("QLinearLeakyRelu")
def leaky_relu(*operands: Tensor | None, alpha: float = 0.01) -> Tensor:
    return _unary(partial(activations.leaky_relu, alpha=alpha), *operands)


@rule("QLinearSoftmax")
def softmax(*operands: Tensor | None, opset: int, axis: int = -1, node: Node) -> Tensor:
    function = partial(activations.softmax, axis=axis, node=replace(node, opset=opset))
    return _unary(function, *operands)


def _pooled(pool: Callable[[Tensor], Tensor], channels_last: int, x: Tensor) -> Tensor:
    require_rank(x, "the input", 3, or_more=True)
    return windows.channels_last(pool(windows.channels_first(x))) if channels_last else pool(x)


@rule("QLinearGlobalAveragePool")
def global_average_pool(*operands: Tensor | None, channels_last: int = 0) -> Tensor:
    return _unary(partial(_pooled, pooling.global_average_pool, channels_last), *operands)


@rule("QLinearAveragePool")
def average_pool(
    *operands: Tensor | None, kernel_shape: list[int], channels_last: int = 0, **window: Any
) -> Tensor:
    pool = partial(pooling.average_pool, kernel_shape=kernel_shape, **window)
    return _unary(partial(_pooled, pool, channels_last), *operands)


@rule("QLinearConcat")
def concat(scale: Tensor, zero: Tensor, *parts: Tensor, axis: int) -> Tensor:
    require(len(parts) > 0 and len(parts) % 3 == 0, "each input needs a scale and a zero point")
    return _through_reals(partial(shapes.concat, axis=axis), *parts, scale, zero)


@rule("QGemm")
def gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    y_scale: Tensor | None = None,
    y_zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    require_rank(a, "A", 2)
    require_rank(b, "B", 2)
    a, b = (x.transpose([1, 0]) if swaps else x for x, swaps in ((a, transA), (b, transB)))
    y = biased(matmul_integer(a, b, a_zero, b_zero), c).astype(F32) * (a_scale * b_scale * alpha)
    return y if y_scale is None else quantize(y, y_scale, y_zero)


@rule("MatMulIntegerToFloat")
def matmul_to_float(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    factor = a_scale.astype(F32) * b_scale.astype(F32)
    y = matmul_integer(a, b, a_zero, b_zero).astype(F32) * factor
    return biased(y, bias).astype(a_scale.dtype)


@rule("DynamicQuantizeMatMul")
def dynamic_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    levels, a_scale, a_zero = dynamic_quantize(a)
    return matmul_to_float(levels, b, a_scale, b_scale, a_zero, b_zero, bias)


@rule("DynamicQuantizeLSTM")
def dynamic_lstm(
    x: Tensor,
    weight: Tensor,
    recurrence: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    peepholes: Tensor | None,
    weight_scale: Tensor,
    weight_zero: Tensor,
    recurrence_scale: Tensor,
    recurrence_zero: Tensor,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    def real(levels: Tensor, *parameters: Tensor) -> Tensor:
        """They are stored transposed, with a scale for each direction or for each column."""
        require_rank(levels, "a weight", 3)
        scale, zero = (p.reshape((p.shape[0], 1, product(p.shape[1:]))) for p in parameters)
        return ((levels.astype(F32) - zero.astype(F32)) * scale).transpose([0, 2, 1])

    weights = (
        real(weight, weight_scale, weight_zero),
        real(recurrence, recurrence_scale, recurrence_zero),
    )
    return lstm(
        *(x, *weights, bias, lengths, initial_h, initial_c, peepholes),
        before_contraction=lambda operand: dequantize(*dynamic_quantize(operand)),
        **{"direction": "forward", "input_forget": 0, **attributes},
    )


@rule("MatMulNBits")
def matmul_n_bits(
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Tensor:
    """``b`` holds N rows of K small integers, with a scale and a zero point for each block."""
    require_choice("bits", bits, (2, 4, 8))
    require(block_size > 0, f"block_size must be positive, got {block_size}")
    if groups is not None:
        raise UnsupportedError("its input g_idx is not supported")
    blocks = ceildiv(K, block_size)
    levels = _unpacked_rows(b, N, blocks * block_size, bits).reshape((N, blocks, block_size))
    scales = scales.astype(F32).reshape((N, blocks, 1))
    zero, offset = a.graph.full((), 2 ** (bits - 1) if zeros is None else 0, U8), None
    if zeros is not None and zeros.dtype == U8:
        zero = _unpacked_rows(zeros, N, blocks, bits).reshape(scales.shape)
    elif zeros is not None:
        offset = -zeros.astype(F32).reshape(scales.shape) * scales
    rounding = 8 if accuracy_level == _INT8_ACTIVATIONS else None
    weight = quantization.dequantize(levels, scales, zero, bits, rounding)
    weight = (weight if offset is None else weight + offset).reshape((N, -1)).narrow(1, 0, K)
    return biased(a.astype(F32) @ weight.transpose([1, 0]), bias).astype(a.dtype)


def _unpacked_rows(packed: Tensor, rows: Index, count: Index, bits: int) -> Tensor:
    packed = packed.reshape((rows, product(packed.shape) // rows))
    return (packed if bits == 8 else quantization.unpacked(packed, bits, U8)).narrow(1, 0, count)


@rule("GatherBlockQuantized")
def gather_block_quantized(
    data: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    gather_axis: int = 0,
    quantize_axis: int = 1,
    block_size: int = 128,
    bits: int = 4,
) -> Tensor:
    """``data`` holds int4 or uint4, or else bytes of unsigned levels along its last axis."""
    require(block_size > 0, f"block_size must be positive, got {block_size}")
    if bits_of(data) is None:
        require_choice("bits", bits, (2, 4, 8))
        require(data.dtype == U8, f"the data must be int4, uint4 or uint8, got {data.dtype}")
        is_last = axis_of(quantize_axis, data.rank) == data.rank - 1
        require(is_last, "bytes must be quantised along their last axis")
        *outer, count = data.shape
        rows, count = product(outer), count * (8 // bits)
        data = _unpacked_rows(data, rows, count, bits).reshape((*outer, count))
        data = SubByteTensor(data.graph, data.value, bits)
        if zeros is None:
            zeros = data.graph.full((), 2 ** (bits - 1), U8)
        else:
            zeros = _unpacked_rows(zeros, rows, scales.shape[-1], bits).reshape(scales.shape)
    table = dequantize(data, scales.astype(F32), zeros, axis=quantize_axis, block_size=block_size)
    return table.gather(axis_of(gather_axis, table.rank), indices).astype(scales.dtype)
