"""Finds the values for which a rule's left side is exactly what a graph computes.

What a side builds depends on its operands' types. So its trace on any types only proposes operands,
and its trace on the types of those decides.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from math import prod

from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from ...core.dtypes import is_float
from ...dialects import nn
from ...dialects.common.types import dtype_of, shape_of
from ...dialects.interpreter import constant_value

ADAPTERS = (nn.ReshapeOp, nn.BroadcastOp, nn.CastOp)
"""What the builder adds or leaves out, to suit the operands."""

_COMMUTATIVE = {f"nn.{x}" for x in ("add", "mul", "max", "min", "and", "or", "xor", "eq", "ne")}

Binding = Mapping[int, SSAValue]


def through_adapters(value: SSAValue) -> list[SSAValue]:
    """The value, and then what it adapts."""
    values = [value]
    while isinstance(op := values[-1].owner, ADAPTERS):
        values.append(op.operands[0])
    return values


def proposals(traced: SSAValue, value: SSAValue, bound: Binding) -> Iterator[Binding]:
    """The outermost first, so that a rule sees a broadcast only where it must or asks to."""
    wanted, chain = through_adapters(traced)[-1], through_adapters(value)
    if isinstance(wanted, BlockArgument):
        if wanted.index not in bound:
            yield from ({**bound, wanted.index: x} for x in chain)
        elif through_adapters(bound[wanted.index])[-1] is chain[-1]:
            yield bound
    elif isinstance(wanted, OpResult) and not wanted.op.operands:
        yield bound
    elif isinstance(wanted, OpResult) and isinstance(op := chain[-1].owner, type(wanted.op)):
        for operands in _orders(op) if len(op.operands) == len(wanted.op.operands) else ():
            yield from _all_proposals(wanted.op.operands, operands, bound)


def _all_proposals(
    traced: Sequence[SSAValue], values: Sequence[SSAValue], bound: Binding
) -> Iterator[Binding]:
    if not traced:
        yield bound
        return
    for more in proposals(traced[0], values[0], bound):
        yield from _all_proposals(traced[1:], values[1:], more)


def _orders(op: Operation) -> list[Sequence[SSAValue]]:
    operands = tuple(op.operands)
    return [operands, operands[::-1]] if op.name in _COMMUTATIVE else [operands]


def has_usual_meaning(block: Block) -> bool:
    """Not if ``@`` meets a vector, ``.T`` a batch or ``/`` integers, where identities fail."""
    return not any(map(_is_unusual, block.ops))


def _is_unusual(op: Operation) -> bool:
    if isinstance(op, nn.MatmulOp):
        sources = (through_adapters(x)[-1] for x in op.operands)
        return any(isinstance(x, BlockArgument) and len(shape_of(x)) < 2 for x in sources)
    if isinstance(op, nn.TransposeOp):
        return len(perm := list(op.perm.ints)) > 2 and perm == sorted(perm, reverse=True)
    return op.name == "nn.div" and not is_float(dtype_of(op.results[0]))


def computes(traced: SSAValue, value: SSAValue, operands: Sequence[SSAValue]) -> bool:
    """Whether ``value`` is ``traced``, with ``operands`` for the arguments of its block."""

    @cache
    def same(a: SSAValue, b: SSAValue) -> bool:
        if isinstance(a, BlockArgument):
            return operands[a.index] is b
        if a.type != b.type or not isinstance(a, OpResult) or not isinstance(b, OpResult):
            return False
        if (data := _literal(a)) is not None:
            return data == _literal(b)
        return _are_alike(a, b) and any(
            all(map(same, a.op.operands, order)) for order in _orders(b.op)
        )

    return same(traced, value)


def _are_alike(a: OpResult, b: OpResult) -> bool:
    one, other = ((x.op.name, x.index, x.op.properties, len(x.op.operands)) for x in (a, b))
    regions = zip(a.op.regions, b.op.regions, strict=False)
    return one == other and all(x.is_structurally_equivalent(y) for x, y in regions)


def _literal(value: SSAValue) -> bytes | None:
    """The bytes of a constant, however it is broadcast. Those of one element, if it has one."""
    chain = through_adapters(value)
    if not isinstance(op := chain[-1].owner, nn.ConstantOp):
        return None
    if prod(op.value.data.shape) == 1 and not any(isinstance(x.owner, nn.CastOp) for x in chain):
        return op.value.data.read().tobytes()
    return None if (data := constant_value(value)) is None else data.tobytes()
