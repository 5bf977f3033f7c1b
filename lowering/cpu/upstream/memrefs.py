"""Views and copies of memrefs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation

from ....core.dtypes import storage_type
from ....dialects import upstream
from ....dialects.simd.builder import Value
from ....errors import UnsupportedError
from ....passes.affine.composition import kept_axes, layout_of
from ....passes.affine.loops import root_of
from . import accesses
from .emitter import Emitter, Item, MemRef, Rule, Size


def row_major(e: Emitter, sizes: Sequence[Size]) -> list[Size]:
    return [reduce(e.multiply, sizes[axis + 1 :], 1) for axis in range(len(sizes))]


def differ(a: Size, b: Size) -> Value | bool:
    if isinstance(a, int):
        return a != b if isinstance(b, int) else b.differs(a)
    return a.differs(b)


def _dimension(e: Emitter, op: Operation) -> Value:
    sizes, axis = e.memref(op.operands[0]).sizes, e.size(op.operands[1])
    accesses.check_index(e, op, axis, len(sizes))
    result = e.value(0)
    for number, size in enumerate(sizes):
        if not isinstance(axis, int):
            result = axis.equals(number).select(e.value(size), result)
        elif axis == number:
            result = e.value(size)
    return result


def _layout(e: Emitter, op: Any) -> list[list[Size]]:
    """Its offsets, sizes and strides."""
    return [list(map(e.size, part)) for part in layout_of(op)]


def _subview(e: Emitter, op: Any) -> MemRef:
    source, (offsets, sizes, steps) = e.memref(op.operands[0]), _layout(e, op)
    for first, size, step, extent in zip(offsets, sizes, steps, source.sizes, strict=True):
        e.fail_if(op, size < 0, "a size cannot be negative, got {}", size)
        last = e.add(first, e.multiply(e.add(size, -1), step))

        def check(ends: Sequence[Size] = (first, last), extent: Size = extent) -> None:
            for end in ends:
                accesses.check_index(e, op, end, extent)

        if not isinstance(size, int):
            e.when(size > 0, check)
        elif size:
            check()
    offset = e.total([source.offset, *map(e.multiply, offsets, source.strides)])
    strides = list(map(e.multiply, steps, source.strides))
    kept = kept_axes(op)
    assert not isinstance(offset, accesses.Ramp)
    return replace(
        source, offset=offset, sizes=[sizes[n] for n in kept], strides=[strides[n] for n in kept]
    )


def _as_stated(e: Emitter, op: Operation, memref: MemRef, type: Attribute) -> MemRef:
    if not isinstance(type, MemRefType):
        raise UnsupportedError("a memref must have a rank")
    sizes, strides = list(memref.sizes), list(memref.strides)
    for axis, size in enumerate(type.get_shape()):
        if size >= 0:
            e.fail_if(
                op, differ(size, sizes[axis]), "an axis of {} is not one of {}", sizes[axis], size
            )
            sizes[axis] = size
    for axis, stride in enumerate(type.get_strides() or ()):
        if stride is not None and sizes[axis] != 1:
            e.fail_if(
                op,
                differ(stride, strides[axis]),
                "a stride of {} is not {}",
                strides[axis],
                stride,
            )
            strides[axis] = stride
    return replace(memref, sizes=sizes, strides=strides)


def _groups(op: Any) -> list[list[int]]:
    return [[axis.value.data for axis in group] for group in op.reassociation]


def _collapse(e: Emitter, op: Operation) -> MemRef:
    source, sizes, strides = e.memref(op.operands[0]), list[Size](), list[Size]()
    for group in _groups(op):
        size, stride = 1, source.strides[group[-1]]
        for axis in reversed(group):
            extent, own = source.sizes[axis], source.strides[axis]
            if size == 1:
                stride = own
            elif extent != 1 and (gap := differ(own, e.multiply(size, stride))) is not False:
                is_used = (e.value(extent) > 1) & (e.value(size) > 1)
                e.fail_if(
                    op, is_used if gap is True else is_used & gap, "its axes are not contiguous"
                )
                stride = (e.value(size) > 1).select(e.value(stride), e.value(own))
            size = e.multiply(size, extent)
        sizes.append(size)
        strides.append(stride)
    return replace(source, sizes=sizes, strides=strides)


def _expand(e: Emitter, op: Any) -> MemRef:
    source = e.memref(op.operands[0])
    sizes = list(map(e.size, upstream.mixed(op.static_output_shape, op.operands[1:])))
    strides = row_major(e, sizes)
    for group, size, stride in zip(_groups(op), source.sizes, source.strides, strict=True):
        parts = [sizes[axis] for axis in group]
        total = reduce(e.multiply, parts)
        for x in parts:
            e.fail_if(op, x < 0, "a size cannot be negative, got {}", x)
        e.fail_if(op, differ(total, size), "{} elements cannot fill an axis of {}", total, size)
        strides[group[0] : group[-1] + 1] = (e.multiply(x, stride) for x in row_major(e, parts))
    return replace(source, sizes=sizes, strides=strides)


def _reinterpret(e: Emitter, op: Operation) -> MemRef:
    root = root_of(op.operands[0])
    whole, ((offset,), sizes, strides) = e.memref(root), _layout(e, op)
    for x in sizes:
        e.fail_if(op, x < 0, "a size cannot be negative, got {}", x)

    def reach(kind: str, start: Size, sizes: Sequence[Size], strides: Sequence[Size]) -> Any:
        spans = (e.multiply(e.add(n, -1), stride) for n, stride in zip(sizes, strides, strict=True))
        return e.total([start, *(e.extreme(kind, [x, 0]) for x in spans)])

    def check() -> None:
        end = e.add(reach("max", whole.offset, whole.sizes, whole.strides), 1)
        is_empty = e.value(reduce(e.multiply, whole.sizes, 1)).equals(0)
        for kind in ("min", "max"):
            limit = is_empty.select(e.value(0), end)
            accesses.check_index(e, op, reach(kind, offset, sizes, strides), limit)

    e.when(e.value(reduce(e.multiply, sizes, 1)) > 0, check)
    return replace(whole, offset=offset, sizes=sizes, strides=strides)


def _metadata(e: Emitter, op: Operation) -> list[Item]:
    memref = e.memref(op.operands[0])
    base = replace(memref, offset=0, sizes=(), strides=())
    return [base, *map(e.value, (memref.offset, *memref.sizes, *memref.strides))]


def _transpose(e: Emitter, op: Any) -> MemRef:
    source, order = e.memref(op.operands[0]), op.properties["permutation"].data.apply_permutation
    return replace(source, sizes=order(source.sizes), strides=order(source.strides))


def _copy(e: Emitter, op: Operation) -> None:
    source, target = map(e.memref, op.operands)
    for a, b in zip(source.sizes, target.sizes, strict=True):
        e.fail_if(op, differ(a, b), "an axis of {} cannot be copied to one of {}", a, b)
    lanes = e.shared.target.vector_bytes // storage_type(source.dtype).itemsize
    source, target = (replace(x, dtype=storage_type(x.dtype)) for x in (source, target))

    def copy(axis: int, places: Sequence[Any]) -> None:
        def further(by: Any) -> None:
            steps = (e.multiply(by, x.strides[axis]) for x in (source, target))
            copy(axis + 1, list(map(e.add, places, steps)))

        if axis == len(source.sizes):
            accesses.store(e, accesses.load(e, source, places[0]), target, places[1])
            return
        size, done = e.value(source.sizes[axis]), 0
        if source.strides[axis:] == target.strides[axis:] == [1]:
            e.builder.loop(
                size / lanes, lambda n, _: further(accesses.Ramp(n * lanes, 1, lanes)) or ()
            )
            done = size / lanes * lanes
        e.builder.loop(size - done, lambda n, _: further(n + done) or ())

    copy(0, [source.offset, target.offset])


RULES: dict[str, Rule] = {
    "memref.dim": _dimension,
    "memref.rank": lambda e, op: e.value(len(e.memref(op.operands[0]).sizes)),
    "memref.subview": _subview,
    "memref.cast": lambda e, op: _as_stated(e, op, e.memref(op.operands[0]), op.results[0].type),
    "memref.collapse_shape": _collapse,
    "memref.expand_shape": _expand,
    "memref.reinterpret_cast": _reinterpret,
    "memref.extract_strided_metadata": _metadata,
    "memref.transpose": _transpose,
    "memref.assume_alignment": lambda e, op: [e.memref(op.operands[0])] * len(op.results),
    "memref.copy": _copy,
}
