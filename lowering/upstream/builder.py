"""Builds operations of upstream's dialects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects import arith, builtin, func
from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, IntegerAttr, LocationAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import upstream
from ...dialects.common.syntax import segment_sizes
from .operations import constant_index, element_of, is_memref, sizes_of

Size: TypeAlias = int | SSAValue

INDEX = builtin.IndexType()
SEGMENTS = "operandSegmentSizes"


@dataclass(frozen=True)
class Builder:
    """Hands each new operation to ``insert``, with a location."""

    insert: Callable[[Operation], object]
    location: LocationAttr

    @staticmethod
    def before(op: Operation) -> Builder:
        return Builder(lambda new: Rewriter.insert_op(new, InsertPoint.before(op)), op.location)

    def inside(self, block: Block) -> Builder:
        return replace(self, insert=block.add_op)

    def add(self, op: Operation) -> Operation:
        op.location = self.location
        self.insert(op)
        return op

    def op(
        self,
        name: str,
        operands: Sequence[SSAValue] = (),
        types: Sequence[Attribute] = (),
        regions: Sequence[Region] = (),
        successors: Sequence[Block] = (),
        **properties: Any,
    ) -> Operation:
        return self.add(upstream.create(name, operands, types, properties, regions, successors))

    def value(
        self, name: str, operands: Sequence[SSAValue], type: Attribute, **properties: Any
    ) -> SSAValue:
        return self.op(name, operands, [type], **properties).results[0]

    def like(
        self,
        op: Operation,
        operands: Sequence[SSAValue],
        types: Sequence[Attribute],
        successors: Sequence[Block] = (),
        **changes: Any,
    ) -> Operation:
        """The same kind of operation, which takes over the regions of ``op``."""
        regions = [op.detach_region(region) for region in op.regions]
        new = self.op(op.name, operands, types, regions, successors, **op.properties | changes)
        new.attributes.update(op.attributes)
        return new

    def constant(self, data: np.ndarray, type: Attribute) -> SSAValue:
        """Of a scalar type."""
        if isinstance(type, builtin.AnyFloat):
            number: Any = builtin.FloatAttr(float(data), type)
        else:
            number = IntegerAttr(int(data), element_of(type), truncate_bits=True)
        return self.value("arith.constant", [], type, value=number)

    def index(self, size: Size) -> SSAValue:
        return self.constant(np.array(size), INDEX) if isinstance(size, int) else size

    def plus(self, a: Size, b: Size) -> Size:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return b if a == 0 else a if b == 0 else self._arithmetic("arith.addi", a, b)

    def times(self, a: Size, b: Size) -> Size:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return b if a == 1 else a if b == 1 else self._arithmetic("arith.muli", a, b)

    def _arithmetic(self, name: str, a: Size, b: Size) -> SSAValue:
        return self.value(name, [self.index(a), self.index(b)], INDEX)

    def dim(self, x: SSAValue, axis: int) -> Size:
        if (size := sizes_of(x.type)[axis]) != DYNAMIC_INDEX:
            return size
        name = "memref.dim" if is_memref(x) else "tensor.dim"
        return self.value(name, [x, self.index(axis)], INDEX)

    def dims(self, x: SSAValue) -> list[Size]:
        return [self.dim(x, axis) for axis in range(len(sizes_of(x.type)))]

    def dynamic(self, type: Attribute, sizes: Iterable[Size]) -> list[SSAValue]:
        """Those of ``sizes`` that ``type`` leaves open."""
        pairs = zip(sizes_of(type), sizes, strict=True)
        return [self.index(size) for static, size in pairs if static == DYNAMIC_INDEX]

    def alloc(self, type: Attribute, sizes: Iterable[Size]) -> SSAValue:
        given = self.dynamic(type, sizes)
        return self.value("memref.alloc", given, type, **{SEGMENTS: segment_sizes(len(given), 0)})

    def cast(self, x: SSAValue, type: Attribute) -> SSAValue:
        if isinstance(op := x.owner, Operation) and op.name == "memref.cast":
            x = op.operands[0] if op.operands[0].type == type else x
        return x if x.type == type else self.value("memref.cast", [x], type)

    def load(self, memref: SSAValue, at: Iterable[Size]) -> SSAValue:
        return self.value("memref.load", [memref, *map(self.index, at)], element_of(memref.type))

    def store(self, x: SSAValue, memref: SSAValue, at: Iterable[Size]) -> None:
        self.op("memref.store", [x, memref, *map(self.index, at)])

    def compare(self, a: Size, predicate: str, b: Size) -> SSAValue:
        number = IntegerAttr(arith.CMPI_COMPARISON_OPERATIONS.index(predicate), 64)
        pair = [self.index(a), self.index(b)]
        return self.value("arith.cmpi", pair, builtin.i1, predicate=number)

    def require(self, a: Size, predicate: str, b: Size, message: str) -> None:
        self.op("cf.assert", [self.compare(a, predicate, b)], msg=builtin.StringAttr(message))

    def require_equal(self, first: Sequence[Size], second: Sequence[Size], what: str) -> None:
        for axis, (a, b) in enumerate(zip(first, second, strict=True)):
            if a != b:
                self.require(a, "eq", b, f"{what} differ along axis {axis}")

    @contextmanager
    def nest(self, extents: Sequence[Size]) -> Iterator[tuple[Builder, list[SSAValue]]]:
        """A loop from 0 for each extent, in ``affine`` if it can be. Gives the innermost body."""
        inner, bodies = self, [Block(arg_types=[INDEX]) for _ in extents]
        dialect = "affine" if all(map(is_symbol, extents)) else "scf"
        for extent, body in zip(extents, bodies, strict=True):
            if dialect == "affine":
                inner._affine_for(extent, body)
            else:
                inner.op("scf.for", list(map(inner.index, (0, extent, 1))), (), [Region(body)])
            inner = inner.inside(body)
        yield inner, [body.args[0] for body in bodies]
        for body in bodies:
            self.inside(body).op(f"{dialect}.yield")

    def _affine_for(self, extent: Size, body: Block) -> None:
        symbols = [] if isinstance(extent, int) else [extent]
        bound = (
            AffineMap.constant_map(extent) if isinstance(extent, int) else AffineMap.identity(0, 1)
        )
        properties: dict[str, Any] = {
            "lowerBoundMap": AffineMapAttr(AffineMap.constant_map(0)),
            "upperBoundMap": AffineMapAttr(bound),
            "step": IntegerAttr(1, INDEX),
            SEGMENTS: segment_sizes(0, len(symbols), 0),
        }
        self.op("affine.for", symbols, (), [Region(body)], **properties)


def window_of(
    wholes: Sequence[SSAValue], *lists: Sequence[Size]
) -> tuple[list[SSAValue], dict[str, Any]]:
    """The operands and properties of a slice, for its offsets, sizes and strides."""
    dynamic = [[x for x in items if isinstance(x, SSAValue)] for items in lists]
    properties: dict[str, Any] = {
        f"static_{name}": builtin.DenseArrayBase.from_list(
            builtin.i64, [x if isinstance(x, int) else DYNAMIC_INDEX for x in items]
        )
        for name, items in zip(("offsets", "sizes", "strides"), lists, strict=True)
    }
    properties[SEGMENTS] = segment_sizes(*[1] * len(wholes), *map(len, dynamic))
    return [*wholes, *(x for group in dynamic for x in group)], properties


def is_symbol(size: Size) -> bool:
    """Whether ``affine`` takes it for one: it must not change while the function runs."""
    if isinstance(size, int) or constant_index(size) is not None:
        return True
    if isinstance(size.owner.parent_op(), func.FuncOp):
        return True
    op = size.owner
    return (
        isinstance(op, Operation) and op.name == "memref.dim" and all(map(is_symbol, op.operands))
    )
