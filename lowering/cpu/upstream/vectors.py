"""The operations of ``vector``. A vector of several axes is held flat, in row-major order.

So whatever only moves elements is a shuffle, which NumPy works out on the lanes' numbers.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np
from xdsl.dialects import math as math_dialect
from xdsl.dialects.builtin import VectorType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from ....core.dtypes import BOOL, F64, I64, DType, is_float, storage_type, working_type
from ....dialects import simd, upstream
from ....dialects.simd.builder import Value
from ....errors import UnsupportedError
from ....passes.affine.loops import memref_of, subscripts_of
from ..loops import functions
from . import accesses, scalars
from .emitter import Emitter, Integer, Ramp, Rule, dtype_of, lanes_of

Lanes = np.ndarray
"""The numbers of some lanes."""

_PUNCTUATION = {"no_punctuation": "", "newline": "\n", "comma": ", ", "open": "( ", "close": " )"}


def _shape(x: SSAValue) -> tuple[int, ...]:
    return x.type.get_shape() if isinstance(x.type, VectorType) else ()


def _numbers(x: SSAValue) -> Lanes:
    return np.arange(math.prod(_shape(x))).reshape(_shape(x))


def _integers(op: Any, name: str) -> list[int]:
    given = op.properties[name]
    return (
        list(given.get_values()) if hasattr(given, "get_values") else [x.value.data for x in given]
    )


def _pick(x: Value, lanes: Lanes) -> Value:
    return x.spread(1).shuffle(x.spread(1), np.ravel(lanes).tolist())


def _put(x: Value, lanes: Lanes, part: Value) -> Value:
    """``x``, with the lanes of ``part`` in these places."""
    picks, places = np.arange(x.lanes), np.ravel(lanes)
    picks[places] = x.lanes + np.arange(places.size)
    return x.shuffle(_pick(part, np.arange(x.lanes) % places.size), picks.tolist())


def _as_result(op: Operation, x: Value) -> Value:
    return x if lanes_of(op.results[0].type) else x.extract(0)


def _zeros(e: Emitter, result: SSAValue) -> Value:
    return e.builder.constant(0, working_type(dtype_of(result.type)), lanes_of(result.type))


def _moving(arrange: Callable[..., Any]) -> Rule:
    """``arrange`` takes the operation, and the lanes of its operands as if they were joined."""

    def rule(e: Emitter, op: Operation) -> list[Value]:
        first, *others = (e[x].spread(1) for x in op.operands)
        numbers = [_numbers(op.operands[0]), *(_numbers(x) + first.lanes for x in op.operands[1:])]
        for x in others:
            count = first.lanes + x.lanes
            first = _put(_pick(first, np.arange(count) % first.lanes), numbers[1], x)
        picked = arrange(op, *numbers)
        return [_pick(first, x) for x in (picked if isinstance(picked, list) else [picked])]

    return rule


def _slices(op: Operation, sizes: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(a, a + n) for a, n in zip(_integers(op, "offsets"), sizes, strict=True))


def _with_slice(op: Operation, part: Lanes, whole: Lanes) -> Lanes:
    whole[_slices(op, (1,) * (whole.ndim - part.ndim) + part.shape)] = part
    return whole


def _positions(
    e: Emitter, op: Operation, x: SSAValue, dynamic: Sequence[SSAValue]
) -> Iterator[tuple[Lanes, Value | None]]:
    """The lanes at each position that it may name, and the condition that it does."""
    given = list(map(e.size, upstream.mixed(op.properties["static_position"], dynamic)))
    for index, extent in zip(given, _shape(x), strict=False):
        accesses.check_index(e, op, index, extent)
    choices = (
        [n % size] if isinstance(n, int) else range(size)
        for n, size in zip(given, _shape(x), strict=False)
    )
    for at in product(*choices):
        tests = [n.equals(m) for n, m in zip(given, at, strict=True) if not isinstance(n, int)]
        yield _numbers(x)[at], reduce(operator.and_, tests) if tests else None


def _extract(e: Emitter, op: Operation) -> Value:
    (x, *dynamic), result = op.operands, None
    for lanes, holds in _positions(e, op, x, dynamic):
        part = _as_result(op, _pick(e[x], lanes))
        result = holds.select(part, result) if holds and result else part
    assert result is not None
    return result


def _insert(e: Emitter, op: Operation) -> Value:
    part, x, *dynamic = op.operands
    result = e[x]
    for lanes, holds in _positions(e, op, x, dynamic):
        changed = _put(e[x], lanes, e[part])
        result = holds.select(changed, result) if holds else changed
    return result


def _indices(e: Emitter, numbers: Lanes) -> Value:
    return scalars.vector_of(e, [e.value(int(n)) for n in numbers.ravel()])


def _mask(e: Emitter, op: Operation, sizes: Sequence[int | Value]) -> Value:
    along = np.indices(_shape(op.results[0]) or (1,))
    return reduce(
        operator.and_, (_indices(e, n) < size for n, size in zip(along, sizes, strict=True))
    )


def _access(
    e: Emitter,
    op: Operation,
    x: SSAValue,
    others: Value | None,
    mask: Value | None = None,
    axes: Sequence[int | None] | None = None,
    offsets: Value | None = None,
    padded: Sequence[int] = (),
) -> Value | None:
    """Stores ``x`` row by row or, if given what the ``others`` lanes are, loads it.

    ``axes`` are the memref's for each of the vector's. Along the ``padded`` ones, lanes past the
    end take no part. ``offsets`` replace the lanes' own along the last.
    """
    memref, numbers = e.memref(memref_of(op)), np.atleast_1d(_numbers(x))
    starts, rank, result = list(map(e.integer, subscripts_of(op))), len(memref.sizes), others
    if axes is None:
        axes = [None] * numbers.ndim if offsets else range(rank - len(_shape(x)), rank)
    for row in np.ndindex(numbers.shape[:-1]):
        at, lanes = list[Integer](starts), numbers[row]
        for axis, step in zip(axes, (*row, Ramp(0, 1, lanes.size)), strict=False):
            if axis is not None:
                at[axis] = e.add(at[axis], step)
        if offsets:
            at[-1] = e.add(at[-1], _pick(offsets, lanes))
        tests = [(e.value(at[axis]) < memref.sizes[axis]).spread(lanes.size) for axis in padded]
        tests += [_pick(mask, lanes)] if mask else []
        inside = replace(e, mask=reduce(operator.and_, tests) if tests else None)

        def transfer(
            e: Emitter = inside, at: Sequence[Integer] = at, lanes: Lanes = lanes
        ) -> list[Value]:
            offset = accesses.offset_of(e, op, memref, at)
            if others is None:
                accesses.store(e, _pick(e[x], lanes), memref, offset)
                return []
            loaded = accesses.load(e, memref, offset).spread(lanes.size)
            return [e.mask.select(loaded, _pick(others, lanes)) if e.mask else loaded]

        unread = [_pick(others, lanes)] if others else []
        parts = (
            e.builder.branch(inside.mask.any(), transfer, unread.copy)
            if inside.mask
            else transfer()
        )
        result = _put(result, lanes, parts[0]) if result else None
    return result


def _masked(e: Emitter, op: Operation) -> Value | None:
    """Masked loads and stores, and those that gather, scatter, expand or compress."""
    *given, mask, x = op.operands[1 + len(e.memref(op.operands[0]).sizes) :]
    offsets = functions.cast(e[given[0]], I64) if given else None
    if op.name in ("vector.expandload", "vector.compressstore"):
        bits = e[mask].convert("zext", I64)
        counts = [e.value(0)]
        for lane in range(bits.lanes - 1):
            counts.append(counts[-1] + bits.extract(lane))
        offsets = scalars.vector_of(e, counts)
    return _access(e, op, x, e[x] if op.results else None, e[mask], offsets=offsets)


def _transfer(e: Emitter, op: Any) -> Value | None:
    is_read, results = op.name == "vector.transfer_read", op.permutation_map.data.results
    x, rest = (op.results[0], op.operands[1:]) if is_read else (op.operands[0], op.operands[2:])
    axes = [y.position if isinstance(y, AffineDimExpr) else None for y in results]
    promises = zip(axes, _integers(op, "in_bounds"), strict=True)
    padded = [axis for axis, is_inside in promises if axis is not None and not is_inside]
    given, mask = rest[len(e.memref(memref_of(op)).sizes) :], None
    for stated in given[is_read:]:  # Its axes are in the memref's order.
        along = dict(zip(axes, np.indices(_shape(x)), strict=True))
        picks = _numbers(stated)[tuple(along[axis] for axis in sorted(along.keys() - {None}))]  # pyright: ignore[reportArgumentType]
        mask = _pick(e[stated], np.broadcast_to(picks, _shape(x)))
    padding = e[given[0]].spread(lanes_of(x.type)) if is_read else None
    return _access(e, op, x, padding, mask, axes, padded=padded)


def _combiner(op: Any) -> Callable[[Value, Value], Value]:
    kind, dtype = op.properties.get("kind"), dtype_of(op.results[0].type)
    name = kind.data.value if kind else "add"
    suffix = "f" if is_float(dtype) else "i"
    return partial(scalars.apply, name if name in scalars.FUNCTIONS else name + suffix, dtype)


def _reduction(e: Emitter, op: Operation) -> Value:
    """From the first lane to the last."""
    x, *first = op.operands
    axes = sorted(_integers(op, "reduction_dims")) if "multi" in op.name else [0]
    kept = [n for axis, n in enumerate(_shape(x)) if axis not in axes]
    terms = np.moveaxis(np.atleast_1d(_numbers(x)), axes, range(len(axes))).reshape(-1, *kept)
    parts = [_as_result(op, _pick(e[x], lanes)) for lanes in terms]
    return reduce(_combiner(op), [*(e[y] for y in first), *parts])


def _multiply_add(op: Any, a: Value, b: Value, *total: Value) -> Value:
    """Rounds once if it adds floats, as upstream's lowering to ``vector.fma`` does."""
    kind, dtype = op.properties.get("kind"), dtype_of(op.results[0].type)
    if total and is_float(dtype) and (not kind or kind.data.value == "add"):
        return functions.rounded(a.apply(math_dialect.FmaOp, b, *total), dtype)
    term = scalars.apply("mulf" if is_float(dtype) else "muli", dtype, a, b)
    return _combiner(op)(total[0], term) if total else term


