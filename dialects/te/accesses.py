"""What a stage reads, and how its reads step through memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ...core.index import Index, as_atom, free_names, from_terms, substitute, symbol, terms_of
from ...core.shapes import flatten
from . import terms
from .terms import Load, Term


@dataclass(frozen=True)
class Access:
    load: Load
    reduced: tuple[tuple[str, Index], ...] = ()
    """The variables of the reductions around it, with their extents."""
    is_conditional: bool = False


@lru_cache(64)
def accesses(*expressions: Term) -> tuple[Access, ...]:
    found: list[Access] = []
    seen: set[object] = set()
    pending: list[tuple[Term, tuple[tuple[str, Index], ...], bool]]
    pending = [(expression, (), False) for expression in reversed(expressions)]
    while pending:
        if (item := pending.pop()) in seen:
            continue
        seen.add(item)
        term, reduced, is_conditional = item
        if isinstance(term, Load):
            found.append(Access(term, reduced, is_conditional))
        reduced += term.axes if isinstance(term, terms.Reduce) else ()
        is_conditional |= isinstance(term, terms.If | terms.DynamicReduce)
        pending += [(part, reduced, is_conditional) for part in reversed(term.parts)]
    return tuple(found)


@lru_cache(1 << 10)
def offset_of(load: Load) -> Index:
    """The row-major offset. An index that comes from data counts as an unknown."""
    indices = [symbol("v0") if isinstance(x, Term) else x for x in load.indices]
    return flatten(indices, load.tensor.shape)


@lru_cache(1 << 12)
def stride_of(offset: Index, name: str) -> Index | None:
    """How far ``offset`` moves per step of ``name``, if that is always the same."""
    stride = {}
    for monomial, factor in terms_of(offset).items():
        involved = [atom for atom in monomial if any(n.text == name for n in atom.names)]
        if len(involved) > 1 or (involved and not involved[0].is_name):
            return None
        if involved:
            stride[tuple(atom for atom in monomial if atom is not involved[0])] = factor
    return from_terms(stride)


def shuffle_of(offset: Index, lane: str, lanes: int) -> tuple[Index, list[int]] | None:
    """If all lanes read from one vector's span of memory: its start, and each lane's place."""
    first, places = substitute(offset, {lane: 0}), list[int]()
    for number in reversed(range(lanes)):  # The last is the likeliest to be too far.
        place = substitute(offset, {lane: number}) - first
        if not isinstance(place, int) or abs(place) >= lanes:
            return None
        places.insert(0, place)
    low = min(places)
    return (first + low, [x - low for x in places]) if max(places) - low < lanes else None


def panel_width(load: Load, name: str) -> int | None:
    """The width of the packed panels that ``load`` walks across as ``name`` grows, if it does."""
    last = load.indices[-1] if load.indices else 0
    atom = None if isinstance(last, Term) else as_atom(last)
    if atom and atom.kind == "mod" and stride_of(atom.args[0], name) == 1:
        return atom.args[1] if isinstance(atom.args[1], int) else None
    return None


def is_contiguous(load: Load, name: str) -> bool:
    """Whether neighbouring values of ``name`` read neighbouring elements, at least in a panel."""
    if any(name in pick.names for pick in load.parts):
        return False
    return stride_of(offset_of(load), name) == 1 or panel_width(load, name) is not None


def box_conditions(expressions: Sequence[Term]) -> list[tuple[str, int, Index]] | None:
    """For an expression that is one thing inside a box and a constant outside: the box's faces.

    Each is ``(variable, sign, rest)``, and holds where ``sign * variable + rest >= 0``.
    """
    expression = expressions[0]
    if len(expressions) > 1 or not isinstance(expression, terms.If) or expression.otherwise.names:
        return None
    faces = []
    for condition in expression.nonnegative:
        variables = [a for m in terms_of(condition) for a in m if a.kind == "var"]
        sign = stride_of(condition, variables[0].text) if len(variables) == 1 else None
        if sign not in (1, -1) or not isinstance(sign, int):
            return None
        rest = condition - variables[0].expr * sign
        if any(name.startswith("i") and name[1:].isdigit() for name in free_names(rest)):
            return None
        faces.append((variables[0].text, sign, rest))
    return faces
