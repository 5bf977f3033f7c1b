"""Walks upstream operations, and builds ``simd`` code for each by its rule.

In a vectorised loop the same rules run on vectors that hold one iteration in each lane.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import IndexType, IntegerType, MemRefType, VectorType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ....core.dtypes import BOOL, I64, DType, working_type
from ....core.index import Index, maximum
from ....core.targets.cpu import CpuTarget
from ....dialects import simd
from ....dialects.common.diagnostics import place_of
from ....dialects.common.types import decode_type
from ....dialects.simd.builder import Builder, Value
from ....dialects.simd.ops import element_of
from ....errors import UnsupportedError
from ....passes.affine.expressions import Affine, Atom, Function
from ....runtime.kernel import MIN_SCRATCH_BYTES
from ..loops.functions import FUNCTIONS
from ..loops.indices import Indices

MAX_LANES = 1024
"""Of a vector, whose axes all lie in one."""
UNBOUNDED = 1 << 62
"""The extent of a name for a value that the index algebra knows nothing of."""

Size: TypeAlias = int | Value


@dataclass(frozen=True)
class Ramp:
    """The integers ``base + step * lane``."""

    base: Size
    step: Size
    lanes: int


Integer: TypeAlias = int | Value | Ramp


@dataclass(frozen=True)
class MemRef:
    """A view of flat memory, with its offset and strides in elements."""

    memory: Value
    dtype: DType
    offset: Size
    sizes: Sequence[Size]
    strides: Sequence[Size]


Item: TypeAlias = Value | Ramp | MemRef
Rule: TypeAlias = Callable[..., "Item | Sequence[Item] | None"]
"""Takes the emitter and the operation, and gives its results."""


def dtype_of(type: Attribute) -> DType:
    """Of its elements. An integer is signed, until an operation says otherwise."""
    element = element_of(type)
    if isinstance(element, IndexType):
        return I64
    if isinstance(element, IntegerType) and element.bitwidth in (8, 16, 32, 64):
        return np.dtype(f"i{element.bitwidth // 8}")
    try:
        return decode_type(element)[1]
    except VerifyException:
        raise UnsupportedError(f"the type {element} is not supported") from None


def lanes_of(type: Attribute) -> int:
    if not isinstance(type, VectorType):
        return 0
    if type.get_num_scalable_dims() or (lanes := math.prod(type.get_shape())) > MAX_LANES:
        raise UnsupportedError(f"a vector must have a fixed length, up to {MAX_LANES}, got {type}")
    return lanes


@dataclass
class Shared:
    """What all the code of a kernel shares."""

    target: CpuTarget
    rules: Mapping[str, Rule]
    makes_calls: bool
    scratch_top: Index = MIN_SCRATCH_BYTES
    """Where each thread's scratch memory is free from, at the place that is being built."""
    scratch_bytes: Index = MIN_SCRATCH_BYTES
    functions: dict[str, Block] = field(default_factory=dict)
    """The bodies of the ``simd.func``s, by name."""

    def need_scratch(self, end: Index) -> None:
        self.scratch_bytes = maximum(self.scratch_bytes, end)


class _PlacedError(UnsupportedError):
    """Its message names the operation."""


