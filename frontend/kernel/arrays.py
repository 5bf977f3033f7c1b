"""Arrays, which are either tensors of ``nn`` or views of a memref.

A new array is a tensor, so that the work on it can fuse. If the kernel turns out to write to it or
to take it apart, the translation starts again and gives that array a memref.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects import builtin
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StridedLayoutAttr
from xdsl.ir import SSAValue

from ...core.dtypes import DType, native
from ...core.index import product
from ...core.shapes import Shape
from ...dialects import nn
from ...dialects.common.types import SCALAR_TYPES, element_dtype, tensor_type
from ...lowering.linalg.scalars import scalar_type
from ...lowering.upstream.builder import window_of
from . import integers, scalars
from .code import BODY, ENTRY
from .extents import TileGraph
from .integers import Int, Integer
from .scalars import Number, Scalar


@dataclass(frozen=True)
class Storage:
    """Each array that the kernel makes is named by its place in the source."""

    roots: frozenset[Hashable]
    """Those whose memory it may be."""
    copied: frozenset[Hashable] = frozenset()
    """Those whose memory it may be under Python, but of which it is a copy here."""
    is_carried: bool = False
    """Whether it is a variable's buffer, which a loop or a branch overwrites."""

    @property
    def family(self) -> frozenset[Hashable]:
        return self.roots | self.copied


class Outside(NamedTuple):
    """The name of an array that the kernel did not make."""

    name: str
    is_constant: bool = False


@dataclass(frozen=True, eq=False)
class Tile:
    tensor: nn.Tensor
    storage: Storage

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype


class Axis(NamedTuple):
    extent: Integer
    source: int | None
    """Of the memref, unless it is a new axis."""
    step: Integer = 1


@dataclass(frozen=True)
class View:
    memref: SSAValue
    sizes: tuple[Integer, ...]
    """Of the memref."""
    storage: Storage
    dtype: DType
    """It may differ from the memref's, but has that width."""
    offsets: tuple[Integer, ...]
    axes: tuple[Axis, ...]

    @staticmethod
    def of(memref: SSAValue, sizes: Sequence[Integer], storage: Storage) -> View:
        axes = tuple(Axis(size, number) for number, size in enumerate(sizes))
        dtype = element_dtype(memref.type)
        return View(memref, tuple(sizes), storage, dtype, (0,) * len(axes), axes)

    def spans(self, axis: Axis) -> bool:
        """Whether the axis is all of one of the memref's, in order."""
        if axis.source is None:
            return False
        return (self.offsets[axis.source], axis.step, axis.extent) == (
            0,
            1,
            self.sizes[axis.source],
        )

    @property
    def is_contiguous(self) -> bool:
        """Whether it is all of a memref that has the identity layout."""
        type = self.memref.type
        is_plain = isinstance(type, MemRefType) and isinstance(type.layout, builtin.NoneAttr)
        return is_plain and self == View.of(self.memref, self.sizes, self.storage)

    @property
    def order(self) -> list[int]:
        """The memref's axes that it has."""
        return [x.source for x in self.axes if x.source is not None]


Array: TypeAlias = Tile | View


class RestartError(Exception):
    """The translation has learnt something that changes what it had built."""


