"""A block takes its queries past the keys a tile at a time, so that no score reaches memory.

One pass keeps a running peak and mass for each query, and rescales its sums when the peak grows.
Two passes find the peak and the mass first, and then serve any expression for the weights.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from xdsl.ir import SSAValue

from ....core.dtypes import F32, DType
from ....core.index import Index, ceildiv
from ....core.targets.gpu import GpuTarget
from ....dialects.common.syntax import require
from ....dialects.simt.schedule import Attention
from ....dialects.te import terms
from ....dialects.te.terms import Term
from ..matchers.attention import AttentionForm
from ..matchers.band import match_band
from ..matchers.space import Replacement, likely
from .contraction import require_multiples, write_sums
from .launch import Launch, Thread, round_up
from .mma import MULTIPLIERS, Left
from .operands import Fragments, Operand, Panel, await_panels, commit
from .skipping import query_range, visited_tiles
from .softmax import OnlineSoftmax


def attention_launch(form: AttentionForm, schedule: Attention, target: GpuTarget) -> Launch:
    unit, across = MULTIPLIERS[schedule.unit], schedule.workers[1]
    dtype = unit.operands(*form.operands)[0].dtype
    rows, columns, depth = unit.granule(schedule.workers, dtype)
    require_multiples(schedule.tile, (rows, math.lcm(columns, depth)))
    threads = unit.threads(schedule.workers, target)
    sharers = threads // schedule.workers[0]
    is_one_warp = across.bit_count() == 1 and sharers <= target.wave_width
    require(is_one_warp and threads % target.wave_width == 0, "a query must lie within one warp")
    require(schedule.passes in (1, 2), "attention takes one pass or two")
    require(schedule.passes == 2 or form.is_softmax, "these weights need two passes")
    blocks = form.batch.size * ceildiv(form.queries.size, schedule.tile[0])
    kind = _RegisterBlock if holds_fragments(schedule.unit, dtype) else _Block
    return Launch(blocks, threads, lambda thread: kind(thread, form, schedule).emit())


def holds_fragments(unit: str, dtype: DType) -> bool:
    """Whether the queries and the weights stay in registers."""
    return unit != "fma" and dtype.itemsize == 2


def _scale_of(score: Term, dot: Term) -> float:
    """A factor that can wait until after the maximum, since it neither overflows nor reorders."""
    is_product = isinstance(score, terms.Apply) and score.function == "mul"
    if (
        is_product
        and score.parts[0] == dot
        and isinstance(factor := score.parts[1], terms.Constant)
    ):
        return float(factor.value) if 2**-20 <= factor.value <= 1 else 1.0
    return 1.0


class _Block:
    """The queries and the weights pass through shared memory."""

    copies = 1
    """Of the panels of keys and of values."""

    def __init__(self, thread: Thread, form: AttentionForm, schedule: Attention) -> None:
        self.thread, self.form, self.schedule = thread, form, schedule
        self.b, self.evaluator = thread.builder, thread.evaluator
        unit, workers = MULTIPLIERS[schedule.unit], schedule.workers
        height, self.keys = schedule.tile
        self.band = band = match_band(form)
        tiles = ceildiv(form.queries.size, height)
        batch, down = thread.block_in(batch=form.batch.size, down=tiles)
        if band and band.highs:  # Late queries see the most keys, so their blocks start first.
            down = self.b.let("down", tiles - 1 - down, tiles)
        self.at, self.top = form.batch.at(batch), down * height
        self.tiles = ceildiv(form.keys.size, self.keys)
        self.skipped: Index = 0
        self.steps = self.tiles

        query, key, self.weight, value = unit.operands(*form.operands)
        self.query = Operand(query, form.queries, form.depth, self.at)
        self.key = Operand(key, form.keys, form.depth, self.at)
        self.value = Operand(value, form.width, form.keys, self.at)
        dtype = query.dtype
        _, columns, step = unit.granule(workers, dtype)
        depth = round_up(likely(form.depth.size), step)
        width = round_up(likely(form.width.size), columns)
        self.queries = self.left_operand("queries", dtype, depth)
        self.weights = self.left_operand("weights", dtype, self.keys)
        self.key_panel = unit.panel(
            thread, "keys", dtype, (self.keys, depth), self.key.is_along_depth, self.copies
        )
        self.values = unit.panel(
            thread, "values", dtype, (width, self.keys), self.value.is_along_depth, self.copies
        )
        self.scores = unit(thread, schedule.tile, workers, self.queries, self.key_panel, F32)
        self.totals = unit(thread, (height, width), workers, self.weights, self.values, F32)

        # The tensor cores round the weights far more than the hardware's exponential does.
        is_rounded = schedule.unit != "fma" and schedule.passes == 1
        self.score, self.inner = form.score, band.inner if band else form.score
        scale = _scale_of(self.inner, form.dot) if is_rounded and self.inner else 1.0
        if self.inner and scale != 1:
            self.score, self.inner = Replacement({self.inner: form.dot})(form.score), form.dot
        self.softmax = OnlineSoftmax(self.scores, scale if is_rounded else None)

    def left_operand(self, name: str, dtype: DType, depth: int) -> Left:
        """Both lie along their depth, so that a thread has the same rows in both."""
        unit, height = MULTIPLIERS[self.schedule.unit], self.schedule.tile[0]
        return unit.panel(self.thread, name, dtype, (height, depth), True)

    def emit(self) -> None:
        form = self.form
        self.fetch_queries()
        # A shader's barriers must not depend on data.
        if self.band and self.thread.target.device != "hlsl":
            operands = self.query, self.key, self.value
            tiles = visited_tiles(self.thread, self.band, self.top, self.schedule.tile, *operands)
            self.skipped, self.steps = tiles
        self.totals.clear()
        self.softmax.clear()
        if self.schedule.passes == 1:
            self.sweep()
            self.softmax.gather_masses()
            self.normalise()
        else:
            self.measure()
            self.softmax.gather_masses()
            self.sweep()
        write_sums(
            self.totals, form.space, form.total, self.at, (form.queries, self.top), (form.width, 0)
        )

    def first_key(self, step: Index) -> Index:
        return self.b.let("tile", self.skipped + step, self.tiles) * self.keys

    def fetch_queries(self) -> None:
        assert isinstance(self.queries, Panel)
        self.query.fetch(self.thread, self.queries, self.top, 0)()

    def fetch_keys(self, step: Index) -> Callable[[], None]:
        panel = self.key_panel.copy(step % self.copies)
        return self.fetch(step, lambda first: self.key.fetch(self.thread, panel, first, 0))

    def fetch_values(self, step: Index) -> Callable[[], None]:
        panel = self.values.copy(step % self.copies)
        return self.fetch(step, lambda first: self.value.fetch(self.thread, panel, 0, first))

    def fetch(
        self, step: Index, start: Callable[[Index], Callable[[], None]]
    ) -> Callable[[], None]:
        """Past the last step it does nothing."""
        with self.b.when(self.steps - 1 - step):
            finish = start(self.first_key(step))
        commit(self.thread)

        def finish_inside() -> None:
            with self.b.when(self.steps - 1 - step):
                finish()

        return finish_inside

    def sweep(self) -> None:
        """Values arrive while scores are computed, and the next keys while values are summed."""
        self.fetch_keys(0)()
        with self.b.loop("step", self.steps, unroll=1) as step:
            await_panels(self.thread)
            finish_values = self.fetch_values(step)
            self.weigh(step)
            finish_values()
            await_panels(self.thread)
            finish_keys = self.fetch_keys(step + 1)
            self.totals.accumulate(self.weights, self.values)
            finish_keys()
        if self.steps is not self.tiles:
            await_panels(self.thread)  # With no step, the queries would still be arriving.

    def measure(self) -> None:
        with self.b.loop("step", self.steps, unroll=1) as step:
            self.fetch_keys(step)()
            await_panels(self.thread)
            self.score_tile(step)
            with self.b.loop("i", self.scores.rows) as i:
                self.softmax.absorb(i)
            await_panels(self.thread)

    def at_score(self, step: Index, i: Index, j: Index, term: Term) -> SSAValue:
        b, queries, keys = self.b, self.form.queries, self.form.keys
        query, key = self.top + self.scores.row(i), self.first_key(step) + self.scores.column(j)
        at = self.at | queries.at(b.clamp("query", query, queries.size))
        return self.evaluator.scalar(term, at | keys.at(b.clamp("key", key, keys.size)))

    def if_key(self, step: Index, j: Index, value: SSAValue, past_the_end: float) -> SSAValue:
        room = self.form.keys.size - 1 - self.first_key(step) - self.scores.column(j)
        return self.b.apply("select", self.b.holds([room]), value, past_the_end)

    def score_tile(self, step: Index) -> None:
        """Only a tile on an edge pays for a mask."""
        b, scores, band, first = self.b, self.scores, self.band, self.first_key(step)
        scores.clear()
        scores.accumulate(self.queries, self.key_panel.copy(step % self.copies))

        def apply(term: Term) -> list[SSAValue]:
            if term != self.form.dot:
                with scores.each_sum() as (i, j):
                    dot = self.evaluator.element(scores.sums, slot := scores.slot(i, j))
                    expression = Replacement({self.form.dot: dot})(term)
                    scores.sums[slot] = self.at_score(step, i, j, expression)
            return []

        if band and (inner := self.inner):
            lowest, highest = query_range(self.form.queries, self.top, self.schedule.tile[0])
            rooms = [first - highest - x for x in band.lows]
            rooms += [lowest + x - (first + self.keys - 1) for x in band.highs]
            b.branch(b.holds(rooms), lambda: apply(inner), lambda: apply(self.score))
        else:
            apply(self.score)
        with b.when(first + self.keys - 1 - self.form.keys.size), scores.each_sum() as (i, j):
            slot = scores.slot(i, j)
            scores.sums[slot] = self.if_key(step, j, scores.sums[slot], -math.inf)

    def weigh(self, step: Index) -> None:
        self.score_tile(step)
        if self.schedule.passes == 2:
            self.store_weights(partial(self.final_weight, step))
            return
        with self.b.loop("i", self.scores.rows) as i:
            self.scale_totals(i, self.usable(self.softmax.absorb(i)))
        self.store_weights(lambda i, j: self.usable(self.scores.sums[self.scores.slot(i, j)]))

    def usable(self, x: SSAValue) -> SSAValue:
        b = self.b
        return b.apply("select", b.apply("eq", x, x), x, 0) if self.form.zeroes_nans else x

    def final_weight(self, step: Index, i: Index, j: Index) -> SSAValue:
        element, form = self.evaluator.element, self.form
        known: dict[Term, Term] = {
            form.score: element(self.scores.sums, self.scores.slot(i, j)),
            form.peak: element(self.softmax.peaks, i),
            form.mass: element(self.softmax.masses, i),
        }
        return self.if_key(step, j, self.at_score(step, i, j, Replacement(known)(self.weight)), 0)

    def store_weights(self, weight: Callable[[Index, Index], SSAValue]) -> None:
        scores, weights = self.scores, self.weights
        with scores.each_sum(scores.run) as (i, j):
            values = [weight(i, j + lane) for lane in range(scores.run)]
            if isinstance(weights, Fragments):
                weights.store(i, j // 2, values)
            else:
                narrow = [self.b.cast(x, weights.array.dtype) for x in values]
                weights.array.store(weights.offset(scores.row(i), scores.column(j)), narrow)

    def scale_totals(self, i: Index, factor: SSAValue) -> None:
        b, totals = self.b, self.totals
        with b.loop("j", totals.columns) as j:
            totals.sums[totals.slot(i, j)] = b.apply("mul", totals.sums[totals.slot(i, j)], factor)

    def normalise(self) -> None:
        b = self.b
        with b.loop("i", self.scores.rows) as i:
            mass = self.softmax.masses[i]
            # A sum over no keys is zero, and so is one whose weights were all NaN and zeroed.
            has_keys = b.holds([self.form.keys.size - 1])
            counts = b.apply("lt", 0, mass) if self.form.zeroes_nans else has_keys
            self.scale_totals(i, b.apply("select", counts, b.apply("div", 1, mass), 0))


class _RegisterBlock(_Block):
    """The queries and the weights are fragments, which leaves room for two of each panel."""

    copies = 2

    def left_operand(self, name: str, dtype: DType, depth: int) -> Left:
        rows = self.schedule.tile[0] * 4 // self.thread.peers  # Four threads share a row.
        return Fragments.allocate(self.b, name, dtype, rows, depth)

    def fetch_queries(self) -> None:
        assert isinstance(self.queries, Fragments)
        b, scores = self.b, self.scores
        with b.loop("i", scores.rows) as i, b.loop("pair", self.queries.depth // 8) as pair:
            place = self.top + scores.row(i), scores.column(2 * pair) // 2
            self.queries.store(i, pair, self.query.pair(self.thread, *place))

    def sweep(self) -> None:
        """One barrier a step, since the next keys and values arrive in the other panels."""
        self.fetch_keys(0)()
        self.fetch_values(0)()
        with self.b.loop("step", self.steps, unroll=1) as step:
            await_panels(self.thread)
            finishes = self.fetch_keys(step + 1), self.fetch_values(step + 1)
            self.weigh(step)
            self.totals.accumulate(self.weights, self.values.copy(step % self.copies))
            for finish in finishes:
                finish()
