"""What is known of a loop kernel's integers, in terms of the symbolic dimensions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from xdsl.dialects.builtin import IndexType, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from ....core.index import (
    Index,
    as_atom,
    bounds,
    ceildiv,
    is_nonnegative,
    maximum,
    minimum,
    terms_of,
    var,
)
from ....core.limits import MAX_ELEMENTS
from ....passes.affine.composition import extent_key, stated_extent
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


class Sizes:
    """An exact value may name the counters of the loops around it. A bound does not."""

    def __init__(self, function: FuncOp) -> None:
        self.counts: dict[SSAValue, Count] = {}
        self._exact: dict[SSAValue, Index] = {}
        self._most: dict[SSAValue, Index | None] = {}
        for op in function.walk():
            if op.name in LOOPS:
                for x in ranges_of(op):
                    self._count(x)
            elif len(op.results) == 1 and op.results[0].type in (IndexType(), i64):
                self._learn(op.results[0], *self._definition(op))

    def exact(self, x: Affine | SSAValue | int) -> Index | None:
        x = Affine.of(x)
        total: Index = x.constant
        for atom, factor in x.terms.items():
            part = self._function(atom) if isinstance(atom, Function) else self._exact.get(atom)
            if part is None:
                return None
            total += part * factor
        return total if _magnitude(total) < _LARGEST else None  # Or else it could wrap.

    def most(self, x: Affine | SSAValue | int) -> Index | None:
        """A bound from above. Wrapping can break it, so whatever relies on it must check."""
        if (exact := self.exact(x)) is not None and (span := bounds(exact)):
            return span[1]
        total: Index = (x := Affine.of(x)).constant
        for atom, factor in x.terms.items():
            if isinstance(atom, Function):
                return None
            if factor > 0:
                part = self._most.get(atom)
            else:
                part = (
                    span[0] if atom in self._exact and (span := bounds(self._exact[atom])) else None
                )
            if part is None:
                return None
            total += part * factor
        return total

    def most_extents(self, memref: SSAValue) -> list[Index] | None:
        return _all([self._most_extent(memref, axis) for axis in range(len(shape_of(memref)))])

    def most_trips(self, loop: Range, otherwise: Index) -> Index:
        """A guess, in which a loop starts from 0 and runs to ``otherwise`` unless more is known."""
        if (count := self.counts.get(loop.variable)) and (span := bounds(count.trips)):
            return maximum(span[1], 0)
        ends = [x for x in map(self.most, loop.upper) if x is not None]
        return ceildiv(maximum(ends[0], 0) if ends else otherwise, max(loop.step.constant, 1))

    def _most_extent(self, memref: SSAValue, axis: int) -> Index | None:
        stated = stated_extent(memref, axis)
        most = named_extent(memref, axis) if stated is None else self.most(stated)
        return None if most is None else maximum(most, 0)

    def _function(self, atom: Function) -> Index | None:
        a, b = self.exact(atom.lhs), self.exact(atom.rhs)
        if a is None or b is None or (atom.kind != "mul" and not is_nonnegative(b - 1)):
            return None
        return a * b if atom.kind == "mul" else a // b if atom.kind == "floordiv" else a % b

    def _learn(self, value: SSAValue, exact: Index | None, most: Index | None) -> None:
        if exact is not None:
            self._exact[value] = exact
        self._most[value] = span[1] if exact is not None and (span := bounds(exact)) else most

    def _count(self, loop: Range) -> None:
        (first, _), (end, most) = self._extreme("max", loop.lower), self._extreme("min", loop.upper)
        exact, step = None, 0 if loop.step.terms else loop.step.constant
        if first is not None and end is not None and step > 0:
            count = Count(first, step, ceildiv(end - first, step), f"$n{len(self.counts)}")
            self.counts[loop.variable] = count
            trips = max(count.trips, 1) if isinstance(count.trips, int) else count.trips
            exact = first + var(count.counter, trips) * step
        self._learn(loop.variable, exact, None if most is None else most - 1)

    def _extreme(self, kind: str, xs: Sequence[Affine]) -> tuple[Index | None, Index | None]:
        exact, most = _all(map(self.exact, xs)), list(map(self.most, xs))
        limits = [x for x in most if x is not None] if kind == "min" else _all(most)
        return tuple(reduce(_EXTREMES[kind], x) if x else None for x in (exact, limits))  # pyright: ignore[reportReturnType]

    def _definition(self, op: Any) -> tuple[Index | None, Index | None]:
        """The result, and a bound on it."""
        operands, x = list(map(Affine.of, op.operands)), definition(op)
        if op.name in ("affine.min", "affine.max"):
            return self._extreme(op.name[-3:], apply_map(op.map.data, op.operands))
        if op.name in ("arith.minsi", "arith.maxsi"):
            return self._extreme(op.name[-5:-2], operands)
        if op.name == "arith.select":
            return None, self._extreme("max", operands[1:])[1]
        if op.name == "memref.dim" and (axis := constant_of(op.operands[1])) is not None:
            if (x := stated_extent(op.operands[0], axis)) is None:
                is_axis = axis in range(len(shape_of(op.operands[0])))
                return (extent := named_extent(op.operands[0], axis) if is_axis else None), extent
        elif op.name in _WIDENINGS:
            x = operands[0]
        elif op.name == "arith.floordivsi":
            x = operands[0] // operands[1]
        elif op.name == "arith.ceildivsi":
            x = (operands[0] + operands[1] - 1) // operands[1]
        return (None, None) if x is None else (self.exact(x), self.most(x))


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