class Arrays:
    def __init__(
        self, graph: TileGraph, in_memory: set[Hashable], site: Callable[[], Hashable]
    ) -> None:
        """The arrays that are ``in_memory`` get a memref. ``site`` names the one being made."""
        self.graph, self.code, self._in_memory, self._site = graph, graph.code, in_memory, site
        self.written: set[Hashable] = set()

    def shape(self, x: Array) -> tuple[Integer, ...]:
        if isinstance(x, View):
            return tuple(axis.extent for axis in x.axes)
        return tuple(map(self.graph.size, x.tensor.shape))

    def new(self, tensor: nn.Tensor, copied: frozenset[Hashable] = frozenset()) -> Array:
        storage = Storage(frozenset([site := self._site()]), copied)
        if site not in self._in_memory:
            return Tile(tensor, storage)
        self.write(view := self.allocate(tensor.shape, tensor.dtype, storage), tensor)
        return view

    def empty(self, shape: Shape, dtype: DType) -> Array:
        if (site := self._site()) in self._in_memory:
            return self.allocate(shape, dtype, Storage(frozenset([site])))
        return self.new(self.graph.full(shape, 0, dtype))

    def constant(self, data: np.ndarray) -> nn.Tensor:
        return self.graph.constant(np.array(data, scalars.supported(native(data.dtype)), order="C"))

    def table(self, data: np.ndarray, name: str) -> View:
        """A global array, or one of a closure."""
        code = self.code
        if (known := code.recall(key := ("table", id(data)))) is None:
            with code.inside(code.scopes[ENTRY]):
                memref = self.buffer_of(self.constant(data))
            known = View.of(memref, data.shape, Storage(frozenset([Outside(name, True)])))
            code.scopes[ENTRY].known[key] = known
            code.scopes[ENTRY].known[key, "data"] = data  # No other array may take its identity.
        return known

    def buffer_of(self, x: nn.Tensor) -> SSAValue:
        type = memref_type(x.shape, x.dtype)
        return self.code.builder().value("bufferization.to_buffer", [x.value], type)

    def allocate(self, shape: Shape, dtype: DType, storage: Storage) -> View:
        """What the function itself allocates, the plan can place in its arena or in a result."""
        code, sizes = self.code, list(map(self.graph.size, shape))
        values = [x if isinstance(x, int) else x.value for x in sizes]
        dynamic = [x for x in values if not isinstance(x, int)]
        is_planned = len(code.scopes) == BODY + 1 and code.depth_of(*dynamic) == ENTRY
        is_planned &= self.graph.is_known_outside(shape)
        memref = code.builder(ENTRY if is_planned else -1).alloc(memref_type(shape, dtype), values)
        code.memrefs.update(dict.fromkeys(storage.roots, memref))
        if not is_planned:
            code.scopes[-1].allocations.append(memref)
        return View.of(memref, sizes, storage)

    def in_memory(self, x: Array) -> View:
        if isinstance(x, Tile):
            self._in_memory.update(x.storage.roots)
            raise RestartError
        return x

    def tensor(self, x: Array | np.generic | Scalar) -> nn.Tensor:
        code, graph = self.code, self.graph
        if isinstance(x, Tile):
            return x.tensor
        if isinstance(x, np.generic):
            return graph.full((), x, x.dtype)
        if isinstance(x, Scalar):
            element = scalars.with_type(code, x.value, SCALAR_TYPES[x.dtype])
            type = tensor_type((), x.dtype)
            return graph(code.builder().value("tensor.from_elements", [element], type))
        type = tensor_type(self._stored_shape(x), element_dtype(x.memref.type))
        tensor = graph(code.builder().value("bufferization.to_tensor", [self.window(x)], type))
        tensor = tensor.transpose([sorted(x.order).index(axis) for axis in x.order])
        tensor = tensor if tensor.dtype == x.dtype else tensor.view(x.dtype)
        return tensor.reshape(graph.shape(self.shape(x)))

    def scalar(self, x: nn.Tensor) -> Scalar:
        element = self.code.builder().value("tensor.extract", [x.value], SCALAR_TYPES[x.dtype])
        return Scalar(scalars.with_type(self.code, element, scalar_type(x.dtype)), x.dtype)

    def write(self, view: View, x: nn.Tensor) -> None:
        """``x`` must have the view's shape and type."""
        stored = element_dtype(view.memref.type)
        kept = [n for n, axis in zip(x.shape, view.axes, strict=True) if axis.source is not None]
        x = x.reshape(kept).transpose([view.order.index(axis) for axis in sorted(view.order)])
        x = x if x.dtype == stored else x.view(stored)
        name, operands = "bufferization.materialize_in_destination", [x.value, self.window(view)]
        self.code.builder().op(name, operands, writable=builtin.UnitAttr())

    def _stored_shape(self, view: View) -> Shape:
        axes = sorted((x.source, n) for n, x in enumerate(view.axes) if x.source is not None)
        return self.graph.shape([view.axes[number].extent for _, number in axes])

    def window(self, view: View) -> SSAValue:
        """A memref of the view's elements, with its axes in the order of memory."""
        rank, code = len(view.sizes), self.code
        own = {axis.source: axis for axis in view.axes if axis.source is not None}
        if len(own) == rank and all(map(view.spans, own.values())):
            return view.memref
        axes = [own.get(number, Axis(1, number)) for number in range(rank)]
        parts = view.offsets, [self.graph.as_bound(x.extent) for x in axes], [x.step for x in axes]
        given = [[x if isinstance(x, int) else x.value for x in part] for part in parts]
        if (known := code.recall(key := (view.memref, *map(tuple, given), *sorted(own)))) is None:
            whole: Any = view.memref.type
            stated = zip(whole.get_strides(), given[2], strict=True)
            strides = [a * b if a and isinstance(b, int) else None for a, b in stated]
            sizes = [x if isinstance(x, int) else DYNAMIC_INDEX for x in given[1]]
            layout = StridedLayoutAttr([strides[n] for n in sorted(own)], None)
            type = MemRefType(whole.element_type, [sizes[n] for n in sorted(own)], layout)
            operands, properties = window_of([view.memref], *given)
            known = code.builder().value("memref.subview", operands, type, **properties)
            code.scopes[-1].known[key] = known
        return known

    def reshaped(self, view: View, shape: Shape) -> View:
        """Of a contiguous view."""
        sizes = list(map(self.graph.size, shape))
        strides = [self.graph.size(product(shape[axis + 1 :])) for axis in range(len(shape))]
        given = [[x if isinstance(x, int) else x.value for x in part] for part in (sizes, strides)]
        operands, properties = window_of([view.memref], [0], *given)
        type = memref_type(shape, view.dtype)
        memref = self.code.builder().value("memref.reinterpret_cast", operands, type, **properties)
        return View.of(memref, sizes, view.storage)

    def load(self, view: View, at: Sequence[Integer]) -> Scalar:
        code, stored = self.code, element_dtype(view.memref.type)
        value = code.builder().value("memref.load", self._element(view, at), SCALAR_TYPES[stored])
        x = Scalar(scalars.with_type(code, value, scalar_type(stored)), stored)
        return x if stored == view.dtype else scalars.apply(code, "view", x, view.dtype)

    def store(self, view: View, at: Sequence[Integer], x: Number) -> None:
        code, stored = self.code, element_dtype(view.memref.type)
        x = scalars.convert(code, x, view.dtype)
        x = x if stored == view.dtype else scalars.apply(code, "view", x, stored)
        value = scalars.with_type(code, scalars.value_of(code, x), SCALAR_TYPES[stored])
        code.builder().op("memref.store", [value, *self._element(view, at)])

    def _element(self, view: View, at: Sequence[Integer]) -> list[SSAValue]:
        """A memref and its subscripts. The access itself checks their range."""
        is_direct = all(view.spans(x) for x in view.axes if x.source is not None)
        subscripts = dict(enumerate(view.offsets)) if is_direct else {}
        for axis, index in zip(view.axes, at, strict=True):
            if axis.source is None:
                message = "an index is out of range for an axis of 1"
                integers.require_at_least(index, -1, message)
                integers.require_at_least(0, index, message)
            else:
                subscripts[axis.source] = from_the_end(index, axis.extent)
        values = (integers.value_of(self.code, subscripts[n]) for n in sorted(subscripts))
        return [view.memref if is_direct else self.window(view), *values]


def has_known_sign(x: Integer) -> bool:
    return integers.at_least(x, 0) or integers.at_least(-1, x)


def from_the_end(index: Integer, size: Integer) -> Integer:
    """A negative index counts from the end. One that is out of range stays so."""
    if has_known_sign(index):
        return index if integers.at_least(index, 0) else index + size
    assert isinstance(index, Int)
    code = index.code
    further = code.pure(
        "arith.addi", [index.value, integers.value_of(code, size)], index.value.type
    )
    fits = integers.compare(integers.within(code, further), "ult", size)
    return integers.within(
        code, code.pure("arith.select", [fits, further, index.value], further.type)
    )


def memref_type(shape: Shape, dtype: DType) -> MemRefType:
    sizes = [extent if isinstance(extent, int) else DYNAMIC_INDEX for extent in shape]
    return MemRefType(SCALAR_TYPES[dtype], sizes)
