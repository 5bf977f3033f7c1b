"""Operations that combine many elements into each one. They keep their structure by name."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsolatedFromAbove, Pure
from xdsl.utils.exceptions import VerifyException

from ...core.dtypes import F32, DType, working_type
from ...core.index import Index, floordiv, is_nonnegative, maximum
from ...core.shapes import Shape
from ..common.scalar import FUNCTIONS, REDUCERS
from ..common.syntax import IndicesAttr, KeywordOp, require
from ..common.types import SCALAR_TYPES, dtype_of, is_tensor, shape_of, tensor_type
from .base import TensorOp, require_axes, require_per_axis
from .constants import ConstantOp
from .elementwise import ElementwiseOp
from .fusion import FusableProducers, FusionKind, IndexingMap, same_axes
from .movement import BitcastOp
from .regions import YieldOp, require_combiner


def require_reducer(kind: str, dtype: DType) -> None:
    require(kind in REDUCERS, f"kind must be one of {', '.join(REDUCERS)}, got '{kind}'")
    require(FUNCTIONS[kind].accepts(dtype), f"{kind} is not defined on {dtype}")


@irdl_op_definition
class ReduceOp(TensorOp):
    """Removes ``axes`` by add, mul, max or min, in any order."""

    name = "nn.reduce"
    FUSION: ClassVar[FusionKind] = FusionKind.REDUCTION
    input = operand_def()
    kind = prop_def(StringAttr)
    axes = prop_def(IndicesAttr)

    def verify_shapes(self) -> None:
        shape, axes = shape_of(self.input), self.axes.ints
        require_reducer(self.kind.data, self.dtype)
        require_axes(axes, len(shape))
        kept = [extent for axis, extent in enumerate(shape) if axis not in axes]
        self.require_result(kept, dtype_of(self.input))

    def indexing_map(self, operand: int) -> IndexingMap:
        kept = (axis for axis in range(len(shape_of(self.input))) if axis not in self.axes.ints)
        return IndexingMap(dict(enumerate(kept)))


@irdl_op_definition
class GenericReduceOp(KeywordOp):
    """Removes ``axes`` from several tensors at once, by an associative combiner.

    The operands are the tensors, and then an identity of rank 0 for each. The region joins earlier
    scalars with later ones, which keep their order. ``nn-decompose`` makes it a ``te.reduce``.
    """

    name = "nn.generic_reduce"
    inputs = var_operand_def()
    axes = prop_def(IndicesAttr)
    body = region_def("single_block")
    outputs = var_result_def()
    traits = traits_def(IsolatedFromAbove(), Pure())

    @property
    def shape(self) -> Shape:
        return shape_of(self.outputs[0])

    def verify_(self) -> None:
        fits = self.outputs and len(self.inputs) == 2 * len(self.outputs)
        require(
            fits and all(map(is_tensor, self.inputs)), "each result needs a tensor and an identity"
        )
        shape, dtypes = shape_of(self.inputs[0]), list(map(dtype_of, self.outputs))
        require_axes(self.axes.ints, len(shape))
        kept = tuple(extent for axis, extent in enumerate(shape) if axis not in self.axes.ints)
        wanted = [tensor_type(own, dtype) for own in (shape, (), kept) for dtype in dtypes]
        if [*self.operand_types, *self.result_types] != wanted:
            raise VerifyException(f"the types must be {', '.join(map(str, wanted))}")
        require_combiner(self.body.block, YieldOp, [SCALAR_TYPES[dtype] for dtype in dtypes])
        for op in list(self.body.block.ops)[:-1]:
            is_scalar = isinstance(op, ElementwiseOp | BitcastOp | ConstantOp)
            require(
                is_scalar and not is_tensor(op.results[0]), f"{op.name} is not a scalar function"
            )


class SumOfProducts(TensorOp, ABC):
    MULTIPLY: ClassVar[str] = "mul"
    """The scalar function that gives each term."""

    def result_dtype(self) -> DType:
        """Checks the types of the operands, and gives the result's."""
        first, second = map(dtype_of, self.operands)
        fits = first == second and FUNCTIONS["mul"].accepts(first)
        require(fits, f"cannot multiply {self.describe_operands()}")
        return first


class _MixedContraction(SumOfProducts, ABC):
    def result_dtype(self) -> DType:
        dtype = super().result_dtype()
        require(working_type(dtype) != dtype, f"the operands must be 16-bit floats, got {dtype}")
        return F32


