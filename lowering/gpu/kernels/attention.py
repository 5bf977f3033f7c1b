"""A block takes its queries past the keys a tile at a time, so that no score reaches memory.

One pass keeps a running peak and mass for each query, and rescales its sums when the peak grows.
Two passes find the peak and the mass first, and then serve any expression for the weights.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from xdsl.ir import SSAValue

from ....core.dtypes import F32
from ....core.index import Index, ceildiv
from ....core.targets.gpu import GpuTarget
from ....dialects.common.syntax import require
from ....dialects.simt.schedule import Attention
from ....dialects.te.terms import Term
from ..matchers.attention import AttentionForm
from ..matchers.band import match_band
from ..matchers.space import Replacement, likely
from .contraction import require_multiples, write_sums
from .launch import Launch, Thread, round_up
from .mma import MULTIPLIERS
from .operands import Operand, await_panels, commit
from .rows import across_warp
from .skipping import visited_tiles


def attention_launch(form: AttentionForm, schedule: Attention, target: GpuTarget) -> Launch:
    unit, across = MULTIPLIERS[schedule.unit], schedule.workers[1]
    rows, columns, depth = unit.granule(schedule.workers, unit.operands(*form.operands)[0].dtype)
    require_multiples(schedule.tile, (rows, math.lcm(columns, depth)))
    threads = unit.threads(schedule.workers, target)
    sharers = threads // schedule.workers[0]
    is_one_warp = across.bit_count() == 1 and sharers <= target.wave_width
    require(is_one_warp and threads % target.wave_width == 0, "a query must lie within one warp")
    require(schedule.passes in (1, 2), "attention takes one pass or two")
    require(schedule.passes == 2 or form.is_softmax, "these weights need two passes")
    blocks = form.batch.size * ceildiv(form.queries.size, schedule.tile[0])
    return Launch(blocks, threads, lambda thread: _Block(thread, form, schedule).emit())


class _Block:
    def __init__(self, thread: Thread, form: AttentionForm, schedule: Attention) -> None:
        self.thread, self.form, self.schedule = thread, form, schedule
        self.b, self.evaluator = thread.builder, thread.evaluator
        unit, workers = MULTIPLIERS[schedule.unit], schedule.workers
        height, self.keys = schedule.tile
        tiles = ceildiv(form.queries.size, height)
        batch, down = thread.block_in(batch=form.batch.size, down=tiles)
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
        # Both left operands lie along their depth, so that a thread has the same rows in both.
        self.queries = unit.panel(thread, "queries", dtype, (height, depth), True)
        self.weights = unit.panel(thread, "weights", dtype, (height, self.keys), True)
        self.key_panel = unit.panel(
            thread, "keys", dtype, (self.keys, depth), self.key.is_along_depth
        )
        self.values = unit.panel(
            thread, "values", dtype, (width, self.keys), self.value.is_along_depth
        )
        self.scores = unit(thread, schedule.tile, workers, self.queries, self.key_panel, F32)
        self.totals = unit(thread, (height, width), workers, self.weights, self.values, F32)
        self.peaks = self.b.allocate("peaks", F32, self.scores.rows)
        self.masses = self.b.allocate("masses", F32, self.scores.rows)

    def emit(self) -> None:
        b, form = self.b, self.form
        self.query.fetch(self.thread, self.queries, self.top, 0)()
        # A shader's barriers must not depend on data.
        if self.thread.target.device != "hlsl" and (band := match_band(form)):
            operands = self.query, self.key, self.value
            tiles = visited_tiles(self.thread, band, self.top, self.schedule.tile, *operands)
            self.skipped, self.steps = tiles
        self.totals.clear()
        with b.loop("i", self.scores.rows) as i:
            self.peaks[i], self.masses[i] = b.constant(-math.inf, F32), b.constant(0, F32)
        if self.schedule.passes == 1:
            self.sweep(self.running_weights)
            self.gather_masses()
            self.normalise()
        else:
            self.measure()
            self.gather_masses()
            self.sweep(self.final_weights)
        if self.steps is not self.tiles:
            await_panels(self.thread)  # With no step, the queries would still be arriving.
        write_sums(
            self.totals, form.space, form.total, self.at, (form.queries, self.top), (form.width, 0)
        )

    def first_key(self, step: Index) -> Index:
        return self.b.let("tile", self.skipped + step, self.tiles) * self.keys

    def fetch_keys(self, step: Index) -> Callable[[], None]:
        with self.b.when(self.steps - 1 - step):
            finish = self.key.fetch(self.thread, self.key_panel, self.first_key(step), 0)
        commit(self.thread)

        def finish_inside() -> None:
            with self.b.when(self.steps - 1 - step):
                finish()

        return finish_inside

    def sweep(self, weigh: Callable[[Index], None]) -> None:
        """Values arrive while scores are computed, and the next keys while values are summed."""
        self.fetch_keys(0)()
        with self.b.loop("step", self.steps, unroll=1) as step:
            await_panels(self.thread)
            finish_values = self.value.fetch(self.thread, self.values, 0, self.first_key(step))
            commit(self.thread)
            self.score(step)
            weigh(step)
            finish_values()
            await_panels(self.thread)
            finish_keys = self.fetch_keys(step + 1)
            self.totals.accumulate(self.weights, self.values)
            finish_keys()

    def measure(self) -> None:
        with self.b.loop("step", self.steps, unroll=1) as step:
            self.fetch_keys(step)()
            await_panels(self.thread)
            self.score(step)
            with self.b.loop("i", self.scores.rows) as i:
                self.absorb(i)
            await_panels(self.thread)

    def at_score(self, step: Index, i: Index, j: Index, term: Term, outside: float) -> SSAValue:
        b, queries, keys = self.b, self.form.queries, self.form.keys
        query, key = self.top + self.scores.row(i), self.first_key(step) + self.scores.column(j)
        at = self.at | queries.at(b.clamp("query", query, queries.size))
        value = self.evaluator.scalar(term, at | keys.at(b.clamp("key", key, keys.size)))
        return b.apply("select", b.holds([keys.size - 1 - key]), value, outside)

    def score(self, step: Index) -> None:
        scores = self.scores
        scores.clear()
        scores.accumulate(self.queries, self.key_panel)
        with scores.each_sum() as (i, j):
            dot = self.evaluator.element(scores.sums, scores.slot(i, j))
            expression = Replacement({self.form.dot: dot})(self.form.score)
            scores.sums[scores.slot(i, j)] = self.at_score(step, i, j, expression, -math.inf)

    def absorb(self, i: Index) -> SSAValue:
        """Turns a row's scores into exponentials, and returns how far earlier ones have faded."""
        b, scores, old = self.b, self.scores, self.peaks[i]
        with b.loop("j", scores.columns) as j:
            self.peaks[i] = b.apply("max", self.peaks[i], scores.sums[scores.slot(i, j)])
        peak = self.peaks[i] = across_warp(b, "max", self.peaks[i], scores.row_masks)
        # While every key so far is masked, subtracting the peak would give NaN.
        shift = b.apply("select", b.apply("eq", peak, -math.inf), 0, peak)
        fade = b.apply("exp", b.apply("sub", old, shift))
        self.masses[i] = b.apply("mul", self.masses[i], fade)
        with b.loop("j", scores.columns) as j:
            slot = scores.slot(i, j)
            exponential = b.apply("exp", b.apply("sub", scores.sums[slot], shift))
            scores.sums[slot] = exponential
            self.masses[i] = b.apply("add", self.masses[i], exponential)
        return fade

    def gather_masses(self) -> None:
        """Until now, each thread has summed only its own columns."""
        with self.b.loop("i", self.scores.rows) as i:
            self.masses[i] = across_warp(self.b, "add", self.masses[i], self.scores.row_masks)

    def running_weights(self, step: Index) -> None:
        b, scores = self.b, self.scores

        def usable(x: SSAValue) -> SSAValue:
            return b.apply("select", b.apply("eq", x, x), x, 0) if self.form.zeroes_nans else x

        with b.loop("i", scores.rows) as i:
            self.scale_totals(i, usable(self.absorb(i)))
        self.share_weights(lambda i, j: usable(scores.sums[scores.slot(i, j)]))

    def final_weights(self, step: Index) -> None:
        def weight(i: Index, j: Index) -> SSAValue:
            element, form = self.evaluator.element, self.form
            known: dict[Term, Term] = {
                form.score: element(self.scores.sums, self.scores.slot(i, j)),
                form.peak: element(self.peaks, i),
                form.mass: element(self.masses, i),
            }
            return self.at_score(step, i, j, Replacement(known)(self.weight), 0)

        self.share_weights(weight)

    def share_weights(self, weight: Callable[[Index, Index], SSAValue]) -> None:
        scores, array = self.scores, self.weights.array
        with scores.each_sum(scores.run) as (i, j):
            values = [self.b.cast(weight(i, j + lane), array.dtype) for lane in range(scores.run)]
            array.store(self.weights.offset(scores.row(i), scores.column(j)), values)

    def scale_totals(self, i: Index, factor: SSAValue) -> None:
        b, totals = self.b, self.totals
        with b.loop("j", totals.columns) as j:
            totals.sums[totals.slot(i, j)] = b.apply("mul", totals.sums[totals.slot(i, j)], factor)

    def normalise(self) -> None:
        b = self.b
        with b.loop("i", self.scores.rows) as i:
            mass = self.masses[i]
            # A sum over no keys is zero, and so is one whose weights were all NaN and zeroed.
            has_keys = b.holds([self.form.keys.size - 1])
            counts = b.apply("lt", 0, mass) if self.form.zeroes_nans else has_keys
            self.scale_totals(i, b.apply("select", counts, b.apply("div", 1, mass), 0))
