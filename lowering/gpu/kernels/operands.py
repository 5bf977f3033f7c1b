"""Brings tiles of a contraction's operand into shared memory, whatever expression computes it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from xdsl.ir import SSAValue

from ....core.dtypes import F32, U32, DType
from ....core.index import Index
from ....dialects import simt
from ....dialects.simt.builder import Array, Builder, Values
from ....dialects.simt.ops import GLOBAL, WIDEST_ACCESS, matrix_element_name, space_of
from ....dialects.te import terms
from ....dialects.te.terms import Substitution, Term
from ..matchers.space import Axes, largest_load, lies_along, step_along
from .expressions import aligned_run, for_every_lane
from .launch import Thread
from .tiles import Tile, shared_out, turns

NARROWEST_ASYNC_COPY = 4
"""Bytes."""


@dataclass(frozen=True)
class Panel:
    """A tile of an operand. Its ``outer`` side is the result's rows or columns."""

    tile: Tile
    is_along_depth: bool
    """Whether neighbours in memory differ in depth. It follows the source, so copies are direct."""

    @property
    def array(self) -> Array:
        return self.tile.array

    @property
    def depth(self) -> int:
        return self.tile.width if self.is_along_depth else self.tile.height

    def copy(self, number: Index) -> Panel:
        return replace(self, tile=self.tile.copy(number))

    def offset(self, outer: Index, depth: Index) -> Index:
        return (
            self.tile.offset(outer, depth)
            if self.is_along_depth
            else self.tile.offset(depth, outer)
        )


@dataclass(frozen=True)
class Fragments:
    """A left operand of 16 bits in registers. A thread has the elements that it would have of a
    tile of sums, so one product's result can be the next one's operand."""

    array: Array
    dtype: DType
    depth: int
    is_along_depth = True

    @staticmethod
    def allocate(b: Builder, name: str, dtype: DType, rows: int, depth: int) -> Fragments:
        return Fragments(b.allocate(name, U32, rows * depth // 8), dtype, depth)

    def square(self, down: Index, along: Index) -> list[SSAValue]:
        """The four fragments of 16 rows and 16 steps of depth."""
        return self.array.load(down * self.depth // 4 + along * 4, 4)

    def store(self, row: Index, pair: Index, values: Values) -> None:
        """``row`` and ``pair`` count the thread's own."""
        b, element = self.array.builder, matrix_element_name(self.dtype)
        (both,) = b.emit(simt.PackOp, [b.cast(x, F32) for x in values], U32, element=element)
        self.array[row // 2 * self.depth // 4 + pair * 2 + row % 2] = both


@dataclass(frozen=True)
class Operand:
    """Past the end of its depth it is zero. Past the end of its outer side it may be anything."""

    expression: Term
    outer: Axes
    depth: Axes
    at: Mapping[str, Index]
    """The values of its other variables."""

    @property
    def is_along_depth(self) -> bool:
        return not lies_along(self.expression, self.outer, rather_than=self.depth)

    def fetch(self, thread: Thread, panel: Panel, outer: Index, depth: Index) -> Callable[[], None]:
        """Starts to fill the panel from this corner on, and returns what finishes the job.

        Plain loads are copied asynchronously. Any other expression waits in registers, so that work
        between the two halves hides its loads too.
        """
        b, tile, lanes = thread.builder, panel.tile, self._lanes(panel)
        grid, staged = (tile.height, tile.width // lanes), None
        with shared_out(thread, *grid) as (turn, row, column):
            if panel.is_along_depth:
                element = self._element(thread, (outer + row, 1), (depth // lanes + column, lanes))
            else:
                element = self._element(thread, (outer // lanes + column, lanes), (depth + row, 1))
            offset = tile.offset(row, column * lanes)
            if not _copy_async(thread, element, lanes, tile.array, offset):
                staged = b.allocate("staged", element.dtype, turns(thread, *grid) * lanes)
                staged.store(turn * lanes, thread.evaluator.values(element, lanes))

        def finish() -> None:
            if staged:
                with shared_out(thread, *grid) as (turn, row, column):
                    tile.array.store(
                        tile.offset(row, column * lanes), staged.load(turn * lanes, lanes)
                    )

        return finish

    def pair(self, thread: Thread, outer: Index, number: Index) -> Values:
        """Two neighbours along the depth."""
        lanes = self.depth.widest_vector(2)
        vectors = ((number * 2 // lanes + n, lanes) for n in range(2 // lanes))
        elements = (self._element(thread, (outer, 1), vector) for vector in vectors)
        return [x for element in elements for x in thread.evaluator.values(element, lanes)]

    def _lanes(self, panel: Panel) -> int:
        axes, load = (
            self.depth if panel.is_along_depth else self.outer,
            largest_load(self.expression),
        )
        if load and axes.names and step_along(load, axes.names[-1]) > 1:
            return 1
        most = math.gcd(WIDEST_ACCESS // self.expression.dtype.itemsize, panel.tile.width)
        return axes.widest_vector(most)

    def _element(self, thread: Thread, outer: tuple[Index, int], depth: tuple[Index, int]) -> Term:
        """Each side is a vector's number, and its lanes."""
        inside = thread.builder.clamp("outer", outer[0], self.outer.size // outer[1])
        at = {**self.at, **self.outer.vector_at(inside, outer[1]), **self.depth.vector_at(*depth)}
        return terms.branch(
            [self.depth.size // depth[1] - 1 - depth[0]],
            lambda: Substitution(at)(self.expression),
            lambda: terms.constant(0, self.expression.dtype),
        )


def _copy_async(thread: Thread, element: Term, lanes: int, target: Array, offset: Index) -> bool:
    """Emits the copy, if the element is an aligned run of memory, or else zeros."""
    b, zero, size = thread.builder, terms.constant(0, element.dtype), lanes * element.dtype.itemsize
    nonnegative: list[Index] = []
    while isinstance(element, terms.If) and element.otherwise == zero:
        nonnegative += element.nonnegative
        element = element.then
    if not isinstance(element, terms.Load) or element.parts or not thread.target.has_async_copy:
        return False
    first = aligned_run(thread.evaluator.offset(element.tensor, element.expressions), lanes)
    conditions = for_every_lane(nonnegative, lanes)
    if first is None or conditions is None or size < NARROWEST_ASYNC_COPY:
        return False
    if space_of((source := thread.evaluator.arrays[element.tensor]).memref) != GLOBAL:
        return False
    operands = [target.memref, b.index(offset), source.memref, b.index(first), b.holds(conditions)]
    b.emit(simt.CopyAsyncOp, operands, bytes=size)
    return True


def commit(thread: Thread) -> None:
    if thread.target.has_async_copy:
        thread.builder.emit(simt.CommitOp)


def await_panels(thread: Thread, pending: int = 0) -> None:
    """Afterwards the block sees all but the latest commits, and has finished its earlier reads."""
    if thread.target.has_async_copy:
        thread.builder.emit(simt.WaitOp, pending=pending)
    thread.builder.emit(simt.BarrierOp)
