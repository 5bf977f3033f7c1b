"""Shares a parallel loop among a bounded number of workers, each of which can have memory."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import Rewriter

from ....core.dtypes import BOOL, DType
from ....dialects.common.syntax import segment_sizes
from ....dialects.common.types import element_dtype
from ....passes.affine.expressions import Affine
from ....passes.affine.loops import (
    Range,
    body_of,
    initial_values,
    make_apply,
    ranges_of,
    terminator,
)
from ....passes.affine.reductions import IDENTITIES, reducers_of
from ...upstream.builder import INDEX, SEGMENTS, Builder

MOST_WORKERS = 1 << 12
"""One thread combines their reductions, and each has its own temporaries."""


def identity_of(reducer: str, dtype: DType) -> float:
    if not isinstance(found := IDENTITIES[reducer], str):
        return found
    return int(found == "min") if dtype == BOOL else getattr(np.iinfo(dtype), found)


def bounds_of(b: Builder, loop: Range) -> list[SSAValue]:
    """Its first value, its end and its step, as indices."""

    def value(xs: Sequence[Affine], kind: str) -> SSAValue:
        def as_index(x: SSAValue) -> Affine:
            return Affine.of(x if x.type == INDEX else b.value("arith.index_cast", [x], INDEX))

        xs = [x.substitute(as_index) for x in xs]
        if not xs[1:] and not xs[0].terms:
            return b.index(xs[0].constant)
        return b.add(make_apply(xs, f"affine.{kind if xs[1:] else 'apply'}")).results[0]

    return [value(loop.lower, "max"), value(loop.upper, "min"), value([loop.step], "min")]


def check_steps(loop: Operation) -> None:
    """Puts a loop with no iterations before one that is about to go, if a step may be wrong."""
    b = Builder.before(loop)
    for x in ranges_of(loop):
        if x.step.terms or x.step.constant <= 0:
            first, _, step = bounds_of(b, x)
            b.inside(body := Block(arg_types=[INDEX])).op("scf.yield")
            b.op("scf.for", [first, first, step], (), [Region(body)])


def share_among_workers(loop: Operation) -> None:
    """Neighbouring workers take neighbouring values of its first variable."""
    check_steps(loop)
    b, types, reducers = Builder.before(loop), loop.result_types, reducers_of(loop) or ()
    (first, end, step), *inner = (bounds_of(b, x) for x in ranges_of(loop))
    trips = b.value("arith.ceildivsi", [b.value("arith.subi", [end, first], INDEX), step], INDEX)
    workers = b.value("arith.minsi", [trips, b.index(MOST_WORKERS)], INDEX)
    workers = b.value("arith.maxsi", [workers, b.index(0)], INDEX)
    partials = [b.alloc(MemRefType(x, [DYNAMIC_INDEX]), [workers]) for x in types]
    identities = [
        b.constant(np.array(identity_of(name, element_dtype(type))), type)
        for name, type in zip(reducers, types, strict=True)
    ]

    def combine(b: Builder, olds: Sequence[SSAValue], news: Sequence[SSAValue]) -> list[SSAValue]:
        triples = zip(reducers, olds, news, strict=True)
        return [b.value(f"arith.{name}", [old, new], old.type) for name, old, new in triples]

    def nest(
        b: Builder,
        ranges: Sequence[Sequence[SSAValue]],
        at: Sequence[SSAValue],
        olds: Sequence[SSAValue],
    ) -> Sequence[SSAValue]:
        if not ranges:
            for variable, value in zip((old := body_of(loop)).args, at, strict=True):
                variable.replace_all_uses_with(value)
            for op in list(old.ops)[:-1]:
                b.insert(old.detach_op(op))
            return combine(b, olds, terminator(old).operands)
        inside = b.inside(body := Block(arg_types=[INDEX, *types]))
        inside.op("scf.yield", nest(inside, ranges[1:], [*at, body.args[0]], body.args[1:]))
        return b.op("scf.for", [*ranges[0], *olds], types, [Region(body)]).results

    each = b.inside(body := Block(arg_types=[INDEX]))
    start = each.index(each.plus(first, each.times(body.args[0], step)))
    own = start, end, each.index(each.times(step, MOST_WORKERS))
    for total, memref in zip(nest(each, [own, *inner], [], identities), partials, strict=True):
        each.store(total, memref, body.args)
    each.op("scf.reduce")
    all_workers = [b.index(0), workers, b.index(1)]
    b.op(
        "scf.parallel", all_workers, (), [Region(body)], (), **{SEGMENTS: segment_sizes(1, 1, 1, 0)}
    )
    results: Sequence[SSAValue] = ()
    if types:
        each = b.inside(body := Block(arg_types=[INDEX, *types]))
        terms = [each.load(x, body.args[:1]) for x in partials]
        each.op("scf.yield", combine(each, body.args[1:], terms))
        firsts = initial_values(loop) or identities
        results = b.op("scf.for", [*all_workers, *firsts], types, [Region(body)]).results
    Rewriter.replace_op(loop, [], results)
