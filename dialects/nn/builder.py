"""Builds ``nn`` operations from expressions that read like NumPy's.

A rule that is broken raises ``VerifyException``, whose message gives the values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from ...core.dtypes import BOOL, DTYPE_NAMES, I64, DType, is_float
from ...core.index import Expr, Index, is_nonnegative, product
from ...core.shapes import Shape, format_shape
from ..common.array_syntax import DataAttr
from ..common.arrays import INLINE_ELEMENTS, Array
from ..common.scalar import FUNCTIONS
from ..common.syntax import require
from ..common.types import dtype_of, shape_of, tensor_type
from . import constants, elementwise, movement, reductions
from .base import ValueOp, provably_differ, require_axes

Operand: TypeAlias = "Tensor | Index | float"


class Graph:
    """Makes operations, and hands each to ``insert`` with the current ``location``."""

    def __init__(
        self, insert: Callable[[Operation], object], location: LocationAttr | None = None
    ) -> None:
        self.insert = insert
        self.location: LocationAttr = location or UnknownLoc()
        self.guards: list[Index] = []
        """What was assumed to be zero or more. Whoever builds a function must record these."""

    def __call__(self, value: SSAValue) -> Tensor:
        return Tensor(self, value)

    def emit(
        self,
        kind: type[ValueOp],
        operands: Sequence[Tensor],
        shape: Sequence[Index],
        dtype: DType,
        /,
        **properties: Any,
    ) -> Tensor:
        op = kind.of([x.value for x in operands], tensor_type(shape, dtype), **properties)
        op.verify_()
        op.location = self.location
        self.insert(op)
        return self(op.result)

    def constant(self, data: Array | np.ndarray) -> Tensor:
        require(data.dtype in DTYPE_NAMES, f"{data.dtype} is not a supported element type")
        array = data if isinstance(data, Array) else Array.of(data)
        return self.emit(constants.ConstantOp, [], array.shape, array.dtype, value=DataAttr(array))

    def full(self, shape: Sequence[Index], value: Any, dtype: DType) -> Tensor:
        if isinstance(value, Expr):
            return self.extents([value], ()).astype(dtype).broadcast_to(shape)
        with np.errstate(over="ignore"):
            scalar = DataAttr(Array.of(np.array(value, dtype).reshape(())))
        return self.emit(constants.ConstantOp, [], shape, dtype, value=scalar)

    def extents(self, values: Sequence[Index], shape: Sequence[int] | None = None) -> Tensor:
        """A tensor of integers that may be symbolic; a vector unless ``shape`` is given."""
        shape = [len(values)] if shape is None else shape
        if all(isinstance(value, int) for value in values):
            return self.constant(np.array(values, I64).reshape(shape))
        return self.emit(constants.ExtentsOp, [], shape, I64, values=values)

    def iota(self, extent: Index) -> Tensor:
        return self.emit(constants.IotaOp, [], [extent], I64)

    def known(self, x: Tensor) -> np.ndarray | None:
        """The data of ``x``, if this graph can tell it. An importer's can, for constants."""
        return None

    def assume(self, nonnegative: Index) -> None:
        if not is_nonnegative(nonnegative) and nonnegative not in self.guards:
            self.guards.append(nonnegative)

    def unify(self, a: Index, b: Index) -> Index | None:
        """The simpler of two extents that are from now on taken to be equal, if they can be."""
        if provably_differ(a, b):
            return None
        self.assume(a - b)
        self.assume(b - a)
        return min(a, b, key=lambda extent: (isinstance(extent, Expr), len(str(extent))))

    def broadcast_shapes(self, *shapes: Sequence[Index]) -> Shape:
        result: list[Index] = [1] * max(map(len, shapes))
        for shape in shapes:
            for axis, extent in enumerate(shape, len(result) - len(shape)):
                if extent == 1:
                    continue
                joint = extent if result[axis] == 1 else self.unify(result[axis], extent)
                if joint is None:
                    raise VerifyException(
                        f"shapes {' and '.join(map(format_shape, shapes))} do not broadcast"
                    )
                result[axis] = joint
        return tuple(result)

    def _broadcast(self, operands: Sequence[Operand], *also: Shape) -> list[Tensor]:
        """Brings operands to one shape. Numbers take the element type of the first tensor."""
        tensors = [x for x in operands if isinstance(x, Tensor)]
        shape = self.broadcast_shapes(*(x.shape for x in tensors), *also)
        return [
            x.broadcast_to(shape)
            if isinstance(x, Tensor)
            else self.full(shape, x, tensors[0].dtype)
            for x in operands
        ]

    def apply(self, function: str, *operands: Operand) -> Tensor:
        """One of ``scalar.FUNCTIONS``, with NumPy's broadcasting."""
        tensors = self._broadcast(operands)
        dtype = BOOL if FUNCTIONS[function].is_predicate else tensors[0].dtype
        return self.emit(elementwise.FUNCTION_OPS[function], tensors, tensors[0].shape, dtype)

    def where(self, condition: Tensor, a: Operand, b: Operand) -> Tensor:
        x, y = self._broadcast([a, b], condition.shape)
        operands = [condition.broadcast_to(x.shape), x, y]
        return self.emit(elementwise.SelectOp, operands, x.shape, x.dtype)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        first = parts[0]
        require_axes([axis], first.rank)
        if len(parts) == 1:
            return first
        parts = [
            x.assume_shape(movement.replace_extent(first.shape, axis, x.shape[axis]))
            if x.rank == first.rank
            else x
            for x in parts
        ]
        total = sum(x.shape[axis] for x in parts if x.rank > axis)
        shape = movement.replace_extent(first.shape, axis, total)
        return self.emit(movement.ConcatOp, parts, shape, first.dtype, axis=axis)


