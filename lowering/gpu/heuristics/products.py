"""Tiles for products and for attention. A model of one multiprocessor ranks a product's."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from ....dialects.simt.schedule import Attention, Product
from ....dialects.te.terms import Term
from ....runtime.dtypes import F32, DType
from ....runtime.gpu import GpuTarget
from ..forms.attention import AttentionForm
from ..forms.product import ProductForm, matrix_element
from ..forms.space import likely
from ..kernels.launch import round_up
from ..kernels.multipliers import MATRIX_SIDE, MULTIPLIERS

SIDES = (128, 64, 32, 16)
PARTS = (1, 2, 3, 4, 6, 8, 9, 12, 16, 24, 32, 64)
"""Into how many a sum may be split."""

SHARES = {
    "fma": ((8, 8), (4, 8), (4, 4), (2, 4), (2, 2)),
    "mma": ((64, 32), (32, 32), (32, 16), (16, 32), (16, 16)),
}
"""The rows and columns of one worker. The larger they are, the less it reads for each sum."""

THREADS = 128
"""A wave for each of a multiprocessor's four schedulers."""

MOST_THREADS = 256
"""More would leave a thread fewer than the 255 registers that it can name."""

# Round figures for a data-centre GPU, per multiprocessor. Only their ratios matter.
FMA_PER_CYCLE = 64
MMA_BYTES_PER_CYCLE = 2048
"""Multiplications, times the bytes of an operand."""
CACHE_BYTES_PER_CYCLE = 32
SHARED_BYTES_PER_CYCLE = 256
LATENCY_CYCLES = 600
LAUNCH_CYCLES = 3000


@dataclass(frozen=True)
class _Problem:
    batch: int
    rows: int
    columns: int
    depth: int
    unit: str
    dtype: DType
    """Of a panel."""
    target: GpuTarget

    @staticmethod
    def of(form: ProductForm, target: GpuTarget, *, fast_math: bool) -> _Problem:
        axes = form.batch, form.rows, form.columns, form.depth
        batch, rows, columns, depth = (max(likely(x.size), 1) for x in axes)
        unit, dtype = _unit((form.lhs, form.rhs), target, fast_math)
        return _Problem(batch, rows, columns, depth, unit, dtype, target)

    def schedule(self, height: int, width: int, depth: int) -> Product | None:
        """For a sum over ``depth``. Nothing, if the tile's sums do not fit in registers."""
        unit, options = MULTIPLIERS[self.unit], []
        for rows, columns in SHARES[self.unit][self.dtype.itemsize // 8 * 2 :]:
            if height >= rows and width >= columns:
                options.append((height // rows, width // columns))
        workers = next((x for x in options if unit.threads(x, self.target) >= THREADS), options[-1])
        if unit.threads(workers, self.target) > MOST_THREADS:
            return None
        # A small tile goes deeper, so that it has as much to do between two barriers.
        step = min((64 if height + width > 128 else 128) // self.dtype.itemsize, 64)
        step = min(step, round_up(depth, unit.granule(workers, self.dtype)[2]))
        stages = 3 if self.target.has_async_copy and depth > 2 * step else 2
        return Product((height, width, step), workers, self.unit, stages)

    def cycles(self, schedule: Product, parts: int) -> float:
        (height, width, step), multiprocessors = schedule.tile, self.target.multiprocessors
        blocks = self.batch * parts * -(-self.rows // height) * -(-self.columns // width)
        rate = FMA_PER_CYCLE if self.unit == "fma" else MMA_BYTES_PER_CYCLE / self.dtype.itemsize
        down, across = schedule.workers
        fetched, read = height + width, height * across + width * down
        moving = (
            fetched / CACHE_BYTES_PER_CYCLE + read / SHARED_BYTES_PER_CYCLE
        ) * self.dtype.itemsize
        per_depth = height * width / rate + moving
        steps = -(-self.depth // (parts * step))
        busy = -(-blocks // multiprocessors) * steps * step * per_depth
        cycles = max(busy, steps * LATENCY_CYCLES / (schedule.stages - 1))
        if parts == 1:
            return cycles
        partial_bytes = 2 * parts * self.batch * self.rows * self.columns * F32.itemsize
        return cycles + LAUNCH_CYCLES + partial_bytes / (CACHE_BYTES_PER_CYCLE * multiprocessors)

    def best(self, parts: int) -> tuple[float, Product]:
        tiles = itertools.product(SIDES, SIDES)
        schedules = filter(None, (self.schedule(*tile, self.depth // parts) for tile in tiles))
        return min(((self.cycles(x, parts), x) for x in schedules), key=lambda pair: pair[0])


def _unit(operands: tuple[Term, ...], target: GpuTarget, fast_math: bool) -> tuple[str, DType]:
    element, total = matrix_element(*operands), operands[0].dtype
    if target.has_matrix_cores and total == F32 and (element != F32 or fast_math):
        return "mma", element
    return "fma", total


def product_schedule(form: ProductForm, target: GpuTarget, *, fast_math: bool) -> Product:
    return _Problem.of(form, target, fast_math=fast_math).best(1)[1]


def product_parts(form: ProductForm, target: GpuTarget, *, fast_math: bool) -> int:
    """Among how many blocks to divide each sum, so that a small result still fills the GPU."""
    problem, depth = _Problem.of(form, target, fast_math=fast_math), form.depth.size
    if not isinstance(depth, int):
        return 1
    whole_steps = [parts for parts in PARTS if parts == 1 or depth % (parts * 32) == 0]
    return min(whole_steps, key=lambda parts: problem.best(parts)[0])


def attention_schedule(form: AttentionForm, target: GpuTarget, *, fast_math: bool) -> Attention:
    unit, dtype = _unit(form.operands, target, fast_math)
    batch, queries, keys = (likely(x.size) for x in (form.batch, form.queries, form.keys))
    heads = sum(round_up(likely(x.size), MATRIX_SIDE) for x in (form.depth, form.width))

    def suits(height: int, width: int) -> bool:
        with_gaps = ((height + width) * heads + height * width) * dtype.itemsize * 5 // 4
        fills_gpu = batch * -(-queries // height) >= target.multiprocessors and height < 2 * queries
        return with_gaps <= target.shared_bytes and (fills_gpu or height == MATRIX_SIDE)

    widths = (64, 32) if keys > 32 else (32,)
    height, width = next(x for x in itertools.product(SIDES[1:], widths) if suits(*x))
    across = 8 if likely(form.width.size) <= 32 else 16
    workers = (max(height // 4, THREADS // across), across) if unit == "fma" else (height // 16, 1)
    # Dividing by the mass afterwards moves the rounding of narrow weights.
    is_one_pass = form.is_softmax and (fast_math or not form.rounds_weights)
    return Attention((height, width), workers, unit, 1 if is_one_pass else 2)
