"""Builds a thread's program from expressions that read like the code they generate.

Indices stay in the index algebra until an operation needs them. A variable's extent is a promise
that the algebra relies on, so a position that may lie past an edge must not be named as inside it.
"""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import IntegerAttr, i32
from xdsl.ir import Block, Operation, Region, SSAValue

from ...core.dtypes import BOOL, I32, I64, DType
from ...core.index import (
    Atom,
    Index,
    as_atom,
    from_terms,
    is_nonnegative,
    map_atoms,
    minimum,
    terms_of,
    var,
)
from .. import nn
from ..common.array_syntax import DataAttr
from ..common.arrays import Array as Data
from ..common.scalar import FUNCTIONS
from ..common.syntax import KeywordOp
from ..common.types import SCALAR_TYPES, dtype_of
from ..nn.elementwise import FUNCTION_OPS
from ..te.ops import picked
from ..te.terms import undecided
from . import ops

Values = Sequence[SSAValue]

FULLY = 0
"""As a loop's ``unroll``. Only then can its counter index registers."""


def _magnitude(index: Index) -> float:
    """A bound on the absolute value of each sum and product in ``index``."""
    return sum(abs(f) * math.prod(map(_atom_magnitude, m)) for m, f in terms_of(index).items())


def _atom_magnitude(atom: Atom) -> float:
    sizes = [max(_magnitude(x), 1) for x in atom.args]
    if atom.kind == "mod" or (atom.kind == "min" and is_nonnegative(atom.expr)):
        return sizes[1] if atom.kind == "mod" else min(sizes)
    if atom.kind == "floordiv" and isinstance(atom.args[1], int):
        return sizes[0] / sizes[1] + 1
    return max(sizes, default=math.inf)


def index_type(*indices: Index) -> DType:
    """32 bits where that is proven to be enough, which a symbolic dimension never is."""
    for index in indices:
        inside = [x for m in terms_of(index) for a in m if not a.is_name for x in a.args]
        if _magnitude(index) >= 2**31 or index_type(*inside) == I64:
            return I64
    return I32