def valid_shape(graph: Graph, shape: Sequence[Index]) -> Shape:
    for extent in shape:
        require(not is_nonnegative(-extent - 1), f"{format_shape(shape)} is not a shape")
        graph.assume(extent)
    return tuple(shape)


def small_constant(x: Tensor) -> np.ndarray | None:
    """``Graph.known``, for a tensor that is cheap to look at."""
    size = product(x.shape)
    return x.graph.known(x) if isinstance(size, int) and size <= INLINE_ELEMENTS else None


def _operator(function: str, *, swapped: bool = False) -> Callable[[Tensor, Operand], Tensor]:
    def method(self: Tensor, other: Operand) -> Tensor:
        return self.graph.apply(function, *((other, self) if swapped else (self, other)))

    return method


@dataclass(frozen=True)
class Tensor:
    """A value in a graph under construction. Axes count from zero, and are never negative."""

    graph: Graph
    value: SSAValue

    @property
    def shape(self) -> Shape:
        return shape_of(self.value)

    @property
    def dtype(self) -> DType:
        return dtype_of(self.value)

    @property
    def rank(self) -> int:
        return len(self.shape)

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", swapped=True)
    __le__, __ge__ = _operator("le"), _operator("le", swapped=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")

    def __neg__(self) -> Tensor:
        return self.apply("neg")

    def __abs__(self) -> Tensor:
        return self.apply("abs")

    def __invert__(self) -> Tensor:
        return self.apply("not")

    def apply(self, function: str, *others: Operand) -> Tensor:
        return self.graph.apply(function, self, *others)

    def select(self, if_true: Operand, if_false: Operand) -> Tensor:
        return self.graph.where(self, if_true, if_false)

    def emit(self, kind: type[ValueOp], shape: Sequence[Index], /, **properties: Any) -> Tensor:
        """An operation on this tensor alone that keeps its element type."""
        return self.graph.emit(kind, [self], shape, self.dtype, **properties)

    def astype(self, dtype: DType) -> Tensor:
        if dtype == self.dtype:
            return self
        return self.graph.emit(elementwise.CastOp, [self], self.shape, dtype)

    def stop_gradient(self, instead: Tensor | None = None) -> Tensor:
        """The same value, which is differentiated as a constant or as if it were ``instead``."""
        if not is_float(self.dtype):
            return self
        operands = [self] if instead is None else [self, instead]
        return self.graph.emit(elementwise.StopGradientOp, operands, self.shape, self.dtype)

    def reshape(self, shape: Sequence[Index]) -> Tensor:
        if tuple(shape) == self.shape:
            return self
        result = self.emit(movement.ReshapeOp, shape)
        self.graph.unify(product(shape), product(self.shape))
        return result

    def transpose(self, perm: Sequence[int]) -> Tensor:
        shape = movement.permute(self.shape, tuple(perm))
        if list(perm) == sorted(perm):
            return self
        return self.emit(movement.TransposeOp, shape, perm=perm)

    def assume_shape(self, shape: Sequence[Index]) -> Tensor:
        """The same tensor with other names for its extents, under a guard that they are equal."""
        pairs = zip(self.shape, shape, strict=False)
        if len(shape) != self.rank or any(self.graph.unify(a, b) is None for a, b in pairs):
            raise VerifyException(
                f"expected shape {format_shape(shape)}, got {format_shape(self.shape)}"
            )
        return self.slice([0] * self.rank, shape)

    def broadcast_to(self, shape: Sequence[Index], axes: Sequence[int] | None = None) -> Tensor:
        """Repeats to ``shape``. This tensor's axes become ``axes``, by default the last ones."""
        if tuple(shape) == self.shape:
            return self
        if len(shape) < self.rank:
            raise VerifyException(
                f"cannot broadcast {format_shape(self.shape)} to {format_shape(shape)}"
            )
        axes = range(len(shape) - self.rank, len(shape)) if axes is None else axes
        pairs = zip(self.shape, axes, strict=True)
        source = self.assume_shape([1 if extent == 1 else shape[axis] for extent, axis in pairs])
        if source.shape == tuple(shape):
            return source
        return source.emit(movement.BroadcastOp, shape, axes=axes)

    def slice(
        self, starts: Sequence[Index], sizes: Sequence[Index], steps: Sequence[int] | None = None
    ) -> Tensor:
        steps = [1] * self.rank if steps is None else steps
        if tuple(sizes) == self.shape and not any(starts) and all(step == 1 for step in steps):
            return self
        return self.emit(movement.SliceOp, sizes, starts=starts, steps=steps)

    def narrow(self, axis: int, start: Index, size: Index) -> Tensor:
        starts = movement.replace_extent((0,) * self.rank, axis, start)
        return self.slice(starts, movement.replace_extent(self.shape, axis, size))

    def pad(self, low: Sequence[Index], high: Sequence[Index], fill: Operand = 0) -> Tensor:
        if not any(low) and not any(high):
            return self
        for amount in (*low, *high):
            self.graph.assume(amount)
        scalar = fill if isinstance(fill, Tensor) else self.graph.full((), fill, self.dtype)
        shape = [a + extent + b for a, extent, b in zip(low, self.shape, high, strict=True)]
        return self.graph.emit(movement.PadOp, [self, scalar], shape, self.dtype, low=low)

    def gather(self, axis: int, *indices: Tensor) -> Tensor:
        picked = self.graph.broadcast_shapes(*(index.shape for index in indices))
        operands = [self, *(index.astype(I64).broadcast_to(picked) for index in indices)]
        shape = (*self.shape[:axis], *picked, *self.shape[axis + len(indices) :])
        return self.graph.emit(movement.GatherOp, operands, shape, self.dtype, axis=axis)

    def reduce(self, kind: str, axes: Sequence[int], *, keepdims: bool = False) -> Tensor:
        if not axes:
            return self
        kept = [extent for axis, extent in enumerate(self.shape) if axis not in axes]
        result = self.emit(reductions.ReduceOp, kept, kind=kind, axes=sorted(axes))
        with_ones = [1 if axis in axes else extent for axis, extent in enumerate(self.shape)]
        return result.reshape(with_ones) if keepdims else result

    def mean(self, axes: Sequence[int], *, keepdims: bool = False) -> Tensor:
        total = self.reduce("add", axes, keepdims=keepdims)
        return total / product(self.shape[axis] for axis in axes)

    def __matmul__(self, other: Tensor) -> Tensor:
        """NumPy's ``matmul``. Against a plain matrix, all leading axes become rows."""
        require(self.rank and other.rank, "a scalar is not a matrix")
        rhs = other.reshape((*other.shape, 1)) if other.rank == 1 else other
        lhs = self.reshape((1, *self.shape)) if self.rank == 1 else self
        if (depth := self.graph.unify(lhs.shape[-1], rhs.shape[-2])) is None:
            raise VerifyException(
                "inner dimensions must match, "
                f"got {format_shape(self.shape)} and {format_shape(other.shape)}"
            )
        batch = self.graph.broadcast_shapes(lhs.shape[:-2], rhs.shape[:-2])
        rows, columns = lhs.shape[-2], rhs.shape[-1]
        lhs = lhs.assume_shape((*lhs.shape[:-1], depth)).broadcast_to((*batch, rows, depth))
        rhs = rhs.assume_shape((*rhs.shape[:-2], depth, columns))
        if product(rhs.shape[:-2]) == 1:
            lhs = lhs.reshape((product(batch) * rows, depth))
            rhs = rhs.reshape((depth, columns))
        else:
            rhs = rhs.broadcast_to((*batch, depth, columns))
        shape = (*lhs.shape[:-1], columns)
        result = self.graph.emit(reductions.MatmulOp, [lhs, rhs], shape, self.dtype)
        return result.reshape((*batch, *[rows] * (self.rank > 1), *[columns] * (other.rank > 1)))

    def conv(self, weight: Tensor, strides: Sequence[int], dilations: Sequence[int]) -> Tensor:
        """Channels last: see ``nn.conv``."""
        positions = reductions.window_positions(self.shape, weight.shape[:-2], strides, dilations)
        shape = (self.shape[0], *positions, weight.shape[-1])
        return self.graph.emit(
            reductions.ConvOp,
            [self, weight],
            shape,
            self.dtype,
            strides=strides,
            dilations=dilations,
        )

    def pool(
        self, kind: str, window: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
    ) -> Tensor:
        """Channels last: see ``nn.pool``."""
        positions = reductions.window_positions(self.shape, window, strides, dilations)
        shape = (self.shape[0], *positions, self.shape[-1])
        return self.emit(
            reductions.PoolOp, shape, kind=kind, window=window, strides=strides, dilations=dilations
        )