def _outer_product(e: Emitter, op: Operation) -> Value:
    (a, b, *total), at = op.operands, np.indices(_shape(op.results[0]))
    right = _pick(e[b], at[1]) if _shape(b) else e[b]
    return _multiply_add(op, _pick(e[a], at[0]), right, *(e[x] for x in total))


def _contract(e: Emitter, op: Any) -> Value:
    *read, written = ([x.position for x in m.data.results] for m in op.properties["indexing_maps"])
    (*factors, first), dtype = op.operands, dtype_of(op.results[0].type)
    extents = dict(zip([*read[0], *read[1]], _shape(factors[0]) + _shape(factors[1]), strict=True))
    reduced, total = sorted(extents.keys() - written), e[first]
    for position in np.ndindex(*(extents[loop] for loop in reduced)):
        at = dict(zip([*written, *reduced], [*np.indices(_shape(first)), *position], strict=True))
        picks = (
            _numbers(x)[tuple(map(at.get, loops))] for x, loops in zip(factors, read, strict=True)
        )  # pyright: ignore
        parts = (
            _pick(e[x], np.broadcast_to(n, _shape(first)))
            for x, n in zip(factors, picks, strict=True)
        )
        total = _multiply_add(op, *(functions.cast(_as_result(op, x), dtype) for x in parts), total)
    return total


