"""Operations that move elements without computing on them."""

from __future__ import annotations

from abc import ABC
from typing import ClassVar

from xdsl.irdl import irdl_op_definition, operand_def, prop_def, var_operand_def
from xdsl.utils.exceptions import VerifyException

from ...core.dtypes import BF16, BOOL, F16, F32, I64, bytes_of
from ...core.index import Index, ceildiv, is_nonnegative, product
from ...core.shapes import Shape, format_shape
from ..common.syntax import IndexAttr, IndicesAttr, require
from ..common.types import describe, dtype_of, is_tensor, shape_of
from .base import TensorOp, ValueOp, provably_differ, require_axes, require_per_axis
from .fusion import FusableProducers, FusionKind, IndexingMap, same_axes


class MovementOp(TensorOp, ABC):
    """Each element of the result is one of an operand, whatever their type."""


@irdl_op_definition
class ReshapeOp(MovementOp):
    """The same elements, in the same row-major order."""

    name = "nn.reshape"
    FUSION: ClassVar[FusionKind] = FusionKind.VIEW
    input = operand_def()

    def verify_shapes(self) -> None:
        self.require_result(self.shape, dtype_of(self.input))
        negative = any(is_nonnegative(-extent - 1) for extent in self.shape)
        if negative or provably_differ(product(shape_of(self.input)), product(self.shape)):
            raise VerifyException(
                f"cannot reshape {describe(self.input)} to {format_shape(self.shape)}"
            )


@irdl_op_definition
class BitcastOp(ValueOp):
    """The same bits as another type. If its width differs, so does the last axis, as in NumPy."""

    name = "nn.bitcast"
    input = operand_def()

    @property
    def changes_width(self) -> bool:
        """Then it is a view of its operand's memory, between two kernels."""
        return dtype_of(self.input).itemsize != self.dtype.itemsize

    @property
    def fusion_kind(self) -> FusionKind:
        """A kernel widens a narrow float, which would change a NaN's bits. So that is a copy."""
        is_plain = self.dtype.itemsize >= 4 and not self.changes_width
        return FusionKind.ELEMENTWISE if is_plain else FusionKind.OPAQUE

    def verify_(self) -> None:
        require(is_tensor(self.input) == is_tensor(self.result), "needs two tensors or two scalars")
        require(is_tensor(self.input) or dtype_of(self.input) != BOOL, "cannot read one bool")
        old, new = (
            (*shape_of(x)[:-1], bytes_of(shape_of(x)[-1:], dtype_of(x)))
            for x in (self.input, self.result)
        )
        fits = old == new and len(shape_of(self.input)) == len(self.shape) and self.dtype != BOOL
        require(fits, f"cannot read {describe(self.input)} as {describe(self.result)}")


@irdl_op_definition
class TransposeOp(MovementOp):
    """Axis ``k`` of the result is axis ``perm[k]`` of the input."""

    name = "nn.transpose"
    FUSION: ClassVar[FusionKind] = FusionKind.VIEW
    input = operand_def()
    perm = prop_def(IndicesAttr)

    def verify_shapes(self) -> None:
        shape = shape_of(self.input)
        self.require_result(permute(shape, self.perm.ints), dtype_of(self.input))

    def indexing_map(self, operand: int) -> IndexingMap:
        return IndexingMap(dict(enumerate(self.perm.ints)))


def permute(shape: Shape, perm: tuple[int, ...]) -> Shape:
    if sorted(perm) != list(range(len(shape))):
        raise VerifyException(f"{format_shape(perm)} is not an order of {len(shape)} axes")
    return tuple(shape[axis] for axis in perm)


@irdl_op_definition
class BroadcastOp(MovementOp):
    """Axis ``k`` of the input becomes axis ``axes[k]``. New axes, and those of extent 1, repeat."""

    name = "nn.broadcast"
    FUSION: ClassVar[FusionKind] = FusionKind.OPERAND_FORM
    input = operand_def()
    axes = prop_def(IndicesAttr)

    def verify_shapes(self) -> None:
        shape, axes = shape_of(self.input), self.axes.ints
        self.require_result(self.shape, dtype_of(self.input))
        require_per_axis(len(shape), axes=axes)
        require_axes(axes, len(self.shape))
        if any(extent not in (1, self.shape[a]) for extent, a in zip(shape, axes, strict=True)):
            raise VerifyException(
                f"cannot broadcast {format_shape(shape)} to {format_shape(self.shape)}"
            )

    def indexing_map(self, operand: int) -> IndexingMap:
        source = shape_of(self.input)
        kept = {to: axis for axis, to in enumerate(self.axes.ints) if source[axis] != 1}
        return IndexingMap(kept, reused=product(source) != product(self.shape))


@irdl_op_definition
class SliceOp(MovementOp):
    """``result[i] = input[starts + i * steps]``, for as many elements as the result has."""

    name = "nn.slice"
    FUSION: ClassVar[FusionKind] = FusionKind.VIEW
    input = operand_def()
    starts = prop_def(IndicesAttr)
    steps = prop_def(IndicesAttr)

    def verify_shapes(self) -> None:
        shape, starts, steps = shape_of(self.input), self.starts.data, self.steps.ints
        self.require_result(self.shape, dtype_of(self.input))
        require_per_axis(len(shape), starts=starts, steps=steps, result=self.shape)
        require(all(steps), "a step cannot be 0")
        for extent, start, step, size in zip(shape, starts, steps, self.shape, strict=True):
            for index in (start, start + (size - 1) * step) if is_nonnegative(size - 1) else ():
                if is_nonnegative(-index - 1) or is_nonnegative(index - extent):
                    raise VerifyException(f"index {index} is outside an axis of {extent}")

    def indexing_map(self, operand: int) -> IndexingMap:
        return IndexingMap(same_axes(range(len(self.shape))))


