"""The text of a pipeline: xDSL's syntax, with ``mlir-opt``'s nesting and spelling of options."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, get_args, get_type_hints

from xdsl.utils.arg_spec import ArgSpec, parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from ..core.text import tidy
from ..errors import OptionError

_QUOTED = r""""(?:\\.|[^"\\])*"|'[^']*'"""
_OPTIONS = rf"\{{(?:{_QUOTED}|\{{[^{{}}]*\}}|[^{{}}\"'])*\}}"
_PIECE = re.compile(
    rf"\s*(?:(?P<anchor>[\w.$-]+)\s*\(|(?P<mark>[),])|"
    rf"(?P<name>[^\s(){{}}\[\],]+(?:\[[^\]]*\])?)\s*(?P<options>{_OPTIONS})?)\s*"
)
_WORD = re.compile(rf"""{_QUOTED}|\s*[,=]\s*|\s+|(?<=[=,{{])[^\s,{{}}]+|[^\s,={{}}]+""")
_ROOTS = ("builtin.module", "any")


def parse_specs(text: str) -> list[tuple[tuple[str, ...], ArgSpec]]:
    """Each pass, under the operations that it is nested in, without the root's own."""
    text = tidy(text).strip()
    found: list[tuple[tuple[str, ...], ArgSpec]] = []
    anchors: list[str] = []
    position, last, outermost = 0, "(", 0
    while position < len(text):
        piece = _PIECE.match(text, position)
        kind = piece and (piece["mark"] or ("(" if piece["anchor"] else "pass"))
        expected = ["pass", "(", ")"] if last in "(," else [",", ")"]
        if piece is None or kind not in expected or (kind == ")" and not anchors):
            wanted = "a pass" if last in "(," else "a comma, or options in braces"
            raise OptionError(f"expected {wanted} in the pipeline\n  {text}\n  {' ' * position}^")
        outermost += not anchors and kind != ","
        if kind == "(":
            anchors.append(piece["anchor"])
        elif kind == ")":
            anchors.pop()
        elif kind == "pass":
            found.append((tuple(anchors), _spec(piece["name"], piece["options"] or "")))
        position, last = piece.end(), kind or ""
    if anchors:
        raise OptionError(f"the pipeline does not close '{anchors[-1]}('\n  {text}")
    if outermost == 1 and found and found[0][0][:1] in [(root,) for root in _ROOTS]:
        return [(path[1:], spec) for path, spec in found]
    return found


def _spec(name: str, options: str) -> ArgSpec:
    words = "".join(_words(options[1:-1].strip()))
    try:
        return next(parse_pipeline(f"{name}{{{words}}}" if words else name))
    except ArgSpecParseError as error:
        raise OptionError(str(error).rstrip()) from None


def _words(options: str) -> Iterator[str]:
    """xDSL takes no spaces beside marks, no braces round a list, and paths only in quotes."""
    for word in _WORD.findall(options):
        if word.isspace() or re.fullmatch(r'\s*[,=]\s*|[\w-]+|[-+]?[\d.]+|".*"', word):
            yield word.strip() or " "
        else:
            text = word[1:-1] if word.startswith("'") else word
            yield '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def with_typed_options(spec: ArgSpec, kind: type) -> ArgSpec:
    """A boolean may stand alone or be 0 or 1, and a float needs no point."""
    hints = get_type_hints(kind) if spec.parameters else {}
    options = spec.normalize_parameter_names().parameters
    return ArgSpec(spec.name, {name: _typed(x, hints.get(name)) for name, x in options.items()})


def _typed(values: tuple[Any, ...], hint: Any) -> tuple[Any, ...]:
    if hint is bool and values in ((), (0,), (1,)):
        return (values != (0,),)
    wanted = {hint, *get_args(hint)} & {bool, int, float, str}
    if wanted == {float}:
        return tuple(map(float, values))
    return values
