"""Values as C. Whatever a model calls its tensors stays plain text."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..core.dtypes import DType
from ..core.index import Atom, Index, product, sorted_terms, terms_of

_ESCAPES = {b'"': r"\"", b"\\": r"\\", b"\n": r"\n", b"\t": r"\t"}
# All but printable ASCII, and what could end a string or a comment, or begin one or a trigraph.
_UNSAFE = re.compile(rb'[^ -~]|["\\]|(?<=\*)/|(?<=/)\*|(?<=\?)\?')
_FLOATS = {"float32": "float", "float64": "double", "float16": "uint16_t", "bfloat16": "uint16_t"}


def string(text: str) -> str:
    """A literal of the text's UTF-8, which may also stand in a comment."""

    def escape(found: re.Match[bytes]) -> bytes:
        return _ESCAPES.get(found[0], f"\\{found[0][0]:03o}").encode()

    return f'"{_UNSAFE.sub(escape, text.encode(errors="backslashreplace")).decode()}"'


def element_type(dtype: DType) -> str:
    """C has no 16-bit float, so those are their bits."""
    return "bool" if dtype.kind == "b" else _FLOATS.get(dtype.name, f"{dtype.name}_t")


def type_constant(dtype: DType) -> str:
    """Its ``Type`` in elements.h."""
    return dtype.name.upper()


def boolean(value: object) -> str:
    return "true" if value else "false"


def braced(values: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, values)) or 0}}}"


def dimension(name: str) -> str:
    """The variable that holds a symbolic dimension."""
    return f"dim_{name}"


def expression(index: Index, suffix: str = "") -> str:
    """With the suffix ``.0``, it is computed in doubles."""
    text = ""
    for monomial, factor in sorted_terms(index):
        is_plain = abs(factor) == 1 and monomial and not suffix
        parts = [*([] if is_plain else [f"{abs(factor)}{suffix}"]), *map(_atom, monomial)]
        sign = (" - " if factor < 0 else " + ") if text else ("-" if factor < 0 else "")
        text += sign + " * ".join(parts)
    return text


def _atom(atom: Atom) -> str:
    if atom.is_name:
        return dimension(atom.text)
    return f"{atom.kind}({', '.join(map(expression, atom.args))})"


def magnitude(index: Index) -> Index:
    """A polynomial in names alone, which the index's absolute value never exceeds."""

    def of_atom(atom: Atom) -> Index:
        if atom.kind == "floordiv":
            return magnitude(atom.args[0])
        return atom.expr if atom.is_name else sum(map(magnitude, atom.args))

    terms = terms_of(index).items()
    return sum(abs(factor) * product(map(of_atom, monomial)) for monomial, factor in terms)
