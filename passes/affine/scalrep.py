"""Keeps an element that a loop updates in a register."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product

import islpy as isl
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from . import sets
from .composition import Composer
from .contractions import contraction_in
from .expressions import Affine
from .functions import has_plain_accesses, loop_functions
from .loops import (
    CONTRACTION,
    LANES,
    LOADS,
    PARALLEL,
    STORES,
    THREADS,
    Constraint,
    ancestors,
    body_of,
    initial_values,
    is_inside,
    like,
    make_for,
    make_if,
    make_load,
    make_store,
    make_yield,
    may_alias,
    memref_of,
    ranges_of,
    subscripts_of,
    terminator,
)


@dataclass(frozen=True)
class ScalrepPass(ModulePass):
    """Scalar replacement: a loop carries the element that each of its iterations stores.

    affine.for %k = 0 to 8 {                     %0 = affine.load %y[%i]
      %0 = affine.load %y[%i]                    %1 = affine.for %k = 0 to 8 iter_args(%s = %0)
      ...                                   ->     ...
      affine.store %1, %y[%i]                    affine.store %1, %y[%i]
    """

    name = "affine-scalrep"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in loop_functions(op):
            for loop in [x for x in function.walk(region_first=True) if _may_carry(x)]:
                with suppress(sets.GaveUpError), sets.bounded(sets.MAX_OPERATIONS):
                    groups = _promotable(loop)
                    if groups:
                        _promote(loop, groups)


def _may_carry(loop: Operation) -> bool:
    if loop.name != "affine.for" or any(x in loop.attributes for x in (THREADS, LANES, PARALLEL)):
        return False
    return not any(
        CONTRACTION in x.attributes and contraction_in(x) for x in (loop, *ancestors(loop))
    )


def updated_elements(body: Block, is_fixed: Callable[[SSAValue], bool]) -> list[list[Operation]]:
    """The block's own accesses of each element that it stores, and that only fixed values pick."""
    groups = dict[object, list[Operation]]()
    for op in body.ops:
        if op.name in ("affine.load", "affine.store"):
            at = memref_of(op), *subscripts_of(op)
            if all(map(is_fixed, (at[0], *(v for s in at[1:] for v in s.values())))):
                groups.setdefault(at, []).append(op)
    return [x for x in groups.values() if any(op.name in STORES for op in x)]


def _promotable(loop: Operation) -> list[list[Operation]]:
    """The accesses of each element that nothing else in the loop may touch."""
    written = updated_elements(body_of(loop), lambda x: not is_inside(x, loop))
    if not written or not has_plain_accesses(loop) or (loop.results and guard_of(loop)):
        return []
    accesses = [op for op in loop.walk() if op.name in (*LOADS, *STORES)]
    return [x for x in written if all(op in x or _are_apart(x[0], op) for op in accesses)]


def _are_apart(fixed: Operation, other: Operation) -> bool:
    if memref_of(fixed) is not memref_of(other):
        return not may_alias(memref_of(fixed), memref_of(other))
    names, compose = sets.Names(), Composer(lambda x: True)
    pairs = zip(subscripts_of(fixed), subscripts_of(other), strict=True)
    same = [f"{names.text(x)} = 0" for x in filter(None, (compose(a - b) for a, b in pairs))]
    conditions = sets.conjunction(same + names.conditions(other, ancestors(other), compose))
    return isl.Set(names.declared([f": {conditions}"]), sets.context()).is_empty()


def guard_of(loop: Operation) -> list[Constraint]:
    """What must hold for it to run at all."""
    (x,) = ranges_of(loop)
    spans: Sequence[Affine] = [end - first - 1 for first, end in product(x.lower, x.upper)]
    return [Constraint(span) for span in spans if span.terms or span.constant < 0]


def carry(
    loop: Operation,
    groups: Sequence[Sequence[Operation]],
    rebuild: Callable[[Region, Sequence[SSAValue]], Operation],
) -> list[Operation]:
    """Loads of the elements, a loop that takes this one's body and carries them, and stores."""
    body, count = body_of(loop), len(loop.results)
    end = terminator(body)
    places = [(memref_of(group[0]), subscripts_of(group[0])) for group in groups]
    loads = [like(make_load(*place), group[0]) for place, group in zip(places, groups, strict=True)]
    lasts = [next(op for op in reversed(group) if op.name in STORES) for group in groups]
    for load, group in zip(loads, groups, strict=True):
        value = body.insert_arg(load.results[0].type, len(body.args))
        for op in group:
            if op.name in STORES:
                value = op.operands[0]
            Rewriter.replace_op(op, [], [value] * len(op.results))
        end.operands = [*end.operands, value]
    initial = [*initial_values(loop), *(op.results[0] for op in loads)]
    region = Rewriter.move_region_contents_to_new_regions(loop.regions[0])
    new = like(rebuild(region, initial), loop)
    for old, result in zip(loop.results, new.results, strict=False):
        old.replace_all_uses_with(result)
    finals = zip(new.results[count:], places, lasts, strict=True)
    return [*loads, new, *(like(make_store(value, *place), last) for value, place, last in finals)]


def _promote(loop: Operation, groups: Sequence[Sequence[Operation]]) -> None:
    (x,), guard = ranges_of(loop), guard_of(loop)
    ops = carry(loop, groups, partial(make_for, x.lower, x.upper, x.step.constant))
    if guard:
        ops = [make_if(guard, [Region(Block([*ops, make_yield()])), Region()])]
    Rewriter.insert_op(ops, InsertPoint.before(loop))
    Rewriter.erase_op(loop)
