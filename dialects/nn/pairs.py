"""Products of 16-bit numbers, in the form that CPUs have instructions for.

A ``ui32`` holds two bf16 numbers and an ``i32`` two integers. One step of a sum multiplies both.
"""

from __future__ import annotations

import numpy as np
from xdsl.irdl import irdl_op_definition

from ...core.dtypes import BF16, F32, I32, U16, U32, DType
from ..common.syntax import require
from ..common.types import dtype_of
from .base import ValueOp
from .builder import Tensor
from .elementwise import ElementwiseOp
from .reductions import Contraction, Convolution

PAIR_TYPES = {F32: U32, I32: I32}
"""What holds a pair of each type of number."""

NUMBER_TYPES = {pair: number for number, pair in PAIR_TYPES.items()}


def pair(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    halves = (x.astype(U16) if x.dtype == I32 else x.astype(BF16).view(U16) for x in (low, high))
    first, second = (x.astype(U32) for x in halves)
    return np.asarray(first | second << 16).view(PAIR_TYPES[low.dtype])


def unpair(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if pairs.dtype == I32:
        return pairs << 16 >> 16, pairs >> 16
    return np.asarray(pairs << 16).view(F32), np.asarray(pairs >> 16 << 16).view(F32)


def dot_pairs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    (a_low, a_high), (b_low, b_high) = unpair(a), unpair(b)
    return a_low * b_low + a_high * b_high


def paired(x: Tensor, axis: int) -> Tensor:
    """Any two terms of a sum may go together. Halves, unlike neighbours, are whole vectors."""
    half = x.shape[axis] // 2
    halves = [x.narrow(axis, start, half) for start in (0, half)]
    return x.graph.emit(PairOp, halves, halves[0].shape, PAIR_TYPES[x.dtype])


def _type_from(op: ValueOp, results: dict[DType, DType]) -> DType:
    """Checks that the operands have one of two types, and gives the result's."""
    dtype = dtype_of(op.operands[0]) if op.operands else None
    alike = all(dtype_of(x) == dtype for x in op.operands)
    names = " or ".join(x.name for x in results)
    require(alike and dtype in results, f"the operands must both be {names}")
    return results[dtype_of(op.operands[0])]


@irdl_op_definition
class PairOp(ElementwiseOp):
    """Rounds two f32 to bf16, or cuts two i32 to 16 bits, and puts the first in the low half."""

    name = "nn.pair"

    def verify_(self) -> None:
        dtype = _type_from(self, PAIR_TYPES)
        self.require_operands(NUMBER_TYPES[dtype], NUMBER_TYPES[dtype])
        self.require_result(self.shape, dtype)


@irdl_op_definition
class DotPairsOp(ElementwiseOp):
    """The product of the low halves plus that of the high ones. Subnormals may count as zero."""

    name = "nn.dot_pairs"

    def verify_(self) -> None:
        dtype = _type_from(self, NUMBER_TYPES)
        self.require_operands(PAIR_TYPES[dtype], PAIR_TYPES[dtype])
        self.require_result(self.shape, dtype)


@irdl_op_definition
class PairMatmulOp(Contraction):
    """``nn.matmul``, with ``nn.dot_pairs`` in place of multiplication."""

    name = "nn.pair_matmul"

    def product_type(self) -> DType:
        return _type_from(self, NUMBER_TYPES)


@irdl_op_definition
class PairConvOp(Convolution):
    """``nn.conv``, with ``nn.dot_pairs`` in place of multiplication."""

    name = "nn.pair_conv"

    def product_type(self) -> DType:
        return _type_from(self, NUMBER_TYPES)
