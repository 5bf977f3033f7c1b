"""Counted loops, which run on threads and in vectors where they are marked so."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation

from ....core.dtypes import I32, I64, U64, storage_type
from ....dialects import simd
from ....dialects.simd.builder import Value
from ....passes.affine.loops import (
    CONTRACTION,
    LANES,
    LOADS,
    LOOPS,
    STORES,
    THREADS,
    Range,
    body_of,
    initial_values,
    mark_of,
    ranges_of,
)
from ....passes.affine.reductions import reducers_of
from ....passes.affine.vectorizable import walks_across_rows, why_not_vectorizable
from ....passes.affine.work import operations
from ..loops.functions import cast
from ..loops.memory import memref_type
from . import accesses, scalars
from .contraction import emit_contraction
from .emitter import MAX_LANES, Emitter, Integer, Item, MemRef, Ramp, Rule, Size, dtype_of

_MOST_COPIES, _UNROLLED_OPERATIONS = 8, 160
"""A loop that has so few turns, and does so little in all, is unrolled."""

PARTS = 64
"""How many tasks share a reduction. Results never depend on the number of threads."""


@dataclass(frozen=True)
class _Span:
    first: Size
    step: Size
    trips: Size

    @staticmethod
    def of(e: Emitter, op: Operation, range: Range) -> _Span:
        first = e.extreme("max", list(map(e.size, range.lower)))
        end, step = e.extreme("min", list(map(e.size, range.upper))), e.size(range.step)
        e.fail_if(op, step <= 0, "the step must be positive, got {}", step)
        length = e.add(e.extreme("max", [first, end]), e.multiply(first, -1))
        if (
            len(range.lower) == len(range.upper) == 1
            and not (span := range.upper[0] - range.lower[0]).terms
        ):
            length = max(span.constant, 0)
        return _Span(first, step, _ceil_divide(e, length, step))

    def at(self, e: Emitter, number: Integer) -> Integer:
        return e.add(e.multiply(number, self.step), self.first)

    def part(self, e: Emitter, start: Size, most: Size) -> _Span:
        left = e.add(self.trips, e.multiply(start, -1))
        first = self.at(e, start)
        assert not isinstance(first, Ramp)
        return _Span(first, self.step, e.extreme("min", [left, most]))


def _is_brief(op: Operation) -> bool:
    """Whether its code is no longer than its count of operations says."""
    if op.name in LOOPS:
        return not any(x in op.attributes for x in (LANES, THREADS, CONTRACTION))
    return op.dialect_name() in ("affine", "arith", "math") or op.name in (
        *LOADS,
        *STORES,
        "scf.yield",
    )


def _divide(e: Emitter, a: Size, b: Size) -> Size:
    """Of a count, by a positive number. The builder may move it to before the check of that."""
    if isinstance(b, int) and (b <= 1 or isinstance(a, int)):
        return a // b if isinstance(a, int) and b > 1 else a
    return (e.value(a).view(U64) / e.value(e.extreme("max", [b, 1])).view(U64)).view(I64)


def _ceil_divide(e: Emitter, a: Size, b: Size) -> Size:
    return _divide(e, e.add(a, e.add(b, -1)), b)


class _Loop:
    def __init__(self, op: Any) -> None:
        self.op, self.ranges, self.reducers = op, ranges_of(op), reducers_of(op)
        size = sum(map(operations, body_of(op).ops))
        is_simple = len(self.ranges) == 1 and all(map(_is_brief, op.regions[0].walk()))
        self.most_unrolled = min(_MOST_COPIES, _UNROLLED_OPERATIONS // max(size, 1)) * is_simple
        lanes = mark_of(op, LANES)
        self.lanes = lanes if 1 < lanes <= MAX_LANES and not why_not_vectorizable(op) else 0

    def emit(self, e: Emitter) -> list[Item]:
        op, spans = self.op, [_Span.of(e, self.op, x) for x in self.ranges]
        if op.name == "affine.parallel":
            carried = self.identities(e)
        else:
            carried = e.flatten([e.items[x] for x in initial_values(op)])
        grain = mark_of(op, THREADS)
        if grain and e.may_fork and not e.lanes and self.reducers is not None:
            results = self.on_threads(e, spans, carried, grain)
        else:
            results = self.nest(e, spans, [], carried)
        return e.unflatten(results, op.result_types)

    def identities(self, e: Emitter, lanes: int = 0) -> list[Value]:
        pairs = zip(self.reducers or (), self.op.result_types, strict=True)
        return [scalars.identity(e, name, dtype_of(type), lanes) for name, type in pairs]

    def combine(self, a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
        dtypes = map(dtype_of, self.op.result_types)
        return list(map(scalars.apply, self.reducers or (), dtypes, a, b))

    def iteration(self, e: Emitter, at: Sequence[Integer], carried: Sequence[Value]) -> list[Value]:
        op, block = self.op, body_of(self.op)
        variables: list[Item] = [x if isinstance(x, Ramp) else e.value(x) for x in at]
        if (dtype := dtype_of(block.args[0].type) if at else I64) != I64:
            variables = [cast(e.value(x), dtype) for x in variables]
        olds = e.unflatten(carried, op.result_types)
        news = e.block(block, [*variables, *olds])
        if op.name == "affine.parallel":
            return self.combine(carried, e.flatten(news))
        if op.name == "scf.parallel" and block.last_op:
            triples = zip(block.last_op.regions, olds, news, strict=True)
            news = [e.block(region.block, [old, new])[0] for region, old, new in triples]
        return e.flatten(news)

    def nest(
        self, e: Emitter, spans: Sequence[_Span], at: Sequence[Integer], carried: Sequence[Value]
    ) -> Sequence[Value]:
        if not spans:
            return self.iteration(e, at, carried)
        span, *inner = spans
        if self.lanes and not inner and not e.lanes:
            span, carried = self.in_vectors(e, span, at, carried)
        if isinstance(span.trips, int) and span.trips <= self.most_unrolled:
            for number in range(span.trips):
                carried = self.nest(e, inner, [*at, span.at(e, number)], carried)
            return carried
        return e.builder.loop(
            e.value(span.trips),
            lambda n, values: self.nest(e, inner, [*at, span.at(e, n)], values),
            carried,
        )

    def in_vectors(
        self, e: Emitter, span: _Span, at: Sequence[Integer], carried: Sequence[Value]
    ) -> tuple[_Span, Sequence[Value]]:
        """Gives the iterations that are left to run one by one."""
        lanes, wide = self.lanes, replace(e, lanes=self.lanes)

        def vector(e: Emitter, start: Size, totals: Sequence[Value]) -> list[Value]:
            return self.iteration(e, [*at, span.at(e, Ramp(start, 1, lanes))], totals)

        def remainder() -> list[Value]:
            # In 32 bits, since LLVM compares again in each turn of an inner loop.
            mask = cast(e.value(Ramp(0, 1, lanes)), I32) < cast(e.value(rest.trips), I32)
            return list(map(mask.select, vector(replace(wide, mask=mask), done, totals), totals))

        whole = _divide(e, span.trips, lanes)
        rest = span.part(e, done := e.multiply(whole, lanes), lanes)
        totals: Sequence[Value] = self.identities(e, lanes)
        if whole != 0:
            totals = e.builder.loop(e.value(whole), lambda n, x: vector(wide, n * lanes, x), totals)
        # Under a mask, lanes that lie apart in memory would need slow instructions.
        if rest.trips != 0 and not walks_across_rows(self.op):
            totals = e.builder.branch(e.value(rest.trips) > 0, remainder, lambda: totals)
            rest = replace(rest, trips=0)
        while totals and (count := totals[0].lanes) > 1 and count % 2 == 0:
            halves = range(count // 2), range(count // 2, count)
            totals = self.combine(*([x.shuffle(x, half) for x in totals] for half in halves))
        for lane in range(totals[0].lanes if totals else 0):
            carried = self.combine(carried, [x.extract(lane) for x in totals])
        return rest, carried

    def on_threads(
        self, e: Emitter, spans: Sequence[_Span], carried: Sequence[Value], grain: Size
    ) -> Sequence[Value]:
        """The tasks share out the loop's variables as one, but for the last of several."""
        shared, inner = (spans[:-1], spans[-1:]) if spans[1:] else (spans, [])
        trips = reduce(e.multiply, (x.trips for x in shared))
        if carried:
            grain = e.extreme("max", [grain, _ceil_divide(e, trips, PARTS)])
        tasks, partials = e.value(_ceil_divide(e, trips, grain)), self.partials(e)
        inside = replace(e, may_fork=False)

        def point(number: Size, totals: Sequence[Value]) -> Sequence[Value]:
            at: list[Integer] = []
            for span in reversed(shared):
                quotient = _divide(e, number, span.trips)
                at.insert(0, span.at(e, number - e.multiply(quotient, span.trips)))
                number = quotient
            return self.nest(inside, inner, at, totals)

        with e.builder.inside(block := Block(arg_types=[i64])):
            task = e.builder.wrap(block.args[0], I64)
            start, totals = e.multiply(task, grain), self.identities(e)
            if shared[1:]:
                count = e.value(_Span(0, 1, trips).part(e, start, grain).trips)
                totals = e.builder.loop(count, lambda n, x: point(start + n, x), totals)
            else:
                totals = self.nest(inside, [shared[0].part(e, start, grain), *inner], [], totals)
            for total, memref in zip(totals, partials, strict=True):
                accesses.store(e, total, memref, task)
        e.builder.insert(simd.ParallelOp.of([tasks.ssa], body=block))

        def gather(task: Value, totals: Sequence[Value]) -> list[Value]:
            return self.combine(totals, [accesses.load(e, x, task) for x in partials])

        return e.builder.loop(tasks, gather, carried) if carried else ()

    def partials(self, e: Emitter) -> list[MemRef]:
        memrefs = []
        for dtype in map(dtype_of, self.op.result_types):
            op = simd.AllocaOp.of(
                [], memref_type(dtype), bytes=PARTS * storage_type(dtype).itemsize
            )
            e.builder.insert(op)
            memrefs.append(MemRef(e.builder.wrap(op.result, I64), dtype, 0, [PARTS], [1]))
        return memrefs


def _loop(e: Emitter, op: Operation) -> list[Item]:
    if CONTRACTION in op.attributes and not e.lanes and emit_contraction(e, op):
        return []
    return _Loop(op).emit(e)


RULES: dict[str, Rule] = dict.fromkeys(LOOPS, _loop)
