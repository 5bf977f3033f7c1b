"""Allocations, views, copies, loads and stores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from ....core.dtypes import I64
from ....core.index import Index, maximum, minimum, product
from ....core.shapes import unflatten
from ....dialects import upstream
from ....dialects.common.types import element_dtype
from ....dialects.simt.ops import PRIVATE, SHARED
from ....errors import UnsupportedError
from ....passes.affine.composition import kept_axes, layout_of
from ....passes.affine.loops import (
    ALLOCATIONS,
    LOADS,
    STORES,
    memref_of,
    root_of,
    shape_of,
    subscripts_of,
)
from ....passes.affine.reductions import atomic_kind
from ...upstream.operations import groups_of
from . import scalars
from .emitter import Emitter, Item, MemRef, Rule, row_major
from .temporaries import most_elements


def _sizes(e: Emitter, op: Operation, dynamic: Sequence[SSAValue]) -> list[Index]:
    given = iter(dynamic)
    return [e.size(op, next(given)) if n < 0 else n for n in shape_of(op.results[0])]


def _allocate(e: Emitter, op: Operation) -> MemRef:
    """A block's are in shared memory. ``gpu-split-loops`` has left a thread only small ones."""
    sizes, most = _sizes(e, op, op.operands), most_elements(e.structure.sizes, op)
    if not e.is_team and not isinstance(most, int):
        raise UnsupportedError("its size is not fixed: run gpu-split-loops first")
    e.require(op, [most - product(sizes)], "it may have up to {} elements", most)
    dtype, space = element_dtype(op.results[0].type), SHARED if e.is_team else PRIVATE
    return MemRef.row_major(e.b.allocate("tile", dtype, most or 1, space), sizes)


