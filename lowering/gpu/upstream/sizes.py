"""What is known of a loop kernel's integers, in terms of the symbolic dimensions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from xdsl.dialects.builtin import IndexType, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from ....core.index import (
    Index,
    as_atom,
    bounds,
    ceildiv,
    is_nonnegative,
    maximum,
    minimum,
    product,
    terms_of,
    var,
)
from ....core.limits import MAX_ELEMENTS
from ....passes.affine.composition import extent_key, layout_of, stated_extent
from ....passes.affine.expressions import Affine, Function, apply_map, constant_of, definition
from ....passes.affine.loops import LOOPS, Range, ranges_of, shape_of

_EXTREMES = {"min": minimum, "max": maximum}
_WIDENINGS = ("arith.index_cast", "arith.extsi")
_LARGEST = 1 << 62


class Count(NamedTuple):
    """A loop's variable is ``first + step * counter``. There may be fewer than no trips."""

    first: Index
    step: int
    trips: Index
    counter: str


class Known(NamedTuple):
    """An exact value may name the counters of the loops around it. A bound does not."""

    exact: Index | None = None
    least: Index | None = None
    most: Index | None = None
    """Wrapping can break the bounds, so whatever relies on one must check."""


class Sizes:
    def __init__(self, function: FuncOp) -> None:
        self.counts: dict[SSAValue, Count] = {}
        self._known: dict[SSAValue, Known] = {}
        self._sliced_extents: dict[tuple[Operation, int], Index | None] = {}
        for op in function.walk():
            if op.name == "memref.subview":
                for axis in range(len(shape_of(source := op.operands[0]))):
                    self._sliced_extents[op, axis] = self.most_extent(source, axis)
            elif op.name in LOOPS:
                for x in ranges_of(op):
                    self._known[x.variable] = self._variable(x)
            elif len(op.results) == 1 and op.results[0].type in (IndexType(), i64):
                self._known[op.results[0]] = self._result(op)

    def __getitem__(self, x: Affine | SSAValue | int) -> Known:
        x = Affine.of(x)
        terms = [Known(x.constant, x.constant, x.constant)]
        for atom, factor in x.terms.items():
            is_function = isinstance(atom, Function)
            exact, *ends = self._function(atom) if is_function else self._known.get(atom, Known())
            parts = exact, *(ends if factor > 0 else reversed(ends))
            terms.append(Known(*(None if part is None else part * factor for part in parts)))
        columns = map(_all, zip(*terms, strict=True))
        return _tightened(*(None if column is None else sum(column) for column in columns))

    def most_extents(self, memref: SSAValue) -> list[Index] | None:
        return _all(self.most_extent(memref, axis) for axis in range(len(shape_of(memref))))

    def most_trips(self, loop: Range, otherwise: Index) -> Index:
        """A guess, in which a loop starts from 0 and runs to ``otherwise`` unless more is known."""
        if (count := self.counts.get(loop.variable)) and (span := bounds(count.trips)):
            return maximum(span[1], 0)
        end = self._extreme("min", loop.upper).most
        return ceildiv(otherwise if end is None else maximum(end, 0), max(loop.step.constant, 1))

    def most_extent(self, memref: SSAValue, axis: int) -> Index | None:
        stated = stated_extent(memref, axis)
        most = named_extent(memref, axis) if stated is None else self[stated].most
        if most is None and stated is not None:
            most = self._sliced(stated, memref)
        return None if most is None else maximum(most, 0)

    def _sliced(self, size: Affine, memref: SSAValue) -> Index | None:
        """A slice of this size, if one is taken whenever ``memref`` is made, bounds the size."""
        for op in (use.operation for x in size.values() for use in x.uses):
            if op.name == "memref.subview" and op.parent and op.parent.is_ancestor(memref.owner):
                _, sizes, steps = layout_of(op)
                for axis, (x, step) in enumerate(zip(sizes, steps, strict=True)):
                    most = self._sliced_extents.get((op, axis))
                    if x == size and not step.terms and step.constant and most is not None:
                        return most
        return None

    def _function(self, atom: Function) -> Known:
        a, b = self[atom.lhs], self[atom.rhs]
        if atom.kind == "mul":
            exact, limits = _all((a.exact, b.exact)), _all((a.most, b.most))
            is_natural = all(x is not None and is_nonnegative(x) for x in (a.least, b.least))
            ends = (0, product(limits)) if is_natural and limits else ()
            return _tightened(product(exact) if exact else None, *ends)
        if (divisor := b.exact) is None or not is_nonnegative(divisor - 1):
            return Known()
        if atom.kind == "mod":
            return _tightened(a.exact and a.exact % divisor, 0, b.most and b.most - 1)
        parts = a if divisor == b.least == b.most else a[:1]
        return _tightened(*(x and x // divisor for x in parts))

    def _variable(self, loop: Range) -> Known:
        first, end = self._extreme("max", loop.lower), self._extreme("min", loop.upper)
        exact, step = None, 0 if loop.step.terms else loop.step.constant
        if first.exact is not None and end.exact is not None and step > 0:
            trips, name = ceildiv(end.exact - first.exact, step), f"$n{len(self.counts)}"
            self.counts[loop.variable] = Count(first.exact, step, trips, name)
            exact = (
                first.exact + var(name, max(trips, 1) if isinstance(trips, int) else trips) * step
            )
        return _tightened(exact, first.least, None if end.most is None else end.most - 1)

    def _extreme(self, kind: str, xs: Sequence[Affine]) -> Known:
        """One operand is enough to bound a ``min`` from above, or a ``max`` from below."""
        exact, least, most = zip(*(self[x] for x in xs), strict=True)
        columns = (
            _all(exact),
            _all(least) if kind == "min" else [x for x in least if x is not None],
            _all(most) if kind == "max" else [x for x in most if x is not None],
        )
        return _tightened(*(reduce(_EXTREMES[kind], x) if x else None for x in columns))

    def _result(self, op: Any) -> Known:
        operands, x = list(map(Affine.of, op.operands)), definition(op)
        if op.name in ("affine.min", "affine.max"):
            return self._extreme(op.name[-3:], apply_map(op.map.data, op.operands))
        if op.name in ("arith.minsi", "arith.maxsi"):
            return self._extreme(op.name[-5:-2], operands)
        if op.name == "arith.select":
            low, high = (self._extreme(kind, operands[1:]) for kind in ("min", "max"))
            return Known(None, low.least, high.most)
        if op.name == "memref.dim" and (axis := constant_of(op.operands[1])) is not None:
            if (x := stated_extent(op.operands[0], axis)) is None:
                is_axis = axis in range(len(shape_of(op.operands[0])))
                return _tightened(named_extent(op.operands[0], axis) if is_axis else None, 0)
        elif op.name in _WIDENINGS:
            x = operands[0]
        elif op.name == "arith.floordivsi":
            x = operands[0] // operands[1]
        elif op.name == "arith.ceildivsi" and not operands[1].terms and operands[1].constant > 0:
            x = -(-operands[0] // operands[1])
        return Known() if x is None else self[x]


def _tightened(exact: Index | None, least: Index | None = None, most: Index | None = None) -> Known:
    if exact is not None and _magnitude(exact) >= _LARGEST:  # It could wrap.
        exact = None
    return Known(exact, *((exact is not None and bounds(exact)) or (least, most)))


def named_extent(memref: SSAValue, axis: int) -> Index | None:
    """Of one of the kernel's arguments."""
    key: Any = extent_key(memref, axis)
    return None if isinstance(key, tuple) else key


def rounded_up(most: Index) -> Index:
    """A bound that is a number, if the one that is given has one."""
    atom = as_atom(most)
    options = map(rounded_up, atom.args) if atom and atom.kind == "min" else ()
    return min((x for x in options if isinstance(x, int)), default=most)


def _all(xs: Iterable[Index | None]) -> list[Index] | None:
    listed = list(xs)
    return None if None in listed else [x for x in listed if x is not None]


def _magnitude(index: Index) -> int:
    def size(args: Sequence[Index]) -> int:
        return max(map(_magnitude, args), default=MAX_ELEMENTS)

    return sum(abs(f) * math.prod(size(x.args) for x in m) for m, f in terms_of(index).items())
