"""What a user says of a model's inputs: sizes of symbolic dimensions, or shapes and types."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from numbers import Integral

from ...core.dtypes import ELEMENT_TYPES
from ...core.text import tidy
from ...errors import OptionError, did_you_mean
from ...frontend.converters import InputType

Params = str | Mapping[str, int] | None

_TYPES = {
    **{name: x.numpy for x in ELEMENT_TYPES for name in (x.numpy, x.c) if name},
    "half": "float16",
    "int": "int32",
    "long": "int64",
}
"""From the names of C and of NumPy to NumPy's."""
_SHAPE_START = re.compile(r"\d+$|.*,")


def parse_params(params: Params) -> dict[str, int]:
    """The sizes in ``{"batch": 4, "seq": 128}`` or ``"batch:4;seq:128"``."""
    if params is None:
        return {}
    if isinstance(params, Mapping):
        return {str(name): _size(name, size) for name, size in params.items()}
    if not isinstance(params, str):
        raise OptionError(f"params must be a dict or a string, got {params!r}")
    sizes: dict[str, int] = {}
    for entry, name, size in _entries(params):
        if _is_input(name, size):
            continue
        if not name:
            raise OptionError(
                f"params: expected NAME:SIZE, as in 'batch:4', got '{entry}'; "
                "an input's shape needs its type, as in '1,3,8,8:float'"
            )
        value = _size(name, int(size) if size.isdecimal() else size)
        if sizes.setdefault(name, value) != value:
            raise OptionError(f"params: '{name}' is given as both {sizes[name]} and {value}")
    return sizes


def parse_input_types(params: Params) -> list[InputType]:
    """The inputs in ``"1,3,8,8:float;batch,5:int64_t"``. A scalar is ``":float"``."""
    entries = _entries(params) if isinstance(params, str) else ()
    return [_input_type(entry, *parts) for entry, *parts in entries if _is_input(*parts)]


def _entries(params: str) -> Iterator[tuple[str, str, str]]:
    """Each entry, and what stands before and after its colon."""
    for entry in filter(None, map(str.strip, tidy(params).split(";"))):
        left, _, right = entry.rpartition(":")
        yield entry, left.strip(), right.strip()


def _is_input(left: str, right: str) -> bool:
    return right in _TYPES or (right.isidentifier() and bool(_SHAPE_START.match(left)))


def _input_type(entry: str, shape: str, dtype: str) -> InputType:
    if dtype not in _TYPES:
        raise OptionError(f"params: '{entry}': unknown type '{dtype}'{did_you_mean(dtype, _TYPES)}")
    extents = [extent.strip() for extent in shape.split(",")] if shape else []
    for extent in extents:
        if not extent.isdecimal() and not extent.isidentifier():
            raise OptionError(
                f"params: '{entry}': an extent must be a size, or a name that leaves it open, "
                f"got '{extent}'"
            )
    sizes = (_size(entry, int(n)) if n.isdecimal() else n for n in extents)
    return InputType(tuple(sizes), _TYPES[dtype])


def _size(name: str, size: object) -> int:
    if not isinstance(size, Integral) or not 0 <= int(size) < 2**63:
        raise OptionError(f"params: '{name}' must be a size of zero or more, got {size!r}")
    return int(size)
