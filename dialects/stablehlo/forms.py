"""The pretty forms. Each is a base class, which the table of operations chooses among."""

from __future__ import annotations

from abc import ABC
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import (
    ComplexType,
    DenseArrayBase,
    FunctionType,
    IntegerAttr,
    StringAttr,
    TensorType,
    TupleType,
    i32,
    i64,
)
from xdsl.dialects.utils import parse_assignment
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, var_operand_def, var_region_def, var_result_def
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer

from ..common.syntax import require
from ..upstream.forms import (
    number_of,
    parse_bare_list,
    parse_in_parens,
    parse_result_types,
    parse_types,
    print_assignments,
    print_in_parens,
    print_operands,
    print_types,
    split_entries,
)
from .attributes import ENUMS, ConvAttr
from .clauses import WINDOW, Clause, Properties, integer, integers


class HloOp(IRDLOperation, ABC):
    """It has only the generic form. The conversion to ``nn`` checks its types."""

    inputs = var_operand_def()
    outputs = var_result_def()
    bodies = var_region_def()

    ARITY: ClassVar[int | None] = None
    REGIONS: ClassVar[int | None] = 0
    CLAUSES: ClassVar[Sequence[Clause]] = ()

    def verify_(self) -> None:
        for noun, wanted, given in (
            ("operands", self.ARITY, self.operands),
            ("regions", self.REGIONS, self.regions),
        ):
            require(wanted in (None, len(given)), f"takes {wanted} {noun}, got {len(given)}")
        for region in self.regions:
            end = region.blocks[0].last_op if len(region.blocks) == 1 else None
            is_ended = end is not None and end.name == "stablehlo.return"
            require(is_ended, "a region must be one block that ends with stablehlo.return")


def _parse_operands(parser: Parser) -> list[UnresolvedOperand]:
    """A comma may follow the last."""
    operands = []
    while (operand := parser.parse_optional_unresolved_operand()) is not None:
        operands.append(operand)
        if not parser.parse_optional_punctuation(","):
            break
    return operands


def _parse_clauses(parser: Parser, clauses: Sequence[Clause], properties: Properties) -> None:
    while (position := parser.pos) and (word := parser.parse_optional_identifier()):
        clause = clauses[number_of(parser, word, [x.keyword for x in clauses], position)]
        parser.parse_punctuation("=")
        clause.parse(parser, properties)
        if not parser.parse_optional_punctuation(","):
            return


def _shown(clauses: Sequence[Clause], op: Operation) -> list[str]:
    return [f"{x.keyword} = {text}" for x in clauses if (text := x.show(op.properties))]


