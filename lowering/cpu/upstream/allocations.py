"""Where a memref's memory comes from: the stack, the thread's scratch memory, or the heap."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from xdsl.dialects.builtin import MemRefType, i1
from xdsl.ir import Operation, SSAValue

from ....core.dtypes import BOOL, F64, I64, DType, bytes_of, storage_type
from ....core.index import Index, ceildiv, estimate, minimum
from ....core.limits import MAX_ELEMENTS
from ....dialects import simd
from ....dialects.simd.ops import MAX_ALLOCA_BYTES
from ....errors import UnsupportedError
from ....passes.affine.composition import dimension_key, stated_extent
from ....passes.affine.expressions import Affine, apply_map, constant_of
from ....passes.affine.loops import ALLOCATIONS, LOOPS, VIEWS, ancestors, root_of, shape_of
from ..loops.memory import CACHE_LINE, memref_type
from .emitter import Emitter, MemRef, Rule, Size, dtype_of
from .memrefs import differ, row_major

_MAX_SCRATCH_BYTES = 16 << 20
"""Of one allocation, if each symbolic dimension is some thousands. Every thread has so much."""
_USERS = (
    *("affine.load", "affine.store", "affine.vector_load", "affine.vector_store"),
    *("func.call", "plan.inline"),
)


def _outlives_its_block(memref: SSAValue, op: Operation) -> bool:
    assert op.parent is not None
    for user in (use.operation for use in memref.uses):
        if op.parent.find_ancestor_op_in_block(user) is None:
            return True
        if user.name in VIEWS:
            if _outlives_its_block(user.results[0], op):
                return True
        elif (
            any(isinstance(x, MemRefType) for x in user.result_types)
            or (user.dialect_name() not in ("memref", "vector") and user.name not in _USERS)
            or user.name.endswith(".return")
        ):
            return True
    return False


def _allocate(e: Emitter, op: Any) -> MemRef:
    """Memory that nothing can reach after its block is freed there, whatever the program says."""
    (result,), given = op.results, map(e.size, op.operands)
    sizes = [next(given) if n < 0 else n for n in shape_of(result)]
    dtype, strides = dtype_of(result.type), row_major(e, sizes)
    stated = zip(result.type.get_strides() or (), strides, strict=False)
    if result.type.get_offset() or any(a is not None and differ(a, b) for a, b in stated):
        raise UnsupportedError(f"only row-major memory can be allocated, got {result.type}")
    for x in sizes:
        e.fail_if(op, x < 0, "a size cannot be negative, got {}", x)
    is_local = not _outlives_its_block(result, op)
    fixed = _fixed_place(e, op, dtype) if is_local and e.depth == 0 else None
    memory = fixed or _on_heap(e, op, sizes, dtype, is_local=is_local)
    return MemRef(e.builder.wrap(memory, I64), dtype, 0, sizes, strides)


def _fixed_place(e: Emitter, op: Operation, dtype: DType) -> SSAValue | None:
    """So that a loop does not allocate, if the size has a bound."""
    (result,), shared = op.results, e.shared
    extents = [_most(stated_extent(result, axis)) for axis in range(len(shape_of(result)))]
    if None in extents:
        return None
    size = bytes_of([x for x in extents if x is not None], storage_type(dtype))
    if isinstance(size, int) and size <= MAX_ALLOCA_BYTES:
        e.builder.insert(new := simd.AllocaOp.of([], memref_type(dtype), bytes=max(size, 0)))
        return new.result
    is_repeated = any(x.name in (*LOOPS, "scf.while") for x in ancestors(op))
    if shared.makes_calls or not is_repeated or estimate(size, 4096) > _MAX_SCRATCH_BYTES:
        return None
    e.builder.insert(
        new := simd.ScratchOp.of([e.indices.value(shared.scratch_top).ssa], memref_type(dtype))
    )
    e.leaving.append(partial(setattr, shared, "scratch_top", shared.scratch_top))
    shared.scratch_top += ceildiv(size, CACHE_LINE) * CACHE_LINE
    shared.need_scratch(shared.scratch_top)
    return new.result


def _most(x: Affine | None) -> Index | None:
    """A bound from above, in the kernel's symbolic dimensions."""
    if x is None or x.constant < 0:
        return None
    total: Index = x.constant
    for atom, factor in x.terms.items():
        if factor < 0 or not isinstance(atom, SSAValue) or (most := _most_of(atom)) is None:
            return None
        total += most * factor
    return total


def _most_of(value: SSAValue) -> Index | None:
    op: Any = value.owner
    name = getattr(op, "name", "")
    if name == "memref.dim" and (axis := constant_of(op.operands[1])) is not None:
        key: Any = dimension_key(value)
        return _most(stated_extent(op.operands[0], axis)) if isinstance(key, tuple | None) else key
    if name in ("affine.min", "affine.max", "affine.apply"):
        parts = list(map(_most, apply_map(op.map.data, op.operands)))
    elif name in ("arith.minsi", "arith.maxsi", "arith.addi"):
        parts = [_most(Affine.of(x)) for x in op.operands]
    else:
        return None
    known = [x for x in parts if x is not None]
    if "min" in name:
        numbers = [x for x in known if isinstance(x, int)]
        return reduce(minimum, numbers or known) if known else None
    return sum(known) if len(known) == len(parts) else None


def _on_heap(
    e: Emitter, op: Operation, sizes: Sequence[Size], dtype: DType, *, is_local: bool
) -> SSAValue:
    elements = math.prod(e.value(x).convert("sitofp", F64) for x in (1, *sizes))
    e.fail_if(op, elements > MAX_ELEMENTS, f"it may have up to {MAX_ELEMENTS:,} elements")
    size = reduce(e.multiply, sizes, storage_type(dtype).itemsize)
    e.builder.insert(new := simd.AllocOp.of([e.value(size).ssa], memref_type(dtype), i1))
    e.fail_if(op, ~e.builder.wrap(new.succeeded, BOOL), "out of memory for {} bytes", size)
    if is_local:
        e.leaving.append(lambda: e.builder.insert(simd.FreeOp.of([new.memory])))
    return new.memory


def _deallocate(e: Emitter, op: Operation) -> None:
    source = (root := root_of(op.operands[0])).owner
    is_own = isinstance(source, Operation) and source.name in ALLOCATIONS
    if not (isinstance(source, Operation) and is_own) or _outlives_its_block(root, source):
        e.builder.insert(simd.FreeOp.of([e.memref(op.operands[0]).memory.ssa]))


RULES: dict[str, Rule] = {**dict.fromkeys(ALLOCATIONS, _allocate), "memref.dealloc": _deallocate}
