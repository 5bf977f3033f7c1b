"""Puts the scalars that cross statements into memory, with a copy for each iteration if it can.

One element for all iterations would make each of them depend on the one before.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import upstream
from ...dialects.common.syntax import segment_sizes
from ..affine.expressions import Affine, Function
from ..affine.loops import (
    ALLOCATIONS,
    LOADS,
    PARALLEL,
    STORES,
    ancestors,
    body_of,
    initial_values,
    is_inside,
    like,
    make_apply,
    make_for,
    make_load,
    make_store,
    memref_of,
    ranges_of,
    shape_of,
    subscripts_of,
    terminator,
)
from .regions import blocks_of

_SMALL_EXPANSION = 1 << 22
"""Elements. A larger one must have no more axes than an array that the same loops index."""


def new_buffer(element: Attribute, scop: Operation, sizes: Sequence[Affine] = ()) -> SSAValue:
    extents = [make_apply([x, Affine()], "affine.max") for x in sizes if x.terms]
    type = MemRefType(element, [DYNAMIC_INDEX if x.terms else max(x.constant, 0) for x in sizes])
    properties = {"operandSegmentSizes": segment_sizes(len(extents), 0)}
    name, operands = "memref.alloc" if sizes else "memref.alloca", [x.results[0] for x in extents]
    op = upstream.create(name, operands, [type], properties)
    op.location = scop.location
    Rewriter.insert_op([*extents, op], InsertPoint.before(scop))
    if sizes:
        Rewriter.insert_op(upstream.create("memref.dealloc", op.results), InsertPoint.after(scop))
    return op.results[0]


def is_scalar_buffer(op: Operation) -> bool:
    """An allocation of one element, which is only loaded and stored."""
    if op.name not in ALLOCATIONS or shape_of(op.results[0]):
        return False
    return all(use.operation.name in (*LOADS, *STORES) for use in op.results[0].uses)


def put(op: Operation, place: InsertPoint, like: Operation) -> Operation:
    op.location = like.location
    Rewriter.insert_op(op, place)
    return op


def demote_carried(loop: Operation, scop: Operation) -> Operation:
    """The same loop, with a scalar in memory for each value that it carried."""
    (x,), body = ranges_of(loop), body_of(loop)
    end = terminator(body)
    after = InsertPoint.after(scop if loop.parent is body_of(scop) else loop)
    for number, first in enumerate(initial_values(loop)):
        buffer, old, result = new_buffer(first.type, scop), body.args[1], loop.results[number]
        put(make_store(first, buffer), InsertPoint.before(loop), loop)
        put(make_store(end.operands[number], buffer), InsertPoint.before(end), end)
        old.replace_all_uses_with(
            put(make_load(buffer), InsertPoint.at_start(body), loop).results[0]
        )
        body.erase_arg(old)
        if result.first_use:
            result.replace_all_uses_with(put(make_load(buffer), after, loop).results[0])
    end.operands = []
    region = Rewriter.move_region_contents_to_new_regions(loop.regions[0])
    new = like(make_for(x.lower, x.upper, x.step.constant, region), loop)
    Rewriter.insert_op(new, InsertPoint.before(loop))
    Rewriter.erase_op(loop)
    return new


def expand_scalars(scop: Operation, is_loop: Callable[[Operation], bool]) -> None:
    """Gives an array to each web of accesses that starts afresh in every iteration."""
    used = dict.fromkeys(memref_of(x).owner for x in scop.walk() if x.name in (*LOADS, *STORES))
    for buffer in used:
        if (
            not isinstance(buffer, Operation)
            or not is_scalar_buffer(buffer)
            or scop.is_ancestor(buffer)
        ):
            continue
        for web in _webs(buffer):
            loops = [x for x in ancestors(web[0]) if is_loop(x)][::-1]
            is_fresh = web[0].name in STORES and all(_follows(web[0], x) for x in web)
            chosen = _chosen(loops, scop) if is_fresh and loops else []
            for loop in (x for op in web if op.name in STORES for x in ancestors(op)):
                if is_loop(loop) and loop not in chosen:  # Its iterations now share the element.
                    loop.attributes.pop(PARALLEL, None)
            if chosen:
                _expand(web, chosen, scop)
        if not buffer.results[0].first_use:
            Rewriter.erase_op(buffer)


def _follows(first: Operation, other: Operation) -> bool:
    return first.parent is not None and first.parent.find_ancestor_op_in_block(other) is not None


def _webs(buffer: Operation) -> list[list[Operation]]:
    """Its accesses in their order, in groups that no stored value leaves."""
    users = {use.operation for use in buffer.results[0].uses}
    holders = {x for user in users for x in ancestors(user)}
    webs: dict[Operation, set[Operation]] = {}

    def flow(block: Block, reaching: frozenset[Operation]) -> frozenset[Operation]:
        for op in block.ops:
            if op in users:
                web = webs.setdefault(op, {op})
                for store in reaching if op.name in LOADS else ():
                    web |= webs[store]
                webs.update(dict.fromkeys(web, web))
                reaching = reaching if op.name in LOADS else frozenset([op])
            elif op in holders:  # Its blocks may run in any order, any number of times.
                before = None
                while before != reaching:
                    before = reaching
                    reaching = reaching.union(*(flow(x, before) for x in blocks_of(op)))
        return reaching

    assert buffer.parent is not None
    if not all(_follows(buffer, x) for x in users):
        return []
    flow(buffer.parent, frozenset())
    ordered = [op for op in buffer.parent.walk() if op in users]
    return list({id(webs[op]): [x for x in ordered if x in webs[op]] for op in ordered}.values())


def _chosen(loops: Sequence[Operation], scop: Operation) -> list[Operation]:
    """A loop that indexes no array, such as a loop over time, may be of any length."""
    by_variable = {body_of(x).args[0]: x for x in loops}
    choices = []
    for op in loops[-1].walk():
        if op.name in (*LOADS, *STORES) and (at := subscripts_of(op)):
            used = {x for subscript in at for x in subscript.values()}
            choices.append(
                [x for variable, x in by_variable.items() if variable in used][: len(at)]
            )
    every = [x for x in loops if any(x in choice for choice in choices)]
    sizes = [_axis(x, scop)[1] for x in every]
    if not any(x.terms for x in sizes) and math.prod(x.constant for x in sizes) <= _SMALL_EXPANSION:
        return every
    return max(choices, key=lambda choice: (len(choice), loops[0] in choice), default=[])


def _axis(loop: Operation, scop: Operation) -> tuple[Affine, Affine]:
    """A subscript from zero up for its iterations, and how many there can be."""
    (x,) = ranges_of(loop)
    variable = Affine.of(x.variable)
    for first in x.lower:
        for span in (end - first for end in x.upper):
            if not span.terms:
                return variable - first, span
    least = _extreme(variable, scop, is_upper=False)
    return variable - least, _extreme(variable, scop, is_upper=True) - least + 1


def _extreme(x: Affine, scop: Operation, *, is_upper: bool) -> Affine:
    """A bound on ``x`` in terms of values from outside."""
    total = Affine.of(x.constant)
    for atom, factor in x.terms.items():
        rises = is_upper == (factor > 0)
        if isinstance(atom, Function):
            part = _extreme(atom.lhs, scop, is_upper=rises) // atom.rhs
            part = (atom.rhs - 1) * rises if atom.kind == "mod" else part
        elif is_inside(atom, scop):
            (own,) = ranges_of(atom.owner.parent_op())
            limits = [end - 1 for end in own.upper] if rises else own.lower
            part = min(
                (_extreme(y, scop, is_upper=rises) for y in limits), key=lambda y: len(y.terms)
            )
        else:
            part = Affine.of(atom)
        total += part * factor
    return total


def _expand(web: Collection[Operation], loops: Sequence[Operation], scop: Operation) -> None:
    subscripts, sizes = zip(*(_axis(x, scop) for x in loops), strict=True)
    old = memref_of(next(iter(web)))
    assert isinstance(old.type, MemRefType)
    array = new_buffer(old.type.element_type, scop, sizes)
    for op in web:
        is_load = op.name in LOADS
        new = (
            make_load(array, subscripts)
            if is_load
            else make_store(op.operands[0], array, subscripts)
        )
        Rewriter.replace_op(op, like(new, op))
