"""The meaning of ``vector``, and of ``affine``'s accesses of vectors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr

from ....core.dtypes import BOOL, is_float
from ..core import Interpreter, Rule
from . import scalars
from .shaped import from_elements
from .values import element_dtype, filled, integers, require_indices, result_shape

Array = np.ndarray

_PUNCTUATION = {"no_punctuation": "", "newline": "\n", "comma": ", ", "open": "( ", "close": " )"}


def _lanes(starts: Sequence[Any], shape: Sequence[int], axes: Sequence[int | None]) -> list[Array]:
    """Each lane's subscripts, where ``axes`` has the memory's axis for each of the vector's."""
    indices = [np.full(shape, int(start)) for start in starts]
    for axis, steps in zip(axes, np.indices(shape), strict=True):
        if axis is not None:
            indices[axis] += steps
    return indices


def _last_axes(memory: Array, starts: Sequence[Any], shape: Sequence[int]) -> list[Array]:
    return _lanes(starts, shape, range(memory.ndim - len(shape), memory.ndim))


def _active(memory: Array, indices: Sequence[Array], mask: Array) -> tuple[Array, ...]:
    chosen = tuple(index[mask] for index in indices)
    for index, extent in zip(chosen, memory.shape, strict=True):
        outside = index[(index < 0) | (index >= extent)][:1]
        require_indices(outside.tolist(), [extent] * len(outside))
    return chosen


def _read(memory: Array, indices: Sequence[Array], mask: Array, others: Any) -> Array:
    result = np.full(mask.shape, others, memory.dtype)
    result[mask] = memory[_active(memory, indices, mask)]
    return result


def _write(memory: Array, indices: Sequence[Array], mask: Array, value: Array) -> list[Array]:
    if mask.any():
        memory[_active(memory, indices, mask)] = value[mask] if memory.ndim else value[mask][0]
    return []


def _starts(op: Any, operands: Sequence[Array]) -> Sequence[Any]:
    if op.dialect_name() != "affine":
        return operands
    function, values = op.properties["map"].data, [*map(int, operands)]
    return function.eval(values[: function.num_dims], values[function.num_dims :])


def _load(run: Interpreter, op: Operation, memory: Array, *starts: Array) -> Array:
    shape = result_shape(op)
    return _read(memory, _last_axes(memory, _starts(op, starts), shape), np.ones(shape, bool), 0)


def _store(run: Interpreter, op: Operation, x: Array, memory: Array, *starts: Array) -> list[Array]:
    indices = _last_axes(memory, _starts(op, starts), x.shape)
    return _write(memory, indices, np.ones(x.shape, bool), x)


def _masked(run: Interpreter, op: Operation, memory: Array, *operands: Array) -> Any:
    """Masked loads and stores, and those that gather, scatter, expand or compress."""
    starts, (*offsets, mask, x) = operands[: memory.ndim], operands[memory.ndim :]
    if offsets or op.name in ("vector.expandload", "vector.compressstore"):
        indices = _lanes(starts, mask.shape, [None] * mask.ndim)
        indices[-1] += offsets[0] if offsets else mask.cumsum().reshape(mask.shape) - 1
    else:
        indices = _last_axes(memory, starts, mask.shape)
    return (_read if op.results else _write)(memory, indices, mask, x)


def _transfer(
    op: Any, memory: Array, starts: Sequence[Array], shape: Sequence[int], masks: Sequence[Array]
) -> tuple[list[Array], Array]:
    """The lanes' subscripts, and which of them take part."""
    results = op.properties["permutation_map"].data.results
    axes = [x.position if isinstance(x, AffineDimExpr) else None for x in results]
    indices, active = _lanes(starts, shape, axes), np.ones(shape, bool)
    for axis, promised in zip(axes, integers(op.properties["in_bounds"]), strict=True):
        if axis is not None and not promised:
            active &= indices[axis] < memory.shape[axis]
    for mask in masks:  # Its axes are in the memory's order.
        moving = sorted(axis for axis in axes if axis is not None)
        active &= mask[tuple(indices[axis] - starts[axis] for axis in moving)]
    return indices, active


