"""Small integers that stand for real numbers, by a scale and a zero point."""

from __future__ import annotations

from abc import ABC

import numpy as np
from xdsl.irdl import irdl_op_definition, opt_prop_def

from ...core.dtypes import F32, I32, U8, DType, is_float, is_float8, is_integer
from ..common.syntax import IndexAttr, require
from ..common.types import dtype_of, is_tensor
from .builder import Tensor
from .elementwise import ElementwiseOp


class QuantizationOp(ElementwiseOp, ABC):
    """The operands are the data, the scale and the zero point.

    A scale for each channel or block is a broadcast, so these move as any elementwise operation.
    """

    bits = opt_prop_def(IndexAttr)
    """That each level needs, if its type has more."""

    @property
    def storage(self) -> DType:
        """The type of the levels."""
        return dtype_of(self.operands[2])

    @property
    def width(self) -> int:
        return self.bits.int if self.bits else 8 * self.storage.itemsize

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest level and the highest."""
        low = -(1 << self.width - 1) if self.storage.kind == "i" else 0
        return low, low + (1 << self.width) - 1

    def verify_(self) -> None:
        require(len(self.operands) == 3, "takes 3 operands")
        require(is_tensor(self.result), "it is defined on tensors only")
        if self.bits is not None:
            most = 8 * self.storage.itemsize * is_integer(self.storage)
            fits = isinstance(bits := self.bits.data, int) and 0 < bits <= most
            require(fits, f"{self.storage} cannot hold integers of {bits} bits")


@irdl_op_definition
class QuantizeOp(QuantizationOp):
    """``round(x / scale) + zero``, saturated to the result's type or to ``bits``. NaN is lowest."""

    name = "nn.quantize"

    def verify_(self) -> None:
        super().verify_()
        real = dtype_of(self.operands[0])
        fits = is_float(real) and not is_float8(real) and is_integer(self.dtype)
        require(fits, f"it cannot quantise {real} to {self.dtype}")
        self.require_operands(real, real, self.dtype)

    def decompose(self, x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        low, high = self.limits
        levels = (x / scale).astype(F32).apply("round") + zero.astype(F32)
        return (levels > low).select(levels, low).apply("min", high).astype(self.dtype)


@irdl_op_definition
class DequantizeOp(QuantizationOp):
    """``(x - zero) * scale``, in the scale's type. With ``bits``, no level needs more.

    With ``activation_bits 8``, a matmul may round the operand that it multiplies these by.
    """

    name = "nn.dequantize"
    activation_bits = opt_prop_def(IndexAttr)

    def verify_(self) -> None:
        super().verify_()
        fits = is_integer(self.storage) or is_float8(self.storage)
        require(fits and self.dtype in (F32, I32), f"it cannot make {self.dtype} of {self.storage}")
        self.require_operands(self.storage, self.dtype, self.storage)
        require(self.activation_bits in (None, IndexAttr(8)), "activation_bits can only be 8")

    def decompose(self, x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        wide = F32 if is_float8(x.dtype) else I32
        return (x.astype(wide) - zero.astype(wide)).astype(self.dtype) * scale


def quantize(x: Tensor, scale: Tensor | float, zero: Tensor, bits: int | None = None) -> Tensor:
    operands = [x, _like(x, scale, x.dtype), zero.broadcast_to(x.shape)]
    return x.graph.emit(QuantizeOp, operands, x.shape, zero.dtype, bits=bits)


def dequantize(
    x: Tensor,
    scale: Tensor | float,
    zero: Tensor | None = None,
    bits: int | None = None,
    activation_bits: int | None = None,
) -> Tensor:
    """With a whole number as the scale, the result is i32."""
    factor = _like(x, scale, I32 if isinstance(scale, int) else F32)
    operands = [x, factor, _like(x, 0 if zero is None else zero, x.dtype)]
    properties = {"bits": bits, "activation_bits": activation_bits}
    return x.graph.emit(DequantizeOp, operands, x.shape, factor.dtype, **properties)


def unpacked(packed: Tensor, bits: int, dtype: DType) -> Tensor:
    """The integers in each row of bytes, as i8 or ui8. A byte's first is in its lowest bits."""
    *outer, count = packed.shape
    lefts = packed.graph.constant(np.arange(8 - bits, -1, -bits, dtype=U8))
    topmost = packed.reshape((*outer, count, 1)).apply("shl", lefts).astype(dtype)
    return topmost.apply("shr", 8 - bits).reshape((*outer, count * (8 // bits)))


def _like(x: Tensor, parameter: Tensor | float | np.generic, dtype: DType) -> Tensor:
    if isinstance(parameter, Tensor):
        return parameter.broadcast_to(x.shape)
    return x.graph.full(x.shape, parameter, dtype)
