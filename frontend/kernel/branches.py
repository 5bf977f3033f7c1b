"""``scf.if``, for a statement or an expression."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from xdsl.dialects.builtin import ContainerType, i1
from xdsl.ir import Operation, Region, SSAValue

from . import scalars
from .arrays import Arrays, Tile, View
from .code import Code, Scope
from .integers import Int
from .kinds import Maybe, Unbound, arrays_in, is_same, join, kind_of, parts_of
from .scalars import Scalar
from .slots import Flagged, Slot, give_all, slot_for, take_all

Variables = dict[str, Any]

_MOST_SPECULATED = 8
"""Operations of a branch that run whether or not it is taken."""


def branch(
    arrays: Arrays,
    condition: bool | Scalar,
    sides: Sequence[Callable[[], Variables]],
    site: Hashable,
    spare: Callable[[str, Sequence[Variables]], View | None] = lambda name, found: None,
) -> Variables:
    """Joins the variables that the two sides give. ``spare`` may offer a buffer for one."""
    if isinstance(condition, bool):
        return sides[not condition]()
    code, location = arrays.code, arrays.code.location
    scopes, found = [code.scope(facts=x) for x in condition.facts], list[Variables]()
    for scope, side in zip(scopes, sides, strict=True):
        with code.inside(scope):
            found.append(side())
    code.location = location
    names = sorted({name for side in found for name in side})
    columns = {name: [side.get(name, Unbound()) for side in found] for name in names}
    slots = [
        joining_slot(arrays, name, values, (site, name), spare(name, found))
        for name, values in columns.items()
    ]
    given = []
    for number, scope in enumerate(scopes):
        with code.inside(scope):
            given.append(give_all(arrays, slots, [x[number] for x in columns.values()]))
    results = _emit(code, condition.value, scopes, given)
    return dict(zip(names, take_all(slots, results), strict=True))


def joining_slot(
    arrays: Arrays, name: str, values: Sequence[Any], site: Hashable, spare: View | None = None
) -> Slot:
    first, *others = values
    if all(is_same(first, x) for x in others) or all(isinstance(x, Unbound) for x in values):
        return Slot(first)
    bound = [x.value if isinstance(x, Maybe) else x for x in values if not isinstance(x, Unbound)]
    code, is_carried = arrays.code, any(x.storage.is_carried for x in arrays_in(bound[0]))
    is_outside = code.depth_of(*values_in(bound[0])) < len(code.scopes)
    if is_outside and not is_carried and all(is_same(bound[0], x) for x in bound):
        return Flagged(arrays, Slot(bound[0]))
    kind = reduce(lambda a, b: join(a, b, label(name)), (kind_of(x, code) for x in values))
    return slot_for(arrays, kind, values, site, spare)


def label(name: str) -> str:
    """The translation's own variables have phrases for names."""
    return f"'{name}'" if name.isidentifier() else name


def values_in(x: Any) -> list[SSAValue]:
    if isinstance(x, tuple | slice):
        return [value for part in parts_of(x) for value in values_in(part)]
    if isinstance(x, View):
        return [x.memref, *values_in((x.offsets, x.axes))]
    return (
        [x.tensor.value]
        if isinstance(x, Tile)
        else [x.value]
        if isinstance(x, Int | Scalar)
        else []
    )


def _emit(
    code: Code, condition: SSAValue, scopes: Sequence[Scope], given: Sequence[Sequence[SSAValue]]
) -> Sequence[SSAValue]:
    ops = [op for scope in scopes for op in scope.block.ops]
    are_scalars = not any(isinstance(x.type, ContainerType) for x in given[0])
    if are_scalars and len(ops) <= _MOST_SPECULATED and all(map(_is_cheap, ops)):
        for op in ops:
            op.detach()
            code.builder().insert(op)
        return [_select(code, condition, a, b) for a, b in zip(*given, strict=True)]
    for scope, values in zip(scopes, given, strict=True):
        with code.inside(scope):
            code.end("scf.yield", values)
    regions = [Region(scope.block) for scope in scopes]
    return code.builder().op("scf.if", [condition], [x.type for x in given[0]], regions).results


def _is_cheap(op: Operation) -> bool:
    return op.dialect_name() == "arith" and "div" not in op.name and "rem" not in op.name


def _select(code: Code, condition: SSAValue, a: SSAValue, b: SSAValue) -> SSAValue:
    """A conjunction stays one, for the passes that make an ``affine.if`` of it."""
    if a is b:
        return a
    if a.type == i1 and b is scalars.value_of(code, False):
        is_plain = a is scalars.value_of(code, True)
        return condition if is_plain else code.pure("arith.andi", [condition, a], i1)
    return code.pure("arith.select", [condition, a, b], a.type)


def choose(
    arrays: Arrays, condition: bool | Scalar, sides: Sequence[Callable[[], Any]], site: Hashable
) -> Any:
    """``sides[0]() if condition else sides[1]()``."""
    name = "the value"
    return branch(arrays, condition, [lambda x=x: {name: x()} for x in sides], site)[name]


def both(
    arrays: Arrays, first: bool | Scalar, second: Callable[[], bool | Scalar], site: Hashable
) -> bool | Scalar:
    """``first and second()``, with all that follows where that is true."""
    seen: list[Any] = [first]
    result = choose(arrays, first, [lambda: seen.append(second()) or seen[-1], lambda: False], site)
    if isinstance(first, bool) or isinstance(result, bool):
        return result
    return replace(
        result, facts=([y for x in seen if isinstance(x, Scalar) for y in x.facts[0]], ())
    )
