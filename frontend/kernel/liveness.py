"""Which variables the statements of a function read and assign, and how they may leave a loop."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

Names = frozenset[str]


class Effects(NamedTuple):
    reads: Names = frozenset()
    """Those that may be read before they are assigned."""
    assigns: Names | None = frozenset()
    """Those that are sure to be assigned at the end, or ``None`` if it is never reached."""
    exits: frozenset[type] = frozenset()
    """The kinds of ``break``, ``continue`` and ``return`` that reach beyond the statements."""

    def live_before(self, after: Names) -> Names:
        return self.reads | (frozenset() if self.assigns is None else after - self.assigns)


def names_in(nodes: Iterable[ast.AST], context: type) -> Names:
    found = (x for node in nodes for x in ast.walk(node) if isinstance(x, ast.Name))
    return frozenset(x.id for x in found if isinstance(x.ctx, context))


def effects_of(statements: Sequence[ast.stmt]) -> Effects:
    reads, assigns, exits = Effects()
    for own in map(_effects, statements):
        if assigns is not None:
            reads, exits = reads | (own.reads - assigns), exits | own.exits
            assigns = None if own.assigns is None else assigns | own.assigns
    return Effects(reads, assigns, exits)


def read_by_iteration(loop: ast.For | ast.While) -> Names:
    reads = effects_of(loop.body).reads
    if isinstance(loop, ast.While):
        return reads | names_in([loop.test], ast.Load)
    return (reads - names_in([loop.target], ast.Store)) | names_in([loop.target], ast.Load)


@lru_cache(1 << 12)
def _effects(node: ast.stmt) -> Effects:
    match node:
        case ast.If():
            sides = effects_of(node.body), effects_of(node.orelse)
            sure = [x.assigns for x in sides if x.assigns is not None]
            return Effects(
                names_in([node.test], ast.Load).union(*(x.reads for x in sides)),
                frozenset.intersection(*sure) if sure else None,
                sides[0].exits | sides[1].exits,
            )
        case ast.For() | ast.While():
            first = names_in([node.iter] if isinstance(node, ast.For) else [], ast.Load)
            last = effects_of(node.orelse)
            exits = (effects_of(node.body).exits & {ast.Return}) | last.exits
            return Effects(first | read_by_iteration(node) | last.reads, exits=exits)
        case ast.Break() | ast.Continue() | ast.Return():
            return Effects(names_in([node], ast.Load), None, frozenset([type(node)]))
        case ast.AugAssign():
            return Effects(names_in([node], ast.expr_context))
        case ast.AnnAssign(value=None):
            return Effects()
        case _:
            return Effects(names_in([node], ast.Load), names_in([node], ast.Store))