def _bitcast(e: Emitter, op: Operation) -> Value:
    """By integers, little end first."""
    source, target = dtype_of(op.operands[0].type), dtype_of(op.results[0].type)
    if BOOL in (source, target):
        raise UnsupportedError("a cast of bits from or to i1 is not supported")
    before, after = (np.dtype(f"u{x.itemsize}") for x in (source, target))
    bits, lanes = (
        functions.to_storage(e[op.operands[0]], source).view(before),
        _numbers(op.results[0]),
    )
    if (parts := before.itemsize // after.itemsize) >= 1:
        shifts = functions.cast(_indices(e, lanes % parts * after.itemsize * 8), before)
        bits = functions.cast(_pick(bits, lanes // parts) >> shifts, after)
    else:
        parts, wide = after.itemsize // before.itemsize, functions.cast(bits, after)
        fields = (_pick(wide, lanes * parts + n) << n * before.itemsize * 8 for n in range(parts))
        bits = reduce(operator.or_, fields)
    return functions.from_storage(bits.view(storage_type(target)), target)


def _print(e: Emitter, op: Any) -> None:
    def fields(lanes: Lanes, dtype: DType) -> str:
        if lanes.ndim:
            return f"( {', '.join(fields(np.asarray(x), dtype) for x in lanes)} )"
        return "%g" if is_float(dtype) else "%lld"

    if (literal := op.properties.get("stringLiteral")) is not None:
        e.builder.insert(simd.PrintOp.of(format=literal.data.replace("%", "%%")))
        return
    text, values = _PUNCTUATION[op.properties["punctuation"].data], list[Value]()
    for x in op.operands:
        wide = functions.cast(e[x], F64 if is_float(dtype := dtype_of(x.type)) else I64)
        values += [wide.extract(n) for n in range(wide.lanes)] or [wide]
        text = fields(_numbers(x), dtype) + text
    e.builder.insert(simd.PrintOp.of([x.ssa for x in values], format=text))


def _broadcast(op: Operation, x: Lanes) -> Lanes:
    return np.broadcast_to(x, _shape(op.results[0]))


_MOVES: dict[str, Callable[..., Any]] = {
    "broadcast": _broadcast,
    "splat": _broadcast,
    "extract_strided_slice": lambda op, x: x[_slices(op, _integers(op, "sizes"))],
    "insert_strided_slice": _with_slice,
    "shuffle": lambda op, a, b: np.concatenate(np.atleast_1d(a, b))[_integers(op, "mask")],
    "interleave": lambda op, a, b: np.stack([a, b], -1),
    "deinterleave": lambda op, x: [x[..., ::2], x[..., 1::2]],
    "shape_cast": lambda op, x: x,
    "transpose": lambda op, x: x.transpose(_integers(op, "permutation")),
}

RULES: dict[str, Rule] = {
    **{f"vector.{name}": _moving(arrange) for name, arrange in _MOVES.items()},
    **dict.fromkeys(
        ("vector.load", "affine.vector_load"),
        lambda e, op: _access(e, op, op.results[0], _zeros(e, op.results[0])),
    ),
    **dict.fromkeys(
        ("vector.store", "affine.vector_store"), lambda e, op: _access(e, op, op.operands[0], None)
    ),
    **dict.fromkeys(("vector.maskedload", "vector.gather", "vector.expandload"), _masked),
    **dict.fromkeys(("vector.maskedstore", "vector.scatter", "vector.compressstore"), _masked),
    **dict.fromkeys(("vector.transfer_read", "vector.transfer_write"), _transfer),
    **dict.fromkeys(("vector.reduction", "vector.multi_reduction"), _reduction),
    "vector.from_elements": lambda e, op: scalars.vector_of(e, [e[x] for x in op.operands]),
    "vector.step": lambda e, op: _indices(e, _numbers(op.results[0])),
    "vector.extract": _extract,
    "vector.insert": _insert,
    "vector.bitcast": _bitcast,
    "vector.create_mask": lambda e, op: _mask(e, op, list(map(e.size, op.operands))),
    "vector.constant_mask": lambda e, op: _mask(e, op, _integers(op, "mask_dim_sizes")),
    "vector.fma": lambda e, op: _multiply_add(op, *(e[x] for x in op.operands)),
    "vector.outerproduct": _outer_product,
    "vector.contract": _contract,
    "vector.print": _print,
}
