"""The ``keyword = value`` parts of pretty forms, each of which stands for a property or two."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    TensorType,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute
from xdsl.parser import Parser

from .attributes import ENUMS, STRUCTS, shown

Properties = dict[str, Attribute]


@dataclass(frozen=True)
class Clause:
    keyword: str
    parse: Callable[[Parser, Properties], None]
    show: Callable[[Mapping[str, Any]], str | None]
    """Nothing, if the clause is left out."""
    properties: tuple[str, ...]


def _of(
    keyword: str, name: str, parse: Callable[[Parser], Attribute], show: Callable[[Any], Any]
) -> Clause:
    return Clause(
        keyword,
        lambda parser, properties: properties.update({name: parse(parser)}),
        lambda properties: shown(show(properties[name])) if name in properties else None,
        (name,),
    )


def _listed(parser: Parser, element: Callable[[], Any] | None = None) -> list[Any]:
    return parser.parse_comma_separated_list(
        parser.Delimiter.SQUARE, element or parser.parse_integer
    )


def integer(keyword: str, name: str) -> Clause:
    return _of(keyword, name, lambda p: IntegerAttr(p.parse_integer(), i64), lambda x: x.value.data)


def flag(keyword: str, name: str) -> Clause:
    return _of(keyword, name, lambda p: IntegerAttr(p.parse_boolean(), i1), str)


def integers(keyword: str, name: str) -> Clause:
    def parse(parser: Parser) -> Attribute:
        return DenseArrayBase.from_list(i64, _listed(parser))

    return _of(keyword, name, parse, lambda x: tuple(x.get_values()))


def flags(keyword: str, name: str) -> Clause:
    def parse(parser: Parser) -> Attribute:
        return DenseArrayBase.from_list(i1, list(map(bool, _listed(parser))))

    return _of(keyword, name, parse, lambda x: tuple(str(bool(n)).lower() for n in x.get_values()))


def pairs(keyword: str, name: str) -> Clause:
    def parse(parser: Parser) -> Attribute:
        position, rows = parser.pos, _listed(parser, lambda: _listed(parser))
        if any(len(row) != 2 for row in rows):
            parser.raise_error("expected two amounts for each axis", position)
        numbers = [number for row in rows for number in row]
        return DenseIntOrFPElementsAttr.from_list(TensorType(i64, [len(rows), 2]), numbers)

    def show(x: Any) -> Any:
        numbers = x.get_values()
        return tuple(zip(numbers[::2], numbers[1::2], strict=True))

    return _of(keyword, name, parse, show)


def enum(keyword: str, name: str, kind: str) -> Clause:
    return _of(
        keyword, name, lambda p: ENUMS[kind](ENUMS[kind].parse_parameter(p)), lambda x: x.data
    )


def _precisions(parser: Parser) -> Attribute:
    kind = ENUMS["precision"]
    return ArrayAttr(map(kind, _listed(parser, lambda: kind.parse_parameter(parser))))


PRECISION = _of("precision", "precision_config", _precisions, lambda x: tuple(y.data for y in x))
ALGORITHM = _of(
    "algorithm",
    "algorithm",
    lambda p: STRUCTS["dot_algorithm"](STRUCTS["dot_algorithm"].parse_parameter(p)),
    lambda x: str(x).removeprefix(f"#{x.name}"),
)


def dot_axes(kind: str) -> Clause:
    """``contracting_dims = [1] x [0]``."""
    name, fields = "dot_dimension_numbers", [f"{x}_{kind}_dimensions" for x in ("lhs", "rhs")]

    def parse(parser: Parser, properties: Properties) -> None:
        left, _, right = _listed(parser), parser.parse_keyword("x"), _listed(parser)
        own = [(field, tuple(x)) for field, x in zip(fields, (left, right), strict=True) if x]
        earlier: Any = properties.get(name)
        properties[name] = STRUCTS["dot"]((*(earlier.data if earlier else ()), *own))

    def show(properties: Mapping[str, Any]) -> str | None:
        sides = [properties[name].field(field) for field in fields]
        return " x ".join(map(shown, sides)) if any(sides) or kind == "contracting" else None

    return Clause(f"{kind}_dims", parse, show, (name,))


def _parse_format(parser: Parser, properties: Properties) -> None:
    position, match = parser.pos, re.fullmatch(r"e(\d{1,4})m(\d{1,4})", parser.parse_identifier())
    if match is None:
        parser.raise_error("expected a format such as e5m10", position)
    properties["exponent_bits"], properties["mantissa_bits"] = (
        IntegerAttr(int(bits), i32) for bits in match.groups()
    )


FORMAT = Clause(
    "format",
    _parse_format,
    lambda x: f"e{x['exponent_bits'].value.data}m{x['mantissa_bits'].value.data}",
    ("exponent_bits", "mantissa_bits"),
)

WINDOW = (
    integers("stride", "window_strides"),
    pairs("pad", "padding"),
    integers("lhs_dilate", "lhs_dilation"),
    integers("rhs_dilate", "rhs_dilation"),
    flags("reverse", "window_reversal"),
)