class Plain(HloOp, ABC):
    """``%a, %b, dim = 0 {attributes} : (types) -> types``."""

    SPELLED: ClassVar[Sequence[str]] = ()
    """The properties that the form shows, beside those of its clauses."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties = Properties()
        operands = cls.parse_head(parser, properties)
        return cls.parse_tail(parser, operands, properties)

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        operands = _parse_operands(parser)
        if cls.CLAUSES:
            _parse_clauses(parser, cls.CLAUSES, properties)
        return operands

    @classmethod
    def parse_tail(
        cls, parser: Parser, operands: list[UnresolvedOperand], properties: Properties
    ) -> Self:
        entries = split_entries(cls, properties | parser.parse_optional_attr_dict())
        position = parser.pos
        given, results = cls.parse_signature(parser, len(operands))
        values = parser.resolve_operands(operands, given, position)
        return cls.create(operands=values, result_types=results, **entries)

    @classmethod
    def parse_signature(
        cls, parser: Parser, count: int
    ) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        first, *_ = types = parse_types(parser)
        if isinstance(first, FunctionType):
            return first.inputs.data, first.outputs.data
        return cls.expanded(types, count)

    @classmethod
    def expanded(
        cls, types: Sequence[Attribute], count: int
    ) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        """The types of the operands and the results, from those of the short form."""
        return [*types[:-1], *[types[-1]] * (count - len(types) + 1)], types[-1:]

    def abridged(self) -> Sequence[Attribute]:
        """The types of the short form, if it has one."""
        return ()

    def print(self, printer: Printer) -> None:
        self.print_head(printer)
        self.print_tail(printer)

    def print_head(self, printer: Printer) -> None:
        if self.operands:
            print_operands(printer, self.operands)
        if clauses := _shown(self.CLAUSES, self):
            printer.print_string(f"{',' * bool(self.operands)} {', '.join(clauses)}")

    def print_dictionary(self, printer: Printer, *, keyword: bool = False) -> None:
        spelled = {*self.SPELLED, *(name for x in self.CLAUSES for name in x.properties)}
        others = {name: x for name, x in self.properties.items() if name not in spelled}
        entries = dict(sorted((others | self.attributes).items()))
        printer.print_op_attributes(entries, print_keyword=keyword)

    def print_tail(self, printer: Printer) -> None:
        self.print_dictionary(printer)
        printer.print_string(" : ")
        types, actual = self.abridged(), (list(self.operand_types), list(self.result_types))
        if types and tuple(map(list, self.expanded(types, len(self.operands)))) == actual:
            printer.print_list(types, printer.print_attribute)
        else:
            printer.print_function_type(*actual)


class Uniform(Plain, ABC):
    """``%a, %b : type``."""

    def abridged(self) -> Sequence[Attribute]:
        return self.result_types

    @classmethod
    def expanded(
        cls, types: Sequence[Attribute], count: int
    ) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        return list(types) * count, types


class Select(Plain, ABC):
    def abridged(self) -> Sequence[Attribute]:
        return [*self.operand_types[:1], *self.result_types]


class Aggregate(Plain, ABC):
    """Only the result's type is written, as for a tuple or a complex number."""

    def abridged(self) -> Sequence[Attribute]:
        return self.result_types

    @classmethod
    def expanded(
        cls, types: Sequence[Attribute], count: int
    ) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        if isinstance(whole := types[0], TupleType):
            return whole.types.data, types
        if isinstance(whole, TensorType) and isinstance(whole.element_type, ComplexType):
            return [TensorType(whole.element_type.element_type, whole.shape)] * count, types
        return (), types


