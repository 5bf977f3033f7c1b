"""Pieces of the custom forms that an assembly format cannot express."""

from __future__ import annotations

from abc import ABC, ABCMeta
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    IntegerType,
    StringAttr,
    i64,
)
from xdsl.dialects.utils import parse_assignment, print_assignment
from xdsl.ir import Attribute, Block, BlockArgument, Data, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
)
from xdsl.parser import AttrParser, Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from ...errors import did_you_mean
from ..common.syntax import require
from .checks import INDEX

T = TypeVar("T")


def parse_in_parens(parser: Parser, parse: Callable[[], T]) -> list[T]:
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse)


def parse_bare_list(parser: Parser, parse: Callable[[], T]) -> list[T]:
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, parse)


def print_in_parens(printer: Printer, items: Iterable[T], print: Callable[[T], Any]) -> None:
    with printer.in_parens():
        printer.print_list(items, print)


def parse_indices(parser: Parser, delimiter: Parser.Delimiter) -> list[SSAValue]:
    return parser.parse_comma_separated_list(delimiter, lambda: parser.parse_operand(INDEX))


def parse_result_types(parser: Parser) -> list[Attribute]:
    """``-> f32``, ``-> (f32, i32)`` or nothing."""
    if not parser.parse_optional_punctuation("->"):
        return []
    listed = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_type)
    return [parser.parse_type()] if listed is None else list(listed)


def print_result_types(printer: Printer, op: Operation) -> None:
    if op.results:
        printer.print_string(" -> ")
        print_in_parens(printer, op.result_types, printer.print_attribute)


def parse_types(parser: Parser) -> list[Attribute]:
    """``: f32, i32``."""
    parser.parse_punctuation(":")
    return list(parse_bare_list(parser, parser.parse_type))


def print_types(printer: Printer, values: Iterable[SSAValue]) -> None:
    printer.print_string(" : ")
    printer.print_list((value.type for value in values), printer.print_attribute)


def parse_operands(parser: Parser) -> list[UnresolvedOperand]:
    return parse_bare_list(parser, parser.parse_unresolved_operand)


def print_operands(printer: Printer, values: Iterable[SSAValue]) -> None:
    printer.print_string(" ")
    printer.print_list(values, printer.print_operand)


def parse_induction_variables(parser: Parser) -> list[Parser.Argument]:
    return parse_in_parens(parser, lambda: parser.parse_argument(expect_type=False).resolve(INDEX))


def parse_carried(parser: Parser, keyword: str) -> tuple[list[Parser.Argument], Sequence[SSAValue]]:
    """``keyword(%argument = %initial, ...) -> (types)``, if it is there."""
    if not parser.parse_optional_keyword(keyword):
        return [], []
    position, pairs = parser.pos, parse_in_parens(parser, lambda: parse_assignment(parser))
    initial = parser.resolve_operands([x for _, x in pairs], parse_result_types(parser), position)
    return [name.resolve(x.type) for (name, _), x in zip(pairs, initial, strict=True)], initial


def print_assignments(
    printer: Printer, arguments: Sequence[BlockArgument], initial: Sequence[SSAValue]
) -> None:
    pairs = zip(arguments, initial, strict=True)
    print_in_parens(printer, pairs, lambda pair: print_assignment(printer, *pair))


def parse_body(
    parser: Parser, terminator: Callable[[], Operation], arguments: Sequence[Parser.Argument] = ()
) -> Region:
    """A region whose terminator may be implicit."""
    region = parser.parse_region(arguments or None)
    if (block := region.last_block) is None:
        region.add_block(block := Block())
    last = block.last_op
    if last is None or not last.has_trait(IsTerminator, value_if_unregistered=False):
        block.add_op(terminator())
    return region


def print_body(printer: Printer, region: Region) -> None:
    """Without its arguments, and without a terminator that says nothing."""
    last = region.block.last_op
    is_telling = last and (last.operands or last.attributes or len(list(last.walk())) > 1)
    printer.print_string(" ")
    printer.print_region(region, False, False, print_block_terminators=bool(is_telling))


