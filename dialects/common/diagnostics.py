"""Where an operation came from, for messages."""

from __future__ import annotations

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation

from .syntax import node_name


def place_of(op: Operation) -> str:
    """The model's node, the line of text or the kernel that ``op`` came from or stands in."""
    located: Operation | None = op
    place = op.name
    while located is not None:
        if (name := node_name(located)) is not None:
            return f"node '{name}': {op.name}"
        if isinstance(at := located.location, FileLineColLoc):
            return f"{at.filename.data}:{at.line.data}:{at.column.data}: {op.name}"
        if located is not op and located.name.endswith(".kernel"):
            place = f"@{getattr(located.properties.get('sym_name'), 'data', '')}: {op.name}"
        located = located.parent_op()
    return place
