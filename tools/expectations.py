"""``--verify-diagnostics``: holds a text to the comments that say what is wrong with it.

// expected-error @+1 {{cannot give f32[2, 3]}}
// expected-remark-re @below {{not fused{{.*}}kernels read it}}
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from ..errors import InvalidModelError

_START = re.compile(r"//\s*expected-")
_COMMENT = re.compile(
    r"//\s*expected-(?P<kind>error|warning|remark|note)(?P<is_regex>-re)?\s*"
    r"(?:@(?P<place>[-+]\d+|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}\s*$"
)


@dataclass(frozen=True)
class Diagnostic:
    kind: str
    message: str

    def line_in(self, name: str) -> int | None:
        place = re.search(rf"{re.escape(name)}:(\d+):\d+:", self.first_line)
        return int(place[1]) if place else None

    @property
    def first_line(self) -> str:
        """Without the quoted source, where the comment that expects it may stand."""
        return self.message.partition("\n")[0]

    def with_notes(self) -> list[Diagnostic]:
        notes = re.findall(r"(?m)^  note: (.*)", self.message)
        return [self, *(Diagnostic("note", text) for text in notes)]


@dataclass(frozen=True)
class _Expectation:
    written_on: int
    kind: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    """Nothing, for a diagnostic that names no line."""


def unmet_expectations(
    text: str, name: str, diagnostics: Sequence[Diagnostic], optional: Collection[str]
) -> list[str]:
    """A message for each diagnostic that is not expected, and each expected one that is missing.

    The kinds in ``optional`` need not be expected, and nor need a warning about no line.
    """
    waiting, problems = list(_expectations(text.split("\n"), name)), []
    for given in (x for diagnostic in diagnostics for x in diagnostic.with_notes()):
        matching = (
            x
            for x in waiting
            if (x.kind, x.line) == (given.kind, given.line_in(name))
            and x.pattern.search(given.first_line)
        )
        if met := next(matching, None):
            waiting.remove(met)
        elif given.kind not in optional and (given.kind != "warning" or given.line_in(name)):
            problems.append(f"unexpected {given.kind}: {given.message}")
    missing = (
        f'{name}:{x.written_on}: the expected {x.kind} "{x.text}" is missing' for x in waiting
    )
    return [*problems, *missing]


def _expectations(lines: Sequence[str], name: str) -> Iterator[_Expectation]:
    for number, line in enumerate(lines, 1):
        if not _START.search(line):
            continue
        if not (comment := _COMMENT.search(line)):
            raise InvalidModelError(
                f"{name}:{number}: expected a comment like '// expected-error @+1 {{{{text}}}}', "
                "with error, warning, remark or note"
            )
        try:
            pattern = _pattern(comment["text"], bool(comment["is_regex"]))
        except re.error as error:
            raise InvalidModelError(f"{name}:{number}: bad regular expression: {error}") from None
        place = _line(lines, number, comment["place"] or "+0")
        yield _Expectation(number, comment["kind"], comment["text"], pattern, place)


def _pattern(text: str, has_regex: bool) -> re.Pattern[str]:
    parts = re.split(r"\{\{(.*?)\}\}", text) if has_regex else [text]
    return re.compile("".join(f"(?:{x})" if n % 2 else re.escape(x) for n, x in enumerate(parts)))


def _line(lines: Sequence[str], number: int, place: str) -> int | None:
    if place == "unknown":
        return None
    if place not in ("above", "below"):
        return number + int(place)
    others = range(number - 1, 0, -1) if place == "above" else range(number + 1, len(lines) + 1)
    return next((n for n in others if not _START.match(lines[n - 1].strip())), number)
