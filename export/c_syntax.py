"""Values as C. Whatever a model calls its tensors stays plain text."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from ..core.dtypes import ELEMENT_TYPES, DType, bytes_of, storage_type, type_info
from ..core.index import Atom, Index, product, sorted_terms, terms_of

_ESCAPES = {b'"': r"\"", b"\\": r"\\", b"\n": r"\n", b"\t": r"\t"}
# All but printable ASCII, and what could end a string or a comment, or begin one or a trigraph.
_UNSAFE = re.compile(rb'[^ -~]|["\\]|(?<=\*)/|(?<=/)\*|(?<=\?)\?')


def string(text: str) -> str:
    """A literal of the text's UTF-8, which may also stand in a comment."""

    def escape(found: re.Match[bytes]) -> bytes:
        return _ESCAPES.get(found[0], f"\\{found[0][0]:03o}").encode()

    return f'"{_UNSAFE.sub(escape, text.encode(errors="backslashreplace")).decode()}"'


def element_type(dtype: DType) -> str:
    """Where C has no such type, that of its bits."""
    return type_info(dtype).c or type_info(storage_type(dtype)).c


def type_constant(dtype: DType) -> str:
    """Its ``Type`` in elements.h."""
    return dtype.name.upper()


def element_table() -> dict[str, str]:
    """What fills the holes of elements.h."""
    constants, rows, cases = [], [], []
    for x in ELEMENT_TYPES:
        one = int.from_bytes(np.ones((), x.dtype).tobytes(), "little")
        value = f"((const {element_type(x.dtype)} *)data)[n]"
        if x.format:
            value = f"from_float_bits({value}, {', '.join(str(int(n)) for n in x.format)})"
        constants.append(type_constant(x.dtype))
        rows.append(braced([string(x.numpy), bytes_of((1,), x.dtype), hex(one)]))
        cases.append(f"case {constants[-1]}: return (double){value};")
    return {
        "constants": ",\n  ".join(constants),
        "rows": ",\n    ".join(rows),
        "cases": "\n    ".join(cases),
    }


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
