"""Operations that are best done one element after another, and so have no expression in ``te``.

The CPU has a routine for each. Their decompositions are parallel, at the price of more work.
"""

from __future__ import annotations

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import irdl_op_definition, operand_def, prop_def

from ...core.dtypes import BOOL, F32, I32, I64, is_float, working_type
from ...core.index import Index, is_nonnegative
from ...core.shapes import Shape
from ..common.scalar import FUNCTIONS, identity
from ..common.syntax import IndexAttr, require
from ..common.types import decode_type, dtype_of, shape_of
from .axes import along, pad_axis, positions, take
from .base import TensorOp, require_axes
from .builder import Tensor
from .movement import replace_extent
from .parallel import Join, bitonic_sort, doubling_scan, last_at_most
from .reductions import require_reducer

FEW = 256
"""So many elements are compared in all pairs sooner than a loop of launches would end."""


class SequentialOp(TensorOp, ABC):
    """It is never fused."""

    TIED: ClassVar[int] = 0
    """1 if its last operand is the first value of its result."""


def _are_few(extent: Index) -> bool:
    return is_nonnegative(FEW - extent)


def _repeated(x: Tensor, axis: int, count: Index) -> Tensor:
    """With a new ``axis``."""
    shape = (*x.shape[:axis], count, *x.shape[axis:])
    return x.broadcast_to(shape, [other for other in range(len(shape)) if other != axis])


def prefixes(x: Tensor, axis: int, neutral: float, join: Join) -> Tensor:
    """The total of each prefix along ``axis``. ``join`` gives that of two parts."""
    if not isinstance(extent := x.shape[axis], int):
        return doubling_scan(x, axis, join)
    for doubling in range(max(extent - 1, 0).bit_length()):
        delayed = pad_axis(x, axis, 2**doubling, 0, neutral)
        x = join(x, delayed.narrow(axis, 0, extent))
    return x


@irdl_op_definition
class ScanOp(SequentialOp):
    """The running add, mul, max or min along ``axis``, each element included, in any order."""

    name = "nn.scan"
    input = operand_def()
    kind = prop_def(StringAttr)
    axis = prop_def(IndexAttr)

    def verify_shapes(self) -> None:
        self.require_result(*decode_type(self.input.type))
        require_reducer(self.kind.data, self.dtype)
        require_axes([self.axis.int], len(self.shape))

    def decompose(self, x: Tensor) -> Tensor:
        kind, wide = self.kind.data, x.astype(working_type(x.dtype))
        neutral = -0.0 if kind == "add" else identity(kind, wide.dtype).item()  # 0.0 changes -0.0.
        return prefixes(wide, self.axis.int, neutral, lambda a, b: a.apply(kind, b)).astype(x.dtype)


@irdl_op_definition
class ArgsortOp(SequentialOp):
    """The first few positions along ``axis``, in ``ascending`` or ``descending`` order of value.

    The result's extent says how many. Equal values keep their order, and NaN is the largest.
    """

    name = "nn.argsort"
    input = operand_def()
    axis = prop_def(IndexAttr)
    order = prop_def(StringAttr)

    @property
    def is_descending(self) -> bool:
        return self.order.data == "descending"

    def verify_shapes(self) -> None:
        shape, axis = shape_of(self.input), self.axis.int
        is_order = self.order.data in ("ascending", "descending")
        require(is_order, f"order must be 'ascending' or 'descending', got '{self.order.data}'")
        require_axes([axis], min(len(shape), len(self.shape)))
        count = self.shape[axis]
        self.require_result(replace_extent(shape, axis, count), I64)
        is_too_many = is_nonnegative(count - shape[axis] - 1)
        require(not is_too_many, f"cannot take {count} of an axis of {shape[axis]}")

    def decompose(self, x: Tensor) -> Tensor:
        """A short axis is ranked by counting the elements that come before each."""
        axis, graph = self.axis.int, x.graph
        x = x if FUNCTIONS["lt"].accepts(x.dtype) else x.astype(F32 if is_float(x.dtype) else I32)
        if not _are_few(x.shape[axis]):
            order = (lambda a, b: _is_less(b, a)) if self.is_descending else _is_less
            return bitonic_sort(x, axis, order)[1].narrow(axis, 0, self.shape[axis])
        own, other = (_repeated(x, new, x.shape[axis]) for new in (axis + 1, axis))
        follows, precedes = _is_less(other, own), _is_less(own, other)
        if self.is_descending:
            follows, precedes = precedes, follows
        is_later = positions(graph, own.shape, axis + 1) < positions(graph, own.shape, axis)
        ranks = (follows | (~precedes & is_later)).astype(I32).reduce("add", [axis + 1])
        grid = _repeated(ranks.astype(I64), axis, self.shape[axis])
        has_rank = grid.apply("eq", positions(graph, grid.shape, axis))
        found = graph.where(has_rank, positions(graph, grid.shape, axis + 1), 0)
        return found.reduce("add", [axis + 1])


def _is_less(a: Tensor, b: Tensor) -> Tensor:
    return (a < b) | (~b.apply("eq", b) & a.apply("eq", a)) if is_float(a.dtype) else a < b


