"""Parses the text that ``str`` gives for an index expression."""

from __future__ import annotations

import re

from .index import Atom, Index, maximum, minimum, symbol

_TOKEN = re.compile(r"\s*(\d+|[A-Za-z_]\w*|\S|$)", re.ASCII)
_KEYWORDS = ("floordiv", "mod", "min", "max")


class IndexSyntaxError(ValueError):
    def __init__(self, message: str, position: int) -> None:
        super().__init__(message)
        self.position = position


def symbol_name(wanted: str) -> str:
    """A name close to ``wanted`` that is no keyword, and none of the names that kernels bind."""
    name = re.sub(r"\W+", "_", wanted.strip(), flags=re.ASCII)
    reserved = name in _KEYWORDS or re.fullmatch(r"[irv]\d+|\d.*|", name)
    return f"dim_{name}" if reserved else name


def parse_index(text: str, start: int = 0) -> tuple[Index, int]:
    """The expression at ``start``, and where it ends. Prints back as it was written."""
    parser = _Parser(text, start)
    return parser.sum(), parser.position


class _Parser:
    def __init__(self, text: str, position: int) -> None:
        self.text, self.position = text, position

    def peek(self) -> re.Match[str]:
        match = _TOKEN.match(self.text, self.position)
        assert match is not None
        return match

    def take(self, *wanted: str) -> str | None:
        if (token := self.peek())[1] not in wanted:
            return None
        self.position = token.end()
        return token[1]

    def expect(self, wanted: str) -> None:
        if not self.take(wanted):
            raise IndexSyntaxError(f"expected '{wanted}'", self.peek().start(1))

    def sum(self) -> Index:
        total = self.product()
        while sign := self.take("+", "-"):
            total = total + self.product() * (1 if sign == "+" else -1)
        return total

    def product(self) -> Index:
        left = self.factor()
        while kind := self.take("*", "floordiv", "mod"):
            start, right = self.position, self.factor()
            if kind == "*":
                left = left * right
            elif isinstance(right, int) and right < 1:
                raise IndexSyntaxError(f"a divisor must be positive, got {right}", start)
            elif isinstance(left, int) and isinstance(right, int):
                left = left // right if kind == "floordiv" else left % right
            else:
                left = Atom.get(kind, left, right).expr
        return left

    def factor(self) -> Index:
        if self.take("-"):
            return -self.factor()
        if self.take("("):
            inner = self.sum()
            self.expect(")")
            return inner
        if kind := self.take("min", "max"):
            self.expect("(")
            left = self.sum()
            self.expect(",")
            right = self.sum()
            self.expect(")")
            if isinstance(left, int) and isinstance(right, int):
                return (minimum if kind == "min" else maximum)(left, right)
            return Atom.get(kind, left, right).expr
        token = self.peek()
        if not re.fullmatch(r"\w+", token[1], re.ASCII) or token[1] in _KEYWORDS:
            raise IndexSyntaxError("expected an integer expression", token.start(1))
        self.position = token.end()
        return int(token[1]) if token[1].isdigit() else symbol(token[1])
