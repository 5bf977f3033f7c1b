"""The meaning of ``memref``, ``tensor`` and ``bufferization``. A memref's views share memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, UnitAttr
from xdsl.ir import Operation

from ....core.dtypes import DType, bytes_of
from ....core.index import as_atom
from ....core.shapes import concrete
from ....errors import InputError
from ....runtime.system.memory import require_memory
from ...common.syntax import IndicesAttr, find_symbol
from ...common.types import shape_of
from ..core import Interpreter, Rule, unwritten
from .values import (
    constant_array,
    element_dtype,
    filled,
    integers,
    require_indices,
    require_same_shapes,
    result_shape,
    static_shape,
)

Array = np.ndarray


def as_allocation(array: Array) -> Array:
    """The same memory if it is contiguous, but with offsets that count from its first element."""
    array = np.asarray(array, order="C")
    memory = np.frombuffer(array.reshape(-1).view(np.uint8).data, np.uint8)
    return memory.view(array.dtype).reshape(array.shape)


def _allocation(memref: Array) -> Array:
    """All of the memory that it is a view of."""
    while isinstance(memref.base, np.ndarray):
        memref = memref.base
    return memref.reshape(-1).view(np.uint8)


def _result(op: Operation, sizes: Sequence[Any]) -> tuple[tuple[int, ...], DType]:
    shape, dtype = result_shape(op, sizes), element_dtype(op.result_types[0])
    require_memory(bytes_of(shape, dtype))
    return shape, dtype


def _global(run: Interpreter, op: Any) -> Array:
    declared: Any = find_symbol(op, op.properties["name"])
    if declared not in run.kept:
        first = declared.properties.get("initial_value")
        run.kept[declared] = memory = unwritten(*_result(op, ()))
        if first is not None and not isinstance(first, UnitAttr):
            memory[...] = constant_array(first)
        memory.flags.writeable = "constant" not in declared.properties
    return run.kept[declared]


def _copy(run: Interpreter, op: Operation, source: Array, target: Array) -> list[Array]:
    require_same_shapes(source.shape, target.shape)
    target[...] = source
    return []


def _cast(run: Interpreter, op: Operation, x: Array) -> Array:
    (result,), symbols = op.results, run.symbols
    if not hasattr(result.type, "get_shape"):
        return x
    wanted = static_shape(result)
    if isinstance(getattr(result.type, "encoding", None), IndicesAttr) and len(wanted) == x.ndim:
        assert isinstance(symbols, dict)
        for extent, size in zip(shape_of(result), x.shape, strict=True):
            if (atom := as_atom(extent)) and atom.is_name:
                symbols.setdefault(atom.text, size)
        wanted = concrete(shape_of(result), symbols)
    pairs = zip(wanted, x.shape, strict=False)
    if len(wanted) != x.ndim or any(n not in (DYNAMIC_INDEX, size) for n, size in pairs):
        raise InputError(f"shape {list(x.shape)} does not fit {result.type}")
    return x


def _place(op: Operation, dynamic: Sequence[Any]) -> list[list[int]]:
    rest = map(int, dynamic)
    return [filled(op, f"static_{x}", rest) for x in ("offsets", "sizes", "strides")]


def _window(op: Operation, x: Array, dynamic: Sequence[Any]) -> Array:
    offsets, sizes, strides = _place(op, dynamic)
    if min(sizes, default=0) < 0:
        raise InputError(f"a size must not be negative, got {sizes}")
    for offset, size, stride, extent in zip(offsets, sizes, strides, x.shape, strict=True):
        if size:
            require_indices([offset, offset + (size - 1) * stride], [extent] * 2)
    corner = x[(*(slice(offset, None) for offset in offsets), ...)]
    if all(stride > 0 for stride in strides):
        return corner[(*(slice(0, n * s, s) for n, s in zip(sizes, strides, strict=True)), ...)]
    steps = [stride * step for stride, step in zip(strides, x.strides, strict=True)]
    return np.lib.stride_tricks.as_strided(corner, sizes, steps)


def _without_unit_axes(op: Operation, window: Array, kept: Sequence[int]) -> Array:
    """``kept`` is the static shape that remains."""
    wanted, dropped = list(kept), []
    for axis, size in enumerate(integers(op.properties["static_sizes"])):
        if size == 1 and wanted[:1] != [1]:
            dropped.append(axis)
        else:
            del wanted[:1]
    return window.squeeze(tuple(dropped))


def _subview(run: Interpreter, op: Operation, x: Array, *dynamic: Array) -> Array:
    return _without_unit_axes(op, _window(op, x, dynamic), static_shape(op.results[0]))


def write_slice(op: Operation, source: Array, target: Array, *dynamic: Any) -> Array:
    window = _without_unit_axes(op, _window(op, target, dynamic), static_shape(op.operands[0]))
    require_same_shapes(source.shape, window.shape)
    window[...] = source
    return target


def _strided(memory: Array, dtype: DType, start: int, shape: Sequence[int], steps: Any) -> Array:
    """``start`` and ``steps`` are in bytes."""
    if min(shape, default=0) < 0:
        raise InputError(f"a size must not be negative, got {list(shape)}")
    try:
        return np.ndarray(tuple(shape), dtype, memory, start if all(shape) else 0, steps)
    except (TypeError, ValueError):
        raise InputError(
            f"a view of shape {list(shape)} at byte {start} does not fit in {memory.size} bytes"
        ) from None


def _reinterpret(run: Interpreter, op: Operation, x: Array, *dynamic: Array) -> Array:
    (offset,), sizes, strides = _place(op, dynamic)
    steps = [stride * x.itemsize for stride in strides]
    return _strided(_allocation(x), x.dtype, offset * x.itemsize, sizes, steps)


def _view(run: Interpreter, op: Operation, x: Array, shift: Array, *sizes: Array) -> Array:
    return _strided(x, element_dtype(op.result_types[0]), int(shift), result_shape(op, sizes), None)


def _metadata(run: Interpreter, op: Operation, x: Array) -> list[Array]:
    memory = _allocation(x)
    base = memory[: x.itemsize].view(x.dtype).reshape(()) if memory.size else np.empty((), x.dtype)
    offset, *strides = (n // x.itemsize for n in (x.ctypes.data - memory.ctypes.data, *x.strides))
    return [base, *map(np.array, (offset, *x.shape, *strides))]


def _reshaped(op: Operation, x: Array, shape: Sequence[int]) -> Array:
    if math.prod(shape) != x.size or min(shape, default=0) < 0:
        raise InputError(f"cannot reshape {list(x.shape)} to {list(shape)}")
    result = x.reshape(shape)
    if op.dialect_name() == "memref" and x.size and not np.may_share_memory(x, result):
        raise InputError(f"the axes of {list(x.shape)} that become one must be contiguous")
    return result


def _collapse(run: Interpreter, op: Any, x: Array) -> Array:
    groups = map(integers, op.properties["reassociation"].data)
    return _reshaped(op, x, [math.prod(x.shape[axis] for axis in group) for group in groups])


def _expand(run: Interpreter, op: Operation, x: Array, *sizes: Array) -> Array:
    return _reshaped(op, x, filled(op, "static_output_shape", map(int, sizes)))


def _reshape(run: Interpreter, op: Operation, x: Array, shape: Array) -> Array:
    return _cast(run, op, _reshaped(op, x, shape.tolist()))


def _transpose(run: Interpreter, op: Any, x: Array) -> Array:
    return x.transpose([axis.position for axis in op.properties["permutation"].data.results])


def _insert(run: Interpreter, op: Operation, value: Array, x: Array, *indices: Array) -> Array:
    require_indices(indices, x.shape)
    result = x.copy()
    result[indices] = value
    return result


def _concatenate(run: Interpreter, op: Any, *parts: Array) -> Array:
    axis = op.properties["dim"].value.data
    if len({x.shape[:axis] + x.shape[axis + 1 :] for x in parts}) > 1:
        shapes = " and ".join(str(list(x.shape)) for x in parts)
        raise InputError(f"the shapes may differ only on axis {axis}, got {shapes}")
    return _cast(run, op, np.concatenate(parts, axis))


def _empty(run: Interpreter, op: Operation, *operands: Array) -> Array:
    if copied := [x for x in operands if x.ndim]:
        return copied[0]
    return np.zeros(*_result(op, operands))


def _materialize(run: Interpreter, op: Operation, source: Array, target: Array) -> Any:
    require_same_shapes(source.shape, target.shape)
    return source if op.results else _copy(run, op, source, target)


def _allocate(run: Interpreter, op: Operation, *sizes: Array) -> Array:
    return unwritten(*_result(op, sizes))


def _duplicate(run: Interpreter, op: Operation, x: Array) -> Array:
    return np.array(x, order="C")


def from_elements(run: Interpreter, op: Operation, *elements: Array) -> Array:
    return np.array(elements, element_dtype(op.result_types[0])).reshape(result_shape(op))


_BOTH: dict[str, Rule] = {
    "cast": _cast,
    "collapse_shape": _collapse,
    "expand_shape": _expand,
    "reshape": _reshape,
    "rank": lambda run, op, x: np.array(x.ndim),
}

RULES: dict[str, Rule] = {
    **{f"{dialect}.{x}": rule for dialect in ("memref", "tensor") for x, rule in _BOTH.items()},
    "memref.alloc": _allocate,
    "memref.alloca": _allocate,
    "memref.dealloc": lambda run, op, x: [],
    "memref.assume_alignment": lambda run, op, x: [x] * len(op.results),
    "memref.memory_space_cast": _cast,
    "memref.get_global": _global,
    "memref.copy": _copy,
    "memref.subview": _subview,
    "memref.reinterpret_cast": _reinterpret,
    "memref.view": _view,
    "memref.transpose": _transpose,
    "memref.extract_strided_metadata": _metadata,
    "tensor.empty": _empty,
    "tensor.splat": lambda run, op, x, *sizes: np.broadcast_to(x, _result(op, sizes)[0]),
    "tensor.from_elements": from_elements,
    "tensor.insert": _insert,
    "tensor.extract_slice": _subview,
    "tensor.insert_slice": lambda run, op, x, into, *rest: write_slice(op, x, into.copy(), *rest),
    "tensor.concat": _concatenate,
    "bufferization.alloc_tensor": _empty,
    "bufferization.dealloc_tensor": lambda run, op, x: [],
    "bufferization.clone": _duplicate,
    "bufferization.to_tensor": _duplicate,
    "bufferization.to_buffer": _duplicate,
    "bufferization.materialize_in_destination": _materialize,
}
