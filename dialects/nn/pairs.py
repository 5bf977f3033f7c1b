"""Products at the precision of bf16, in the form that CPUs have instructions for.

A ``ui32`` holds two bf16 numbers, and one step of a sum multiplies both.
"""

from __future__ import annotations

import numpy as np
from xdsl.irdl import irdl_op_definition, operand_def
from xdsl.utils.exceptions import VerifyException

from ...runtime.dtypes import BF16, F32, U16, U32
from ..types import dtype_of, shape_of
from .base import TensorOp
from .elementwise import ElementwiseOp


def pair(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    first, second = (x.astype(BF16).view(U16).astype(U32) for x in (low, high))
    return first | second << 16


def unpair(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.asarray(pairs << 16).view(F32), np.asarray(pairs >> 16 << 16).view(F32)


def dot_pairs(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    (a_low, a_high), (b_low, b_high) = unpair(a), unpair(b)
    return a_low * b_low + a_high * b_high


@irdl_op_definition
class PairOp(ElementwiseOp):
    """Rounds two f32 to bf16, and puts the first in the low half."""

    name = "nn.pair"

    def verify_(self) -> None:
        self.require_operands(F32, F32)
        self.require_result(self.shape, U32)


@irdl_op_definition
class DotPairsOp(ElementwiseOp):
    """The product of the low halves plus that of the high ones. Subnormals may count as zero."""

    name = "nn.dot_pairs"

    def verify_(self) -> None:
        self.require_operands(U32, U32)
        self.require_result(self.shape, F32)


@irdl_op_definition
class PairMatmulOp(TensorOp):
    """``[M, K]`` times ``[K, N]``, with ``nn.dot_pairs`` in place of multiplication."""

    name = "nn.pair_matmul"
    lhs = operand_def()
    rhs = operand_def()

    def verify_shapes(self) -> None:
        lhs, rhs = shape_of(self.lhs), shape_of(self.rhs)
        are_pairs = dtype_of(self.lhs) == dtype_of(self.rhs) == U32
        if not (are_pairs and len(lhs) == len(rhs) == 2 and lhs[1:] == rhs[:1]):
            raise VerifyException(f"cannot multiply {self.describe_operands()}")
        self.require_result((*lhs[:1], *rhs[1:]), F32)