@dataclass(frozen=True)
class Emitter:
    shared: Shared
    indices: Indices
    items: dict[SSAValue, Item] = field(default_factory=dict)
    lanes: int = 0
    """How many iterations of a vectorised loop run at once."""
    mask: Value | None = None
    """The lanes that count, if not all. At least one does."""
    may_fork: bool = True
    depth: Size = 0
    """How many calls of functions are under way."""
    leaving: list[Callable[[], object]] = field(default_factory=list)
    """What is to be done at the end of the block."""

    @property
    def builder(self) -> Builder:
        return self.indices.builder

    def block(self, block: Block, arguments: Sequence[Item] = ()) -> list[Item]:
        """Builds all but the terminator, and gives its operands."""
        self.items.update(zip(block.args, arguments, strict=False))
        inside = replace(self, leaving=[])
        *ops, end = block.ops
        for op in ops:
            inside.operation(op)
        for action in reversed(inside.leaving):
            action()
        return [self.items[x] for x in end.operands]

    def operation(self, op: Operation) -> None:
        try:
            if (rule := self.shared.rules.get(op.name)) is None:
                raise UnsupportedError("it is not supported in loops")
            results = rule(self, op)
        except _PlacedError:
            raise
        except UnsupportedError as error:
            raise _PlacedError(f"{place_of(op)}: {error}") from None
        listed = [results] if isinstance(results, Item) else results or []
        self.items.update(zip(op.results, listed, strict=True))

    def __getitem__(self, value: SSAValue) -> Value:
        return self.value(self.items[value])

    def memref(self, value: SSAValue) -> MemRef:
        item = self.items[value]
        assert isinstance(item, MemRef)
        return item

    def value(self, x: Item | int) -> Value:
        if isinstance(x, Ramp):
            lanes = self.builder.emit(simd.LanesOp, [], I64, x.lanes)
            return self.value(self.add(self.multiply(lanes, x.step), x.base))
        assert not isinstance(x, MemRef)
        return self.builder.constant(x, I64) if isinstance(x, int) else x

    def integer(self, x: Affine | SSAValue | int) -> Integer:
        """Outer loops' terms come first, so that their sum is computed outside the inner loops."""
        x = Affine.of(x)
        terms = [self.multiply(self._atom(atom), factor) for atom, factor in x.terms.items()]
        return self.total([*terms, x.constant])

    def size(self, x: Affine | SSAValue | int) -> Size:
        return self.value(found) if isinstance(found := self.integer(x), Ramp) else found

    def total(self, terms: Sequence[Integer]) -> Integer:
        def order(x: Integer) -> float:
            x = x.base if isinstance(x, Ramp) else x
            return math.inf if isinstance(x, int) else x.depth + x.lanes * MAX_LANES

        return reduce(self.add, sorted(terms, key=order), 0)

    def _atom(self, atom: Atom) -> Integer:
        if not isinstance(atom, Function):
            item = self.items[atom]
            assert not isinstance(item, MemRef)
            is_narrow = isinstance(item, Value) and item.dtype != I64
            return self.value(item).convert("sext", I64) if is_narrow else item
        a, b = self.integer(atom.lhs), self.integer(atom.rhs)
        if atom.kind == "mul":
            return self.multiply(a, b)
        quotient = floor_divide(self.value(a), b if isinstance(b, int) else self.value(b))
        return quotient if atom.kind == "floordiv" else self.value(a) - quotient * self.value(b)

    def add(self, a: Any, b: Any) -> Any:
        if isinstance(b, Ramp) and not isinstance(a, Ramp):
            a, b = b, a
        if isinstance(a, Ramp):
            if isinstance(b, Value) and b.lanes:
                return self.value(a) + b
            other = b if isinstance(b, Ramp) else Ramp(b, 0, 0)
            return Ramp(self.add(a.base, other.base), self.add(a.step, other.step), a.lanes)
        return b if _is(a, 0) else a if _is(b, 0) else a + b

    def multiply(self, a: Any, b: Any) -> Any:
        if isinstance(b, Ramp):
            a, b = b, a
        if _is(a, 0) or _is(b, 0):
            return 0
        if not isinstance(a, Ramp):
            return b if _is(a, 1) else a if _is(b, 1) else a * b
        if isinstance(b, int) or not b.lanes:
            return Ramp(self.multiply(a.base, b), self.multiply(a.step, b), a.lanes)
        return self.value(a) * self.value(b)

    def extreme(self, kind: str, xs: Sequence[Size]) -> Size:
        """The ``min`` or the ``max``."""

        def pick(a: Size, b: Size) -> Size:
            if isinstance(a, int) and isinstance(b, int):
                return min(a, b) if kind == "min" else max(a, b)
            return self.builder.binary(kind, a, b)

        return reduce(pick, xs)

    def fail_if(self, op: Operation, failed: Value | bool, message: str, *shown: Integer) -> None:
        """``message`` has a ``{}`` for each of ``shown``."""
        if failed is False:
            return
        failed = self.builder.constant(1, BOOL) if failed is True else failed
        failed = failed & self.mask if self.mask and failed.lanes else failed
        place, text = (x.replace("%", "%%").replace("\0", " ") for x in (place_of(op), message))
        template = f"{place}: {text.format(*['%lld'] * len(shown)) if shown else text}"
        operands = [failed.ssa, *(self.value(x).ssa for x in shown)]
        self.builder.insert(simd.AssertOp.of(operands, message=template))

    def when(self, condition: Value, body: Callable[[], object]) -> None:
        self.builder.branch(condition, lambda: (body(), ())[1], tuple)

    def flatten(self, items: Sequence[Item]) -> list[Value]:
        """What crosses a branch for each: a memref's parts, or a value with all its lanes."""
        values: list[Value] = []
        for x in items:
            if isinstance(x, MemRef):
                values += [x.memory, *map(self.value, (x.offset, *x.sizes, *x.strides))]
            else:
                values.append(self.value(x).spread(self.lanes))
        return values

    def unflatten(
        self, values: Sequence[Value | SSAValue], types: Sequence[Attribute]
    ) -> list[Item]:
        parts = iter(values)

        def take(dtype: DType = I64) -> Value:
            x = next(parts)
            return x if isinstance(x, Value) else self.builder.wrap(x, dtype)

        def item(type: Attribute) -> Item:
            if not isinstance(type, MemRefType):
                return take(working_type(dtype_of(type)))
            memory, offset, shape = take(), take(), type.get_shape()
            sizes, strides = ([take() for _ in shape] for _ in range(2))
            stated = type.get_strides() or [None] * len(shape)
            sizes = [x if n < 0 else n for x, n in zip(sizes, shape, strict=True)]
            strides = [x if n is None else n for x, n in zip(strides, stated, strict=True)]
            return MemRef(memory, dtype_of(type), offset, sizes, strides)

        return list(map(item, types))


def _is(x: Integer, number: int) -> bool:
    return isinstance(x, int) and x == number


def floor_divide(a: Value, b: Size) -> Value:
    if isinstance(b, int) and b > 0:
        return a >> b.bit_length() - 1 if b.bit_count() == 1 else (a < 0).select(a - (b - 1), a) / b
    a, b = a.builder.match(a, b)
    rest = FUNCTIONS["rem"](a, b)
    return FUNCTIONS["div"](a, b) - (rest.differs(0) & ((rest ^ b) < 0)).convert("zext", a.dtype)
