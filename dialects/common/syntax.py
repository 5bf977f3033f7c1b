"""The attributes and the custom syntax that Lamina's dialects share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Generic, Self, TypeVar

from xdsl.dialects.builtin import DenseArrayBase, NameLoc, NoneAttr, StringAttr, SymbolRefAttr, i32
from xdsl.ir import Attribute, Block, Data, Operation, Region, SSAValue
from xdsl.irdl import irdl_attr_definition, prop_def, region_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ...core.index import Index
from ...core.index_syntax import IndexSyntaxError, parse_index
from ...core.shapes import format_shape
from .xdsl_workarounds import TypeComparingOp, create_op, parse_optional_value, raw_text, resume_at

T = TypeVar("T")


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def parse_expression(parser: AttrParser) -> Index:
    try:
        index, end = parse_index(*raw_text(parser))
    except IndexSyntaxError as error:
        parser.raise_error(str(error), error.position)
    resume_at(parser, end)
    return index


def parse_expressions(parser: AttrParser) -> tuple[Index, ...]:
    square = parser.Delimiter.SQUARE
    return tuple(parser.parse_comma_separated_list(square, lambda: parse_expression(parser)))


def parse_value(parser: Parser) -> SSAValue:
    return parser.expect(lambda: parse_optional_value(parser), "expected an operand")


def parse_values(parser: Parser) -> list[SSAValue]:
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: parse_value(parser))


class BareData(Data[T], ABC, Generic[T]):
    """An attribute that custom syntax shows without its name: ``[1, 0]``."""

    @classmethod
    @abstractmethod
    def parse_bare(cls, parser: AttrParser) -> T: ...

    @abstractmethod
    def print_bare(self, printer: Printer) -> None: ...

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> T:
        with parser.in_angle_brackets():
            return cls.parse_bare(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            self.print_bare(printer)


@irdl_attr_definition
class IndexAttr(BareData[Index]):
    name = "nn.index"

    @property
    def int(self) -> int:
        require(isinstance(self.data, int), f"expected an integer, got {self.data}")
        assert isinstance(self.data, int)
        return self.data

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> Index:
        return parse_expression(parser)

    def print_bare(self, printer: Printer) -> None:
        printer.print_string(str(self.data))


@irdl_attr_definition
class IndicesAttr(BareData[tuple[Index, ...]]):
    name = "nn.indices"

    @property
    def ints(self) -> tuple[int, ...]:
        ints = tuple(index for index in self.data if isinstance(index, int))
        if ints != self.data:
            raise VerifyException(f"expected integers, got {format_shape(self.data)}")
        return ints

    @classmethod
    def parse_bare(cls, parser: AttrParser) -> tuple[Index, ...]:
        return parse_expressions(parser)

    def print_bare(self, printer: Printer) -> None:
        printer.print_string(format_shape(self.data))


def property_indices(op: Operation) -> Iterator[Index]:
    for value in op.properties.values():
        if isinstance(value, IndicesAttr | IndexAttr):
            yield from value.data if isinstance(value, IndicesAttr) else [value.data]


def to_attribute(value: Any) -> Attribute:
    if isinstance(value, Attribute):
        return value
    if isinstance(value, str):
        return StringAttr(value)
    return IndicesAttr(tuple(value)) if isinstance(value, Iterable) else IndexAttr(value)


@cache
def segment_sizes(*sizes: int) -> DenseArrayBase:
    """The lengths of an operation's lists of operands, which cost more to build than it does."""
    return DenseArrayBase.from_list(i32, sizes)


