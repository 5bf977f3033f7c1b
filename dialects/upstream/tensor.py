"""``tensor``, with the operations and the checks that xDSL lacks."""

from __future__ import annotations

from math import prod

from xdsl.dialects import tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    TensorType,
    UnrankedTensorType,
    i64,
)
from xdsl.dialects.utils import DynamicIndexList
from xdsl.ir import Attribute, Region
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure, RecursiveMemoryEffect

from ..common.syntax import require
from ..common.xdsl_workarounds import TypeComparingOp
from .checks import (
    INDEX,
    Compatible,
    Reassociates,
    Subscripted,
    element_of,
    may_be_equal,
    require_body,
    require_compatible,
    require_dynamic_sizes,
    shape_of,
)
from .definition import amended, amends, extended_dialect
from .slices import mixed, verify_slice


def _require_elements(body: Region, type: Attribute) -> None:
    """``body`` gives the element at a position."""
    require_body(body, [INDEX] * len(shape_of(type)), "tensor.yield", [element_of(type)])


@amends
class EmptyOp(tensor.EmptyOp):
    assembly_format = "`(` $dynamic_sizes `)` attr-dict `:` type($tensor)"

    def verify_(self) -> None:
        super().verify_()
        require_dynamic_sizes(self.tensor.type, self.dynamic_sizes)


@amends
class FromElementsOp(tensor.FromElementsOp):
    def verify_(self) -> None:
        super().verify_()
        require_dynamic_sizes(type := self.result.type, ())
        count, given = prod(shape_of(type)), len(self.elements)
        require(count == given, f"{type} has {count} elements, got {given}")


@irdl_op_definition
class GenerateOp(TypeComparingOp):
    name = "tensor.generate"
    dynamic_extents = var_operand_def(IndexType)
    result = result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(RecursiveMemoryEffect())
    assembly_format = "$dynamic_extents $body attr-dict `:` type($result)"

    def verify_(self) -> None:
        require_dynamic_sizes(self.result.type, self.dynamic_extents)
        _require_elements(self.body, self.result.type)


@irdl_op_definition
class RankOp(IRDLOperation):
    name = "tensor.rank"
    tensor = operand_def(TensorType | UnrankedTensorType)
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$tensor attr-dict `:` type($tensor)"


@amends
class PadOp(tensor.PadOp):
    def verify_(self) -> None:
        """xDSL's check refuses a result whose type knows more than the operands' do."""
        self.get_irdl_definition().verify(self)
        shape, type = shape_of(self.source.type), self.result.type
        low, high = mixed(self.static_low, self.low), mixed(self.static_high, self.high)
        require(len(low) == len(high) == len(shape), f"expected {len(shape)} pads on each side")
        axes = zip(shape, self.static_low.get_values(), self.static_high.get_values(), strict=True)
        padded = [DYNAMIC_INDEX if DYNAMIC_INDEX in parts else sum(parts) for parts in axes]
        require_compatible(TensorType(element_of(self.source.type), padded), type)
        _require_elements(self.region, type)


@amends
class ReshapeOp(tensor.ReshapeOp):
    assembly_format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        """xDSL's check multiplies dynamic extents too."""
        self.get_irdl_definition().verify(self)
        source, type = self.source.type, self.result.type
        before, after = shape_of(source), shape_of(type)
        require_compatible(element_of(source), element_of(type))
        is_listed = may_be_equal(shape_of(self.shape.type), [len(after)])
        require(is_listed, f"the shape needs {len(after)} elements, got {self.shape.type}")
        is_possible = DYNAMIC_INDEX in before + after or prod(before) == prod(after)
        require(is_possible, f"{source} and {type} differ in their number of elements")


@amends
class ExtractSliceOp(tensor.ExtractSliceOp):
    def verify_(self) -> None:
        super().verify_()
        verify_slice(self, self.source.type, self.result.type)


@amends
class InsertSliceOp(tensor.InsertSliceOp):
    def verify_(self) -> None:
        super().verify_()
        verify_slice(self, self.dest.type, self.source.type)


@irdl_op_definition
class ParallelInsertSliceOp(IRDLOperation):
    """It has no result, so it declares no effects, lest it be taken for dead."""

    name = "tensor.parallel_insert_slice"
    source = operand_def(TensorType)
    dest = operand_def(TensorType)
    offsets = var_operand_def(IndexType)
    sizes = var_operand_def(IndexType)
    strides = var_operand_def(IndexType)
    static_offsets = prop_def(DenseArrayBase.constr(i64))
    static_sizes = prop_def(DenseArrayBase.constr(i64))
    static_strides = prop_def(DenseArrayBase.constr(i64))
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    custom_directives = (DynamicIndexList,)
    assembly_format = tensor.InsertSliceOp.assembly_format

    def verify_(self) -> None:
        parent = getattr(self.parent_op(), "name", None)
        require(parent == "scf.forall.in_parallel", "it must stand in scf.forall.in_parallel")
        verify_slice(self, self.dest.type, self.source.type)


TENSOR = extended_dialect(
    tensor.Tensor,
    globals(),
    [
        amended(tensor.CastOp, Compatible()),
        amended(tensor.CollapseShapeOp, Reassociates()),
        amended(tensor.ExpandShapeOp, Reassociates()),
        amended(tensor.ExtractOp, Subscripted("tensor")),
        amended(tensor.InsertOp, Subscripted("dest")),
        amended(tensor.SplatOp),
        amended(tensor.YieldOp, Pure()),
    ],
)
