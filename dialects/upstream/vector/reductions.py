"""The operations of ``vector`` that combine elements."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from xdsl.dialects import vector
from xdsl.dialects.builtin import (
    AffineMapAttr,
    AnyFloat,
    ArrayAttr,
    DenseArrayBase,
    VectorType,
    i64,
)
from xdsl.ir import Attribute
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import OpTrait, Pure

from ...common.syntax import require
from .. import forms
from ..checks import element_of, require_types, shape_of
from ..definition import amends

_ADD = vector.CombiningKindAttr(vector.CombiningKindFlag.ADD)


class _Combines(OpTrait):
    """``kind`` suits the result's elements."""

    def verify(self, op: Any) -> None:
        kind, type = op.kind.data.value, element_of(op.results[0].type)
        suits = kind in ("add", "mul") or kind.endswith("f") == isinstance(type, AnyFloat)
        require(suits, f"{kind} does not apply to {type}")


def _vector(element: Attribute, shape: list[int]) -> Attribute:
    return VectorType(element, shape) if shape else element


@amends
class ReductionOp(vector.ReductionOp):
    traits = traits_def(Pure(), _Combines())

    def verify_(self) -> None:
        require(len(shape_of(self.vector.type)) <= 1, "the vector must have one axis")


@irdl_op_definition
class MultiReductionOp(IRDLOperation):
    name = "vector.multi_reduction"
    T: ClassVar = VarConstraint("T", AnyAttr())
    source = operand_def(VectorType)
    acc = operand_def(T)
    dest = result_def(T)
    kind = prop_def(vector.CombiningKindAttr)
    reduction_dims = prop_def(DenseArrayBase.constr(i64))
    traits = traits_def(Pure(), _Combines())
    assembly_format = (
        "$kind `,` $source `,` $acc attr-dict $reduction_dims `:` type($source) `to` type($dest)"
    )

    def verify_(self) -> None:
        axes, shape = list(self.reduction_dims.get_values()), shape_of(self.source.type)
        kept = [size for axis, size in enumerate(shape) if axis not in axes]
        require(len(kept) + len(axes) == len(shape), f"{axes} are not axes of {self.source.type}")
        require_types(
            "the result", self.result_types, [_vector(element_of(self.source.type), kept)]
        )


def _outer_type(lhs: Attribute, rhs: Attribute) -> Attribute:
    return _vector(element_of(lhs), [*shape_of(lhs), *shape_of(rhs)])


@irdl_op_definition
class OuterProductOp(IRDLOperation):
    name = "vector.outerproduct"
    T: ClassVar = VarConstraint("T", AnyAttr())
    lhs = operand_def(VectorType)
    rhs = operand_def()
    acc = opt_operand_def(T)
    result = result_def(T)
    kind = prop_def(vector.CombiningKindAttr, default_value=_ADD)
    traits = traits_def(Pure(), _Combines())

    def verify_(self) -> None:
        lhs, rhs = self.lhs.type, self.rhs.type
        require(len(shape_of(rhs)) <= len(shape_of(lhs)) == 1, "each vector must have one axis")
        require_types("the elements", [element_of(rhs)], [element_of(lhs)])
        require_types("the result", self.result_types, [_outer_type(lhs, rhs)])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, operands = parser.pos, forms.parse_operands(parser)
        entries, types = parser.parse_optional_attr_dict(), forms.parse_types(parser)
        type = _outer_type(types[0], types[-1])
        values = parser.resolve_operands(operands, types + [type] * (len(operands) > 2), position)
        return cls.create(operands=values, result_types=[type], **forms.split_entries(cls, entries))

    def print(self, printer: Printer) -> None:
        forms.print_operands(printer, self.operands)
        printer.print_op_attributes(
            ({} if self.kind == _ADD else self.properties) | self.attributes
        )
        forms.print_types(printer, self.operands[:2])


@irdl_attr_definition
class IteratorTypeAttr(forms.KeywordAttr):
    name = "vector.iterator_type"
    KEYWORDS = ("parallel", "reduction")


@irdl_op_definition
class ContractOp(IRDLOperation):
    name = "vector.contract"
    T: ClassVar = VarConstraint("T", AnyAttr())
    lhs = operand_def(VectorType)
    rhs = operand_def(VectorType)
    acc = operand_def(T)
    result = result_def(T)
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    iterator_types = prop_def(ArrayAttr[IteratorTypeAttr])
    kind = prop_def(vector.CombiningKindAttr, default_value=_ADD)
    traits = traits_def(Pure(), _Combines())

    def verify_(self) -> None:
        require(len(self.indexing_maps) == 3, "each operand needs an indexing map")
        extents: dict[int, int] = {}
        for map, type in zip((x.data for x in self.indexing_maps), self.operand_types, strict=True):
            loops = [x.position for x in map.results if isinstance(x, AffineDimExpr)]
            is_projection = len(set(loops)) == len(map.results) == len(shape_of(type))
            require(is_projection, f"the map {map} must name a loop for each axis of {type}")
            require(map.num_dims == len(self.iterator_types), "each loop needs an iterator type")
            for loop, size in zip(loops, shape_of(type), strict=True):
                known = extents.setdefault(loop, size)
                require(known == size, f"the loop d{loop} runs along axes of {known} and {size}")
        kept = {loop for x in self.indexing_maps.data[2].data.results for loop in x.used_dims()}
        for loop, kind in enumerate(self.iterator_types):
            expected = "parallel" if loop in kept else "reduction"
            require(loop in extents, f"the loop d{loop} runs along no axis")
            require(kind.data == expected, f"the loop d{loop} must be {expected}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, entries = parser.pos, forms.parse_trait(parser, IteratorTypeAttr)
        operands = forms.parse_operands(parser)
        entries |= parser.parse_optional_attr_dict()
        types = forms.parse_types(parser)
        parser.parse_keyword("into")
        type = parser.parse_type()
        values = parser.resolve_operands(operands, [*types, type], position)
        return cls.create(operands=values, result_types=[type], **forms.split_entries(cls, entries))

    def print(self, printer: Printer) -> None:
        forms.print_trait(printer, self)
        forms.print_operands(printer, self.operands)
        printer.print_op_attributes(self.attributes)
        forms.print_types(printer, self.operands[:2])
        printer.print_string(" into ")
        printer.print_attribute(self.result.type)
