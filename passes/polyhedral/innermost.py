"""Chooses the innermost loops of one statement, by a rough count of cycles for each instance."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from ...core.shapes import next_power_of_two
from ..affine.loops import LOADS, memref_of
from ..affine.reductions import IDENTITIES, allows
from ..affine.vectorizable import ACCUMULATORS
from ..affine.work import latency, operations
from . import tree
from .geometry import Geometry, Stride
from .regions import contents
from .tree import LANES, UNROLL, Band, Mark, Member, Node, Scope

ROWS_IN_LANES = 8
"""With more, rows of a power-of-two length would evict each other from one set of the cache."""
_JAMMED_ROWS = 4
_ROWS_SUMMED = 8
"""Of a large matrix, at once. A longer walk down its columns would defeat the prefetcher."""
_MAX_SKEW = 3
_LOAD_CYCLES, _STORE_CYCLES = 1, 2.5
"""For an element that moves between a lane and memory by itself."""


class Choice(NamedTuple):
    cycles: float
    node: Node


def best_loops(x: Geometry, lanes: int) -> Node:
    """``None`` if no order of the statement's own loops is legal."""
    choices: list[Choice] = []
    costs = {dim: vector_cycles(x, dim, lanes) for dim in reversed(x.free_dims)}
    stopped = None
    for dim in sorted(costs, key=costs.__getitem__):
        if choices and min(y.cycles for y in choices) <= min(costs[dim], _scalar_cycles(x)):
            break
        if not (members := _ordered(x, [*(n for n in x.free_dims if n != dim), dim])):
            continue
        if (carried := x.scope.inside(*members[:-1]).carried_by(members[-1])).is_empty():
            choices += _parallel(x, members, dim, lanes)
        elif _may_regroup(x, dim):  # Later passes put it in registers, and then in vectors.
            choices.append(Choice(1.25 * costs[dim], Band(members, None)))
        else:
            waiting = max(_chain_cycles(x), _scalar_cycles(x)) + x.strides(dim).count(Stride.LONG)
            choices += [Choice(waiting, Band(members, None)), *_jammed(x, members, dim)]
            stopped = carried if stopped is None else stopped
    _, best = min(choices, key=lambda y: y.cycles, default=(0, None))
    if stopped is not None and not tree.has_mark(best, LANES):
        x.scop.remark(x.scope, "not vectorised", stopped)
    return best


def around_own_loops(x: Geometry, lanes: int) -> Node:
    """For a statement that holds loops: several vectors along a row, which share those loops."""
    dim = x.contiguous_dim
    if dim is None or Stride.LONG in x.strides(dim) or x.extents[dim] < 3:
        return None
    members = _ordered(x, [*(n for n in x.free_dims if n != dim), dim])
    if not members or not x.scope.inside(*members[:-1]).is_parallel(members[-1]):
        return None
    wide = min(lanes * ACCUMULATORS, next_power_of_two(x.extents[dim]))
    return tree.band(members[:-1], Mark(LANES, Band(members[-1:], None), wide))


def _ordered(x: Geometry, dims: Sequence[int]) -> list[Member]:
    """A loop for the last, and for each of the others that adds to it. None, if that is illegal."""
    rows = []
    for dim in dims[:-1]:
        if x.is_free(x.unit(dim), [*rows, x.unit(dims[-1])]):
            rows.append(x.unit(dim))
    members = [x.member(row) for row in (*rows, x.unit(dims[-1]))]
    return members if _is_legal(x.scope, members) else []


def _is_legal(scope: Scope, members: Sequence[Member]) -> bool:
    for member in members:
        if not scope.allows(member):
            return False
        scope = scope.inside(member)
    return True


def _parallel(x: Geometry, members: Sequence[Member], dim: int, lanes: int) -> Iterator[Choice]:
    (*outer, inner), is_across = members, Stride.LONG in x.strides(dim)
    yield Choice(_scalar_cycles(x) + x.strides(dim).count(Stride.LONG) + 1, Band(members, None))
    if x.extents[dim] < 3:
        return
    cycles = vector_cycles(x, dim, lanes)
    lanes = min(lanes, next_power_of_two(x.extents[dim]), *[ROWS_IN_LANES] * is_across)
    node = tree.band(outer, Mark(LANES, Band([inner], None), lanes))
    if not is_across:
        node = _around_reductions(x, dim, lanes) or node
    elif (
        outer
    ):  # A few rows at a time, so that each line of the cache is used up while it is there.
        here = x.scope.inside(*outer[:-1])
        if here.is_parallel(inner) and x.is_box:
            node = tree.band(outer[:-1], Mark(LANES, Band([inner], Band(outer[-1:], None)), lanes))
        elif here.allows(inner):
            loops = [*outer[:-1], tree.tiled(inner, 2 * lanes), outer[-1]]
            node = Band(loops, Mark(LANES, Band([inner], None), lanes))
    yield Choice(cycles, node)