def _view(e: Emitter, op: Operation) -> MemRef:
    source, sizes = e.memref(op.operands[0]), _sizes(e, op, op.operands[2:])
    dtype = element_dtype(op.results[0].type)
    start, size = source.offset + e.size(op, op.operands[1]), dtype.itemsize
    end, limit = start + product(sizes) * size, source.offset + source.sizes[0]
    e.require(op, [limit - end], "it ends at byte {} of {}", end, limit)
    e.require(op, [-(start % size)], "byte {} is no multiple of {}", start, size)
    return MemRef.row_major(source.array.pointer(dtype), sizes, start // size)


def _dimension(e: Emitter, op: Operation) -> SSAValue:
    b, sizes = e.b, e.memref(op.operands[0]).sizes
    axis = e.subscript(op, op.operands[1], len(sizes))
    if isinstance(axis, int):
        return b.index(sizes[axis] if axis in range(len(sizes)) else 0, I64)
    result = b.index(0, I64)
    for number, size in enumerate(sizes):
        result = b.apply("select", b.holds([axis - number]), b.index(size, I64), result)
    return result


def _layout(e: Emitter, op: Operation) -> tuple[list[Index], list[Index], list[Index]]:
    offsets, sizes, strides = layout_of(op)
    return [*map(e.signed, offsets)], [*map(partial(e.size, op), sizes)], [*map(e.signed, strides)]


def _subview(e: Emitter, op: Operation) -> MemRef:
    source, (offsets, sizes, steps) = e.memref(op.operands[0]), _layout(e, op)
    for first, size, step, extent in zip(offsets, sizes, steps, source.sizes, strict=True):
        if (first, size, step) != (0, extent, 1):
            with e.b.when(size - 1):
                for end in (first, first + (size - 1) * step):
                    e.require_inside(op, end, extent)
    kept = kept_axes(op)
    strides = [steps[axis] * source.strides[axis] for axis in kept]
    return MemRef(source.array, source.at(offsets), [sizes[axis] for axis in kept], strides)


def _cast(e: Emitter, op: Operation) -> MemRef:
    source, type = e.memref(op.operands[0]), op.results[0].type
    assert isinstance(type, MemRefType)
    sizes, strides = list(source.sizes), list(source.strides)
    for axis, size in enumerate(type.get_shape()):
        if size >= 0:
            e.require_equal(op, sizes[axis], size, "an axis of {} is not one of {}")
            sizes[axis] = size
    for axis, stride in enumerate(type.get_strides() or ()):
        if stride is not None and sizes[axis] != 1:
            e.require_equal(op, strides[axis], stride, "a stride of {} is not {}")
            strides[axis] = stride
    return replace(source, sizes=sizes, strides=strides)


def _collapse(e: Emitter, op: Operation) -> MemRef:
    source, sizes, strides = e.memref(op.operands[0]), list[Index](), list[Index]()
    for group in groups_of(op):
        size, stride = 1, source.strides[group[-1]]
        for axis in reversed(group):
            extent, own = source.sizes[axis], source.strides[axis]
            if extent != 1 and (gap := own - size * stride) != 0:
                with e.b.when(extent - 2, size - 2):
                    e.require(op, [gap, -gap], "its axes are not contiguous")
                stride = own + (stride - own) * minimum(maximum(size - 1, 0), 1)
            size *= extent
        sizes.append(size)
        strides.append(stride)
    return replace(source, sizes=sizes, strides=strides)


def _expand(e: Emitter, op: Any) -> MemRef:
    source = e.memref(op.operands[0])
    sizes = [e.size(op, x) for x in upstream.mixed(op.static_output_shape, op.operands[1:])]
    strides = list(row_major(sizes))
    for group, size, stride in zip(groups_of(op), source.sizes, source.strides, strict=True):
        parts = [sizes[axis] for axis in group]
        e.require_equal(op, product(parts), size, "{} elements cannot fill an axis of {}")
        strides[group[0] : group[-1] + 1] = (x * stride for x in row_major(parts))
    return replace(source, sizes=sizes, strides=strides)


def _reinterpret(e: Emitter, op: Operation) -> MemRef:
    root = root_of(op.operands[0])
    whole, ((offset,), sizes, strides) = e.memref(root), _layout(e, op)
    start = whole.offset if getattr(root.owner, "name", "") == "memref.view" else 0
    result = MemRef(whole.array, start + offset, sizes, strides)

    def reach(extreme: Any, x: MemRef) -> Index:
        spans = ((n - 1) * stride for n, stride in zip(x.sizes, x.strides, strict=True))
        return x.offset - start + sum(extreme(span, 0) for span in spans)

    limit = (reach(maximum, whole) + 1) * minimum(product(whole.sizes), 1)
    with e.b.when(*(size - 1 for size in sizes)):
        for extreme in (minimum, maximum):
            e.require_inside(op, reach(extreme, result), limit)
    return result


def _transpose(e: Emitter, op: Any) -> MemRef:
    source, order = e.memref(op.operands[0]), op.properties["permutation"].data.apply_permutation
    return replace(source, sizes=order(source.sizes), strides=order(source.strides))


def _metadata(e: Emitter, op: Operation) -> list[Item]:
    x = e.memref(op.operands[0])
    numbers = (e.b.index(n, I64) for n in (x.offset, *x.sizes, *x.strides))
    return [MemRef(x.array, 0, (), ()), *numbers]


def _copy(e: Emitter, op: Operation) -> None:
    source, target = map(e.memref, op.operands)
    for a, b in zip(source.sizes, target.sizes, strict=True):
        e.require_equal(op, a, b, "an axis of {} cannot be copied to one of {}")
    first = e.block.number * e.thread.peers + e.thread.number
    size, workers = product(source.sizes), e.block.peers * e.thread.peers
    with e.writing(), e.b.strided("element", first, size, workers) as element:
        at = unflatten(element, source.sizes) if size != 0 else [0] * len(source.sizes)
        target.array[target.at(at)] = source.array[source.at(at)]


def _place(e: Emitter, op: Operation) -> tuple[MemRef, Index]:
    memref = e.memref(memref_of(op))
    pairs = zip(subscripts_of(op), memref.sizes, strict=True)
    return memref, memref.at([e.subscript(op, x, extent) for x, extent in pairs])


def _load(e: Emitter, op: Operation) -> SSAValue:
    memref, offset = _place(e, op)
    return memref.array[offset]


def _store(e: Emitter, op: Operation) -> None:
    memref, offset = _place(e, op)
    with e.writing(), e.once():
        memref.array[offset] = e[op.operands[0]]


def _atomic(e: Emitter, op: Any) -> SSAValue:
    """No loop that holds one is shared by the grid."""
    (memref, offset), kind, x = _place(e, op), atomic_kind(op.kind), e[op.operands[0]]
    old = memref.array[offset]
    with e.writing(), e.once():
        memref.array[offset] = x if kind == "assign" else scalars.apply(e, kind, old, x)
    return old


RULES: dict[str, Rule] = {
    **dict.fromkeys(ALLOCATIONS, _allocate),
    **dict.fromkeys(LOADS, _load),
    **dict.fromkeys(STORES, _store),
    **dict.fromkeys(("memref.dealloc", "memref.prefetch", "affine.prefetch"), lambda e, op: None),
    "memref.atomic_rmw": _atomic,
    "memref.dim": _dimension,
    "memref.rank": lambda e, op: e.b.index(len(e.memref(op.operands[0]).sizes), I64),
    "memref.view": _view,
    "memref.subview": _subview,
    "memref.cast": _cast,
    "memref.collapse_shape": _collapse,
    "memref.expand_shape": _expand,
    "memref.reinterpret_cast": _reinterpret,
    "memref.transpose": _transpose,
    "memref.extract_strided_metadata": _metadata,
    "memref.assume_alignment": lambda e, op: [e.memref(op.operands[0])] * len(op.results),
    "memref.copy": _copy,
}
