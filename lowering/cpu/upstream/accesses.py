"""Loads and stores, of one element or of one in each lane, and the checks of their bounds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from ....core.dtypes import U64, storage_type
from ....dialects import simd
from ....dialects.simd.builder import Value, value_type
from ....errors import UnsupportedError
from ....passes.affine.expressions import Affine
from ....passes.affine.loops import IN_BOUNDS, LOADS, STORES, memref_of, subscripts_of
from ....passes.affine.reductions import atomic_kind
from ..loops.functions import from_storage, to_storage
from . import scalars
from .emitter import Emitter, Integer, MemRef, Ramp, Rule, Size

OUT_OF_RANGE = "index {} is out of range for an axis of {}"


def check_index(e: Emitter, op: Operation, index: Integer, size: int | Value) -> None:
    if isinstance(index, int) and isinstance(size, int):
        e.fail_if(op, index not in range(size), OUT_OF_RANGE, index, size)
        return

    def check() -> None:
        e.fail_if(op, _is_outside(e, index, size), OUT_OF_RANGE, index, size)

    if isinstance(index, Ramp) and isinstance(index.step, int) and index.step == 1 and not e.mask:
        # One comparison of the first lane stands for all, unless some lane fails.
        room = e.extreme("max", [e.add(size, 1 - index.lanes), 0])
        is_near_end = _is_outside(e, index.base, room)
        e.builder.branch(is_near_end, lambda: check() or (), tuple, is_unlikely=True)
    else:
        check()


def _is_outside(e: Emitter, index: Integer, size: Size) -> Value:
    return e.value(index).view(U64) >= e.value(size).view(U64)


def _from_the_end(index: Affine) -> tuple[SSAValue, SSAValue] | None:
    """``x`` and ``n``, if it is ``x + n`` where that lies in ``range(n)``, and otherwise ``x``."""
    value = next(iter(index.terms), None)
    if not isinstance(value, SSAValue) or index != Affine.of(value):
        return None
    if not isinstance(choice := value.owner, arith.SelectOp):
        return None
    test, further, given = choice.cond.owner, choice.lhs.owner, choice.rhs
    if not (isinstance(test, arith.CmpiOp) and isinstance(further, arith.AddiOp)):
        return None
    is_unsigned_less = arith.CMPI_COMPARISON_OPERATIONS[test.predicate.value.data] == "ult"
    is_same = (test.lhs, test.rhs, further.lhs) == (further.result, further.rhs, given)
    return (given, test.rhs) if is_unsigned_less and is_same else None


def _checked(e: Emitter, op: Operation, x: Affine | Integer, size: Size) -> Affine | Integer:
    """An index that may count from the end seldom does, so its check is the only test for that."""
    index = e.integer(x) if isinstance(x, Affine) else x
    found = _from_the_end(x) if isinstance(x, Affine) and not e.lanes else None
    if not found or e[found[1]].ssa is not e.value(size).ssa:
        check_index(e, op, index, size)
        return x

    def counted_back() -> list[Value]:
        check_index(e, op, index, size)
        return [e.value(index)]

    given = e[found[0]]
    is_outside = _is_outside(e, given, size)
    return e.builder.branch(is_outside, counted_back, lambda: [given], is_unlikely=True)[0]


def offset_of(e: Emitter, op: Operation, memref: MemRef, at: Sequence[Affine | Integer]) -> Integer:
    """In the flat memory. It checks the indices first, unless ``op`` is known to be in bounds."""
    linear, others = Affine(), list[Integer]()
    for x, size, stride in zip(at, memref.sizes, memref.strides, strict=True):
        if IN_BOUNDS not in op.attributes:
            x = _checked(e, op, x, size)
        if not isinstance(x, Affine):
            others.append(e.multiply(x, stride))
        elif isinstance(stride, int):
            linear += x * stride
        else:
            others.append(e.multiply(e.integer(x), stride))
    # The constant is last, so that the neighbours in a stencil share the rest.
    return e.total([memref.offset, *others, e.integer(linear - linear.constant), linear.constant])


def _pattern(e: Emitter, offset: Integer) -> tuple[list[Value], int, bool]:
    """The offsets to access one by one, the lanes of each, and whether those run backwards."""
    if not isinstance(offset, Ramp):
        return [x := e.value(offset)], x.lanes, False
    base, step, lanes = offset.base, offset.step, offset.lanes
    if isinstance(step, int) and abs(step) == 1:
        return [e.value(e.add(base, min(step, 0) * (lanes - 1)))], lanes, step < 0
    if e.mask or lanes == 1:
        return [e.value(offset)], lanes, False
    # Gather and scatter instructions are slower than this.
    return [e.value(e.add(base, e.multiply(step, lane))) for lane in range(lanes)], 0, False


def _reversed(x: Value) -> Value:
    return x.shuffle(x, range(x.lanes)[::-1])


def load(e: Emitter, memref: MemRef, offset: Integer) -> Value:
    """A scalar if every lane reads the same element."""
    if isinstance(offset, Ramp) and isinstance(offset.step, int) and offset.step == 0:
        offset = offset.base
    (offsets, lanes, is_reversed), dtype = _pattern(e, offset), storage_type(memref.dtype)
    masks = [_reversed(e.mask) if is_reversed else e.mask] if e.mask and lanes else []
    parts = []
    for at in offsets:  # Not through the builder, which would reuse a load across a store.
        op = simd.LoadOp.of([x.ssa for x in (memref.memory, at, *masks)], value_type(dtype, lanes))
        e.builder.insert(op)
        parts.append(e.builder.wrap(op.result, dtype))
    x = scalars.vector_of(e, parts) if len(parts) > 1 else parts[0]
    return from_storage(_reversed(x) if is_reversed else x, memref.dtype)


def store(e: Emitter, x: Value, memref: MemRef, offset: Integer) -> None:
    if x.lanes and not isinstance(offset, Ramp):
        offset = e.value(offset).spread(x.lanes)
    offsets, lanes, is_reversed = _pattern(e, offset)
    operands = [to_storage(x, memref.dtype).spread(lanes), *([e.mask] if e.mask and lanes else [])]
    x, *masks = map(_reversed, operands) if is_reversed else operands
    for lane, at in enumerate(offsets):
        part = x.extract(lane) if x.lanes and not lanes else x
        e.builder.insert(simd.StoreOp.of([y.ssa for y in (part, memref.memory, at, *masks)]))


def _place(e: Emitter, op: Operation) -> tuple[MemRef, Integer]:
    memref = e.memref(memref_of(op))
    return memref, offset_of(e, op, memref, subscripts_of(op))


def _atomic(e: Emitter, op: Any) -> Value:
    """No loop that holds one runs on several threads."""
    if not e.may_fork and e.depth == 0:
        raise UnsupportedError("it cannot be in a loop that runs on several threads")
    (memref, offset), kind, x = _place(e, op), atomic_kind(op.kind), e[op.operands[0]]
    old = load(replace(e, mask=None), memref, offset)
    store(e, x if kind == "assign" else scalars.apply(kind, memref.dtype, old, x), memref, offset)
    return old


RULES: dict[str, Rule] = {
    **dict.fromkeys(LOADS, lambda e, op: load(e, *_place(e, op))),
    **dict.fromkeys(STORES, lambda e, op: store(e, e[op.operands[0]], *_place(e, op))),
    "memref.atomic_rmw": _atomic,
    "memref.prefetch": lambda e, op: None,
    "affine.prefetch": lambda e, op: None,
}
