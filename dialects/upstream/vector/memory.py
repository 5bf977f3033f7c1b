"""The operations of ``vector`` that read, write or print."""

from __future__ import annotations

import re
from abc import ABC
from dataclasses import dataclass
from typing import Any, Self

from xdsl.dialects import vector
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    BoolAttr,
    IndexType,
    IntegerType,
    MemRefType,
    StringAttr,
    TensorType,
    VectorType,
)
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryWriteEffect, OpTrait

from ...common.syntax import require, segment_sizes
from ...common.xdsl_workarounds import raw_text
from .. import forms
from ..checks import (
    ReadsMemrefs,
    Subscripted,
    WritesMemrefs,
    element_of,
    mask_for,
    require_types,
    shape_of,
    with_element,
)
from ..definition import amended, derive, redefines


@dataclass(frozen=True)
class Masked(OpTrait):
    """The operand named ``lanes`` has the shape of ``mask``, and the type of any result."""

    lanes: str

    def verify(self, op: Any) -> None:
        type = getattr(op, self.lanes).type
        require_types("the mask", [op.mask.type], [mask_for(type)])
        require_types("the elements", [element_of(type)], [element_of(op.base.type)])
        require_types("the result", op.result_types, [type] * len(op.results))


class _HasOffsets(OpTrait):
    def verify(self, op: Any) -> None:
        type = op.index_vec.type
        is_integer = isinstance(element_of(type), IntegerType | IndexType)
        require(is_integer, f"the offsets must be integers, got {type}")
        require_types("the offsets", [type], [with_element(op.mask.type, element_of(type))])


_INDEXED = "$base `[` $indices `]` ` ` `[` $index_vec `]` `,` $mask `,`"
_INDEXED_TYPES = "attr-dict `:` type($base) `,` type($index_vec) `,` type($mask) `,`"


@irdl_op_definition
class GatherOp(IRDLOperation):
    name = "vector.gather"
    base = operand_def(MemRefType | TensorType)
    indices = var_operand_def(IndexType)
    index_vec = operand_def(VectorType)
    mask = operand_def(VectorType)
    pass_thru = operand_def(VectorType)
    result = result_def(VectorType)
    traits = traits_def(ReadsMemrefs(), Subscripted("base"), _HasOffsets(), Masked("pass_thru"))
    assembly_format = (
        f"{_INDEXED} $pass_thru {_INDEXED_TYPES} type($pass_thru) `into` type($result)"
    )


@irdl_op_definition
class ScatterOp(IRDLOperation):
    name = "vector.scatter"
    base = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    index_vec = operand_def(VectorType)
    mask = operand_def(VectorType)
    value_to_store = operand_def(VectorType)
    traits = traits_def(
        MemoryWriteEffect(), Subscripted("base"), _HasOffsets(), Masked("value_to_store")
    )
    assembly_format = f"{_INDEXED} $value_to_store {_INDEXED_TYPES} type($value_to_store)"


class _Transfer(IRDLOperation, ABC):
    """xDSL's parsers drop the attributes."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        is_read, transfer = cls.name.endswith("read"), vector.VectorTransferOperation
        position, leading = parser.pos, forms.parse_operands(parser)
        indices = forms.parse_indices(parser, parser.Delimiter.SQUARE)
        trailing = forms.parse_operands(parser) if parser.parse_optional_punctuation(",") else []
        entries, types = parser.parse_optional_attr_dict(), forms.parse_types(parser)
        match types if is_read else types[::-1]:
            case [MemRefType() | TensorType() as source, VectorType() as moved]:
                if "permutation_map" not in entries:
                    map = transfer.get_transfer_minor_identity_map(source, moved)
                    entries["permutation_map"] = AffineMapAttr(map)
            case _:
                parser.raise_error("expected a memref or tensor type, and a vector type", position)
        entries.setdefault(
            "in_bounds", ArrayAttr([BoolAttr.from_bool(False)] * len(shape_of(moved)))
        )
        others = [element_of(source)] if is_read else []
        map = entries["permutation_map"]
        is_masked = len(trailing) > len(others)
        if is_masked and isinstance(map, AffineMapAttr):
            others.append(transfer.infer_transfer_op_mask_type(moved, map.data))
        sizes = (1, len(indices), 1) if is_read else (1, 1, len(indices))
        entries["operandSegmentSizes"] = segment_sizes(*sizes, int(is_masked))
        return cls.create(
            operands=[
                *parser.resolve_operands(leading, [source] if is_read else types, position),
                *indices,
                *parser.resolve_operands(trailing, others, position),
            ],
            result_types=[moved] if is_read else [source] * isinstance(source, TensorType),
            **forms.split_entries(cls, entries),
        )


TransferReadOp = derive(
    "vector.transfer_read", _Transfer, amended(vector.TransferReadOp, ReadsMemrefs())
)
TransferWriteOp = derive(
    "vector.transfer_write", _Transfer, amended(vector.TransferWriteOp, WritesMemrefs())
)


@irdl_attr_definition
class PunctuationAttr(forms.KeywordAttr):
    name = "vector.punctuation"
    KEYWORDS = ("no_punctuation", "newline", "comma", "open", "close")


@redefines(vector.PrintOp)
class _PrintOp(IRDLOperation):
    source = opt_operand_def()
    punctuation = prop_def(PunctuationAttr, default_value=PunctuationAttr("newline"))
    stringLiteral = opt_prop_def(StringAttr)
    assembly_format = (
        "($source^ `:` type($source))? (`str` $stringLiteral^)? (`punctuation` $punctuation^)? "
        "attr-dict"
    )


_RESULTS = re.compile(r"%[\w$.-]+\s*(?:[=,]|:\s*\d)")


class PrintOp(_PrintOp):
    """On its own it is a new line, and the next operation's results look like its operand."""

    name = _PrintOp.name

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create() if _RESULTS.match(*raw_text(parser)) else super().parse(parser)

    def print(self, printer: Printer) -> None:
        if not self.operands and self.properties == {"punctuation": PunctuationAttr("newline")}:
            printer.print_string(" punctuation <newline>")
        super().print(printer)
