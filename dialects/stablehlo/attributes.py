"""StableHLO's enumerations and dimension numbers."""

from __future__ import annotations

from abc import ABC
from typing import Any, ClassVar, TypeAlias

from xdsl.dialects.builtin import IntegerAttr, i1
from xdsl.ir import (
    Attribute,
    Data,
    ParametrizedAttribute,
    SpacedOpaqueSyntaxAttribute,
    TypeAttribute,
)
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ..upstream.forms import number_of

Labels: TypeAlias = tuple[int | str, ...]
"""For each axis of a convolution's tensor: a letter, or the number of a spatial axis."""


class EnumAttr(Data[str], SpacedOpaqueSyntaxAttribute, ABC):
    """``#stablehlo<precision HIGH>``."""

    KEYWORDS: ClassVar[tuple[str, ...]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        position = parser.pos
        return cls.KEYWORDS[number_of(parser, parser.parse_identifier(), cls.KEYWORDS, position)]

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


class StructAttr(Data[tuple[tuple[str, Any], ...]], ABC):
    """``#stablehlo.gather<offset_dims = [0], index_vector_dim = 1>``."""

    KEYWORDS: ClassVar[tuple[str, ...]]

    def field(self, name: str, default: Any = ()) -> Any:
        return dict(self.data).get(name, default)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[tuple[str, Any], ...]:
        def entry() -> tuple[str, Any]:
            position = parser.pos
            name = parser.parse_identifier()
            number_of(parser, name, cls.KEYWORDS, position)
            parser.parse_punctuation("=")
            return name, _parse_field(parser)

        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, entry))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{', '.join(f'{k} = {shown(v)}' for k, v in self.data)}>")


def _parse_field(parser: AttrParser) -> Any:
    listed = parser.parse_optional_comma_separated_list(
        parser.Delimiter.SQUARE, parser.parse_integer
    )
    if listed is not None:
        return tuple(listed)
    if (flag := parser.parse_optional_boolean()) is not None:
        return IntegerAttr(flag, i1)
    number = parser.parse_optional_number()
    return parser.parse_attribute() if number is None else number


def shown(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:e}"
    return f"[{', '.join(map(shown, value))}]" if isinstance(value, tuple) else str(value)


@irdl_attr_definition
class ConvAttr(Data[tuple[Labels, ...]]):
    """The axes of the input, the kernel and the output."""

    name = "stablehlo.conv"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Labels, ...]:
        with parser.in_angle_brackets():
            return cls.parse_layouts(parser)

    @staticmethod
    def parse_layouts(parser: AttrParser) -> tuple[Labels, ...]:
        def label() -> int | str:
            number = parser.parse_optional_integer()
            return parser.parse_identifier() if number is None else number

        layouts = []
        for before, letters in (("", "bf"), ("x", "io"), ("->", "bf")):
            if before:
                parser.parse_characters(before)
            position = parser.pos
            labels = tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, label))
            wanted = [*letters, *range(len(layouts[0] if layouts else labels) - 2)]
            if len(labels) != len(wanted) or set(labels) != set(wanted):
                parser.raise_error(f"expected each of {shown(tuple(wanted))} once", position)
            layouts.append(labels)
        return tuple(layouts)

    @property
    def layouts(self) -> str:
        return "{}x{}->{}".format(*map(shown, self.data))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.layouts}>")


@irdl_attr_definition
class TokenType(ParametrizedAttribute, TypeAttribute):
    name = "stablehlo.token"


@irdl_attr_definition
class ShardingRuleAttr(Data[str]):
    """JAX puts one on some custom calls. It says nothing about one device, so it stays text."""

    name = "sdy.op_sharding_rule"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parser._parse_dialect_symbol_body()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


def _define(base: Any, name: str, keywords: str) -> Any:
    members = {"name": f"stablehlo.{name}", "KEYWORDS": tuple(keywords.split())}
    kind: Any = type(f"{name.title().replace('_', '')}Attr", (base,), members)
    return irdl_attr_definition(kind)


ENUMS: dict[str, type[EnumAttr]] = {
    name: _define(EnumAttr, name, keywords)
    for name, keywords in {
        "comparison_direction": "EQ NE GE GT LE LT",
        "comparison_type": "NOTYPE FLOAT TOTALORDER SIGNED UNSIGNED",
        "fft_type": "FFT IFFT RFFT IRFFT",
        "precision": "DEFAULT HIGH HIGHEST",
        "rng_algorithm": "DEFAULT THREE_FRY PHILOX",
        "rng_distribution": "UNIFORM NORMAL",
        "transpose": "NO_TRANSPOSE TRANSPOSE ADJOINT",
    }.items()
}
STRUCTS: dict[str, type[StructAttr]] = {
    name: _define(StructAttr, name, keywords)
    for name, keywords in {
        "channel_handle": "handle type",
        "dot": "lhs_batching_dimensions rhs_batching_dimensions lhs_contracting_dimensions "
        "rhs_contracting_dimensions",
        "dot_algorithm": "lhs_precision_type rhs_precision_type accumulation_type "
        "lhs_component_count rhs_component_count num_primitive_operations "
        "allow_imprecise_accumulation",
        "gather": "offset_dims collapsed_slice_dims operand_batching_dims "
        "start_indices_batching_dims start_index_map index_vector_dim",
        "output_operand_alias": "output_tuple_indices operand_index operand_tuple_indices",
        "scatter": "update_window_dims inserted_window_dims input_batching_dims "
        "scatter_indices_batching_dims scatter_dims_to_operand_dims index_vector_dim",
    }.items()
}
ATTRIBUTES: list[type[Attribute]] = [*ENUMS.values(), *STRUCTS.values(), ConvAttr, TokenType]