def parse_branches(parser: Parser, terminator: Callable[[], Operation]) -> dict[str, Any]:
    """What follows the condition of an ``if``, as arguments for ``create``."""
    types, then = parse_result_types(parser), parse_body(parser, terminator)
    has_else = parser.parse_optional_keyword("else")
    regions = then, parse_body(parser, terminator) if has_else else Region()
    attributes = parser.parse_optional_attr_dict()
    return {"result_types": types, "regions": regions, "attributes": attributes}


def print_branches(printer: Printer, op: Operation) -> None:
    print_result_types(printer, op)
    print_body(printer, op.regions[0])
    if op.regions[1].blocks:
        printer.print_string(" else")
        print_body(printer, op.regions[1])
    printer.print_op_attributes(op.attributes)


def split_entries(kind: type[IRDLOperation], entries: Mapping[str, Attribute]) -> dict[str, Any]:
    """A custom form's dictionary, as the properties and the attributes for ``create``."""
    known = kind.get_irdl_definition().properties
    return {
        "properties": {key: value for key, value in entries.items() if key in known},
        "attributes": {key: value for key, value in entries.items() if key not in known},
    }


def parse_trait(parser: Parser, iterator: Callable[[Any], Attribute]) -> dict[str, Attribute]:
    """A dictionary, or the alias of one, whose ``iterator_types`` may be strings."""
    position, trait = parser.pos, parser.parse_attribute()
    if not isinstance(trait, DictionaryAttr):
        parser.raise_error("expected a dictionary with indexing_maps and iterator_types", position)
    entries = dict(trait.data)
    if isinstance(listed := entries.get("iterator_types"), ArrayAttr):
        entries["iterator_types"] = ArrayAttr(
            iterator(x.data) if isinstance(x, StringAttr) else x for x in listed
        )
    return entries


def print_trait(printer: Printer, op: Any) -> None:
    strings = ArrayAttr(StringAttr(str(x.data)) for x in op.iterator_types)
    entries = {"indexing_maps": op.indexing_maps} | op.properties | {"iterator_types": strings}
    printer.print_op_attributes(entries, reserved_attr_names=["operandSegmentSizes"])


def number_of(parser: AttrParser, word: str, known: Sequence[str], position: int) -> int:
    if word not in known:
        hint = did_you_mean(word, known) or f"; expected one of {', '.join(known)}"
        parser.raise_error(f"unknown keyword '{word}'{hint}", position)
    return known.index(word)


class KeywordAttr(Data[str], ABC):
    """``#dialect.name<keyword>``."""

    KEYWORDS: ClassVar[Sequence[str]]

    def verify(self) -> None:
        require(self.data in self.KEYWORDS, f"'{self.data}' is none of {', '.join(self.KEYWORDS)}")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            position = parser.pos
            return cls.KEYWORDS[
                number_of(parser, parser.parse_identifier(), cls.KEYWORDS, position)
            ]

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@dataclass(frozen=True)
class NumberedKeyword(CustomDirective):
    """A keyword that is stored as its position in ``KEYWORDS``, as MLIR's older enums are."""

    KEYWORDS: ClassVar[Sequence[str]]
    TYPE: ClassVar[IntegerType] = i64
    value: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        position = parser.pos
        if self.value.is_optional:
            word = next(filter(None, map(parser.parse_optional_keyword, self.KEYWORDS)), None)
        else:
            word = parser.parse_identifier_or_str_literal()
        if word is not None:
            number = number_of(parser, word, self.KEYWORDS, position)
            self.value.set(state, IntegerAttr(number, self.TYPE))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        if isinstance(number := self.value.get(op), IntegerAttr):
            state.print_whitespace(printer)
            printer.print_string(self.KEYWORDS[number.value.data])


def numbered_keyword(name: str, keywords: Sequence[str], type: IntegerType = i64) -> Any:
    """The directive ``custom<name>($property)``."""
    members = {"KEYWORDS": keywords, "TYPE": type, "parameters": {"value": AttributeVariable}}
    return ABCMeta(name, (NumberedKeyword,), members)
