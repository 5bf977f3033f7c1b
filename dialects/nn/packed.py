"""Contractions of narrow numbers, in the form that CPUs have instructions for.

A word holds several numbers, as a ``Packing`` says. One step of a sum multiplies them all.
"""

from __future__ import annotations

import operator
from abc import ABC
from collections.abc import Callable
from functools import partial, reduce
from typing import ClassVar

import numpy as np
from xdsl.irdl import irdl_op_definition

from ...core.dtypes import DType
from ...core.targets.matrix_instructions import PACKINGS, Packing, packing_of
from ..common.syntax import require
from ..common.types import dtype_of
from .base import ValueOp
from .builder import Tensor
from .elementwise import ElementwiseOp
from .reductions import Contraction, Convolution, SumOfProducts


def pack(function: str, *numbers: np.ndarray) -> np.ndarray:
    packing = packing_of(function, numbers[0].dtype)
    assert packing is not None
    narrow = np.broadcast_arrays(*(x.astype(packing.operands[0]) for x in numbers))
    return np.ascontiguousarray(np.stack(narrow, -1)).view(packing.word)[..., 0]


def multiply(
    function: str, a: np.ndarray, b: np.ndarray, times: Callable[..., np.ndarray] = operator.mul
) -> np.ndarray:
    """The sum, over the places in a word, of ``times`` of the numbers at that place."""
    packing = packing_of(function, a.dtype)
    assert packing is not None
    numbers = (
        np.moveaxis(np.ascontiguousarray(words[..., None]).view(dtype), -1, 0).astype(
            packing.accumulator, order="C"
        )
        for words, dtype in zip((a, b), packing.operands, strict=True)
    )
    return reduce(operator.add, map(times, *numbers))


FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    **{x.pack: partial(pack, x.pack) for x in PACKINGS if x.pack},
    **{x.multiply: partial(multiply, x.multiply) for x in PACKINGS if x.depth > 1},
}
"""The meanings of the scalar functions on words."""


def _checked_packing(op: ValueOp, packings: dict[DType, Packing]) -> Packing:
    """The one for the type of the operands, which must be among the keys."""
    dtypes = set(map(dtype_of, op.operands))
    names = " or ".join(x.name for x in packings)
    require(len(dtypes) == 1 and dtypes <= set(packings), f"the operands must both be {names}")
    return packings[dtypes.pop()]


def _by_word(function: str) -> dict[DType, Packing]:
    return {x.word: x for x in PACKINGS if x.multiply == function}


class PackWordOp(ElementwiseOp, ABC):
    def verify_(self) -> None:
        own = {x.accumulator: x for x in PACKINGS if x.pack == self.function_name}
        packing = _checked_packing(self, own)
        self.require_operands(*[packing.accumulator] * packing.depth)
        self.require_result(self.shape, packing.word)


class MultiplyWordsOp(ElementwiseOp, ABC):
    def verify_(self) -> None:
        packing = _checked_packing(self, _by_word(self.function_name))
        self.require_operands(packing.word, packing.word)
        self.require_result(self.shape, packing.accumulator)


class _OfWords(SumOfProducts, ABC):
    def result_dtype(self) -> DType:
        return _checked_packing(self, _by_word(self.MULTIPLY)).accumulator


class PackedMatmul(_OfWords, Contraction, ABC):
    pass


class PackedConv(_OfWords, Convolution, ABC):
    pass


@irdl_op_definition
class PairOp(PackWordOp):
    """Rounds two f32 to bf16, or cuts two i32 to 16 bits, and puts the first in the low half."""

    name = "nn.pair"


@irdl_op_definition
class DotPairsOp(MultiplyWordsOp):
    """The product of the low halves plus that of the high ones. Subnormals may count as zero."""

    name = "nn.dot_pairs"


@irdl_op_definition
class PairMatmulOp(PackedMatmul):
    """``nn.matmul``, with ``nn.dot_pairs`` in place of multiplication."""

    name = "nn.pair_matmul"
    MULTIPLY: ClassVar[str] = "dot_pairs"


@irdl_op_definition
class PairConvOp(PackedConv):
    """``nn.conv``, with ``nn.dot_pairs`` in place of multiplication."""

    name = "nn.pair_conv"
    MULTIPLY: ClassVar[str] = "dot_pairs"


@irdl_op_definition
class SdotOp(MultiplyWordsOp):
    """The dot product of the four signed bytes of two i32."""

    name = "nn.sdot"


@irdl_op_definition
class SdotMatmulOp(PackedMatmul):
    """``nn.matmul``, with ``nn.sdot`` in place of multiplication."""

    name = "nn.sdot_matmul"
    MULTIPLY: ClassVar[str] = "sdot"


@irdl_op_definition
class SdotConvOp(PackedConv):
    """``nn.conv``, with ``nn.sdot`` in place of multiplication."""

    name = "nn.sdot_conv"
    MULTIPLY: ClassVar[str] = "sdot"


@irdl_op_definition
class UsdotOp(MultiplyWordsOp):
    """``nn.sdot``, but the bytes of the first operand are unsigned."""

    name = "nn.usdot"


@irdl_op_definition
class UsdotMatmulOp(PackedMatmul):
    """``nn.matmul``, with ``nn.usdot`` in place of multiplication."""

    name = "nn.usdot_matmul"
    MULTIPLY: ClassVar[str] = "usdot"


@irdl_op_definition
class UsdotConvOp(PackedConv):
    """``nn.conv``, with ``nn.usdot`` in place of multiplication."""

    name = "nn.usdot_conv"
    MULTIPLY: ClassVar[str] = "usdot"


_CONTRACTIONS = {
    "dot_pairs": (PairMatmulOp, PairConvOp),
    "sdot": (SdotMatmulOp, SdotConvOp),
    "usdot": (UsdotMatmulOp, UsdotConvOp),
}
"""By a packing's ``multiply``."""


def in_words(x: Tensor, axis: int, packing: Packing) -> Tensor:
    """Any terms of a sum may share a word. Distant ones, unlike neighbours, are whole vectors."""
    count = x.shape[axis] // packing.depth
    parts = [x.narrow(axis, place * count, count) for place in range(packing.depth)]
    return x.graph.emit(PairOp, parts, parts[0].shape, packing.word)


def on_words(op: Contraction | Convolution, a: Tensor, b: Tensor, packing: Packing) -> Tensor:
    """``op``, for operands that hold its terms in words."""
    matmul, conv = _CONTRACTIONS[packing.multiply]
    kind = matmul if isinstance(op, Contraction) else conv
    return a.graph.emit(
        kind, [a, b], (*op.shape[:-1], b.shape[-1]), packing.accumulator, **op.properties
    )
