"""Reads ``linalg`` as upstream prints it. xDSL lacks most named operations, and several results."""

from __future__ import annotations

from abc import ABC
from functools import cache
from typing import Self

from xdsl.dialects.builtin import I64, IndexType, IntegerAttr, StringAttr
from xdsl.dialects.linalg import ops as linalg
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import Attribute, Data, Dialect, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from .named import NAMES

PAYLOAD = "payload"
"""The attribute for the short form of a region, such as ``{ arith.addf }``."""


class _Keyword(Data[str], ABC):
    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class TypeFunctionAttr(_Keyword):
    name = "linalg.type_fn"


@irdl_attr_definition
class ElementwiseKindAttr(_Keyword):
    name = "linalg.elementwise_kind"


@irdl_op_definition
class IndexOp(IRDLOperation):
    """xDSL's must stand directly in xDSL's ``linalg.generic``."""

    name = "linalg.index"
    dim = prop_def(IntegerAttr[I64])
    result = result_def(IndexType)
    assembly_format = "$dim attr-dict `:` type($result)"


class _NamedOp(IRDLOperation, ABC):
    """``NAME [parts] ins(...) [outs(...)] [parts] [region] [-> types]``. Outputs come last."""

    arguments = var_operand_def()
    outputs = var_result_def()
    bodies = var_region_def()
    # Where the generic form has them. The custom form makes them attributes.
    cast = opt_prop_def(Attribute)
    dilations = opt_prop_def(Attribute)
    dimension = opt_prop_def(Attribute)
    dimensions = opt_prop_def(Attribute)
    doc = opt_prop_def(Attribute)
    indexing_maps = opt_prop_def(Attribute)
    iterator_types = opt_prop_def(Attribute)
    kind = opt_prop_def(Attribute)
    library_call = opt_prop_def(Attribute)
    operandSegmentSizes = opt_prop_def(Attribute)
    permutation = opt_prop_def(Attribute)
    strides = opt_prop_def(Attribute)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes: dict[str, Attribute] = {}
        may_have_payload = cls.name in ("linalg.map", "linalg.reduce")
        in_parens = parser.Delimiter.PAREN
        if may_have_payload and parser.parse_optional_punctuation("{"):
            attributes[PAYLOAD] = StringAttr(parser.parse_identifier())
            parser.parse_optional_attr_dict()  # Such as fastmath, which allows and never demands.
            parser.parse_punctuation("}")
        attributes |= _parse_parts(parser)
        inputs, outputs = _parse_operands(parser, "ins"), _parse_operands(parser, "outs")
        regions = []
        if cls.name != "linalg.generic":
            attributes |= _parse_parts(parser)
        elif parser.parse_optional_keyword("attrs"):
            parser.parse_punctuation("=")
            attributes |= parser.parse_optional_attr_dict()
        if cls.name == "linalg.generic":
            regions.append(parser.parse_region())
        elif may_have_payload and PAYLOAD not in attributes:
            arguments = parser.parse_comma_separated_list(in_parens, parser.parse_argument)
            regions.append(parser.parse_region(arguments))
        if parser.parse_optional_punctuation("->"):  # The outputs' types again.
            listed = parser.parse_optional_comma_separated_list(in_parens, parser.parse_type)
            if listed is None:
                parser.parse_type()
        return cls.create(
            operands=[*inputs, *outputs],
            result_types=[x.type for x in outputs],
            attributes=attributes,
            regions=regions,
        )


def _parse_parts(parser: Parser) -> dict[str, Attribute]:
    parts = dict(parser.parse_optional_attr_dict())
    keywords = ("dimension", "dimensions", "indexing_maps", "kind", "permutation")
    while key := next(filter(None, map(parser.parse_optional_keyword, keywords)), None):
        if key == "dimension":
            with parser.in_parens():
                parts[key] = parser.parse_attribute()
        else:
            parser.parse_punctuation("=")
            parts[key] = parser.parse_attribute()
        parts |= parser.parse_optional_attr_dict()
    return parts


def _parse_operands(parser: Parser, keyword: str) -> list[SSAValue]:
    if not parser.parse_optional_keyword(keyword):
        return []
    position, bare = parser.pos, parser.Delimiter.NONE
    with parser.in_parens():
        operands = parser.parse_comma_separated_list(bare, parser.parse_unresolved_operand)
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(bare, parser.parse_type)
    return list(parser.resolve_operands(operands, types, position))


@cache
def upstream_dialect() -> Dialect:
    named = (
        irdl_op_definition(type(name, (_NamedOp,), {"name": f"linalg.{name}"})) for name in NAMES
    )
    return Dialect(
        "linalg",
        [IndexOp, linalg.YieldOp, *named],
        [ElementwiseKindAttr, IteratorTypeAttr, TypeFunctionAttr],
    )