class Pairwise(Plain, ABC):
    """``%a, %b : type, type``. If it has results, they have the operands' types."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, operands = parser.parse_optional_attr_dict(), _parse_operands(parser)
        attributes |= parser.parse_optional_attr_dict()
        position, types = parser.pos, parse_types(parser) if operands else []
        values = parser.resolve_operands(operands, types, position)
        results = [] if cls.name == "stablehlo.return" else types
        return cls.create(operands=values, result_types=results, attributes=attributes)

    def print(self, printer: Printer) -> None:
        if self.results:
            self.print_dictionary(printer)
        self.print_head(printer)
        if not self.results:
            self.print_dictionary(printer)
        if self.operands:
            print_types(printer, self.operands)


class Chlo(Plain, ABC):
    """``%a, %b : type, type -> type``."""

    @classmethod
    def parse_signature(
        cls, parser: Parser, count: int
    ) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        return parse_types(parser), parse_result_types(parser)

    def print_tail(self, printer: Printer) -> None:
        self.print_dictionary(printer)
        print_types(printer, self.operands)
        results = ", ".join(map(str, self.result_types))
        printer.print_string(f" -> {results}" if len(self.results) == 1 else f" -> ({results})")


class TopK(Chlo, ABC):
    CLAUSES: ClassVar[Sequence[Clause]] = (integer("k", "k"),)

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        with parser.in_parens():
            return super().parse_head(parser, properties)

    def print_head(self, printer: Printer) -> None:
        with printer.in_parens():
            printer.print_operand(self.operands[0])
            printer.print_string(f", {_shown(self.CLAUSES, self)[0]}")


class Constant(Plain, ABC):
    SPELLED: ClassVar[Sequence[str]] = ("value",)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes, position = parser.parse_optional_attr_dict(), parser.pos
        if not isinstance(
            type := getattr(value := parser.parse_attribute(), "type", 0), TensorType
        ):
            parser.raise_error(
                "expected a tensor's elements, as in dense<1> : tensor<i32>", position
            )
        return cls.create(result_types=[type], properties={"value": value}, attributes=attributes)

    def print(self, printer: Printer) -> None:
        self.print_dictionary(printer)
        printer.print_string(" ")
        printer.print_attribute(self.properties["value"])


class Compare(Plain, ABC):
    SPELLED: ClassVar[Sequence[str]] = ("comparison_direction", "compare_type")

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        direction, kind = ENUMS["comparison_direction"], ENUMS["comparison_type"]
        properties["comparison_direction"] = direction(direction.parse_parameter(parser))
        operands = [
            parser.parse_punctuation(",") and parser.parse_unresolved_operand() for _ in range(2)
        ]
        if parser.parse_optional_punctuation(","):
            properties["compare_type"] = kind(kind.parse_parameter(parser))
        return operands

    def print_head(self, printer: Printer) -> None:
        given: Any = self.properties
        printer.print_string(f" {given['comparison_direction'].data},")
        print_operands(printer, self.operands)
        printer.print_string(f", {given['compare_type'].data}" if "compare_type" in given else "")


class Slice(Plain, ABC):
    """``%x [0:4, 1:9:2]``."""

    SPELLED: ClassVar[Sequence[str]] = ("start_indices", "limit_indices", "strides")

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        def range_() -> tuple[int, int, int]:
            start, _, end = (
                parser.parse_integer(),
                parser.parse_punctuation(":"),
                parser.parse_integer(),
            )
            return (
                start,
                end,
                parser.parse_integer() if parser.parse_optional_punctuation(":") else 1,
            )

        operand = parser.parse_unresolved_operand()
        ranges = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, range_)
        for number, name in enumerate(cls.SPELLED):
            properties[name] = DenseArrayBase.from_list(i64, [x[number] for x in ranges])
        return [operand]

    def print_head(self, printer: Printer) -> None:
        given: Any = self.properties
        ranges = zip(*(given[name].get_values() for name in self.SPELLED), strict=True)
        print_operands(printer, self.operands)
        texts = (f"{start}:{end}" + f":{step}" * (step != 1) for start, end, step in ranges)
        printer.print_string(f" [{', '.join(texts)}]")


class TupleElement(Plain, ABC):
    SPELLED: ClassVar[Sequence[str]] = ("index",)

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        operand = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            properties["index"] = IntegerAttr(parser.parse_integer(), i32)
        return [operand]

    def print_head(self, printer: Printer) -> None:
        index: Any = self.properties["index"]
        print_operands(printer, self.operands)
        printer.print_string(f"[{index.value.data}]")


class CustomCall(Plain, ABC):
    SPELLED: ClassVar[Sequence[str]] = ("call_target_name",)

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        properties["call_target_name"] = parser.parse_symbol_name()
        return parse_in_parens(parser, parser.parse_unresolved_operand)

    def print_head(self, printer: Printer) -> None:
        target: Any = self.properties["call_target_name"]
        printer.print_string(" ")
        printer.print_symbol_name(target.data)
        print_in_parens(printer, self.operands, printer.print_operand)


class Composite(Plain, ABC):
    SPELLED: ClassVar[Sequence[str]] = ("name",)

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        properties["name"] = StringAttr(parser.parse_str_literal())
        return _parse_operands(parser)

    def print_head(self, printer: Printer) -> None:
        printer.print_string(f" {self.properties['name']}")
        super().print_head(printer)


class Convolution(Plain, ABC):
    SPELLED: ClassVar[Sequence[str]] = ("dimension_numbers",)
    CLAUSES: ClassVar[Sequence[Clause]] = WINDOW

    @classmethod
    def parse_head(cls, parser: Parser, properties: Properties) -> list[UnresolvedOperand]:
        operands = parse_in_parens(parser, parser.parse_unresolved_operand)
        _expect(parser, "dim_numbers", "=")
        properties["dimension_numbers"] = ConvAttr(ConvAttr.parse_layouts(parser))
        _expect(parser, ",", "window", "=")
        with parser.in_braces():
            _parse_clauses(parser, WINDOW, properties)
        return operands

    def print_head(self, printer: Printer) -> None:
        numbers: Any = self.properties["dimension_numbers"]
        print_in_parens(printer, self.operands, printer.print_operand)
        window = ", ".join(_shown(WINDOW, self))
        printer.print_string(f" dim_numbers = {numbers.layouts}, window = {{{window}}}")


def _expect(parser: Parser, *words: str) -> None:
    for word in words:
        parser.parse_characters(word)


def _parse_argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    argument.location = parser.parse_optional_location()
    return argument


def _create(parser: Parser, name: str, operands: Iterable[SSAValue], *types: Attribute) -> Any:
    return parser.ctx.get_op(name).create(operands=list(operands), result_types=types)


class Reduce(Plain, ABC):
    CLAUSES: ClassVar[Sequence[Clause]] = (integers("dimensions", "dimensions"),)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def with_init() -> tuple[UnresolvedOperand, UnresolvedOperand]:
            with parser.in_parens():
                operand, _ = parser.parse_unresolved_operand(), _expect(parser, "init", ":")
                return operand, parser.parse_unresolved_operand()

        inputs, inits = zip(*parse_bare_list(parser, with_init), strict=True)
        applies, position = parser.parse_optional_keyword("applies"), parser.pos
        name = applies and parser.parse_identifier()
        if name and not parser.ctx.get_optional_op(name):
            parser.raise_error(f"there is no operation '{name}'", position)
        parser.parse_keyword("across")
        _parse_clauses(parser, cls.CLAUSES, properties := Properties())
        op = cls.parse_tail(parser, [*inputs, *inits], properties)
        if name:
            block = Block(arg_types=[op.operands[-1].type] * 2)
            block.add_op(step := _create(parser, name, block.args, op.operands[-1].type))
            block.add_op(_create(parser, "stablehlo.return", step.results))
            op.add_region(Region(block))
            return op
        parser.parse_keyword("reducer")
        pairs = [parse_in_parens(parser, partial(_parse_argument, parser)) for _ in inputs]
        op.add_region(parser.parse_region([x for side in zip(*pairs, strict=False) for x in side]))
        return op

    def print(self, printer: Printer) -> None:
        count, block = len(self.operands) // 2, self.regions[0].block
        for number in range(count):
            printer.print_string(", (" if number else "(")
            printer.print_list(self.operands[number::count], printer.print_operand, " init: ")
            printer.print_string(")")
        (step, *others), arguments = block.ops, list(block.args)
        is_short = count == len(others) == 1 and list(step.operands) == arguments
        is_short = is_short and list(others[0].operands) == list(step.results)
        is_short = is_short and not (step.properties or step.attributes)
        is_short = is_short and {*block.arg_types, *step.result_types} == {self.operands[1].type}
        printer.print_string(f" applies {step.name}" * is_short)
        printer.print_string(f" across {_shown(self.CLAUSES, self)[0]}")
        self.print_tail(printer)
        if not is_short:
            printer.print_string(" reducer")
            for number in range(count):
                print_in_parens(printer, arguments[number::count], printer.print_block_argument)
                printer.print_string(" ")
            printer.print_region(self.regions[0], False)


class While(Plain, ABC):
    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, pairs = parser.pos, parse_in_parens(parser, lambda: parse_assignment(parser))
        types = parse_types(parser) if pairs else []
        operands = parser.resolve_operands([x for _, x in pairs], types, position)
        arguments = [name.resolve(type) for (name, _), type in zip(pairs, types, strict=True)]
        attributes = parser.parse_optional_attr_dict_with_keyword()
        regions = []
        for keyword in ("cond", "do"):
            parser.parse_keyword(keyword)
            regions.append(parser.parse_region(arguments))
        return cls.create(
            operands=operands,
            result_types=types,
            regions=regions,
            attributes=attributes.data if attributes else {},
        )

    def print(self, printer: Printer) -> None:
        condition, body = self.regions
        print_assignments(printer, condition.block.args, self.operands)
        if self.operands:
            print_types(printer, self.operands)
        self.print_dictionary(printer, keyword=True)
        # The form names the arguments once, for both regions.
        names = printer._ssa_values
        names.update(
            zip(body.block.args, map(names.__getitem__, condition.block.args), strict=True)
        )
        for keyword, region in (("cond", condition), ("do", body)):
            printer.print_string(f" {keyword} ")
            printer.print_region(region, False)