class KeywordOp(TypeComparingOp, ABC):
    """An operation written as ``name %operands property value ... : result types``."""

    @classmethod
    def of(
        cls,
        operands: Sequence[SSAValue] = (),
        *result_types: Attribute,
        body: Block | None = None,
        **properties: Any,
    ) -> Self:
        """Builds the operation. Integers, sequences and strings become attributes."""
        given = {k: to_attribute(v) for k, v in properties.items() if v is not None}
        op = create_op(cls, operands, result_types, given)
        if body is not None:
            op.add_region(Region(body))
        return op

    def print(self, printer: Printer) -> None:
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_operand)
        self.print_properties(printer)
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region)
        self.print_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = []
        if cls.get_irdl_definition().operands:
            operands = parser.parse_optional_undelimited_comma_separated_list(
                lambda: parse_optional_value(parser), lambda: parse_value(parser)
            )
        properties = cls.parse_properties(parser)
        return cls.parse_tail(parser, operands or [], properties, cls.parse_regions(parser))

    @classmethod
    def parse_regions(cls, parser: Parser) -> list[Region]:
        return [parser.parse_region() for _ in cls.get_irdl_definition().regions]

    def print_properties(self, printer: Printer, skip: Sequence[str] = ()) -> None:
        for name in self.get_irdl_definition().properties:
            if name not in skip and (value := self.properties.get(name)) is not None:
                printer.print_string(f" {name} ")
                if isinstance(value, BareData):
                    value.print_bare(printer)
                else:
                    printer.print_attribute(value)

    @classmethod
    def parse_properties(cls, parser: Parser) -> dict[str, Attribute]:
        properties: dict[str, Attribute] = {}
        for name, definition in cls.get_irdl_definition().properties.items():
            if parser.parse_optional_keyword(name):
                (kind,) = definition.constr.get_bases() or (Attribute,)
                bare = issubclass(kind, BareData)
                properties[name] = (
                    kind(kind.parse_bare(parser)) if bare else parser.parse_attribute()
                )
        return properties

    def print_body_and_tail(self, printer: Printer) -> None:
        """For an operation that has printed its region's arguments itself."""
        printer.print_string(" ")
        printer.print_region(self.regions[0], print_entry_block_args=False)
        self.print_tail(printer)

    def print_tail(self, printer: Printer) -> None:
        printer.print_op_attributes(self.attributes, print_keyword=True)
        if self.results:
            printer.print_string(" : ")
            printer.print_list(self.result_types, printer.print_attribute)

    @classmethod
    def parse_tail(
        cls,
        parser: Parser,
        operands: Sequence[SSAValue],
        properties: dict[str, Attribute],
        regions: Sequence[Region] = (),
    ) -> Self:
        attributes = parser.parse_optional_attr_dict_with_keyword()
        types = []
        if cls.get_irdl_definition().results:
            parser.parse_punctuation(":")
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls.create(
            operands=operands,
            result_types=types,
            properties=properties,
            attributes=attributes.data if attributes else {},
            regions=regions,
        )


def print_arguments(printer: Printer, block: Block) -> None:
    with printer.in_parens():
        printer.print_list(block.args, printer.print_block_argument)


def parse_arguments(parser: Parser) -> list[Parser.Argument]:
    return parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)


class NamedRegionOp(KeywordOp, ABC):
    """A symbol written as ``name @symbol(%arguments) property value ... { ... }``."""

    sym_name = prop_def(StringAttr)
    body = region_def("single_block")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_symbol_name(self.sym_name.data)
        print_arguments(printer, self.body.block)
        self.print_properties(printer, skip=["sym_name"])
        self.print_body_and_tail(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, arguments = parser.parse_symbol_name(), parse_arguments(parser)
        properties = {"sym_name": name, **cls.parse_properties(parser)}
        return cls.parse_tail(parser, [], properties, [parser.parse_region(arguments)])


def find_symbol(op: Operation, name: SymbolRefAttr) -> Operation | None:
    """In the module around ``op``."""
    module = op.get_toplevel_object()
    assert isinstance(module, Operation)
    siblings = (sibling for region in module.regions for sibling in region.block.ops)
    return next((x for x in siblings if x.properties.get("sym_name") == name.root_reference), None)


def node_location(name: str) -> NameLoc:
    return NameLoc(StringAttr(name), NoneAttr())


def node_name(op: Operation) -> str | None:
    """The node of the model that ``op`` came from."""
    return op.location.desc.data if isinstance(op.location, NameLoc) else None


def operations_in(namespace: Mapping[str, Any]) -> list[type[Operation]]:
    """Those that a dialect's package imports, without their abstract bases."""
    classes = (x for x in namespace.values() if isinstance(x, type))
    return [x for x in classes if issubclass(x, Operation) and "name" in vars(x)]