@irdl_op_definition
class ScatterOp(SequentialOp):
    """A copy of ``input`` in which ``updates[b, u, :]`` land on ``[b, targets[b, u], :]``.

    With the kind ``replace``, the last to land stays. The others are add, mul, max and min, in any
    order. An update whose target is out of range lands nowhere.
    """

    name = "nn.scatter"
    input = operand_def()
    targets = operand_def()
    updates = operand_def()
    kind = prop_def(StringAttr)

    def verify_shapes(self) -> None:
        shape, targets = shape_of(self.input), shape_of(self.targets)
        fits = len(shape) == 3 and len(targets) == 2 and targets[0] == shape[0]
        fits = fits and decode_type(self.updates.type) == ((*targets, shape[2]), self.dtype)
        fits = fits and dtype_of(self.targets) == I64
        require(fits, f"needs [b, p, w], i64[b, u] and [b, u, w], got {self.describe_operands()}")
        self.require_result(shape, dtype_of(self.input))
        if self.kind.data != "replace":
            require_reducer(self.kind.data, self.dtype)

    def decompose(self, x: Tensor, targets: Tensor, updates: Tensor) -> Tensor:
        """Each place searches for the updates that land on it."""
        if not _are_few(targets.shape[1]):
            return self._by_sorting(x, targets, updates)
        kind, graph, places = self.kind.data, x.graph, x.shape[1]
        grid = _repeated(targets, 1, places)
        hits = grid.apply("eq", positions(graph, grid.shape, 1))
        if kind == "replace":
            last = graph.where(hits, positions(graph, grid.shape, 2), -1).reduce("max", [2])
            return overwritten(x, last, updates)
        hits, neutral = _repeated(hits, 3, x.shape[2]), identity(kind, x.dtype).item()
        landed = graph.where(hits, _repeated(updates, 1, places), neutral)
        return x.apply(kind, landed.reduce(kind, [2]))

    def _by_sorting(self, x: Tensor, targets: Tensor, updates: Tensor) -> Tensor:
        """Sorted, the updates of a place are a run, and the place finds the end of its run."""
        kind, graph = self.kind.data, x.graph
        targets, origins = bitonic_sort(targets, 1, _is_less)
        batch, place = (positions(graph, x.shape[:2], axis) for axis in (0, 1))
        padded = pad_axis(targets, 1, 1, 0, -1)
        end = last_at_most(padded, place)
        end = padded.gather(0, batch, end).apply("eq", place).select(end, 0)
        if kind == "replace":
            return overwritten(x, pad_axis(origins, 1, 1, 0, -1).gather(0, batch, end), updates)
        wide = working_type(x.dtype)
        updates = updates.gather(0, positions(graph, origins.shape, 0), origins).astype(wide)
        totals = doubling_scan(updates, 1, lambda a, b: a.apply(kind, b), targets)
        landed = pad_axis(totals, 1, 1, 0, identity(kind, wide).item()).gather(0, batch, end)
        return x.astype(wide).apply(kind, landed).astype(x.dtype)


def overwritten(x: Tensor, last: Tensor, updates: Tensor) -> Tensor:
    """``updates[b, last[b, p], :]``, or ``x[b, p, :]`` where ``last`` is negative."""
    batch, place = (positions(x.graph, last.shape, axis) for axis in (0, 1))
    sources = x.graph.where(last < 0, place, last + x.shape[1])
    return x.graph.concat([x, updates], 1).gather(0, batch, sources)


@irdl_op_definition
class UpdateSliceOp(SequentialOp):
    """``destination``, with ``update`` written from the position ``starts``, an i64 for each axis.

    Each start is clamped so that the update fits. The result is tied to ``destination``: on the
    CPU it takes that memory, if nothing else reads it.
    """

    name = "nn.update_slice"
    TIED: ClassVar[int] = 1
    update = operand_def()
    starts = operand_def()
    destination = operand_def()

    def verify_shapes(self) -> None:
        shape, dtype = decode_type(self.update.type)
        self.require_result(*decode_type(self.destination.type))
        fits = dtype == self.dtype and decode_type(self.starts.type) == ((len(shape),), I64)
        fits = fits and len(shape) == len(self.shape)
        pairs = zip(shape, self.shape, strict=False)
        fits = fits and not any(is_nonnegative(part - whole - 1) for part, whole in pairs)
        require(fits, f"needs a part, its start and the whole, got {self.describe_operands()}")

    def decompose(self, update: Tensor, starts: Tensor, destination: Tensor) -> Tensor:
        """Each element looks for its place in the update."""
        graph, is_inside = update.graph, update.graph.full(self.shape, True, BOOL)
        for axis, first in _clamped(starts, update.shape, self.shape).items():
            size, offsets = update.shape[axis], graph.iota(self.shape[axis]) - first
            own = (offsets >= 0) & (offsets < size)
            update = pad_axis(update, axis, 0, 1).gather(axis, own.select(offsets, size))
            is_inside &= along(own, axis, self.shape)
        return is_inside.select(update, destination)


def _clamped(starts: Tensor, part: Shape, whole: Shape) -> dict[int, Tensor]:
    """For each axis that the part does not fill."""
    return {
        axis: take(starts, 0, axis).apply("min", extent - size).apply("max", 0)
        for axis, (size, extent) in enumerate(zip(part, whole, strict=True))
        if size != extent
    }


def update_slice(destination: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    """If the update may be larger than the destination, a guard says that it is not."""
    graph = destination.graph
    for size, extent in zip(update.shape, destination.shape, strict=False):
        graph.assume(extent - size)
    operands = [update, starts.astype(I64), destination]
    return graph.emit(UpdateSliceOp, operands, destination.shape, destination.dtype)


def dynamic_slice(x: Tensor, starts: Tensor, sizes: Shape) -> Tensor:
    """The part that ``update_slice`` would write."""
    for axis, first in _clamped(starts.astype(I64), sizes, x.shape).items():
        x = x.gather(axis, x.graph.iota(sizes[axis]) + first)
    return x
