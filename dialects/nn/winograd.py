"""Convolution by Winograd's minimal filtering, which trades multiplications for additions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from xdsl.irdl import irdl_op_definition, operand_def, var_operand_def
from xdsl.utils.exceptions import VerifyException

from ...core.dtypes import BOOL, F32
from ...core.index import ceildiv
from ..common.syntax import require
from ..common.types import decode_type, dtype_of, shape_of
from .base import TensorOp
from .fusion import FusableProducers, FusionKind, IndexingMap, same_axes

Transform = Callable[..., Sequence[Any]]
"""A linear map along one axis, on anything that has ``+``, ``-`` and ``*`` by a number."""


@dataclass(frozen=True)
class Algorithm:
    """Gives ``outputs`` results of a 3-tap filter from ``outputs + 2`` products."""

    outputs: int
    of_weights: Sequence[Sequence[float]]
    of_inputs: Transform
    of_products: Transform


def _six_inputs(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Sequence[Any]:
    even, odd, far_even, far_odd = e - c * 4, d - b * 4, e - c, (d - b) * 2
    first, last = (a - c) * 4 + far_even, (f - d) - far_odd * 2
    return first, even + odd, even - odd, far_even + far_odd, far_even - far_odd, last


def _six_products(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Sequence[Any]:
    even, odd, far_even, far_odd = b + c, b - c, d + e, d - e
    return a + even + far_even, odd + far_odd * 2, even + far_even * 4, odd + far_odd * 8 + f


ALGORITHMS = {
    # By the number of products. They evaluate at 0, ±1, ±2 (for six) and infinity.
    4: Algorithm(
        2,
        [[1, 0, 0], [1 / 2, 1 / 2, 1 / 2], [1 / 2, -1 / 2, 1 / 2], [0, 0, 1]],
        lambda a, b, c, d: (a - c, b + c, c - b, b - d),
        lambda a, b, c, d: (a + b + c, b - c - d),
    ),
    6: Algorithm(
        4,
        [
            [1 / 4, 0, 0],
            [-1 / 6, -1 / 6, -1 / 6],
            [-1 / 6, 1 / 6, -1 / 6],
            [1 / 24, 1 / 12, 1 / 6],
            [1 / 24, -1 / 12, 1 / 6],
            [0, 0, 1],
        ],
        _six_inputs,
        _six_products,
    ),
}


@irdl_op_definition
class WinogradOp(TensorOp):
    """A 3x3 ``nn.conv`` of ``[N, H, W, C]`` whose weights, ``[P, P, C, O]``, are transformed.

    It makes tiles of ``P - 2`` by ``P - 2`` results, and the input is padded to whole tiles. A
    ``fallback`` is the plain filters, and a mask of the tiles that are convolved with those.
    """

    name = "nn.winograd"
    FUSION: ClassVar[FusionKind] = FusionKind.CONTRACTION
    input = operand_def()
    weight = operand_def()
    fallback = var_operand_def()

    @property
    def algorithm(self) -> Algorithm:
        products = shape_of(self.weight)[0]
        assert isinstance(products, int)
        return ALGORITHMS[products]

    def verify_shapes(self) -> None:
        shape, weight = shape_of(self.input), shape_of(self.weight)
        require(len(shape) == len(weight) == len(self.shape) == 4, "tensors must have four axes")
        require(weight[0] == weight[1] and weight[0] in ALGORITHMS, "weights must be 4x4 or 6x6")
        require(dtype_of(self.input) == dtype_of(self.weight) == F32, "is defined on f32")
        side = self.algorithm.outputs
        tiles = [ceildiv(extent, side) for extent in self.shape[1:3]]
        if list(shape[1:]) != [*(count * side + 2 for count in tiles), weight[2]]:
            raise VerifyException(f"{self.describe_operands()} do not make whole tiles")
        require(
            [decode_type(x.type) for x in self.fallback]
            in ([], [((3, 3, *weight[2:]), F32), ((shape[0], *tiles), BOOL)]),
            "the fallback is the 3x3 filters and a bool for each tile",
        )
        self.require_result((shape[0], *self.shape[1:3], weight[3]), F32)

    def indexing_map(self, operand: int) -> IndexingMap:
        if operand == 0:
            return IndexingMap(
                same_axes(range(3)), reused=True, fusable=FusableProducers.PADDING, reduced=3
            )
        return IndexingMap(reused=True, fusable=FusableProducers.OPERAND_FORMS, reduced=3)
