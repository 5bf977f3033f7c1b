"""Where an operation came from, for messages."""

from __future__ import annotations

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation

from .locations import position_of
from .syntax import node_name


def place_of(op: Operation) -> str:
    """The model's node, the line of text or the kernel that ``op`` came from or stands in."""
    located: Operation | None = op
    place = op.name
    while located is not None:
        if parts := _parts(located):
            return ": ".join([*parts, op.name])
        if located is not op and located.name.endswith(".kernel"):
            place = f"@{getattr(located.properties.get('sym_name'), 'data', '')}: {op.name}"
        located = located.parent_op()
    return place


def note(op: Operation, message: str) -> str:
    """A further line for an error, a warning or a remark, which points at another operation."""
    return f"\n  note: {place_of(op)}: {message}"


def _parts(op: Operation) -> list[str]:
    """The position in the parsed text, and then the node or the file that the location names."""
    position = position_of(location := op.location)
    parts = [] if position is None else [_line(position)]
    if (name := node_name(op)) is not None:
        parts.append(f"node '{name}'")
    elif isinstance(location, FileLineColLoc) and location != position:
        parts.append(f"from {_line(location)}" if parts else _line(location))
    return parts


def _line(at: FileLineColLoc) -> str:
    return f"{at.filename.data}:{at.line.data}:{at.column.data}"
