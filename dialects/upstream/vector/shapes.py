"""The operations of ``vector`` that make vectors or move their elements."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, ClassVar

from xdsl.dialects import vector
from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    VectorType,
    i1,
    i64,
)
from xdsl.irdl import (
    AnyAttr,
    ParsePropInAttrDict,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import OpTrait, Pure

from ...common.syntax import require
from ...common.xdsl_workarounds import TypeComparingOp
from ..checks import require_types, shape_of
from ..definition import amended, amends
from ..slices import mixed

_INTEGERS = ArrayAttr[IntegerAttr[I64]]
_CAST = "attr-dict `:` type($source) `to` type($result)"


class _PureOp(TypeComparingOp):
    T: ClassVar = VarConstraint("T", AnyAttr())
    traits = traits_def(Pure())


_VECTOR = VectorType.constr(_PureOp.T)


def _require_shape(op: Any, shape: Sequence[int]) -> None:
    expected = VectorType(op.result.type.element_type, shape)
    if shape_of(op.result.type) != tuple(shape):
        require_types("the result", op.result_types, [expected])


@irdl_op_definition
class SplatOp(_PureOp):
    name = "vector.splat"
    input = operand_def(_PureOp.T)
    result = result_def(_VECTOR)
    assembly_format = "$input attr-dict `:` type($result)"


@irdl_op_definition
class StepOp(_PureOp):
    name = "vector.step"
    result = result_def(VectorType[IndexType])
    assembly_format = "attr-dict `:` type($result)"

    def verify_(self) -> None:
        require(len(shape_of(self.result.type)) == 1, "the result must have one axis")


@irdl_op_definition
class FromElementsOp(_PureOp):
    name = "vector.from_elements"
    elements = var_operand_def(_PureOp.T)
    result = result_def(_VECTOR)
    assembly_format = "$elements attr-dict `:` type($result)"

    def verify_(self) -> None:
        count, given = prod(shape_of(self.result.type)), len(self.elements)
        require(count == given, f"{self.result.type} has {count} elements, got {given}")


@irdl_op_definition
class ConstantMaskOp(_PureOp):
    name = "vector.constant_mask"
    mask_dim_sizes = prop_def(DenseArrayBase.constr(i64))
    result = result_def(VectorType.constr(i1))
    assembly_format = "$mask_dim_sizes attr-dict `:` type($result)"

    def verify_(self) -> None:
        sizes, shape = self.mask_dim_sizes.get_values(), shape_of(self.result.type) or (1,)
        require(len(sizes) == len(shape), f"expected {len(shape)} sizes, got {len(sizes)}")
        _require_inside([0] * len(shape), sizes, shape)


@amends
class BroadcastOp(vector.BroadcastOp):
    def verify_(self) -> None:
        super().verify_()
        source, target = shape_of(self.source.type), shape_of(self.vector.type)
        pairs = zip(source[::-1], target[::-1], strict=False)
        fits = len(source) <= len(target) and all(a in (1, b) for a, b in pairs)
        require(fits, f"{self.source.type} does not broadcast to {self.vector.type}")


@irdl_op_definition
class ShapeCastOp(_PureOp):
    name = "vector.shape_cast"
    source = operand_def(_VECTOR)
    result = result_def(_VECTOR)
    assembly_format = f"$source {_CAST}"

    def verify_(self) -> None:
        source, target = self.source.type, self.result.type
        is_whole = prod(shape_of(source)) == prod(shape_of(target))
        require(is_whole, f"{source} and {target} differ in their number of elements")


@irdl_op_definition
class TransposeOp(_PureOp):
    name = "vector.transpose"
    source = operand_def(_VECTOR)
    permutation = prop_def(DenseArrayBase.constr(i64))
    result = result_def(_VECTOR)
    assembly_format = f"$source `,` $permutation {_CAST}"

    def verify_(self) -> None:
        order, shape = list(self.permutation.get_values()), shape_of(self.source.type)
        is_permutation = sorted(order) == list(range(len(shape)))
        require(is_permutation, f"{order} does not permute {len(shape)} axes")
        _require_shape(self, [shape[axis] for axis in order])


def _integers(array: ArrayAttr[Any]) -> list[int]:
    return [x.value.data for x in array]


def _require_inside(offsets: Sequence[int], sizes: Sequence[int], shape: Sequence[int]) -> None:
    for offset, size, extent in zip(offsets, sizes, shape, strict=False):
        is_inside = 0 <= offset <= offset + size <= extent
        require(is_inside, f"{size} elements from {offset} do not fit in an axis of {extent}")


@irdl_op_definition
class ExtractStridedSliceOp(_PureOp):
    name = "vector.extract_strided_slice"
    source = operand_def(_VECTOR)
    offsets = prop_def(_INTEGERS)
    sizes = prop_def(_INTEGERS)
    strides = prop_def(_INTEGERS)
    result = result_def(_VECTOR)
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = f"$source {_CAST}"

    def verify_(self) -> None:
        offsets, sizes = _integers(self.offsets), _integers(self.sizes)
        shape = shape_of(self.source.type)
        require(
            len(offsets) == len(sizes) <= len(shape), "each sliced axis needs an offset and a size"
        )
        require(_integers(self.strides) == [1] * len(sizes), "each sliced axis needs a stride of 1")
        _require_inside(offsets, sizes, shape)
        _require_shape(self, [*sizes, *shape[len(sizes) :]])


@irdl_op_definition
class InsertStridedSliceOp(_PureOp):
    name = "vector.insert_strided_slice"
    DEST: ClassVar = VarConstraint("DEST", _VECTOR)
    source = operand_def(_VECTOR)
    dest = operand_def(DEST)
    offsets = prop_def(_INTEGERS)
    strides = prop_def(_INTEGERS)
    result = result_def(DEST)
    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$source `,` $dest attr-dict `:` type($source) `into` type($dest)"

    def verify_(self) -> None:
        part, shape = shape_of(self.source.type), shape_of(self.dest.type)
        require(len(part) <= len(shape) == len(self.offsets), "each axis needs an offset")
        require(
            _integers(self.strides) == [1] * len(part), "each inserted axis needs a stride of 1"
        )
        _require_inside(_integers(self.offsets), (1,) * (len(shape) - len(part)) + part, shape)


class _Positioned(OpTrait):
    """The position is inside the vector, and the part has the vector's remaining axes."""

    def verify(self, op: Any) -> None:
        is_insert = isinstance(op, vector.InsertOp)
        whole, part = (op.dest, op.source) if is_insert else (op.vector, op.result)
        position, shape = mixed(op.static_position, op.dynamic_position), shape_of(whole.type)
        for index, extent in zip(position, shape, strict=False):
            is_inside = not isinstance(index, int) or 0 <= index < extent
            require(is_inside, f"index {index} is out of range for an axis of {extent}")
        fits = shape_of(part.type) == shape[len(position) :]
        require(fits, f"{len(position)} indices into {whole.type} do not give {part.type}")


ExtractOp = amended(vector.ExtractOp, _Positioned())
InsertOp = amended(vector.InsertOp, _Positioned())
