"""Counted loops: in one thread, or shared by the grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from ....core.dtypes import I64, U64
from ....core.index import Index, maximum, product
from ....core.shapes import unflatten
from ....dialects.common.types import element_dtype
from ....dialects.simt.builder import Values
from ....passes.affine.expressions import Affine
from ....passes.affine.functions import is_pure
from ....passes.affine.loops import (
    LOOPS,
    PARALLEL_LOOPS,
    Range,
    body_of,
    initial_values,
    is_inside,
    ranges_of,
    terminator,
)
from ....passes.affine.reductions import reducers_of
from . import scalars
from .emitter import UNBOUNDED, Emitter, Item, Rule, Worker
from .structure import Structure
from .workers import identity_of


@dataclass(frozen=True)
class _Span:
    variable: SSAValue
    first: SSAValue
    step: SSAValue
    trips: Index
    """It may be negative."""

    @staticmethod
    def of(e: Emitter, op: Operation, loop: Range) -> _Span:
        b, first, step = e.b, e.extreme("max", loop.lower), e.integer(loop.step)
        if count := e.structure.sizes.counts.get(loop.variable):
            return _Span(loop.variable, first, step, e.counted(count.trips))
        if loop.step.terms or loop.step.constant <= 0:
            e.fail_if(op, b.apply("le", step, 0), "the step must be positive, got {}", step)
        length = b.apply("sub", b.apply("max", first, e.extreme("min", loop.upper)), first)
        if loop.step != Affine.of(1):
            padded = b.cast(b.apply("add", length, b.apply("sub", step, 1)), U64)
            length = b.cast(b.apply("div", padded, b.cast(step, U64)), I64)
        return _Span(loop.variable, first, step, b.bind("trips", length, UNBOUNDED))

    def enter(self, e: Emitter, counter: Index) -> None:
        b, dtype = e.b, element_dtype(self.variable.type)
        if count := e.structure.sizes.counts.get(self.variable):
            e.counters[count.counter] = counter
            value = b.index(e.counted(count.first) + counter * count.step, I64)
        else:
            value = b.apply("add", b.apply("mul", b.index(counter, I64), self.step), self.first)
        e.items[self.variable] = b.cast(value, dtype)


def _iteration(e: Emitter, op: Operation, carried: Values) -> Values:
    block, olds = body_of(op), e.unflatten(carried, op.result_types)
    e.items.update(zip(block.args[len(ranges_of(op)) :], olds, strict=False))
    news = e.run(block)
    if op.name == "affine.parallel":
        triples = zip(reducers_of(op) or (), carried, e.flatten(news), strict=True)
        return [scalars.apply(e, *triple) for triple in triples]
    if op.name == "scf.parallel":
        triples = zip(terminator(block).regions, olds, news, strict=True)
        news = [e.run(region.block, [old, new])[0] for region, old, new in triples]
    return e.flatten(news)


def _loop(e: Emitter, op: Operation) -> list[Item]:
    def nest(spans: Sequence[_Span], carried: Values) -> Values:
        if not spans:
            return _iteration(e, op, carried)

        def step(counter: Index, carried: Values) -> Values:
            spans[0].enter(e, counter)
            return nest(spans[1:], carried)

        trips = spans[0].trips
        is_empty = isinstance(trips, int) and trips <= 0
        return carried if is_empty else e.b.fold("n", trips, carried, step, None)

    first = e.flatten([e.items[x] for x in initial_values(op)])
    if op.name == "affine.parallel":
        pairs = zip(reducers_of(op) or (), map(element_dtype, op.result_types), strict=True)
        first = [scalars.number(e, identity_of(*pair), pair[1]) for pair in pairs]
    return e.unflatten(nest([_Span.of(e, op, x) for x in ranges_of(op)], first), op.result_types)


def grid_nest(structure: Structure, loop: Operation) -> list[Operation]:
    """The loop, and each parallel loop that is all of the last one's work, and has fixed bounds."""
    nest, fixed = [loop], set[SSAValue]()
    while len(ops := list(body_of(nest[-1]).ops)) > 1:
        *before, inner, _ = ops
        for op in filter(is_pure, before):
            if all(x in fixed or not is_inside(x, loop) for x in op.operands):
                fixed.update(op.results)
        is_alone = inner.name in PARALLEL_LOOPS and all(map(structure.is_repeatable, before))
        is_fixed = all(x in fixed or not is_inside(x, loop) for x in inner.operands)
        if inner.results or not (is_alone and is_fixed):
            break
        nest.append(inner)
    return nest


def on_the_grid(e: Emitter, nest: Sequence[Operation], worker: Worker) -> None:
    """Any number of workers will do, since they take the iterations in turn."""
    spans: list[_Span] = []
    for loop in nest:
        spans += (_Span.of(e, loop, x) for x in ranges_of(loop))
        for op in filter(is_pure, body_of(loop).ops) if loop is not nest[-1] else ():
            if all(x in e.items for x in op.operands):
                e.operation(op)
    extents = [maximum(x.trips, 0) for x in spans]
    if (size := product(extents)) == 0:
        return
    with e.b.strided("iteration", worker.number, size, worker.peers) as iteration:
        for span, place in zip(spans, unflatten(iteration, extents), strict=True):
            span.enter(e, e.b.let("n", place, span.trips))
        for loop in nest[:-1]:
            for op in list(body_of(loop).ops)[:-2]:
                e.operation(op)
        e.run(body_of(nest[-1]))


RULES: dict[str, Rule] = dict.fromkeys(LOOPS, _loop)
