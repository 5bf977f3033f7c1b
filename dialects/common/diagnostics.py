"""Where an operation came from, for messages."""

from __future__ import annotations

from xdsl.dialects.builtin import FileLineColLoc
from xdsl.ir import Operation

from .syntax import node_name


def place_of(op: Operation) -> str:
    """The model's node, or the line of text, that ``op`` or what encloses it came from."""
    located: Operation | None = op
    while located is not None:
        if (name := node_name(located)) is not None:
            return f"node '{name}': {op.name}"
        if isinstance(at := located.location, FileLineColLoc):
            return f"{at.filename.data}:{at.line.data}:{at.column.data}: {op.name}"
        located = located.parent_op()
    return op.name
