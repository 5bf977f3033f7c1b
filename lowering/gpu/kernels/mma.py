"""Multiplies two panels into a tile of sums, which the threads of a block hold in registers."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from ....core.dtypes import F32, F64, DType
from ....core.index import Index
from ....core.targets.gpu import GpuTarget
from ....dialects import simt
from ....dialects.common.syntax import require
from ....dialects.simt.builder import Array
from ....dialects.simt.ops import WIDEST_ACCESS, fragment_type, matrix_element_name
from ....dialects.te.terms import Term
from ..matchers.contraction import matrix_element, narrowed
from .launch import Thread
from .operands import Fragments, Panel
from .rows import bits_between
from .tiles import Tile

Pair = tuple[int, int]
Left = Panel | Fragments

MATRIX_SIDE = 16
"""The rows, or the columns, that one ``ldmatrix`` brings to a warp."""


class Multiplier(ABC):
    """A thread holds the sums of ``rows`` by ``columns`` elements, which need not be adjacent."""

    rows: int
    columns: int
    run: int
    """So many of its columns at a time are adjacent."""
    row_masks: list[int]
    """The bits in which the numbers of the threads that share a row differ."""

    def __init__(
        self, thread: Thread, tile: Pair, workers: Pair, lhs: Left, rhs: Panel, dtype: DType
    ) -> None:
        self.thread, self.b, self.tile, self.workers = thread, thread.builder, tile, workers
        self.lay_out(lhs, rhs)
        self.sums = self.b.allocate("sums", dtype, self.rows * self.columns)

    @staticmethod
    @abstractmethod
    def threads(workers: Pair, target: GpuTarget) -> int: ...

    @staticmethod
    @abstractmethod
    def operands(*factors: Term) -> tuple[Term, ...]:
        """The factors, in the type that panels hold them in."""

    @staticmethod
    @abstractmethod
    def granule(workers: Pair, dtype: DType) -> tuple[int, int, int]:
        """What the rows, the columns and the depth of a tile must be multiples of."""

    @staticmethod
    def gap_bytes(dtype: DType, *, is_along_depth: bool) -> int:
        return WIDEST_ACCESS

    @classmethod
    def panel(
        cls,
        thread: Thread,
        name: str,
        dtype: DType,
        sides: Pair,
        is_along_depth: bool,
        copies: int = 1,
    ) -> Panel:
        """``sides`` are the outer one and the depth."""
        shape = sides if is_along_depth else (sides[1], sides[0])
        gap = cls.gap_bytes(dtype, is_along_depth=is_along_depth)
        return Panel(Tile.allocate(thread.builder, name, dtype, shape, gap, copies), is_along_depth)

    @abstractmethod
    def lay_out(self, lhs: Left, rhs: Panel) -> None: ...

    @abstractmethod
    def row(self, number: Index) -> Index:
        """Where in the tile one of the thread's rows lies."""

    @abstractmethod
    def column(self, number: Index) -> Index: ...

    @abstractmethod
    def accumulate(self, lhs: Left, rhs: Panel) -> None: ...

    def slot(self, row: Index, column: Index) -> Index:
        return row * self.columns + column

    def clear(self) -> None:
        with self.b.loop("slot", self.rows * self.columns) as slot:
            self.sums[slot] = self.b.constant(0, self.sums.dtype)

    @contextmanager
    def each_sum(self, lanes: int = 1) -> Iterator[tuple[Index, Index]]:
        with self.b.loop("i", self.rows) as i, self.b.loop("j", self.columns // lanes) as j:
            yield i, j * lanes


class ThreadMultiplier(Multiplier):
    """Each thread sums outer products of a few rows and columns."""

    @staticmethod
    def threads(workers: Pair, target: GpuTarget) -> int:
        return math.prod(workers)

    @staticmethod
    def operands(*factors: Term) -> tuple[Term, ...]:
        return factors

    @staticmethod
    def granule(workers: Pair, dtype: DType) -> tuple[int, int, int]:
        return (*workers, WIDEST_ACCESS // dtype.itemsize)

    def lay_out(self, lhs: Left, rhs: Panel) -> None:
        down, across = self.workers
        self.rows, self.columns = self.tile[0] // down, self.tile[1] // across
        self.lanes = min(4, WIDEST_ACCESS // lhs.array.dtype.itemsize)
        # Neighbouring threads take neighbouring vectors, or neighbouring lines of a panel.
        self.row_run = 1 if lhs.is_along_depth else math.gcd(self.lanes, self.rows)
        self.run = 1 if rhs.is_along_depth else math.gcd(self.lanes, self.columns)
        self.row_masks = bits_between(1, across)

    def row(self, number: Index) -> Index:
        (down, across), run = self.workers, self.row_run
        return (number // run * down + self.thread.number // across) * run + number % run

    def column(self, number: Index) -> Index:
        across, run = self.workers[1], self.run
        return (number // run * across + self.thread.number % across) * run + number % run

    def accumulate(self, lhs: Left, rhs: Panel) -> None:
        assert isinstance(lhs, Panel)
        b, lanes = self.b, self.lanes
        # Only a shader's compiler fuses a product with a sum unasked.
        fuses = self.sums.dtype in (F32, F64) and self.thread.target.device != "hlsl"
        with b.loop("slice", lhs.depth // lanes) as number:
            left = self._fragment(lhs, number * lanes, is_left=True)
            right = self._fragment(rhs, number * lanes, is_left=False)
            with b.loop("k", lanes) as k, self.each_sum() as (i, j):
                x, y, slot = left[i * lanes + k], right[j * lanes + k], self.slot(i, j)
                if fuses:
                    self.sums[slot] = b.math("fma", x, y, self.sums[slot])
                else:
                    product = b.apply("mul", x, y)
                    self.sums[slot] = b.apply("add", self.sums[slot], product)

    def _fragment(self, panel: Panel, depth: Index, *, is_left: bool) -> Array:
        """A vector's worth of depth, for each of the thread's rows or columns."""
        count, run = (self.rows, self.row_run) if is_left else (self.columns, self.run)
        b, lanes, place = self.b, self.lanes, self.row if is_left else self.column
        fragment = b.allocate("left" if is_left else "right", panel.array.dtype, count * lanes)
        if panel.is_along_depth:
            with b.loop("i", count) as i:
                fragment.store(i * lanes, panel.array.load(panel.offset(place(i), depth), lanes))
            return fragment
        with b.loop("k", lanes) as k, b.loop("i", count // run) as i:
            values = panel.array.load(panel.offset(place(i * run), depth + k), run)
            for lane, x in enumerate(values):
                fragment[(i * run + lane) * lanes + k] = x
        return fragment


class WarpMultiplier(Multiplier):
    """Each warp gives its part of the tile to the tensor cores, in the PTX ISA's layouts.

    In each 8 x 8 square of sums, a thread has two adjacent columns of one row.
    """

    @staticmethod
    def threads(workers: Pair, target: GpuTarget) -> int:
        require(target.has_tensor_cores, f"{target.arch} has no unit mma")
        return math.prod(workers) * target.wave_width

    @staticmethod
    def operands(*factors: Term) -> tuple[Term, ...]:
        require(factors[0].dtype == F32, "the unit mma sums in f32")
        return factors if matrix_element(*factors) == F32 else tuple(map(narrowed, factors))

    @staticmethod
    def granule(workers: Pair, dtype: DType) -> tuple[int, int, int]:
        down, across = workers
        return down * MATRIX_SIDE, across * MATRIX_SIDE, 2 * WIDEST_ACCESS // dtype.itemsize

    @staticmethod
    def gap_bytes(dtype: DType, *, is_along_depth: bool) -> int:
        # Without ``ldmatrix``, a warp reads eight words from each of four lines.
        return WIDEST_ACCESS * (2 if dtype == F32 and not is_along_depth else 1)

    def lay_out(self, lhs: Left, rhs: Panel) -> None:
        (down, across), width = self.workers, self.thread.target.wave_width
        self.height, self.width = self.tile[0] // down, self.tile[1] // across
        self.rows, self.columns, self.run = self.height // 8, self.width // 4, 2
        self.row_masks = [1, 2]
        warp = self.b.let("wave", self.thread.number // width, down * across)
        self.lane = self.b.let("lane", self.thread.number % width, width)
        self.top, self.left = warp // across * self.height, warp % across * self.width

    def row(self, number: Index) -> Index:
        return self.top + number * 8 + self.lane // 4

    def column(self, number: Index) -> Index:
        return self.left + number // 2 * 8 + self.lane % 4 * 2 + number % 2

    def accumulate(self, lhs: Left, rhs: Panel) -> None:
        b, dtype = self.b, rhs.array.dtype
        element, step = matrix_element_name(dtype), self.granule(self.workers, dtype)[2]
        down, across = self.height // MATRIX_SIDE, self.width // MATRIX_SIDE
        with b.loop("slice", lhs.depth // step) as number:
            if isinstance(lhs, Fragments):
                left, along = lhs, number
            else:
                loaded = self._fragments(lhs, number * step, is_left=True)
                left, along = Fragments(loaded, dtype, MATRIX_SIDE), 0
            right = self._fragments(rhs, number * step, is_left=False)
            with b.loop("i", down) as i, b.loop("j", across) as j, b.loop("half", 2) as half:
                slots = [self.slot(i * 2 + n // 2, j * 4 + half * 2 + n % 2) for n in range(4)]
                operands = [*left.square(i, along), *right.load(j * 4 + half * 2, 2)]
                operands += [self.sums[slot] for slot in slots]
                sums = b.emit(simt.MmaOp, operands, *[F32] * 4, element=element)
                for slot, x in zip(slots, sums, strict=True):
                    self.sums[slot] = x

    def _fragments(self, panel: Panel, depth: Index, *, is_left: bool) -> Array:
        """Four matrices for each square: two halves of its side, at two depths.

        They are in the order that ``mma`` takes, which needs each operand in adjacent registers.
        """
        first, side = (self.top, self.height) if is_left else (self.left, self.width)
        count, name = side // MATRIX_SIDE, "left" if is_left else "right"
        b, lane, dtype = self.b, self.lane, panel.array.dtype
        held, deeper = fragment_type(dtype), WIDEST_ACCESS // dtype.itemsize
        fragments = b.allocate(name, held, count * 4)

        def corner(outer: Index, matrix: Index) -> tuple[Index, Index]:
            half, level = (matrix % 2, matrix // 2) if is_left else (matrix // 2, matrix % 2)
            return outer + half * 8, depth + level * deeper

        with b.loop("square", count) as square:
            outer = first + square * MATRIX_SIDE
            if dtype == F32 and not panel.is_along_depth:
                # ``ldmatrix`` turns only 16-bit elements.
                corners = [corner(outer, n) for n in range(4)]
                values = [
                    panel.array[panel.offset(x + lane // 4, k + lane % 4)] for x, k in corners
                ]
            else:
                outer, k = corner(outer, lane // 8)
                at = (outer + lane % 8, k) if panel.is_along_depth else (outer, k + lane % 8)
                operands = [panel.array.memref, b.index(panel.offset(*at))]
                layout = "rows" if panel.is_along_depth else "columns"
                values = b.emit(simt.LoadMatricesOp, operands, *[held] * 4, layout=layout)
            fragments.store(square * 4, values)
        return fragments


MULTIPLIERS: dict[str, type[Multiplier]] = {"fma": ThreadMultiplier, "mma": WarpMultiplier}
"""By a schedule's unit."""