def _around_reductions(x: Geometry, dim: int, lanes: int) -> Node:
    """With the vector loop outside them, the totals stay in registers."""
    stores = [y for y in x.statement.accesses if y.is_write]
    reduced = [n for n in x.free_dims if not any(x.uses(y, n) for y in stores)]
    kept = [n for n in x.free_dims if n not in (*reduced, dim)]
    if not reduced or not x.is_box:
        return None
    outer, inner = ([x.member(x.unit(n)) for n in dims] for dims in (kept, reduced))
    column = x.member(x.unit(dim))
    walks_down = any(
        x.stride(y, x.unit(reduced[0])) == Stride.LONG and x.uses(y, dim)
        for y in x.statement.accesses
    )
    if walks_down and not reduced[1:] and x.extents[reduced[0]] > 2 * _ROWS_SUMMED:
        outer.append(tree.tiled(inner[0], _ROWS_SUMMED))
    if not (
        _is_legal(x.scope, [*outer, column, *inner]) and x.scope.inside(*outer).is_parallel(column)
    ):
        return None
    wide = min(lanes * ACCUMULATORS, next_power_of_two(x.extents[dim]))
    return tree.band(outer, Mark(LANES, Band([column], Band(inner, None)), wide))


def _jammed(x: Geometry, members: Sequence[Member], dim: int) -> Iterator[Choice]:
    """Unroll-and-jam: a few rows advance together, each as far behind the one above as it must."""
    if len(members) < 2 or (down := x.row(members[-2])) is None:
        return
    *outer, rows, _ = members
    strips = tree.tiled(rows, _JAMMED_ROWS)
    scope, along = x.scope.inside(*outer, strips), x.unit(dim)
    for skew in range(_MAX_SKEW + 1):
        front = x.member([skew * a + b for a, b in zip(down, along, strict=True)])
        if scope.allows(front) and scope.inside(front).is_parallel(rows):
            cycles = max(_chain_cycles(x) / _JAMMED_ROWS, _scalar_cycles(x)) + 0.5
            cycles += x.strides(dim).count(Stride.LONG)
            yield Choice(
                cycles,
                Band([*outer, strips], Mark(UNROLL, Band([front, rows], None), _JAMMED_ROWS)),
            )
            return


def vector_cycles(x: Geometry, dim: int, lanes: int) -> float:
    lanes, cycles = min(lanes, x.extents[dim]), 0.0
    for access, stride in zip(x.statement.accesses, x.strides(dim), strict=True):
        apart = _STORE_CYCLES if access.is_write else _LOAD_CYCLES
        cycles += {Stride.NONE: 0, Stride.UNIT: 1 / lanes, Stride.LONG: apart}[stride]
    return cycles + _scalar_cycles(x) / lanes


def _scalar_cycles(x: Geometry) -> float:
    return operations(x.statement.op) / 2.5


def _chain_cycles(x: Geometry) -> float:
    """From a load of what the statement writes to its store."""
    written = {memref_of(y.op) for y in x.statement.accesses if y.is_write}
    waits: dict[object, int] = {}
    for op in contents(x.statement.op):
        if op.name in LOADS and memref_of(op) in written:
            waits[op] = 0
        elif earlier := [waits[y.owner] for y in op.operands if y.owner in waits]:
            waits[op] = max(earlier) + latency(op) * bool(op.results)
    return max(waits.values(), default=0)


def _may_regroup(x: Geometry, dim: int) -> bool:
    """Whether it only adds to one element along ``dim``, or the like, in an order that is free."""
    stores = [y for y in x.statement.accesses if y.is_write]
    if len(stores) != 1 or x.uses(stores[0], dim):
        return False
    op = stores[0].op.operands[0].owner
    if not isinstance(op, Operation) or op.name.removeprefix("arith.") not in IDENTITIES:
        return False
    return op.name not in ("arith.addf", "arith.mulf") or allows(op, "reassoc")