@irdl_op_definition
class PadOp(MovementOp):
    """Places the input at ``low`` in a result that is otherwise the scalar ``fill``."""

    name = "nn.pad"
    FUSION: ClassVar[FusionKind] = FusionKind.INJECTIVE
    input = operand_def()
    fill = operand_def()
    low = prop_def(IndicesAttr)

    @property
    def high(self) -> Shape:
        axes = zip(self.shape, shape_of(self.input), self.low.data, strict=True)
        return tuple(padded - extent - low for padded, extent, low in axes)

    def verify_shapes(self) -> None:
        self.require_result(self.shape, dtype_of(self.input))
        require_per_axis(len(shape_of(self.input)), low=self.low.data, result=self.shape)
        if shape_of(self.fill) or dtype_of(self.fill) != self.dtype:
            raise VerifyException(f"cannot pad {describe(self.input)} with {describe(self.fill)}")
        amounts = (*self.low.data, *self.high)
        require(not any(is_nonnegative(-n - 1) for n in amounts), "padding cannot be negative")

    def indexing_map(self, operand: int) -> IndexingMap:
        if operand == 1:
            return super().indexing_map(operand)
        return IndexingMap(same_axes(range(len(self.shape))))


@irdl_op_definition
class ConcatOp(MovementOp):
    """Joins tensors along an axis."""

    name = "nn.concat"
    FUSION: ClassVar[FusionKind] = FusionKind.INJECTIVE
    inputs = var_operand_def()
    axis = prop_def(IndexAttr)

    def verify_shapes(self) -> None:
        axis = self.axis.int
        require(self.inputs, "needs an operand")
        require_axes([axis], len(self.shape))
        total: Index = 0
        for value in self.inputs:
            shape = shape_of(value)
            if (
                len(shape) != len(self.shape)
                or replace_extent(shape, axis, 0) != replace_extent(self.shape, axis, 0)
                or dtype_of(value) != self.dtype
            ):
                raise VerifyException(f"cannot join {self.describe_operands()} along axis {axis}")
            total = total + shape[axis]
        self.require_result(replace_extent(self.shape, axis, total), self.dtype)

    def indexing_map(self, operand: int) -> IndexingMap:
        return IndexingMap(same_axes(range(len(self.shape))))


def replace_extent(shape: Shape, axis: int, extent: Index) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])


@irdl_op_definition
class GatherOp(TensorOp):
    """NumPy's ``input[:, i, j]``: index tensors of one shape pick from ``axis`` and those after.

    A negative index counts from the end. One out of range fails the call.
    """

    name = "nn.gather"
    FUSION: ClassVar[FusionKind] = FusionKind.INJECTIVE
    input = operand_def()
    indices = var_operand_def()
    axis = prop_def(IndexAttr)

    def verify_shapes(self) -> None:
        shape, axis = shape_of(self.input), self.axis.int
        require(self.indices, "needs an index")
        require_axes(range(axis, axis + len(self.indices)), len(shape))
        picked = shape_of(self.indices[0])
        for index in self.indices:
            require(shape_of(index) == picked, "indices must have one shape")
            require(dtype_of(index) == I64, "indices must be i64")
        rest = shape[axis + len(self.indices) :]
        self.require_result((*shape[:axis], *picked, *rest), dtype_of(self.input))

    def indexing_map(self, operand: int) -> IndexingMap:
        if operand == 0:
            return IndexingMap(fusable=FusableProducers.NOTHING)
        picked = shape_of(self.indices[0])
        axes = {self.axis.int + axis: axis for axis in range(len(picked))}
        return IndexingMap(axes, reused=picked != self.shape)


def packed_shape(shape: Shape, width: Index) -> Shape:
    require(shape and isinstance(width, int) and width > 0, "needs an axis and a positive width")
    return (ceildiv(shape[-1], width), *shape[:-1], width)


@irdl_op_definition
class PackOp(TensorOp):
    """Cuts the last axis into zero-padded packed panels: ``[K, N]`` becomes ``[N / W, K, W]``."""

    name = "nn.pack"
    FUSION: ClassVar[FusionKind] = FusionKind.INJECTIVE
    input = operand_def()

    def verify_shapes(self) -> None:
        width = self.shape[-1] if self.shape else 0
        self.require_result(packed_shape(shape_of(self.input), width), dtype_of(self.input))


@irdl_op_definition
class UnpackOp(TensorOp):
    """The inverse of ``nn.pack``. Fused into a contraction, it reads the panels where they are.

    Panels of 16-bit floats may give float32.
    """

    name = "nn.unpack"
    FUSION: ClassVar[FusionKind] = FusionKind.OPERAND_FORM
    input = operand_def()

    @property
    def widens(self) -> bool:
        return self.dtype != dtype_of(self.input)

    def verify_shapes(self) -> None:
        shape, dtype = shape_of(self.input), dtype_of(self.input)
        self.require_result(self.shape, F32 if self.widens and dtype in (F16, BF16) else dtype)
        if not shape or packed_shape(self.shape, shape[-1]) != shape:
            raise VerifyException(f"{describe(self.input)} is not {describe(self.result)} packed")

    def indexing_map(self, operand: int) -> IndexingMap:
        return IndexingMap(fusable=FusableProducers.NOTHING)