class Contraction(SumOfProducts, ABC):
    lhs = operand_def()
    rhs = operand_def()
    FUSION: ClassVar[FusionKind] = FusionKind.CONTRACTION

    def verify_shapes(self) -> None:
        lhs, rhs = shape_of(self.lhs), shape_of(self.rhs)
        if not 2 <= len(lhs) == len(rhs) or lhs[:-2] != rhs[:-2]:
            raise VerifyException(f"batch axes must match, got {self.describe_operands()}")
        if lhs[-1] != rhs[-2]:
            raise VerifyException(f"inner dimensions must match, got {self.describe_operands()}")
        self.require_result((*lhs[:-1], rhs[-1]), self.result_dtype())

    def indexing_map(self, operand: int) -> IndexingMap:
        reduced = len(self.shape) - 1 - operand
        axes = same_axes(axis for axis in range(len(self.shape)) if axis != reduced)
        return IndexingMap(axes, reused=True, fusable=FusableProducers.VIEWS, reduced=reduced)


@irdl_op_definition
class MatmulOp(Contraction):
    """``[..., M, K]`` times ``[..., K, N]``, with equal batch axes."""

    name = "nn.matmul"


@irdl_op_definition
class MixedMatmulOp(_MixedContraction, Contraction):
    """``nn.matmul`` of 16-bit floats, whose sums stay in float32."""

    name = "nn.mixed_matmul"


def window_positions(
    shape: Shape, window: Sequence[Index], strides: Sequence[int], dilations: Sequence[int]
) -> Shape:
    """How many times a window fits along each spatial axis of ``[N, spatial..., C]``."""
    require(len(shape) >= 3, "the input needs a batch, a spatial and a channel axis")
    require_per_axis(len(shape) - 2, window=window, strides=strides, dilations=dilations)
    require(min(*strides, *dilations) > 0, "strides and dilations must be positive")
    positions: list[Index] = []
    for extent, size, stride, dilation in zip(shape[1:-1], window, strides, dilations, strict=True):
        require(not is_nonnegative(-size), f"a window cannot have size {size}")
        reach = (size - 1) * dilation + 1
        if is_nonnegative(reach - extent - stride - 1):
            raise VerifyException(f"a window that spans {reach} does not fit an axis of {extent}")
        positions.append(maximum(floordiv(extent - reach, stride) + 1, 0))
    return tuple(positions)


class Convolution(SumOfProducts, ABC):
    input = operand_def()
    weight = operand_def()
    strides = prop_def(IndicesAttr)
    dilations = prop_def(IndicesAttr)

    @property
    def groups(self) -> int:
        channels, per_group = shape_of(self.input)[-1], shape_of(self.weight)[-2]
        if isinstance(channels, int) and isinstance(per_group, int) and per_group:
            return max(channels // per_group, 1)
        return 1

    @property
    def fusion_kind(self) -> FusionKind:
        is_depthwise = 1 < self.groups == self.shape[-1] and shape_of(self.weight)[-2] == 1
        return FusionKind.STENCIL if is_depthwise else FusionKind.CONVOLUTION

    def verify_shapes(self) -> None:
        shape, weight = shape_of(self.input), shape_of(self.weight)
        positions = window_positions(shape, weight[:-2], self.strides.ints, self.dilations.ints)
        if shape[-1] != weight[-2] * self.groups or weight[-1] % self.groups != 0:
            raise VerifyException(
                f"{shape[-1]} input and {weight[-1]} output channels do not form groups of "
                f"{weight[-2]} inputs"
            )
        self.require_result((shape[0], *positions, weight[-1]), self.result_dtype())

    def indexing_map(self, operand: int) -> IndexingMap:
        rank = len(self.shape)
        if operand == 0 and self.fusion_kind is FusionKind.STENCIL:
            return IndexingMap(same_axes(range(rank)), reused=True)
        fusable = FusableProducers.OPERAND_FORMS if operand else FusableProducers.VIEWS
        return IndexingMap(reused=True, fusable=fusable, reduced=rank - 1)


@irdl_op_definition
class ConvOp(Convolution):
    """Convolves ``[N, spatial..., C]`` with ``[window..., C / groups, O]``, without padding."""

    name = "nn.conv"


@irdl_op_definition
class MixedConvOp(_MixedContraction, Convolution):
    """``nn.conv`` of 16-bit floats, whose sums stay in float32."""

    name = "nn.mixed_conv"


@irdl_op_definition
class PoolOp(TensorOp):
    """Reduces each window of ``[N, spatial..., C]``, without padding."""

    name = "nn.pool"
    FUSION: ClassVar[FusionKind] = FusionKind.STENCIL
    input = operand_def()
    kind = prop_def(StringAttr)
    window = prop_def(IndicesAttr)
    strides = prop_def(IndicesAttr)
    dilations = prop_def(IndicesAttr)

    def verify_shapes(self) -> None:
        shape = shape_of(self.input)
        require_reducer(self.kind.data, self.dtype)
        positions = window_positions(
            shape, self.window.ints, self.strides.ints, self.dilations.ints
        )
        self.require_result((shape[0], *positions, shape[-1]), dtype_of(self.input))

    def indexing_map(self, operand: int) -> IndexingMap:
        return IndexingMap(same_axes(range(len(self.shape))), reused=True)
