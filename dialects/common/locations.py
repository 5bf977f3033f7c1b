"""Locations that text spells, and the positions that the parser notes beside them.

xDSL's locations cannot be subclassed, so what they lack is kept on the instance. It is no part of
equality, and it follows the location when an operation is cloned or lends it to another.
"""

from __future__ import annotations

import re
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from xdsl.dialects.builtin import (
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NoneAttr,
    StringAttr,
    UnknownLoc,
)
from xdsl.ir import Attribute
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRTokenKind


def noted(spelled: LocationAttr | None, position: FileLineColLoc) -> LocationAttr:
    """The location of an operation that stands at ``position`` in the parsed text."""
    location = position if spelled is None else copy(spelled)  # An alias is shared.
    vars(location)["position"] = None if spelled is None else position
    return location


def position_of(location: Any) -> FileLineColLoc | None:
    """Where its operation stands in the parsed text."""
    known = vars(location)
    return (known["position"] or location) if "position" in known else None


def is_spelled(location: LocationAttr) -> bool:
    """Whether a text or a front end gave it."""
    if (position := position_of(location)) is None:
        return not isinstance(location, UnknownLoc)
    return position is not location


def print_file_location(printer: Printer, location: FileLineColLoc) -> None:
    with printer.in_location():
        printer.print_attribute(location.filename)
        end = vars(location).get("end", "")
        printer.print_string(f":{location.line.data}:{location.column.data}{end}")


class LocationParser(Parser):
    """Also reads ranges, the metadata of a fused location, and aliases that are defined later."""

    @dataclass
    class _LocatedArgument(Parser.UnresolvedArgument):
        location: LocationAttr | None

        def resolve(self, type: Attribute) -> Parser.Argument:
            return Parser.Argument(self.name, type, self.location)

    def parse_optional_argument(self, expect_type: bool = True) -> Any:
        """One without a type is an induction variable, which its location follows at once."""
        argument = super().parse_optional_argument(expect_type)
        if argument is None or expect_type:
            return argument
        return self._LocatedArgument(argument.name, self.parse_optional_location())

    def _parse_location(self) -> LocationAttr:
        token = self._current_token
        if token.kind is MLIRTokenKind.HASH_IDENT and token.text not in self.attribute_aliases:
            return self._parse_later_alias()
        if self.parse_optional_keyword("fused"):
            metadata: Attribute = NoneAttr()
            if self.parse_optional_punctuation("<"):
                metadata = self.parse_attribute()
                self.parse_punctuation(">")
            parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
            return FusedLoc(tuple(parts), metadata)
        is_file = _COLON.match(self.lexer.input.content, token.span.end)
        if token.kind is MLIRTokenKind.STRING_LIT and is_file:
            return self._parse_file_location()
        return super()._parse_location()

    def _parse_file_location(self) -> FileLineColLoc:
        file = StringAttr(self.parse_str_literal())
        self.parse_punctuation(":")
        line = self.parse_integer(False, False)
        column = self.parse_integer(False, False) if self.parse_optional_punctuation(":") else 0
        location = FileLineColLoc(file, IntAttr(line), IntAttr(column))
        if self.parse_optional_keyword("to"):
            last = self.parse_optional_integer(False, False)
            self.parse_punctuation(":")
            end = f" to {'' if last is None else last}:{self.parse_integer(False, False)}"
            vars(location)["end"] = end
        return location

    @cached_property
    def _later_aliases(self) -> dict[str, Any]:
        """Where each definition starts, and then what it defines."""
        return {found[1]: found.end() for found in _ALIAS.finditer(self.lexer.input.content)}

    def _parse_later_alias(self) -> LocationAttr:
        token = self._consume_token()
        if (found := self._later_aliases.pop(token.text, None)) is None:
            self.raise_error(f"the location {token.text} is not defined", token.span)
        if isinstance(found, int):
            position = self.pos
            self._resume_from(found)
            self.parse_keyword("loc")
            with self.in_parens():
                found = self._parse_location()
            self._resume_from(position)
        self._later_aliases[token.text] = found
        return found


_COLON = re.compile(r"\s*:")
_ALIAS = re.compile(r"^[ \t]*(#[\w$.-]+)\s*=\s*(?=loc\s*\()", re.MULTILINE)
