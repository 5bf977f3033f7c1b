"""Reductions with a combiner as trees of elementwise stages, for a gradient or for many threads."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce

from ...core.index import Index, ceildiv, free_names, product, var
from ...core.shapes import Shape, unflatten
from ...errors import UnsupportedError
from . import terms
from .stage_graph import StageGraph, at_position
from .terms import GenericReduce, Substitution, Term

BRANCHES = 16
"""The terms that each node of a tree combines."""

OPEN_LEVELS = 8
"""The depth of a tree over a symbolic extent, which is enough for 2**32 terms."""

Scope = tuple[tuple[str, Index], ...]
Path = tuple[tuple[tuple[Index, ...], bool], ...]
"""The conditions of each branch on the way to a term, and whether they hold."""

_Level = Callable[[Index], Sequence[Term]]


def only_along(path: Path, value: Term, otherwise: Term) -> Term:
    for conditions, taken in reversed(path):
        sides = (value, otherwise) if taken else (otherwise, value)
        value = terms.If(value.dtype, conditions, *sides)
    return value


def with_trees(graph: StageGraph, shape: Shape, expression: Term) -> Term:
    """Adds the stages of a tree for each reduction with a combiner, and reads their roots."""

    @cache
    def visit(term: Term, scope: Scope, path: Path) -> Term:
        if isinstance(term, terms.If):
            then, otherwise = ((*path, (term.nonnegative, taken)) for taken in (True, False))
            parts = visit(term.then, scope, then), visit(term.otherwise, scope, otherwise)
            return terms.with_parts(term, parts)
        inside = scope + term.axes if isinstance(term, terms.Reduce) else scope
        term = terms.with_parts(term, [visit(part, inside, path) for part in term.parts])
        if not isinstance(term, GenericReduce):
            return term
        if any(name.startswith("step#") for name in term.names):
            raise UnsupportedError("a combiner inside bounds from data cannot become a tree")
        used = term.names.union(*(free_names(*conditions) for conditions, _ in path))
        return terms.side_by_side(_tree(graph, term, {k: n for k, n in scope if k in used}, path))

    return visit(expression, tuple(at_position(shape).items()), ())


def _tree(
    graph: StageGraph, total: GenericReduce, outer: Mapping[str, Index], path: Path
) -> Sequence[Term]:
    """Each level combines runs of neighbours from the level below."""
    axes, neutral = dict(total.axes), total.identity.parts
    depth = int(total.axes[-1][0][1:]) + 1  # So that no variable inside takes an outer name.

    def leaf(position: Index) -> Sequence[Term]:
        at = dict(zip(axes, unflatten(position, list(axes.values())), strict=True))
        return list(map(Substitution(at, depth=depth), total.body.parts))

    def level(below: _Level, length: Index, width: Index) -> _Level:
        def child(position: Index) -> Sequence[Term]:
            inside = ((length - 1 - position,), True)
            return [only_along((inside,), *x) for x in zip(below(position), neutral, strict=True)]

        count = length if isinstance(length, int) and length < BRANCHES else BRANCHES
        children = (child(var("$run", width) * BRANCHES + n) for n in range(count))
        joined, names = reduce(total.combine, children), [*outer, "$run"]
        tensors = [
            graph.compute(
                (*outer.values(), width),
                lambda at, x=x: Substitution(dict(zip(names, at, strict=True)))(
                    only_along(path, *x)
                ),
            )
            for x in zip(joined, neutral, strict=True)
        ]
        return lambda n: [
            terms.load(x, [*(var(*pair) for pair in outer.items()), n]) for x in tensors
        ]

    read, length, levels = leaf, product(axes.values()), 0
    while length != 1:
        levels += 1
        is_last = levels == OPEN_LEVELS and not isinstance(length, int)
        width = 1 if is_last else ceildiv(length, BRANCHES)
        read, length = level(read, length, width), width
    return read(0)
