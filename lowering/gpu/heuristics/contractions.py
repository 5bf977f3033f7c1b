"""Tiles for contractions and for attention. A model of one multiprocessor ranks a contraction's."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, replace

from ....core.dtypes import F32, DType
from ....core.index import estimate
from ....core.shapes import is_static
from ....core.targets.gpu import GpuTarget
from ....dialects.simt.schedule import Attention, Product
from ....dialects.te.terms import Term
from ..kernels.attention import holds_fragments
from ..kernels.contraction import for_few_rows
from ..kernels.launch import round_up
from ..kernels.mma import MATRIX_SIDE, MULTIPLIERS
from ..matchers.attention import AttentionForm
from ..matchers.band import match_band
from ..matchers.contraction import ContractionForm, matrix_element
from ..matchers.space import likely
from ..splitting import GRAIN
from .presets import presets_for

SIDES = (128, 64, 32, 16)
WIDEST_TILE, WIDEST_SHARE = (128, 256), (64, 64)
"""For 16-bit operands on the tensor cores, whose fragments leave room for so many sums."""

PARTS = (2, 3, 4, 6, 8, 9, 12, 16, 18, 24, 32, 64)
"""Into how many a sum may be split, unless each multiprocessor has ``FULL_TILE`` results."""
FULL_TILE = 64 * 32
SHORTEST_PART = 128

SHARES = {
    "fma": ((8, 8), (4, 8), (4, 4), (2, 4), (2, 2)),
    "mma": ((64, 32), (32, 32), (32, 16), (16, 32), (16, 16)),
}
"""The rows and columns of one worker. The larger they are, the less it reads for each sum."""

TALLEST_TILE = 128
"""Queries, for 16-bit operands on the tensor cores."""

OPEN_LENGTH = 256
"""What a sequence of symbolic length is taken to be."""

OPEN_QUERIES = 2048
"""For the tensor cores, on which a short sequence is over soon with any schedule."""

OPEN_ROWS = 4096
"""The kernel itself takes a smaller tile if the rows turn out to be few."""

THREADS = 128
"""A warp for each of a multiprocessor's four schedulers."""

MOST_THREADS = 256
"""More would leave a thread fewer than the 255 registers that it can name."""

