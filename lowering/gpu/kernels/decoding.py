"""Thread groups take the keys in turn, each with an online softmax for all the block's queries."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from xdsl.ir import SSAValue

from ....core.dtypes import F32
from ....core.index import Index, ceildiv
from ....core.targets.gpu import GpuTarget
from ....dialects.common.syntax import require
from ....dialects.simt import BarrierOp
from ....dialects.simt.builder import Values
from ....dialects.simt.ops import SHARED
from ....dialects.simt.schedule import Decoding
from ....dialects.te import terms
from ....dialects.te.terms import Substitution, TensorRef, Term
from ..matchers.attention import KEY
from ..matchers.decoding import DecodingForm, weight
from ..matchers.space import Axes, likely
from .launch import Launch, Thread
from .rows import across_warp, bits_between

MOST_QUERIES = 8
"""Of one block, whose threads hold them all in registers."""


def queries_of_block(queries: int) -> int:
    return max(n for n in range(1, MOST_QUERIES + 1) if queries % n == 0)


def decoding_launch(form: DecodingForm, schedule: Decoding, target: GpuTarget) -> Launch:
    threads, lanes = schedule.teams * schedule.members, schedule.vector
    require(threads % target.wave_width == 0, f"{threads} threads are not whole warps")
    require(schedule.members <= target.wave_width, "a thread group must lie in one warp")
    for axes in (form.depth, form.width):
        require(axes.size % lanes == 0, f"vectors of {lanes} do not divide {axes.size} elements")
    shares = form.queries.size // queries_of_block(likely(form.queries.size))
    return Launch(form.batch.size * shares, threads, lambda x: _Block(x, form, schedule).emit())


class _Softmax(NamedTuple):
    """Of one query, over the keys so far."""

    peak: SSAValue
    mass: SSAValue
    totals: Values
    """The thread's own elements."""


