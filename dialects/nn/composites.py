"""Operations that are defined by a decomposition into primitives."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr, StringAttr
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from ...core.dtypes import is_float, working_type
from ..common.syntax import IndexAttr, IndicesAttr, require
from ..common.types import dtype_of, shape_of
from .base import TensorOp, require_axes
from .builder import Tensor
from .fusion import FusionKind, IndexingMap, same_axes


class CompositeOp(TensorOp, ABC):
    """A function from floats to floats of the same shape."""

    input = operand_def()

    def verify_shapes(self) -> None:
        require(is_float(self.dtype), f"is not defined on {self.dtype}")
        self.require_result(shape_of(self.input), dtype_of(self.input))

    def decompose(self, x: Tensor) -> Tensor:
        return self.expression(x.astype(working_type(x.dtype))).astype(x.dtype)

    @abstractmethod
    def expression(self, x: Tensor) -> Tensor: ...


@irdl_op_definition
class SoftmaxOp(CompositeOp):
    """Softmax along one axis. A row of -inf gives NaN."""

    name = "nn.softmax"
    FUSION: ClassVar[FusionKind] = FusionKind.NORMALISATION
    axis = prop_def(IndexAttr)

    def verify_shapes(self) -> None:
        super().verify_shapes()
        require_axes([self.axis.int], len(self.shape))

    def expression(self, x: Tensor) -> Tensor:
        axes = [self.axis.int]
        weights = (x - x.reduce("max", axes, keepdims=True)).apply("exp")
        return weights * (1 / weights.reduce("add", axes, keepdims=True))

    def indexing_map(self, operand: int) -> IndexingMap:
        rows = (axis for axis in range(len(self.shape)) if axis != self.axis.int)
        return IndexingMap(same_axes(rows), reused=True)


@irdl_op_definition
class LayerNormOp(CompositeOp):
    """Gives zero mean and unit variance over ``axes``. Scale and shift are separate operations."""

    name = "nn.layer_norm"
    FUSION: ClassVar[FusionKind] = FusionKind.NORMALISATION
    axes = prop_def(IndicesAttr)
    epsilon = prop_def(FloatAttr)

    def verify_shapes(self) -> None:
        super().verify_shapes()
        require_axes(self.axes.ints, len(self.shape))

    def expression(self, x: Tensor) -> Tensor:
        centred, scale = self.centred_and_scale(x)
        return centred * scale

    def centred_and_scale(self, x: Tensor) -> tuple[Tensor, Tensor]:
        centred = x - x.mean(self.axes.ints, keepdims=True)
        variance = (centred * centred).mean(self.axes.ints, keepdims=True)
        return centred, 1 / (variance + self.epsilon.value.data).apply("sqrt")

    def indexing_map(self, operand: int) -> IndexingMap:
        rows = (axis for axis in range(len(self.shape)) if axis not in self.axes.ints)
        return IndexingMap(same_axes(rows), reused=True)


@irdl_op_definition
class GeluOp(CompositeOp):
    """GELU, exact (``none``) or by its ``tanh`` approximation."""

    name = "nn.gelu"
    FUSION: ClassVar[FusionKind] = FusionKind.ELEMENTWISE
    approximate = prop_def(StringAttr)

    def verify_shapes(self) -> None:
        super().verify_shapes()
        require(self.approximate.data in ("none", "tanh"), "approximate must be 'none' or 'tanh'")

    def expression(self, x: Tensor) -> Tensor:
        if self.approximate.data == "none":
            return x * 0.5 * (1 + (x * math.sqrt(0.5)).apply("erf"))
        return x * 0.5 * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).apply("tanh"))
