"""Builds ``nn`` operations from expressions that read like NumPy's.

A rule that is broken raises ``VerifyException``, whose message gives the values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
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
from .array_methods import ArrayMethods
from .base import ValueOp, provably_differ, require_axes
from .promotion import Promotion

Operand: TypeAlias = "Tensor | Index | float"


class Graph:
    """Makes operations, and hands each to ``insert`` with the current ``location``."""

    promotion = Promotion()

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


def _operator(function: str, name: str, *, swapped: bool = False) -> Callable[..., Tensor]:
    """Operands of one type go straight to the scalar ``function``, and others are promoted."""

    def method(self: Tensor, other: Operand) -> Tensor:
        operands = (other, self) if swapped else (self, other)
        if _has_type(other, dtype := self.dtype) and FUNCTIONS[function].accepts(dtype):
            return self.graph.apply(function, *operands)
        return self._call(name, *operands) if self._takes(other) else NotImplemented

    return method


def _both_ways(function: str, name: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    return _operator(function, name), _operator(function, name, swapped=True)


def _has_type(x: object, dtype: DType) -> bool:
    if isinstance(x, Tensor):
        return x.dtype == dtype
    if isinstance(x, np.ndarray):
        return not x.ndim and x.dtype == dtype
    if isinstance(x, float | np.floating):
        return is_float(dtype) or float(x).is_integer()
    return isinstance(x, int | Expr | np.generic)


@dataclass(frozen=True, eq=False)
class Tensor(ArrayMethods):
    """A value in a graph under construction, with the operators and methods of a NumPy array.

    Only the methods that NumPy has take negative axes.
    """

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

    ndim = rank

    @property
    def size(self) -> Index:
        return product(self.shape)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Tensor:
        vocabulary = import_module(".vocabulary", __package__)  # It is built on this module.
        return vocabulary.call(self.graph, name, *args, **kwargs)

    def _takes(self, other: object) -> bool:
        return isinstance(other, Tensor | Expr | int | float | np.generic | np.ndarray)

    __add__, __radd__ = _both_ways("add", "add")
    __sub__, __rsub__ = _both_ways("sub", "subtract")
    __mul__, __rmul__ = _both_ways("mul", "multiply")
    __truediv__, __rtruediv__ = _both_ways("div", "divide")
    __lt__, __gt__ = _both_ways("lt", "less")
    __le__, __ge__ = _both_ways("le", "less_equal")
    __and__, __rand__ = _both_ways("and", "bitwise_and")
    __or__, __ror__ = _both_ways("or", "bitwise_or")
    __xor__, __rxor__ = _both_ways("xor", "bitwise_xor")
    __iter__ = None  # Or Python would count up through __getitem__.

    def __getitem__(self, key: Any) -> Tensor:
        return self._call("getitem", self, key)

    def __eq__(self, other: object) -> Any:
        return _Comparison(self, other, "equal") if self._takes(other) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return _Comparison(self, other, "not_equal") if self._takes(other) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.value)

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

    def astype(self, dtype: Any) -> Tensor:
        if not isinstance(dtype, np.dtype):
            return super().astype(dtype)
        if dtype == self.dtype:
            return self
        return self.graph.emit(elementwise.CastOp, [self], self.shape, dtype)

    def stop_gradient(self, instead: Tensor | None = None) -> Tensor:
        """The same value, which is differentiated as a constant or as if it were ``instead``."""
        if not is_float(self.dtype):
            return self
        operands = [self] if instead is None else [self, instead]
        return self.graph.emit(elementwise.StopGradientOp, operands, self.shape, self.dtype)

    def reshape(self, *extents: Any) -> Tensor:
        """One extent may be -1."""
        shape = tuple(extents[0]) if extents and isinstance(extents[0], Iterable) else extents
        if -1 in shape:
            require(shape.count(-1) == 1, "only one extent can be -1")
            require(0 not in shape, "-1 could be any extent beside a 0")
            rest = self.size // product(extent for extent in shape if extent != -1)
            shape = tuple(rest if extent == -1 else extent for extent in shape)
        if shape == self.shape:
            return self
        result = self.emit(movement.ReshapeOp, shape)
        self.graph.unify(product(shape), product(self.shape))
        return result

    def transpose(self, *axes: Any) -> Tensor:
        given = axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes or None
        order = range(self.rank)[::-1] if given is None else given
        perm = [axis + self.rank if -self.rank <= axis < 0 else axis for axis in order]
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

    def __matmul__(self, other: Tensor) -> Tensor:
        """NumPy's ``matmul``. Against a plain matrix, all leading axes become rows."""
        if not isinstance(other, Tensor) or other.dtype != self.dtype:
            return super().__matmul__(other)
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


class _Comparison(Tensor):
    """``a == b``, which is built only if it is used as a tensor, as in TVM.

    As a truth value it says whether both are the same value, which lists and dicts rely on.
    """

    def __init__(self, a: Tensor, b: object, function: str) -> None:
        vars(self).update(graph=a.graph, _parts=(a, b, function, a.graph.insert))

    _parts: tuple[Tensor, object, str, Callable[[Operation], object]]

    @cached_property
    def value(self) -> SSAValue:  # pyright: ignore[reportIncompatibleVariableOverride]
        a, b, function, insert = self._parts
        # Its first use may be inside a loop that began after it.
        current, self.graph.insert = self.graph.insert, insert
        try:
            return a._call(function, a, b).value
        finally:
            self.graph.insert = current

    def __bool__(self) -> bool:
        a, b, function, _ = self._parts
        is_same = isinstance(b, Tensor) and a.graph is b.graph and a.value is b.value
        return is_same == (function == "equal")
