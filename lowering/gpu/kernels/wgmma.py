"""Multiplies on Hopper's tensor cores, which read their panels from shared memory themselves."""

from __future__ import annotations

import math
from collections.abc import Callable

from xdsl.ir import SSAValue

from ....core.dtypes import F32, I32, U64, DType
from ....core.index import Index
from ....core.targets.gpu import GpuTarget
from ....dialects import simt
from ....dialects.common.syntax import require
from ....dialects.simt.ops import WIDEST_ACCESS, matrix_element_name
from ....dialects.simt.warpgroup import COLUMNS, DEPTH, ROWS, SWIZZLES, WARPS
from ....dialects.te.terms import Term
from .launch import Thread
from .mma import MATRIX_SIDE, Left, Pair, WarpMultiplier
from .operands import Fragments, Panel
from .tiles import SwizzledTile


class WarpgroupMultiplier(WarpMultiplier):
    """A worker is four warps, which take 16 of each 64 rows. Its products run in the background."""

    widest, is_asynchronous = COLUMNS[-1], True

    @staticmethod
    def threads(workers: Pair, target: GpuTarget) -> int:
        require(target.has_wgmma, f"{target.arch} has no unit wgmma")
        return math.prod(workers) * WARPS * target.wave_width

    @staticmethod
    def operands(*factors: Term) -> tuple[Term, ...]:
        narrow = WarpMultiplier.operands(*factors)
        require(narrow[0].dtype != F32, "the unit wgmma multiplies f16 or bf16")
        return narrow

    @staticmethod
    def granule(workers: Pair, dtype: DType) -> tuple[int, int, int]:
        down, across = workers
        slab = max(SWIZZLES) // dtype.itemsize  # Workers side by side each start with one.
        return down * ROWS, COLUMNS.step if across == 1 else across * slab, DEPTH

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
        shape = sides if is_along_depth else (sides[1], sides[0])
        return Panel(SwizzledTile.of(thread.builder, name, dtype, shape, copies), is_along_depth)

    def lay_out(self, lhs: Left, rhs: Panel) -> None:
        (down, across), width = self.workers, self.thread.target.wave_width
        self.height, self.width = self.tile[0] // down, self.tile[1] // across
        self.rows, self.columns, self.run = self.height // ROWS * 2, self.width // 4, 2
        self.row_masks = [1, 2]
        group = self.b.let("group", self.thread.number // (WARPS * width), down * across)
        self.warp = self.b.let("wave", self.thread.number // width % WARPS, WARPS)
        self.lane = self.b.let("lane", self.thread.number % width, width)
        self.top, self.left = group // across * self.height, group % across * self.width

    def row(self, number: Index) -> Index:
        first = self.top + number // 2 * ROWS + self.warp * MATRIX_SIDE
        return first + number % 2 * 8 + self.lane // 4

    def slot(self, row: Index, column: Index) -> Index:
        return row // 2 * 2 * self.columns + column // 2 * 4 + row % 2 * 2 + column % 2

    def start(self, lhs: Left, rhs: Panel, *, replaces: bool = False) -> None:
        b, right = self.b, self._descriptors(rhs, self.left)
        left = lhs if isinstance(lhs, Fragments) else self._descriptors(lhs, self.top)
        for array in [self.sums, left.array] if isinstance(left, Fragments) else [self.sums]:
            b.emit(simt.OperandFenceOp, [array.memref])
        b.emit(simt.WgmmaFenceOp)
        for depth in range(0, rhs.depth, DEPTH):
            for square in range(self.rows // 2):
                first = b.index(self.slot(2 * square, 0), I32)
                if isinstance(left, Fragments):
                    operand = left.square(square, depth // DEPTH)
                else:
                    operand = [left(square * ROWS, depth)]
                b.emit(
                    simt.WgmmaOp,
                    [self.sums.memref, first, right(0, depth), *operand],
                    element=matrix_element_name(rhs.array.dtype),
                    columns=self.width,
                    transposes_lhs=int(not lhs.is_along_depth),
                    transposes_rhs=int(not rhs.is_along_depth),
                    adds=int(depth > 0 or not replaces),
                )
        b.emit(simt.WgmmaCommitOp)

    def _descriptors(self, panel: Panel, first: Index) -> Callable[[int, int], SSAValue]:
        """For the matrices of this worker, by how far they lie along its side and its depth."""
        b, tile, itemsize = self.b, panel.tile, panel.array.dtype.itemsize
        assert isinstance(tile, SwizzledTile)

        def corner(outer: Index, depth: Index) -> Index:
            return tile.unswizzled(*((outer, depth) if panel.is_along_depth else (depth, outer)))

        operands = [panel.array.memref, b.index(tile.start + corner(first, 0), I32)]
        sizes = {"swizzle": tile.slab * itemsize, "leading": tile.height * tile.slab * itemsize}
        (start,) = b.emit(simt.DescriptorOp, operands, U64, **sizes)

        def moved(outer: int, depth: int) -> SSAValue:
            distance = corner(outer, depth) * itemsize // WIDEST_ACCESS
            return b.apply("add", start, b.index(distance, U64)) if distance else start

        return moved