# Round figures for a data-centre GPU, per multiprocessor. Only their ratios matter.
FMA_PER_CYCLE = 64
MMA_BYTES_PER_CYCLE = 2048
"""Multiplications, times the bytes of an operand."""
CACHE_BYTES_PER_CYCLE = 32
SHARED_BYTES_PER_CYCLE = 256
LATENCY_CYCLES = 600
LAUNCH_CYCLES = 5000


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
    def of(form: ContractionForm, target: GpuTarget, *, fast_math: bool) -> _Problem:
        axes = form.batch, form.rows, form.columns, form.depth
        batch, rows, columns, depth = (max(likely(x.size), 1) for x in axes)
        unit, dtype = _unit((form.lhs, form.rhs), target, fast_math)
        return _Problem(batch, rows, columns, depth, unit, dtype, target)

    @property
    def is_narrow_mma(self) -> bool:
        return self.unit == "mma" and self.dtype.itemsize == 2

    def schedule(self, height: int, width: int, depth: int) -> Product | None:
        """For a sum over ``depth``. Nothing, if the tile's sums do not fit in registers."""
        unit, options = MULTIPLIERS[self.unit], []
        shares = SHARES[self.unit][self.dtype.itemsize // 8 * 2 :]
        for rows, columns in (WIDEST_SHARE, *shares) if (height, width) == WIDEST_TILE else shares:
            if height >= rows and width >= columns:
                options.append((height // rows, width // columns))
        workers = next((x for x in options if unit.threads(x, self.target) >= THREADS), options[-1])
        if unit.threads(workers, self.target) > MOST_THREADS:
            return None
        # A small tile goes deeper, so that it has as much to do between two barriers.
        step = min((64 if height + width > 128 else 128) // self.dtype.itemsize, 64)
        while not _fits(2 * (height + width) * step, self.dtype, self.target):
            step //= 2
        step = min(step, round_up(depth, unit.granule(workers, self.dtype)[2]))
        stages = 3 if self.target.has_async_copy and depth > 2 * step else 2
        return Product((height, width, step), workers, self.unit, stages)

    def cycles(self, schedule: Product, parts: int) -> float:
        (height, width, step), (down, across) = schedule.tile, schedule.workers
        itemsize, multiprocessors = self.dtype.itemsize, self.target.multiprocessors
        rate = FMA_PER_CYCLE if self.unit == "fma" else MMA_BYTES_PER_CYCLE / itemsize
        multiplying = height * width / rate
        fetching = (height + width) * itemsize / CACHE_BYTES_PER_CYCLE
        reading = (height * across + width * down) * itemsize / SHARED_BYTES_PER_CYCLE
        # The three overlap, but not wholly.
        per_depth = (multiplying + fetching + reading + max(multiplying, fetching, reading)) / 2
        writing = height * width * F32.itemsize / CACHE_BYTES_PER_CYCLE
        steps = -(-self.depth // (parts * step))
        blocks = self.batch * parts * -(-self.rows // height) * -(-self.columns // width)
        # Cards of one kind differ in size, so the last round's idle part counts only by half.
        rounds = (math.ceil(blocks / multiprocessors) + max(blocks / multiprocessors, 1)) / 2
        busy = rounds * (steps * step * per_depth + writing + LATENCY_CYCLES)
        cycles = max(busy, steps * LATENCY_CYCLES / (schedule.stages - 1))
        if parts == 1:
            return cycles
        partial_bytes = (parts + 1) * self.batch * self.rows * self.columns * F32.itemsize
        return cycles + LAUNCH_CYCLES + partial_bytes / (CACHE_BYTES_PER_CYCLE * multiprocessors)

    def best(self, parts: int) -> tuple[float, Product]:
        tiles = [*itertools.product(SIDES, SIDES), *[WIDEST_TILE] * self.is_narrow_mma]
        schedules = filter(None, (self.schedule(h, w, self.depth // parts) for h, w in tiles))
        return min(((self.cycles(x, parts), x) for x in schedules), key=lambda pair: pair[0])


def _fits(elements: int, dtype: DType, target: GpuTarget) -> bool:
    """Whether shared memory holds panels of so many elements, and a quarter more for gaps."""
    size = elements * max(dtype.itemsize, target.narrowest_shared)
    return size * 5 // 4 <= target.portable_shared_bytes


def _unit(operands: tuple[Term, ...], target: GpuTarget, fast_math: bool) -> tuple[str, DType]:
    element, total = matrix_element(*operands), operands[0].dtype
    if target.has_tensor_cores and total == F32 and (element != F32 or fast_math):
        return "mma", element
    return "fma", total


def contraction_schedule(
    form: ContractionForm, target: GpuTarget, *, fast_math: bool, presets: bool = True
) -> Product:
    problem = _Problem.of(form, target, fast_math=fast_math)
    sizes = problem.rows, problem.columns, problem.depth
    if presets and (suitable := presets_for(target, sizes, problem.dtype)):
        return min(suitable, key=lambda schedule: problem.cycles(schedule, 1))
    if not is_static([form.rows.size]):
        _, for_many = replace(problem, rows=max(problem.rows, OPEN_ROWS)).best(1)
        if for_few_rows(for_many, target):
            return for_many
    return problem.best(1)[1]


def tile_product_schedule(
    form: ContractionForm, sides: tuple[int, int], target: GpuTarget, *, fast_math: bool
) -> Product:
    """For one block of ``THREADS``, and a result with about so many rows and columns."""
    unit, dtype = _unit((form.lhs, form.rhs), target, fast_math)
    height, width = (32 if side <= 32 or dtype.itemsize == 8 else 64 for side in sides)
    workers = (2, 2) if unit == "mma" else (THREADS // 16, 16)
    return Product((height, width, 64 // dtype.itemsize), workers, unit, 2)


def contraction_cycles(form: ContractionForm, schedule: Product, target: GpuTarget) -> float:
    return _Problem.of(form, target, fast_math=schedule.unit == "mma").cycles(schedule, 1)


def contraction_parts(form: ContractionForm, target: GpuTarget, *, fast_math: bool) -> int:
    """Among how many blocks to divide each sum, so that a small result still fills the GPU."""
    problem, depth = _Problem.of(form, target, fast_math=fast_math), form.depth.size
    if not is_static([depth, form.space.axes.size]):
        return 1  # A symbolic result may be large, and its parts would multiply its memory.
    if problem.batch * problem.rows * problem.columns > target.multiprocessors * FULL_TILE:
        return 1
    even = [n for n in PARTS if problem.depth % (n * GRAIN) == 0]
    choices = [1, *(n for n in even if problem.depth >= n * SHORTEST_PART)]
    return min(choices, key=lambda parts: problem.best(parts)[0])


def _attention_unit(form: AttentionForm, target: GpuTarget, fast_math: bool) -> tuple[str, DType]:
    """Keys that do not fill one matrix would gain nothing for the rounding of their weights."""
    is_short = estimate(form.keys.size, OPEN_LENGTH) < MATRIX_SIDE
    return ("fma", F32) if is_short else _unit(form.operands, target, fast_math)


def attention_schedule(
    form: AttentionForm, target: GpuTarget, *, fast_math: bool
) -> Attention | None:
    """Nothing, if even the smallest tile of such heads does not fit in shared memory."""
    unit, dtype = _attention_unit(form, target, fast_math)
    batch = likely(form.batch.size)
    queries, keys = (estimate(x.size, OPEN_LENGTH) for x in (form.queries, form.keys))
    heads = sum(round_up(likely(x.size), MATRIX_SIDE) for x in (form.depth, form.width))
    passes = 1 if form.is_softmax else 2
    if holds_fragments(unit, dtype):
        queries = estimate(form.queries.size, OPEN_QUERIES)
        return _register_attention(batch, queries, keys, target, passes)

    def suits(height: int, width: int) -> bool:
        fits = _fits((height + width) * heads + height * width, dtype, target)
        # On the tensor cores, a shorter tile only takes warps away from the block's copies.
        fills_gpu = unit == "mma" or batch * -(-queries // height) >= target.multiprocessors
        is_used = height == MATRIX_SIDE or (fills_gpu and height < 2 * queries)
        return fits and is_used and width < max(2 * keys, 64)

    tiles = (*itertools.product((64, 32, 16), (64, 32)), (16, 16))
    if (tile := next((x for x in tiles if suits(*x)), None)) is None:
        return None
    height, width = tile
    across = 8 if likely(form.width.size) <= 32 else 16
    workers = (max(height // 4, THREADS // across), across) if unit == "fma" else (height // 16, 1)
    return Attention((height, width), workers, unit, passes)


def needs_bound(form: AttentionForm, target: GpuTarget, *, fast_math: bool) -> bool:
    """Whether a launch of its own should check the keys and values that a mask may hide.

    On the tensor cores, reading a tile is much of the cost of multiplying it. That matters once
    blocks wait for their turn.
    """
    if not (holds_fragments(*_attention_unit(form, target, fast_math)) and match_band(form)):
        return False
    queries = likely(form.batch.size) * estimate(form.queries.size, OPEN_QUERIES)
    return queries > TALLEST_TILE * target.multiprocessors


def _register_attention(
    batch: int, queries: int, keys: int, target: GpuTarget, passes: int
) -> Attention:
    """A tall tile shares its keys among more queries, but leaves fewer blocks."""
    fills_gpu = batch * -(-queries // TALLEST_TILE) >= target.multiprocessors
    heights = (TALLEST_TILE, 64, 32) if fills_gpu else (64, 32)
    height = next((x for x in heights if x < 2 * queries), MATRIX_SIDE)
    return Attention((height, 64 if keys > 32 else 32), (height // MATRIX_SIDE, 1), "mma", passes)