@dataclass(frozen=True)
class Array:
    """Moves neighbouring elements in as few accesses as their alignment allows."""

    builder: Builder
    memref: SSAValue

    @property
    def dtype(self) -> DType:
        return ops.element_of(self.memref)

    def load(self, offset: Index, count: int = 1) -> list[SSAValue]:
        width, values = self._width(offset, count), []
        for first in range(0, count, width):
            operands = [self.memref, self.builder.index(offset + first)]
            values += self.builder.emit(ops.LoadOp, operands, *[self.dtype] * width)
        return values

    def store(self, offset: Index, values: Values) -> None:
        width = self._width(offset, len(values))
        for first in range(0, len(values), width):
            at = self.builder.index(offset + first)
            self.builder.emit(ops.StoreOp, [self.memref, at, *values[first : first + width]])

    def __getitem__(self, offset: Index) -> SSAValue:
        return self.load(offset)[0]

    def __setitem__(self, offset: Index, value: SSAValue) -> None:
        self.store(offset, [value])

    def pointer(self, dtype: DType, space: str | None = None) -> Array:
        """The same memory with elements of ``dtype``, and perhaps as generic memory."""
        own = ops.space_of(self.memref)
        if (dtype, space or own) == (self.dtype, own):
            return self
        op = ops.PointerOp.of([self.memref], ops.memref_type(dtype, space=space or own))
        return Array(self.builder, self.builder.insert(op).results[0])

    def _width(self, offset: Index, count: int) -> int:
        if ops.space_of(self.memref) not in (ops.GLOBAL, ops.SHARED):
            return 1
        return math.gcd(count, ops.WIDEST_ACCESS // self.dtype.itemsize, *terms_of(offset).values())


class Builder:
    def __init__(self, block: Block) -> None:
        self._top = self._block = block
        self._variables: dict[str, SSAValue] = {}
        self._symbols: Mapping[str, SSAValue] = {}
        self.known: ChainMap[Hashable, Any] = ChainMap()
        """What has been computed, and can still be used here."""

    def emit(
        self, kind: type[KeywordOp], operands: Values = (), *dtypes: DType, **properties: Any
    ) -> Values:
        types = (SCALAR_TYPES[dtype] for dtype in dtypes)
        return self.insert(kind.of(operands, *types, **properties)).results

    def insert(self, op: Operation) -> Operation:
        self._block.add_op(op)
        return op

    def _pure(
        self, kind: type[KeywordOp], operands: Values, dtype: DType, **named: Any
    ) -> SSAValue:
        if (key := (kind, *operands, dtype, *named.values())) not in self.known:
            self.known[key] = self.emit(kind, operands, dtype, **named)[0]
        return self.known[key]

    def constant(self, number: Any, dtype: DType) -> SSAValue:
        data = np.array(number, dtype)
        if (key := (dtype, data.tobytes())) not in self.known:
            self.known[key] = self.emit(nn.ConstantOp, [], dtype, value=DataAttr(Data.of(data)))[0]
        return self.known[key]

    def apply(self, function: str, *operands: SSAValue | float) -> SSAValue:
        """A scalar function, or ``select``. Numbers take the type of the last value."""
        dtype = next(dtype_of(x) for x in reversed(operands) if isinstance(x, SSAValue))
        values = [x if isinstance(x, SSAValue) else self.constant(x, dtype) for x in operands]
        if function == "select":
            is_settled = values[0] is self.known.get((BOOL, b"\1"))
            return values[1] if is_settled else self._pure(nn.SelectOp, values, dtype)
        is_predicate = FUNCTIONS[function].is_predicate
        return self._pure(FUNCTION_OPS[function], values, BOOL if is_predicate else dtype)

    def cast(self, x: SSAValue, dtype: DType) -> SSAValue:
        return x if dtype_of(x) == dtype else self._pure(nn.CastOp, [x], dtype)

    def bitcast(self, x: SSAValue, dtype: DType) -> SSAValue:
        return self._pure(nn.BitcastOp, [x], dtype)

    def math(self, function: str, *operands: SSAValue) -> SSAValue:
        return self._pure(ops.MathOp, operands, dtype_of(operands[0]), function=function)

    def allocate(self, name: str, dtype: DType, size: int, space: str = ops.PRIVATE) -> Array:
        op = ops.AllocOp.of([], ops.memref_type(dtype, size, space))
        return self.declare(name, op)

    def declare(self, name: str, op: ops.AllocOp | ops.SharedOp) -> Array:
        op.result.name_hint, arrays = name, ops.AllocOp | ops.SharedOp
        if later := next((x for x in self._top.ops if not isinstance(x, arrays)), None):
            self._top.insert_op_before(op, later)
        else:
            self._top.add_op(op)
        return Array(self, op.result)

    def bind(self, name: str, value: SSAValue, extent: Index) -> Index:
        """A variable for a value that lies in ``range(extent)``."""
        value.name_hint = value.name_hint or name
        unique = f"${len(self._variables):04}"  # No symbolic dimension can have this name.
        self._variables[unique] = value
        return var(unique, extent)

    def let(self, name: str, index: Index, extent: Index) -> Index:
        """A variable for an index that is known to lie in ``range(extent)``."""
        if isinstance(index, int):
            return index
        if (index, extent) not in self.known:
            self.known[index, extent] = self.bind(name, self.index(index), extent)
        return self.known[index, extent]

    def clamp(self, name: str, index: Index, extent: Index) -> Index:
        """Past the edge it repeats the last position, so that loads need no mask."""
        return self.let(name, minimum(index, extent - 1), extent)

    def index(self, index: Index, dtype: DType | None = None) -> SSAValue:
        dtype = dtype or index_type(index)
        if isinstance(index, int):
            return self.constant(index, dtype)
        whole, operands = as_atom(index), dict[SSAValue, Index]()

        def operand(atom: Atom) -> Index:
            if atom.kind == "symbol" and atom.text not in self._symbols:
                return atom.expr
            if atom.is_name:
                value = (self._symbols if atom.kind == "symbol" else self._variables)[atom.text]
            elif atom is not whole and is_nonnegative(atom.expr):
                value = self.index(atom.expr)  # On its own, to be shared.
            else:
                return Atom.get(atom.kind, *(map_atoms(x, operand) for x in atom.args)).expr
            return operands.setdefault(value, picked(len(operands)))

        expression = map_atoms(index, operand)
        if expression == picked(0):
            return self.cast(next(iter(operands)), dtype)
        return self._pure(ops.IndexOp, list(operands), dtype, value=expression)

    def holds(self, nonnegative: Sequence[Index]) -> SSAValue:
        def compare(index: Index) -> SSAValue:
            larger = from_terms({m: f for m, f in terms_of(index).items() if f > 0})
            sides = larger - index, larger
            return self.apply("le", *(self.index(x, index_type(*sides)) for x in sides))

        if not (conditions := undecided(nonnegative)):
            return self.constant(conditions is not None, BOOL)
        return reduce(lambda a, b: self.apply("and", a, b), map(compare, conditions))

    @contextmanager
    def _inside(self, block: Block) -> Iterator[None]:
        outside = self._block, self.known
        self._block, self.known = block, self.known.new_child()
        yield
        self._block, self.known = outside

    @contextmanager
    def with_symbols(self, values: Mapping[str, SSAValue]) -> Iterator[None]:
        """Gives symbolic dimensions their values. What is computed meanwhile is then forgotten."""
        self._symbols = values
        with self._inside(self._block):
            yield
        self._symbols = {}

    @contextmanager
    def only_if(self, condition: SSAValue) -> Iterator[None]:
        with self._inside(block := Block()):
            yield
        block.add_op(scf.YieldOp())
        self._block.add_op(scf.IfOp(condition, [], Region(block)))

    @contextmanager
    def when(self, *nonnegative: Index) -> Iterator[None]:
        conditions = undecided(nonnegative)
        with self._inside(block := self._block if conditions == () else Block()):
            yield
        if conditions:
            block.add_op(scf.YieldOp())
            self._block.add_op(scf.IfOp(self.holds(conditions), [], Region(block)))
        elif conditions is None:
            block.drop_all_references()

    def branch(
        self, condition: SSAValue, then: Callable[[], Values], otherwise: Callable[[], Values]
    ) -> Values:
        """Runs one side. Both must give values of the same types."""
        sides: list[Region] = []
        results: Values = ()
        for side in (then, otherwise):
            with self._inside(block := Block()):
                block.add_op(scf.YieldOp(*(results := side())))
            sides.append(Region(block))
        self._block.add_op(op := scf.IfOp(condition, [x.type for x in results], sides[0], sides[1]))
        return op.results

    @contextmanager
    def loop(self, name: str, trips: Index, unroll: int | None = FULLY) -> Iterator[Index]:
        if trips == 1:
            with self._inside(self._block):
                yield 0
            return
        block = Block(arg_types=[SCALAR_TYPES[index_type(trips)]])
        with self._inside(block):
            yield self.bind(name, block.args[0], trips)
        self._close_loop(block, trips, unroll, [], [])

    @contextmanager
    def strided(
        self, name: str, first: Index, stop: Index, step: Index, unroll: int = 1
    ) -> Iterator[Index]:
        """A loop that takes one worker's share of ``range(stop)``."""
        dtype = index_type(first, stop, stop + step)
        with self._inside(block := Block(arg_types=[SCALAR_TYPES[dtype]])):
            yield self.bind(name, block.args[0], stop or 1)
        block.add_op(scf.YieldOp())
        lower, upper, by = (self.index(x, dtype) for x in (first, stop, step))
        self.insert(scf.ForOp(lower, upper, by, [], block)).attributes[ops.UNROLL] = IntegerAttr(
            unroll, i32
        )

    def repeat(
        self, initial: Values, test: Callable[[Values], Values], step: Callable[[Values], Values]
    ) -> Values:
        """An ``scf.while``. ``test`` gives the condition, and then what ``step`` takes."""
        with self._inside(before := Block(arg_types=[x.type for x in initial])):
            condition, *passed = test(before.args)
            before.add_op(scf.ConditionOp(condition, *passed))
        with self._inside(after := Block(arg_types=[x.type for x in passed])):
            after.add_op(scf.YieldOp(*step(after.args)))
        loop = scf.WhileOp(initial, after.arg_types, Region(before), Region(after))
        return self.insert(loop).results

    def fold(
        self,
        name: str,
        trips: Index,
        initial: Values,
        step: Callable[[Index, Values], Values],
        unroll: int | None,
    ) -> Values:
        """Runs ``values = step(counter, values)``, ``trips`` times."""
        block = Block(arg_types=[SCALAR_TYPES[index_type(trips)], *(x.type for x in initial)])
        with self._inside(block):
            results = step(self.bind(name, block.args[0], trips), block.args[1:])
        return self._close_loop(block, trips, unroll, initial, results).results

    def _close_loop(
        self, block: Block, trips: Index, unroll: int | None, initial: Values, results: Values
    ) -> Operation:
        block.add_op(scf.YieldOp(*results))
        start, stop, step = (self.index(x, index_type(trips)) for x in (0, trips, 1))
        self._block.add_op(op := scf.ForOp(start, stop, step, initial, block))
        if unroll is not None:
            op.attributes[ops.UNROLL] = IntegerAttr(unroll, i32)
        return op