class _Block:
    def __init__(self, thread: Thread, form: DecodingForm, schedule: Decoding) -> None:
        self.thread, self.form, self.schedule = thread, form, schedule
        self.b, self.evaluator, self.lanes = thread.builder, thread.evaluator, schedule.vector
        self.group = thread.number // schedule.members
        self.member = thread.number % schedule.members
        self.count = queries_of_block(likely(form.queries.size))
        batch, share = thread.block_in(batch=form.batch.size, share=form.queries.size // self.count)
        self.batch, self.first_query = form.batch.at(batch), share * self.count
        self.queries = [self.at_query(n) for n in range(self.count)]

    def at_query(self, number: Index) -> dict[str, Index]:
        return self.batch | self.form.queries.at(self.first_query + number)

    def own_vectors(self, axes: Axes) -> list[Index]:
        """The last may lie past the end."""
        vectors = likely(axes.size) // self.lanes
        return [first + self.member for first in range(0, vectors, self.schedule.members)]

    def own_elements(
        self, term: Term, axes: Axes, at: Mapping[str, Index], inside: Sequence[Index] = ()
    ) -> Values:
        """Zeros, past the end of the axes or unless all of ``inside`` are zero or more."""
        values: list[SSAValue] = []
        for number in self.own_vectors(axes):
            element = terms.branch(
                [axes.size // self.lanes - 1 - number, *inside],
                partial(Substitution({**at, **axes.vector_at(number, self.lanes)}), term),
                partial(terms.constant, 0, F32),
            )
            values += self.evaluator.values(element, self.lanes)
        return values

    def named(self, value: SSAValue) -> Term:
        self.b.known[term := terms.load(TensorRef((), F32), ())] = [value]
        return term

    def weight(self, score: SSAValue, peak: Term) -> SSAValue:
        return self.evaluator.values(weight(self.named(score), peak), 1)[0]

    def emit(self) -> None:
        b, form, schedule = self.b, self.form, self.schedule
        queries = [self.own_elements(form.query, form.depth, at) for at in self.queries]
        elements = len(self.own_vectors(form.width)) * self.lanes
        turns = ceildiv(form.keys, each := schedule.teams * schedule.repeats)

        def softmaxes(state: Values) -> list[_Softmax]:
            parts = (state[n : n + elements + 2] for n in range(0, len(state), elements + 2))
            return [_Softmax(peak, mass, totals) for peak, mass, *totals in parts]

        def step(turn: Index, state: Values) -> Values:
            first = b.let("key", turn * each + self.group, turns * each)
            positions = [first + n * schedule.teams for n in range(schedule.repeats)]
            # Every load is under way before the first shuffle waits for one.
            keys = [self.row(form.key, form.depth, position) for position in positions]
            values = [self.row(form.value, form.width, position) for position in positions]
            after: list[SSAValue] = []
            for at, query, before in zip(self.queries, queries, softmaxes(state), strict=True):
                scores = [self.score(at, query, *x) for x in zip(positions, keys, strict=True)]
                peak, mass, totals = self.absorbed(before, scores, values)
                after += peak, mass, *totals
            return after

        nothing = [b.constant(-math.inf, F32), *[b.constant(0, F32)] * (elements + 1)]
        self.join(softmaxes(b.fold("turn", turns, nothing * self.count, step, 1)))

    def row(self, term: Term, axes: Axes, position: Index) -> Values:
        at = self.batch | {KEY: position}
        inside = [self.form.keys - 1 - position, *map(Substitution(at).index, self.form.inside)]
        return self.own_elements(term, axes, at, inside)

    def score(self, at: dict[str, Index], query: Values, position: Index, key: Values) -> SSAValue:
        b, form, dot = self.b, self.form, self.b.constant(0, F32)
        for pair in zip(query, key, strict=True):
            dot = b.math("fma", *pair, dot)
        dot = across_warp(b, "add", dot, bits_between(1, self.schedule.members))
        score = terms.replaced([form.score], {form.dot: self.named(dot)})[0]
        guarded = terms.branch(
            [form.keys - 1 - position],
            partial(Substitution(at | {KEY: position}), score),
            partial(terms.constant, -math.inf, F32),
        )
        return self.evaluator.values(guarded, 1)[0]

    def absorbed(self, before: _Softmax, scores: Values, values: Sequence[Values]) -> _Softmax:
        b = self.b
        peak = reduce(partial(b.apply, "max"), scores, before.peak)
        kept, *weights = (self.weight(x, self.named(peak)) for x in (before.peak, *scores))
        mass = reduce(partial(b.apply, "add"), weights, b.apply("mul", before.mass, kept))
        totals = [b.apply("mul", total, kept) for total in before.totals]
        for own, row in zip(weights, values, strict=True):
            totals = [b.math("fma", own, *pair) for pair in zip(row, totals, strict=True)]
        return _Softmax(peak, mass, totals)

    def join(self, softmaxes: Sequence[_Softmax]) -> None:
        """Brings the thread groups' results together, through shared memory."""
        b, form, teams, lanes = self.b, self.form, self.schedule.teams, self.lanes
        width, rows = likely(form.width.size), teams * self.count
        peaks, masses = (b.allocate(name, F32, rows, SHARED) for name in ("peaks", "masses"))
        totals = b.allocate("totals", F32, rows * width, SHARED)
        for number, own in enumerate(softmaxes):
            row = number * teams + self.group
            with b.when(-self.member):
                peaks[row], masses[row] = own.peak, own.mass
            for place, vector in enumerate(self.own_vectors(form.width)):
                with b.when(width // lanes - 1 - vector):
                    values = own.totals[place * lanes : (place + 1) * lanes]
                    totals.store(row * width + vector * lanes, values)
        b.emit(BarrierOp)
        with b.strided("element", self.thread.number, self.count * width, self.thread.peers) as n:
            first, element = n // width * teams, self.evaluator.element

            def weighted(term: Callable[[Index], Term]) -> Term:
                return terms.reduce(
                    "add",
                    [teams],
                    lambda x: weight(element(peaks, first + x), peak) * term(first + x),
                )

            highest = terms.reduce("max", [teams], lambda x: element(peaks, first + x))
            peak = self.named(self.evaluator.values(highest, 1)[0])
            mass = weighted(partial(element, masses))
            total = weighted(lambda row: element(totals, row * width + n % width))
            at = self.at_query(n // width) | form.width.at(n % width)
            self.evaluator.results(replace(form.space, expressions=(peak, mass, total)), at, 1)()
