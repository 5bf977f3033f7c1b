"""Rewrites the two things in CUDA C that macros cannot: shared variables and inline PTX."""

from __future__ import annotations

import re
from itertools import count

from ....errors import UnsupportedError

_STRING = r'"(?:\\.|[^"\\])*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_KERNEL = re.compile(r"__global__\s[^;{]*?\b(?!__)(\w+)\s*\(")
_SHARED = re.compile(
    r"(?P<extern>extern\s+)?(?:static\s+)?(?:__align__\(\d+\)\s*)?__shared__\s+"
    r"(?:__align__\(\d+\)\s*)?(?P<type>[^;\[]+?)\s*\b(?P<name>\w+)\s*(?P<extents>\[[^;]*\])?\s*;"
)
_ASSEMBLY = re.compile(
    rf"\basm\s*(?:volatile\s*)?\(\s*(?P<text>(?:{_STRING}\s*)+)"
    rf'(?P<operands>(?:{_STRING}|[^;"])*)\)\s*;'
)
_CONSTRAINT = re.compile(r'"[=+]?\w"\s*\(')
_IGNORED_MODIFIERS = re.compile(r"\.(?:sync|aligned|ftz|ca|cg|L2::\w+)\b|::cta")

EXPORT_PREFIX = "simulated_"
"""Before a kernel's name, the symbol of its ``simulator::Function``."""


def to_host_source(source: str) -> str:
    """C++ for ``ptx.h`` to precede. Lines keep their numbers."""
    source = _COMMENT.sub(lambda m: m[1] or " " + _line_breaks(m), source)
    slots = count(1)
    source = _SHARED.sub(lambda m: _shared_variable(m, next(slots)) + _line_breaks(m), source)
    source = _ASSEMBLY.sub(lambda m: _instructions(m) + _line_breaks(m), source)
    exports = (
        f'extern "C" const auto {EXPORT_PREFIX}{name} = simulator::Exported<{name}>::function;'
        for name in dict.fromkeys(_KERNEL.findall(source))
    )
    return "\n".join(['#line 1 "kernel.cu"', source, *exports, ""])


def _line_breaks(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")


def _shared_variable(declaration: re.Match[str], slot: int) -> str:
    name, element = declaration["name"], declaration["type"]
    if declaration["extern"]:
        return f"{element}* const {name} = ({element}*)simulator::shared_window;"
    whole = f"{name}_type"
    return (
        f"typedef {element} {whole}{declaration['extents'] or ''}; "
        f"static_assert({slot} < simulator::kSlots); "
        f"{whole}& {name} = *({whole}*)simulator::declare_shared({slot}, sizeof({whole}));"
    )


def _instructions(assembly: re.Match[str]) -> str:
    text = "".join(part[1:-1] for part in re.findall(_STRING, assembly["text"]))
    text = re.sub(r"\\[nt]", " ", text)
    if ".reg" in text:
        raise UnsupportedError(f"the GPU simulator cannot declare a register, as in: {text}")
    operands = assembly["operands"]
    values = [_parenthesised(operands, m.end() - 1) for m in _CONSTRAINT.finditer(operands)]
    calls = []
    for instruction in filter(str.strip, text.split(";")):
        opcode, *arguments = instruction.split(maxsplit=1)
        function = _IGNORED_MODIFIERS.sub("", opcode).replace(".", "_")
        flat = re.sub(r"[{}\[\]]", "", "".join(arguments))
        flat = re.sub(r"%(\d+)", lambda m: values[int(m[1])], flat)
        calls.append(f"ptx::{function}({' '.join(flat.split())})")
    return f"{', '.join(calls)};"


def _parenthesised(text: str, start: int) -> str:
    depth = 0
    for end, character in enumerate(text[start:], start + 1):
        depth += (character == "(") - (character == ")")
        if not depth:
            return text[start:end]
    raise UnsupportedError(f"the GPU simulator cannot read these operands: {text}")
