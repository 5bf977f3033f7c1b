"""How many threads share a reduction, and when blocks must share it too."""

from __future__ import annotations

from ....core.shapes import next_power_of_two
from ....core.targets.gpu import GpuTarget
from ....dialects.simt.schedule import Columns, Rows
from ....dialects.te import terms
from ..kernels.rows import KEPT_ELEMENTS, LOADS_IN_FLIGHT
from ..kernels.tiles import LINE_BYTES
from ..matchers.rows import RowsForm
from ..matchers.space import Axes, inner_steps, largest_load, lies_along, likely, step_along
from .memory_bound import widest_lanes

FEWEST_THREADS, MOST_THREADS = 128, 512
"""In a block. The latter leaves each thread 128 registers."""

SECTOR_BYTES = 32
"""What one transaction with global memory moves."""

BUSY = 512
"""Threads that keep one multiprocessor's memory system busy."""

SHORT = 64
"""Steps that one thread may take on its own, as over a window."""

OPEN_ELEMENTS = 1 << 20
"""What a few rows of symbolic length are taken to hold: too few threads cost more than too many."""


def rows_schedule(form: RowsForm, target: GpuTarget) -> Rows | None:
    """Nothing, if each thread had better reduce on its own."""
    total, length = _main_reduction(form), _row_length(form)
    if lies_along(total.body, form.rows, rather_than=Axes(total.axes)) or _slides(form, total):
        return _columns_schedule(form, length, target)
    pieces = [([x.body], Axes(x.axes)) for x in form.reductions]
    pieces += [(list(form.space.expressions), form.along)] * bool(form.along.names)
    lanes = min(_dividing(axes, widest_lanes(expressions, axes)) for expressions, axes in pieces)
    vectors, rows = length // lanes, likely(form.rows.size)
    members = min(next_power_of_two(vectors), target.wave_width)
    while members < MOST_THREADS and vectors >= 2 * members:
        if length <= KEPT_ELEMENTS * members and rows * members >= BUSY * target.multiprocessors:
            break
        members *= 2
    return Rows(max(FEWEST_THREADS // members, 1), members, lanes)


def _columns_schedule(form: RowsForm, length: int, target: GpuTarget) -> Columns | None:
    expressions = [*(term for _, term in form.steps), *form.space.expressions]
    lanes = _dividing(form.rows, widest_lanes(expressions, form.rows))
    vectors = max(likely(form.rows.size) // lanes, 1)
    per_multiprocessor = vectors // target.multiprocessors
    steps = length * inner_steps(_main_reduction(form))
    is_short = steps <= 2 * LOADS_IN_FLIGHT or (steps <= SHORT and per_multiprocessor >= SHORT)
    if len(form.steps) == 1 and not form.along.names and (is_short or per_multiprocessor >= BUSY):
        return None
    teams = min(_neighbours(form, lanes) or target.wave_width, target.wave_width)
    wanted = next_power_of_two(-(-BUSY * target.multiprocessors // vectors))
    wanted = max(
        wanted, next_power_of_two(length * lanes // KEPT_ELEMENTS) * bool(form.along.names)
    )
    # Nested reductions hold all their operands in registers, and a large block would then be alone.
    most = MOST_THREADS // 2 if steps >= LOADS_IN_FLIGHT * length else MOST_THREADS
    members = min(wanted, next_power_of_two(min(steps // LOADS_IN_FLIGHT, length)), most // teams)
    return Columns(max(teams, FEWEST_THREADS // members), members, lanes)


def _neighbours(form: RowsForm, lanes: int) -> int | None:
    """How many thread groups side by side make whole transactions, if the columns are adjacent."""
    load, run = largest_load(*form.reductions), 1
    for name, extent in reversed(form.rows.pairs):
        if load is None or step_along(load, name) != run:
            break
        run *= likely(extent)
    if load is None or run == 1:
        return None
    # A run that starts anywhere wastes part of a sector, so it had better be long.
    if run * load.dtype.itemsize % SECTOR_BYTES == 0:
        run = min(run, LINE_BYTES // load.dtype.itemsize)
    return next_power_of_two(run // lanes)


def reduction_parts(form: RowsForm, target: GpuTarget) -> int:
    """Among how many blocks to divide each row, so that few rows still fill the GPU."""
    if (schedule := rows_schedule(form, target)) is None:
        return 1
    rows, length = max(likely(form.rows.size), 1), _row_length(form)
    if isinstance(schedule, Columns):
        rows = -(-rows // schedule.vector)
    else:
        length //= schedule.vector
    blocks, turns = -(-rows // schedule.teams), length // schedule.members
    if 2 * blocks > target.multiprocessors or turns < 4 * LOADS_IN_FLIGHT:
        return 1
    return min(-(-2 * target.multiprocessors // blocks), turns // LOADS_IN_FLIGHT)


def _row_length(form: RowsForm) -> int:
    rows = form.rows.size
    sizes = [form.along.size, *(Axes(total.axes).size for total in form.reductions)]
    guess = OPEN_ELEMENTS // max(rows, 1) if isinstance(rows, int) else 0
    return max(x if isinstance(x, int) else max(likely(x), guess) for x in sizes)


def _slides(form: RowsForm, total: terms.Reduce) -> bool:
    """Whether it is over a small window, and the next row's window lies right beside it."""
    load, length = largest_load(total), Axes(total.axes).size
    step = step_along(load, form.rows.names[-1]) if load and form.rows.names else 0
    return isinstance(length, int) and 0 < step < length <= SHORT


def _main_reduction(form: RowsForm) -> terms.Reduce:
    load = largest_load(*form.reductions)
    return next((x for x in form.reductions if load in terms.loads(x)), form.reductions[0])


def _dividing(axes: Axes, lanes: int) -> int:
    return Axes((("", axes.size),)).widest_vector(lanes)
