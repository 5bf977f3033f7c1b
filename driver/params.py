"""The sizes that a user gives to a model's open dimensions."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral

from ..errors import OptionError

Params = str | Mapping[str, int] | None


def parse_params(params: Params) -> dict[str, int]:
    """Takes ``{"batch": 4, "seq": 128}`` or ``"batch:4;seq:128"``."""
    if params is None:
        return {}
    if isinstance(params, Mapping):
        return {str(name): _size(name, size) for name, size in params.items()}
    if not isinstance(params, str):
        raise OptionError(f"params must be a dict or a string, got {params!r}")
    sizes: dict[str, int] = {}
    for entry in filter(str.strip, params.removeprefix("\ufeff").split(";")):
        name, _, size = map(str.strip, entry.rpartition(":"))
        if not name:
            raise OptionError(f"params: expected NAME:SIZE, as in 'batch:4', got '{entry.strip()}'")
        value = _size(name, int(size) if size.isdecimal() else size)
        if sizes.setdefault(name, value) != value:
            raise OptionError(f"params: '{name}' is given as both {sizes[name]} and {value}")
    return sizes


def _size(name: str, size: object) -> int:
    if not isinstance(size, Integral) or not 0 <= int(size) < 2**63:
        raise OptionError(f"params: '{name}' must be a size of zero or more, got {size!r}")
    return int(size)