def _transfer_read(run: Interpreter, op: Operation, memory: Array, *operands: Array) -> Array:
    starts, (padding, *masks) = operands[: memory.ndim], operands[memory.ndim :]
    return _read(memory, *_transfer(op, memory, starts, result_shape(op), masks), padding)


def _transfer_write(
    run: Interpreter, op: Operation, x: Array, target: Array, *operands: Array
) -> list[Array]:
    memory = target.copy() if op.results else target
    starts, masks = operands[: memory.ndim], operands[memory.ndim :]
    _write(memory, *_transfer(op, memory, starts, x.shape, masks), x)
    return [memory] * len(op.results)


def _position(op: Operation, x: Array, dynamic: Sequence[Array]) -> tuple[int, ...]:
    position = filled(op, "static_position", map(int, dynamic))
    require_indices(position, x.shape[: len(position)])
    return tuple(position)


def _extract(run: Interpreter, op: Operation, x: Array, *dynamic: Array) -> Array:
    return np.reshape(x[_position(op, x, dynamic)], result_shape(op))


def _inserted(x: Array, place: Any, part: Array) -> Array:
    result = x.copy()
    result[place] = part
    return result


def _insert(run: Interpreter, op: Operation, part: Array, x: Array, *dynamic: Array) -> Array:
    return _inserted(x, _position(op, x, dynamic), part)


def _extract_slice(run: Interpreter, op: Operation, x: Array) -> Array:
    pairs = zip(integers(op.properties["offsets"]), integers(op.properties["sizes"]), strict=True)
    return x[tuple(slice(start, start + size) for start, size in pairs)]


def _insert_slice(run: Interpreter, op: Operation, part: Array, x: Array) -> Array:
    sizes = (1,) * (x.ndim - part.ndim) + part.shape
    pairs = zip(integers(op.properties["offsets"]), sizes, strict=True)
    return _inserted(x, tuple(slice(start, start + size) for start, size in pairs), part)


def _shuffle(run: Interpreter, op: Operation, a: Array, b: Array) -> Array:
    return np.concatenate(np.atleast_1d(a, b))[integers(op.properties["mask"])]


def _mask(op: Operation, sizes: Sequence[Any]) -> Array:
    shape = result_shape(op)
    below = (lane < size for lane, size in zip(np.indices(shape or (1,)), sizes, strict=True))
    return reduce(np.logical_and, below).reshape(shape)


def _combine(op: Operation, a: Array, b: Array) -> Array:
    kind = op.properties.get("kind")
    name = scalars.combiner(kind, a.dtype) if kind else "addi"
    return scalars.on_arrays(scalars.combining_row(name), [a, b], a.dtype)[0]


def _reduction(run: Interpreter, op: Operation, x: Array, *first: Array) -> Array:
    """From the first lane to the last."""
    dims = op.properties.get("reduction_dims")
    axes = sorted(integers(dims)) if dims else range(x.ndim)
    kept = [n for axis, n in enumerate(x.shape) if axis not in axes]
    terms = np.moveaxis(x, axes, range(len(axes))).reshape(-1, *kept)
    return reduce(lambda a, b: _combine(op, a, b), [*first, *map(np.asarray, terms)])


def _multiply_add(op: Operation, a: Array, b: Array, *total: Array) -> Array:
    """Rounds once if it adds floats, as upstream's lowering to ``vector.fma`` does."""
    kind, name = op.properties.get("kind"), "mulf" if is_float(a.dtype) else "muli"
    if total and name == "mulf" and (not kind or scalars.combiner(kind, a.dtype) == "addf"):
        return scalars.on_arrays(scalars.FMA, [a, b, *total], a.dtype)[0]
    (term,) = scalars.on_arrays(scalars.combining_row(name), [a, b], a.dtype)
    return _combine(op, total[0], term) if total else term


