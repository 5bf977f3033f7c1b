"""How a variable crosses the edge of a region: as operands, or in a buffer of its own."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StridedLayoutAttr, i1
from xdsl.ir import Attribute, SSAValue

from ...core.dtypes import BOOL
from ...core.limits import MAX_ELEMENTS
from ...dialects import nn
from ...dialects.common.types import SCALAR_TYPES
from ...errors import UnsupportedError
from ...lowering.linalg.scalars import scalar_type
from ...lowering.upstream.builder import INDEX
from . import integers, scalars
from .arrays import Array, Arrays, Storage, Tile, View
from .kinds import (
    ArrayKind,
    ConstantKind,
    GroupKind,
    Kind,
    Maybe,
    MaybeKind,
    NumberKind,
    Unbound,
    parts_of,
)
from .scalars import Scalar

Writes = list[tuple[View, nn.Tensor]]


class Slot:
    """This one passes nothing: the value is the same on every path that has one."""

    def __init__(self, value: Any) -> None:
        self.types: list[Attribute] = []
        self._value = value

    def give(self, x: Any, writes: Writes) -> list[SSAValue]:
        """The operands for ``x``, which may be ``Unbound``."""
        return []

    def take(self, values: Iterator[SSAValue]) -> Any:
        return self._value


class _Number(Slot):
    def __init__(self, arrays: Arrays, kind: NumberKind) -> None:
        self.code, self.kind = arrays.code, kind
        self.types = [INDEX if kind.is_integer else scalar_type(kind.dtype)]

    def give(self, x: Any, writes: Writes) -> list[SSAValue]:
        code, x = self.code, 0 if isinstance(x, Unbound) else x
        if self.kind.is_integer:
            return [integers.value_of(code, scalars.as_integer(code, x))]
        return [scalars.value_of(code, scalars.convert(code, x, self.kind.dtype))]

    def take(self, values: Iterator[SSAValue]) -> Any:
        kind = self.kind
        if kind.is_integer:
            return integers.within(self.code, next(values), kind.low, kind.high)
        return Scalar(next(values), kind.dtype, kind.is_weak)


class _View(Slot):
    def __init__(self, arrays: Arrays, kind: ArrayKind) -> None:
        self.arrays, self.kind = arrays, kind
        layout = [] if kind.is_contiguous else [StridedLayoutAttr([None] * kind.rank, None)]
        self.types = [MemRefType(SCALAR_TYPES[kind.dtype], [DYNAMIC_INDEX] * kind.rank, *layout)]

    def give(self, x: Any, writes: Writes) -> list[SSAValue]:
        return [self.arrays.code.builder().cast(self.arrays.window(x), self.types[0])]

    def take(self, values: Iterator[SSAValue]) -> Any:
        code, memref = self.arrays.code, next(values)
        axes = (integers.value_of(code, axis) for axis in range(self.kind.rank))
        sizes = (code.pure("memref.dim", [memref, axis], INDEX) for axis in axes)
        sizes = [integers.within(code, size, 0, MAX_ELEMENTS) for size in sizes]
        return View.of(memref, sizes, self.kind.storage)


class _Buffer(Slot):
    def __init__(self, arrays: Arrays, home: View) -> None:
        super().__init__(home)
        self.arrays, self.home = arrays, home

    def give(self, x: Any, writes: Writes) -> list[SSAValue]:
        arrays, home = self.arrays, self.home
        is_there = isinstance(x, View) and replace(x, storage=home.storage) == home
        if not is_there and not isinstance(x, Unbound):
            shape = arrays.graph.shape(home.sizes)
            writes.append((home, arrays.tensor(x).assume_shape(shape)))
        return []


class _Group(Slot):
    def __init__(self, type: type, parts: Sequence[Slot]) -> None:
        self.type, self.parts, self.types = type, parts, [x for part in parts for x in part.types]

    def give(self, x: Any, writes: Writes) -> list[SSAValue]:
        given = [x] * len(self.parts) if isinstance(x, Unbound) else parts_of(x)
        return [
            y for slot, part in zip(self.parts, given, strict=True) for y in slot.give(part, writes)
        ]

    def take(self, values: Iterator[SSAValue]) -> Any:
        parts = [slot.take(values) for slot in self.parts]
        return slice(*parts) if self.type is slice else tuple(parts)


class Flagged(Slot):
    """For a variable that only some paths assign."""

    def __init__(self, arrays: Arrays, bound: Slot) -> None:
        self.code, self.bound, self.types = arrays.code, bound, [i1, *bound.types]

    def give(self, x: Any, writes: Writes) -> list[SSAValue]:
        flag, x = (x.is_bound, x.value) if isinstance(x, Maybe) else (not isinstance(x, Unbound), x)
        return [scalars.value_of(self.code, flag), *self.bound.give(x, writes)]

    def take(self, values: Iterator[SSAValue]) -> Any:
        return Maybe(Scalar(next(values), BOOL, True), self.bound.take(values))


def slot_for(
    arrays: Arrays,
    kind: Kind,
    samples: Sequence[Any],
    site: Hashable,
    spare: View | None = None,
    *,
    is_optional: bool = False,
) -> Slot:
    """``samples`` are values that it will pass. ``spare`` is a buffer that it may take over."""
    samples = [
        x.value if isinstance(x, Maybe) else x for x in samples if not isinstance(x, Unbound)
    ]
    match kind:
        case ConstantKind():
            return Slot(kind.value)
        case NumberKind():
            return _Number(arrays, kind)
        case MaybeKind(bound=None):
            return Slot(Unbound())
        case MaybeKind():
            assert kind.bound is not None
            return Flagged(arrays, slot_for(arrays, kind.bound, samples, site, is_optional=True))
        case GroupKind():
            parts = [
                slot_for(
                    arrays, x, [parts_of(y)[n] for y in samples], (site, n), is_optional=is_optional
                )
                for n, x in enumerate(kind.parts)
            ]
            return _Group(kind.type, parts)
        case _ if kind.is_view and not is_optional:
            return _View(arrays, kind)
        case _:
            own = spare.storage.roots if spare else frozenset([site])
            storage = Storage(own, kind.storage.family - own, is_carried=True)
            return _Buffer(
                arrays,
                replace(spare, storage=storage) if spare else _home(arrays, samples, storage),
            )


def _home(arrays: Arrays, samples: Sequence[Array], storage: Storage) -> View:
    code, graph = arrays.code, arrays.graph
    for x in samples:
        if isinstance(x, Tile) and graph.is_visible(shape := x.tensor.shape):
            return arrays.allocate(shape, x.dtype, storage)
        sizes = [axis.extent for axis in x.axes] if isinstance(x, View) else None
        values = (size.value for size in sizes or () if isinstance(size, integers.Int))
        if sizes is not None and code.depth_of(*values) < len(code.scopes):
            return arrays.allocate(graph.shape(sizes), x.dtype, storage)
    raise UnsupportedError(
        "an array that is used after a loop or a branch needs a shape that is known before it: "
        "assign the array there first"
    )


def give_all(arrays: Arrays, slots: Sequence[Slot], values: Sequence[Any]) -> list[SSAValue]:
    """Every array is read before any buffer is written, since two variables may swap."""
    writes: Writes = []
    operands = [y for slot, x in zip(slots, values, strict=True) for y in slot.give(x, writes)]
    for home, tensor in writes:
        arrays.write(home, tensor)
    return operands


def take_all(slots: Sequence[Slot], values: Sequence[SSAValue]) -> list[Any]:
    remaining = iter(values)
    return [slot.take(remaining) for slot in slots]
