"""Attributes by which a user, or the tuner, overrides the heuristic of a pass."""

from __future__ import annotations

from collections.abc import Collection

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from ...dialects.common.diagnostics import place_of
from ...errors import InvalidModelError


def choice_of(op: Operation, attribute: str, choices: Collection[str]) -> str | None:
    if (given := op.attributes.get(attribute)) is None:
        return None
    if not isinstance(given, StringAttr) or given.data not in choices:
        raise InvalidModelError(
            f"{place_of(op)}: {attribute} must be one of {', '.join(choices)}, got {given}"
        )
    return given.data
