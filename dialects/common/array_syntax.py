"""The text of constant data. Unlike xDSL's ``dense``, it keeps every bit."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr
from xdsl.ir import Attribute, Data, Operation
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from ...core.dtypes import BOOL, DTYPES, DType, is_float
from ...core.shapes import Shape, concrete, format_shape, is_static
from ...runtime.system.files import protect
from .arrays import INLINE_ELEMENTS, Array
from .syntax import parse_expressions
from .types import describe_type
from .xdsl_workarounds import raw_text, resume_at

_NUMBER = re.compile(r"0x[0-9a-fA-F]+|[-+]?(?:inf|nan|\d+\.?\d*(?:[eE][-+]?\d+)?)|true|false")


class WeightPrinter(Printer):
    """A printer that chooses how the text refers to weights."""

    def locate(self, array: Array) -> tuple[Path, int]:
        return array.locate()


@irdl_attr_definition
class DataAttr(Data[Array]):
    """``#nn.data<f32[2] [1.0, -inf]>``, or ``#nn.data<f32[9, 9] weight("file", 0, "hash")>``."""

    name = "nn.data"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Array:
        with parser.in_angle_brackets():
            shape, dtype = parse_short_type(parser)
            return parse_elements(parser)(shape, dtype)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            printer.print_string(describe_type(self.data.shape, self.data.dtype) + " ")
            print_elements(printer, self.data)


def large_arrays(root: Operation) -> list[Array]:
    """Those that are not written out in the text."""
    tables = (table for op in root.walk() for table in (op.properties, op.attributes))
    return [array for table in tables for x in table.values() for array in arrays_in(x)]


def arrays_in(attribute: Attribute | None) -> Iterator[Array]:
    """The large ones."""
    if isinstance(attribute, DataAttr):
        if attribute.data.size > INLINE_ELEMENTS:
            yield attribute.data
    elif isinstance(attribute, ArrayAttr | DictionaryAttr):
        items = attribute.data if isinstance(attribute, ArrayAttr) else attribute.data.values()
        for item in items:
            yield from arrays_in(item)


def replace_large_arrays(root: Operation, change: Callable[[Array], Array]) -> None:
    def changed(attribute: Attribute) -> Attribute:
        if next(arrays_in(attribute), None) is None:
            return attribute
        if isinstance(attribute, DataAttr):
            return DataAttr(change(attribute.data))
        if isinstance(attribute, ArrayAttr):
            return ArrayAttr(map(changed, attribute.data))
        assert isinstance(attribute, DictionaryAttr)
        return DictionaryAttr({name: changed(item) for name, item in attribute.data.items()})

    for op in root.walk():
        for table in (op.properties, op.attributes):
            table.update({name: changed(attribute) for name, attribute in table.items()})


def parse_short_type(parser: AttrParser) -> tuple[Shape, DType]:
    """Parses ``f32[batch, 768]``."""
    start, name = parser.pos, parser.parse_identifier()
    if name not in DTYPES:
        parser.raise_error(f"expected an element type, got '{name}'", start)
    return parse_expressions(parser), DTYPES[name]


def print_elements(printer: Printer, array: Array) -> None:
    if array.size > INLINE_ELEMENTS:
        path, offset = (
            printer.locate(array) if isinstance(printer, WeightPrinter) else array.locate()
        )
        printer.print_string("weight(")
        printer.print_string_literal(str(path))
        printer.print_string(f', {offset}, "{array.fingerprint}")')
        return
    text = ", ".join(map(_format_element, array.read().reshape(-1)))
    printer.print_string(f"[{text}]" if array.shape else text)


def parse_elements(parser: AttrParser) -> Callable[[Shape, DType], Array]:
    """Parses the data, and returns what makes an array of it once the type is known."""
    start = parser.pos

    def static(shape: Shape) -> tuple[int, ...]:
        if not is_static(shape) or min(concrete(shape), default=0) < 0:
            parser.raise_error(f"data cannot have the shape {format_shape(shape)}", start)
        return concrete(shape)

    if parser.parse_optional_keyword("weight"):
        with parser.in_parens():
            path = (Path(parser.lexer.input.name).parent / parser.parse_str_literal()).absolute()
            parser.parse_punctuation(",")
            offset = parser.parse_integer(allow_boolean=False, allow_negative=False)
            parser.parse_punctuation(",")
            fingerprint = parser.parse_str_literal()
        protect(path, "IR weights")
        return lambda shape, dtype: Array(dtype, static(shape), fingerprint, (path, offset))

    def parse_number() -> re.Match[str]:
        if (match := _NUMBER.match(*raw_text(parser))) is None:
            parser.raise_error("expected a number")
        resume_at(parser, match.end())
        return match

    listed = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parse_number)
    numbers = [parse_number()] if listed is None else listed

    def make(shape: Shape, dtype: DType) -> Array:
        extents = () if listed is None else static(shape)
        if len(numbers) != math.prod(extents):
            parser.raise_error(f"{len(numbers)} elements do not fill {format_shape(shape)}", start)
        data = np.empty(len(numbers), dtype)
        for position, number in enumerate(numbers):
            try:
                data[position] = _parse_element(number[0], dtype)
            except (KeyError, OverflowError, ValueError):
                parser.raise_error(f"{number[0]} is not a value of type {dtype}", number.start())
        return Array.of(data.reshape(extents))

    return make


def _format_element(value: Any) -> str:
    if value.dtype == BOOL:
        return "true" if value else "false"
    if not is_float(value.dtype):
        return str(value)
    for text in (str(value), repr(float(value))):
        if _parse_element(text, value.dtype).tobytes() == value.tobytes():
            return text
    return hex(value.view(f"u{value.itemsize}"))  # A NaN with a sign or a payload.


def _parse_element(text: str, dtype: DType) -> Any:
    if dtype == BOOL:
        return {"true": True, "false": False, "1": True, "0": False}[text]
    if text.startswith("0x"):
        return np.array(int(text, 16), f"u{dtype.itemsize}").view(dtype)
    with np.errstate(over="ignore"):
        return np.array(float(text) if is_float(dtype) else int(text), dtype)
