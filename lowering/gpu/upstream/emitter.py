"""Walks upstream operations, and builds a thread's program for each by its rule.

Offsets, sizes and strides stay in the index algebra, which drops the checks that it can prove.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from ....core.dtypes import I64, U64
from ....core.index import Index, product, substitute
from ....core.limits import MAX_ELEMENTS
from ....core.shapes import Shape
from ....core.targets.gpu import GpuTarget
from ....dialects import simt
from ....dialects.common.diagnostics import place_of
from ....dialects.common.types import element_dtype
from ....dialects.simt.builder import Array, Values
from ....dialects.simt.ops import GENERIC
from ....dialects.te import terms
from ....dialects.te.terms import TensorRef, Term
from ....errors import UnsupportedError
from ....passes.affine.expressions import Affine, Atom, Function
from ....passes.affine.loops import LOADS, terminator
from ...upstream.graph.scalars import FUNCTIONS
from ..kernels.expressions import Evaluator
from .shared_memory import ArenaBuilder
from .structure import Structure

OUT_OF_RANGE = "index {} is out of range for an axis of {}"
UNBOUNDED = 1 << 63


@dataclass(frozen=True)
class MemRef:
    """A view of flat memory, with its offset and strides in elements."""

    array: Array
    offset: Index
    sizes: Sequence[Index]
    strides: Sequence[Index]

    @staticmethod
    def row_major(array: Array, sizes: Sequence[Index], offset: Index = 0) -> MemRef:
        return MemRef(array, offset, sizes, row_major(sizes))

    def at(self, indices: Sequence[Index]) -> Index:
        return self.offset + sum(x * n for x, n in zip(indices, self.strides, strict=True))


def row_major(sizes: Sequence[Index]) -> Shape:
    return tuple(product(sizes[axis + 1 :]) for axis in range(len(sizes)))


class Worker(NamedTuple):
    """A thread or a block, as one of ``peers`` that share some work."""

    number: Index = 0
    peers: Index = 1


Item: TypeAlias = SSAValue | MemRef
Rule: TypeAlias = Callable[..., "Item | Sequence[Item] | None"]
"""Takes the emitter and the operation, and gives its results."""


class _PlacedError(UnsupportedError):
    """Its message names the operation."""


@dataclass
class Emitter:
    """If a block works as one, all its threads run the scalar code, and so take the same path."""

    target: GpuTarget
    rules: Mapping[str, Rule]
    structure: Structure
    b: ArenaBuilder
    thread: Worker
    """Among those that run this code together."""
    block: Worker = field(default_factory=Worker)
    """Among those that share this operation on tiles."""
    items: dict[SSAValue, Item] = field(default_factory=dict)
    counters: dict[str, Index] = field(default_factory=dict)
    """What stands for each counter that ``Sizes`` names."""

    def __post_init__(self) -> None:
        loads = (
            x for x in self.structure.function.walk() if x.name in (*LOADS, "memref.atomic_rmw")
        )
        self._loads_what_changes = not all(map(self.structure.is_repeatable, loads))

    @property
    def is_team(self) -> bool:
        return self.thread.peers != 1

    def run(self, block: Block, arguments: Sequence[Item] = ()) -> list[Item]:
        """Builds all but the terminator, and gives its operands."""
        self.items.update(zip(block.args, arguments, strict=False))
        for op in list(block.ops)[:-1]:
            self.operation(op)
        return [self.items[x] for x in terminator(block).operands]

    def operation(self, op: Operation) -> None:
        try:
            if any(isinstance(x, VectorType) for x in (*op.operand_types, *op.result_types)):
                raise UnsupportedError("vectors are not supported on a GPU")
            if (rule := self.rules.get(op.name)) is None:
                raise UnsupportedError("it is not supported on a GPU")
            self.b.user = op
            results = rule(self, op)
        except _PlacedError:
            raise
        except UnsupportedError as error:
            raise _PlacedError(f"{place_of(op)}: {error}") from None
        listed = [results] if isinstance(results, Item) else results or []
        self.items.update(zip(op.results, listed, strict=True))

    def __getitem__(self, value: SSAValue) -> SSAValue:
        item = self.items[value]
        assert isinstance(item, SSAValue)
        return item

    def memref(self, value: SSAValue) -> MemRef:
        item = self.items[value]
        assert isinstance(item, MemRef)
        return item

    def evaluate(self, function: Callable[..., Term], *operands: SSAValue) -> SSAValue:
        """A function of terms, on values."""
        given = [terms.load(TensorRef((), element_dtype(x.type)), []) for x in operands]
        self.b.known.update({term: [x] for term, x in zip(given, operands, strict=True)})
        return Evaluator(self.b, {}).values(function(*given), 1)[0]

    def exact(self, x: Affine | SSAValue | int) -> Index | None:
        index = self.structure.sizes[x].exact
        return None if index is None else self.counted(index)

    def counted(self, index: Index) -> Index:
        """One of ``Sizes``, in this thread's variables."""
        return substitute(index, self.counters)

    def integer(self, x: Affine | SSAValue | int) -> SSAValue:
        """In 64 bits, which wrap."""
        b, x = self.b, Affine.of(x)
        if (index := self.exact(x)) is not None:
            return b.index(index, I64)
        parts = [
            self._atom(atom) if factor == 1 else b.apply("mul", self._atom(atom), _wrapped(factor))
            for atom, factor in x.terms.items()
        ]
        parts += [b.constant(_wrapped(x.constant), I64)] * (x.constant != 0)
        return reduce(partial(b.apply, "add"), parts)

    def _atom(self, atom: Atom) -> SSAValue:
        if not isinstance(atom, Function):
            return self.b.cast(self[atom], I64)
        sides = self.integer(atom.lhs), self.integer(atom.rhs)
        if atom.kind == "mul":
            return self.b.apply("mul", *sides)
        quotient = self.evaluate(FUNCTIONS["floordivsi"], *sides)
        if atom.kind == "floordiv":
            return quotient
        return self.b.apply("sub", sides[0], self.b.apply("mul", quotient, sides[1]))

    def extreme(self, kind: str, xs: Sequence[Affine]) -> SSAValue:
        """The ``min`` or the ``max``."""
        return reduce(partial(self.b.apply, kind), map(self.integer, xs))

    def signed(self, x: Affine | SSAValue | int) -> Index:
        return self._signed(self.integer(x)) if (index := self.exact(x)) is None else index

    def _signed(self, value: SSAValue) -> Index:
        """As a difference, since no variable of an index is negative."""
        b = self.b
        above, below = (b.apply("max", x, 0) for x in (value, b.apply("neg", value)))
        return b.bind("above", above, UNBOUNDED) - b.bind("below", below, UNBOUNDED)

    def size(self, op: Operation, x: Affine | SSAValue | int) -> Index:
        """Checks that it is not negative."""
        message = "a size cannot be negative, got {}"
        if (index := self.exact(x)) is not None:
            self.require(op, [index], message, index)
            return index
        self.fail_if(op, self.b.apply("lt", value := self.integer(x), 0), message, value)
        return self.b.bind("size", value, UNBOUNDED)

    def subscript(self, op: Operation, x: Affine | SSAValue, extent: Index) -> Index:
        """Checks that it lies inside the axis."""
        if (index := self.exact(x)) is not None:
            self.require_inside(op, index, extent)
            return index
        b, value = self.b, self.integer(x)
        is_outside = b.apply("le", b.cast(b.index(extent, I64), U64), b.cast(value, U64))
        self.fail_if(op, is_outside, OUT_OF_RANGE, value, extent)
        return b.bind("at", value, extent or 1)

    def require_inside(self, op: Operation, index: Index, extent: Index) -> None:
        self.require(op, [index, extent - 1 - index], OUT_OF_RANGE, index, extent)

    def require_equal(self, op: Operation, a: Index, b: Index, message: str) -> None:
        self.require(op, [a - b, b - a], message, a, b)

    def require(
        self, op: Operation, nonnegative: Sequence[Index], message: str, *shown: Index
    ) -> None:
        conditions = [x for x in nonnegative if x not in self.b.known]
        if terms.undecided(conditions) != ():
            self.fail_if(op, self.b.apply("not", self.b.holds(conditions)), message, *shown)
            self.b.known.update(dict.fromkeys(conditions))

    def fail_if(
        self, op: Operation, failed: SSAValue, message: str, *shown: Index | SSAValue
    ) -> None:
        """``message`` has a ``{}`` for each of ``shown``."""
        b = self.b
        with b.only_if(failed):
            values = (x if isinstance(x, SSAValue) else b.index(x, I64) for x in (*shown, 0, 0))
            b.emit(simt.ReportOp, list(values)[:2], message=template(op, message, len(shown)))
            b.emit(simt.ExitOp)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Around whatever writes memory. A block sees the writes afterwards, and not before."""
        if self.is_team and self._loads_what_changes:
            self.b.emit(simt.BarrierOp)
        yield
        if self.is_team:
            self.b.emit(simt.BarrierOp)

    def once(self) -> AbstractContextManager[None]:
        """For what only one thread of a block does."""
        return self.b.when(-self.thread.number)

    def flatten(self, items: Sequence[Item]) -> list[SSAValue]:
        """What crosses a branch for each: a value, or a memref's parts."""
        values: list[SSAValue] = []
        for x in items:
            if isinstance(x, MemRef):
                numbers = (self.b.index(n, I64) for n in (x.offset, *x.sizes, *x.strides))
                values += [x.array.pointer(x.array.dtype, GENERIC).memref, *numbers]
            else:
                values.append(x)
        return values

    def unflatten(self, values: Values, types: Sequence[Attribute]) -> list[Item]:
        parts = iter(values)

        def item(type: Attribute) -> Item:
            if not isinstance(type, MemRefType):
                return next(parts)
            array, offset, shape = Array(self.b, next(parts)), next(parts), type.get_shape()
            sizes, strides = ([next(parts) for _ in shape] for _ in range(2))
            stated = type.get_strides() or [None] * len(shape)
            return MemRef(
                array,
                self._signed(offset),
                [
                    self.b.bind("size", x, MAX_ELEMENTS + 1) if n < 0 else n
                    for x, n in zip(sizes, shape, strict=True)
                ],
                [self._signed(x) if n is None else n for x, n in zip(strides, stated, strict=True)],
            )

        return list(map(item, types))


def template(op: Operation, message: str, fields: int) -> str:
    """For ``simt.report``."""
    place, text = (x.replace("%", "%%").replace("\0", " ") for x in (place_of(op), message))
    return f"{place}: {text.format(*['%lld'] * fields) if fields else text}"


def _wrapped(number: int) -> int:
    return (number + UNBOUNDED) % (2 * UNBOUNDED) - UNBOUNDED
