"""Gives threads and vectors to the loops that the polyhedral passes did not schedule."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from ...dialects.settings import cpu_target_of
from ..nn.rewriting import remark
from .functions import loop_functions
from .loops import CONTRACTION, LANES, LOOPS, PARALLEL, PARALLEL_LOOPS, STORES, THREADS, ancestors
from .reductions import reducers_of
from .vectorizable import ACCUMULATORS, lanes_for, walks_across_rows, why_not_vectorizable
from .work import SMALLEST_FORK, SMALLEST_TASK, TYPICAL_EXTENT, operations, trips


@dataclass(frozen=True)
class MarkLoopsPass(ModulePass):
    """Runs outermost parallel loops on threads, and innermost ones and reductions in vectors.

    scf.parallel (%i) = ... { ... }   ->   ... {lamina.threads = 4096, lamina.lanes = 8}
    """

    name = "affine-mark-loops"
    threads: bool = True
    vectors: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in loop_functions(op):
            for loop in [x for x in function.walk() if x.name in LOOPS]:
                if self.threads and _is_parallel(loop) and not _is_under(loop, THREADS):
                    _thread(loop)
                if self.vectors and not any(_is_under(loop, x) for x in (LANES, CONTRACTION)):
                    _vectorize(loop)


def _is_parallel(loop: Operation) -> bool:
    return loop.name in PARALLEL_LOOPS or PARALLEL in loop.attributes


def _is_under(loop: Operation, mark: str) -> bool:
    return any(mark in x.attributes for x in (loop, *ancestors(loop)))


def _thread(loop: Operation) -> None:
    work, counts = operations(loop, TYPICAL_EXTENT), trips(loop, TYPICAL_EXTENT)
    is_known = counts == trips(loop, 0)
    if reducers_of(loop) is None:
        remark(loop, "not threaded: a reduction is not one operation of arith")
    elif any(op.name in ("vector.print", "memref.atomic_rmw", "func.call") for op in loop.walk()):
        remark(loop, "not threaded: it prints, calls a function or has an atomic operation")
    elif work >= SMALLEST_FORK or not is_known:
        each = work // max(math.prod(counts[:-1] or counts), 1)
        grain = 1 << (SMALLEST_TASK // max(each, 1)).bit_length()
        loop.attributes[THREADS] = IntegerAttr(grain, i64)


def _vectorize(loop: Operation) -> None:
    inside = list(loop.regions[0].walk())
    only_reduces = loop.results and not any(op.name in STORES for op in inside)
    if any(op.name in LOOPS for op in inside) or not (_is_parallel(loop) or only_reduces):
        return
    if reason := why_not_vectorizable(loop):
        remark(loop, f"not vectorised: {reason}")
        return
    lanes, count = lanes_for(inside, cpu_target_of(loop)), trips(loop, TYPICAL_EXTENT)[-1]
    if loop.results and not walks_across_rows(loop) and trips(loop, 0)[-1] >= 64 * ACCUMULATORS:
        lanes *= ACCUMULATORS
    if count > 2:
        loop.attributes[LANES] = IntegerAttr(lanes, i64)