def _outer_product(run: Interpreter, op: Operation, a: Array, b: Array, *total: Array) -> Array:
    return _multiply_add(op, a[:, None] if b.ndim else a, b, *total)


def _contract(run: Interpreter, op: Any, a: Array, b: Array, total: Array) -> Array:
    *read, written = ([x.position for x in m.data.results] for m in op.properties["indexing_maps"])
    extents = dict(zip([*read[0], *read[1]], a.shape + b.shape, strict=True))
    reduced = sorted(extents.keys() - written)
    for position in product(*(range(extents[loop]) for loop in reduced)):
        at = dict(zip([*written, *reduced], [*np.indices(total.shape), *position], strict=True))
        left, right = (
            np.asarray(x[tuple(at[loop] for loop in loops)]).astype(total.dtype)
            for x, loops in zip((a, b), read, strict=True)
        )
        total = _multiply_add(op, left, right, total)
    return total


def _bitcast(run: Interpreter, op: Operation, x: Array) -> Array:
    dtype, flat = element_dtype(op.result_types[0]), x.flatten()
    flat = np.packbits(flat, bitorder="little") if x.dtype == BOOL else flat
    if dtype == BOOL:
        flat = np.unpackbits(flat.view(np.uint8), bitorder="little")
    return flat.view(dtype).reshape(result_shape(op))


def _shown(x: Array) -> str:
    """As upstream's runner prints it."""
    if x.ndim:
        return f"( {', '.join(_shown(np.asarray(part)) for part in x)} )"
    return f"{float(x):g}" if is_float(x.dtype) else str(int(x))


def _print(run: Interpreter, op: Any, *values: Array) -> list[Array]:
    if (literal := op.properties.get("stringLiteral")) is not None:
        print(literal.data, end="")
    else:
        print(*map(_shown, values), end=_PUNCTUATION[op.properties["punctuation"].data])
    return []


def _broadcast(run: Interpreter, op: Operation, x: Array) -> Array:
    return np.broadcast_to(x, result_shape(op))


RULES: dict[str, Rule] = {
    **dict.fromkeys(("vector.load", "affine.vector_load"), _load),
    **dict.fromkeys(("vector.store", "affine.vector_store"), _store),
    **dict.fromkeys(("vector.maskedload", "vector.gather", "vector.expandload"), _masked),
    **dict.fromkeys(("vector.maskedstore", "vector.scatter", "vector.compressstore"), _masked),
    "vector.transfer_read": _transfer_read,
    "vector.transfer_write": _transfer_write,
    **dict.fromkeys(("vector.broadcast", "vector.splat"), _broadcast),
    "vector.from_elements": from_elements,
    "vector.step": lambda run, op: np.arange(*result_shape(op)),
    "vector.extract": _extract,
    "vector.insert": _insert,
    "vector.extract_strided_slice": _extract_slice,
    "vector.insert_strided_slice": _insert_slice,
    "vector.shuffle": _shuffle,
    "vector.interleave": lambda run, op, a, b: np.stack([a, b], -1).reshape(result_shape(op)),
    "vector.deinterleave": lambda run, op, x: [x[..., ::2], x[..., 1::2]],
    "vector.shape_cast": lambda run, op, x: x.reshape(result_shape(op)),
    "vector.transpose": lambda run, op, x: x.transpose(integers(op.properties["permutation"])),
    "vector.bitcast": _bitcast,
    "vector.create_mask": lambda run, op, *sizes: _mask(op, sizes),
    "vector.constant_mask": lambda run, op: _mask(op, integers(op.properties["mask_dim_sizes"])),
    "vector.fma": lambda run, op, a, b, c: _multiply_add(op, a, b, c),
    "vector.outerproduct": _outer_product,
    "vector.contract": _contract,
    **dict.fromkeys(("vector.reduction", "vector.multi_reduction"), _reduction),
    "vector.print": _print,
}
