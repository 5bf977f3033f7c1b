"""A stage's loops as a ``#simt.schedule``, for a GPU."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from ...core.index import estimate, product
from ...core.targets.gpu import GpuTarget
from ...dialects.simt.ops import WIDEST_ACCESS
from ...dialects.simt.schedule import Bound, Columns, Lists, Rows, Schedule
from ...dialects.te.terms import Term
from ...lowering.gpu.kernels.expressions import UNROLLED_STEPS
from .loops import Loop
from .reduction import in_loop_order, merged, scheduled_reduction
from .steps import THREAD_TAGS, Stage


def gpu_schedule(
    stage: Stage, expressions: Sequence[Term], target: GpuTarget
) -> tuple[tuple[Term, ...], Schedule]:
    if parallel := next((loop for loop in stage.loops if loop.mark == "parallel"), None):
        raise stage.illegal(parallel.step, "on a GPU, bind the loop to a te.thread_axis")
    bound = sorted((x for x in stage.loops if x.is_bound), key=lambda x: THREAD_TAGS.index(x.mark))
    if not bound:
        raise stage.illegal(
            "bind", f"on a GPU, one of {stage.loops} must be bound to a thread axis"
        )
    blocks, threads = (
        [x for x in bound if x.mark.startswith(level)] for level in ("block", "thread")
    )
    if (count := _size(threads)) > target.max_threads:
        raise stage.illegal(
            threads[-1].step, f"a block has at most {target.max_threads} threads, not {count}"
        )
    total = scheduled_reduction(expressions, stage.op.reduce_axis)
    if any(loop.is_reduction for loop in threads):
        # Neighbouring threads take neighbouring values of the reduction's last variable.
        own = [x for x in stage.loops if x.is_reduction and not x.is_bound]
        digits = [digit for x in (*own, *threads) if x.is_reduction for digit in x.digits]
        return in_loop_order(expressions, total, merged(digits)), _teams(stage, threads, target)
    _require_order(stage)
    vector = next((x for x in stage.loops if x.mark == "vectorize"), None)
    spatial = [loop for loop in stage.loops if not loop.is_reduction]
    runs = dict.fromkeys(digit.run for loop in spatial for digit in loop.digits)
    order = sorted(runs, key=lambda run: vector is not None and run == vector.digits[0].run)

    def listed(loops: Sequence[Loop]) -> Lists:
        digits = (digit for loop in loops for digit in loop.digits if digit.extent != 1)
        return tuple((order.index(digit.run), digit.stride) for digit in digits)

    schedule = Bound(
        tuple(run.axes for run in order),
        listed(blocks),
        listed(threads),
        *(listed([x for x in spatial if x.mark == mark]) for mark in ("", "unroll")),
        vector=_lanes(stage, vector) if vector else 1,
    )
    rolled, unrolled = (
        [digit for x in stage.loops if x.is_reduction and x.mark == mark for digit in x.digits]
        for mark in ("", "unroll")
    )
    return in_loop_order(expressions, total, [*merged(rolled), *unrolled]), schedule


def _require_order(stage: Stage) -> None:
    """A thread computes whole elements: serial loops, unrolled ones, and then the reduction's."""
    loops = [x for x in stage.loops if x.mark in ("", "unroll") and x.extent != 1]
    for outer, inner in pairwise(loops):
        if outer.is_reduction and not inner.is_reduction:
            reason = (
                f"on a GPU, a thread computes whole elements, so {inner} cannot be inside {outer}"
            )
            raise stage.illegal(stage.order, reason)
        if outer.is_reduction == inner.is_reduction and outer.mark and not inner.mark:
            raise stage.illegal(outer.step, f"on a GPU, unroll {inner} too")
    unrolled = [x for x in loops if x.mark]
    if _size(steps := [x for x in unrolled if x.is_reduction]) > UNROLLED_STEPS:
        reason = f"on a GPU, at most {UNROLLED_STEPS} steps of a reduction are unrolled"
        raise stage.illegal(steps[0].step, reason)
    stage.limit_copies(_size(unrolled))


def _size(loops: Sequence[Loop]) -> int:
    return estimate(product(loop.extent for loop in loops))


def _lanes(stage: Stage, loop: Loop) -> int:
    (digit,), lanes = loop.digits, _size([loop])
    if loop.is_reduction:
        raise stage.illegal(loop.step, "on a GPU, bind a reduction's loop to threads instead")
    if digit.extent != lanes or lanes.bit_count() != 1 or lanes > WIDEST_ACCESS:
        raise stage.illegal(
            loop.step, f"a GPU's vector has 1, 2, 4, 8 or 16 lanes, not {digit.extent}"
        )
    if digit.run.extent % lanes != 0:
        raise stage.illegal(loop.step, f"on a GPU, {lanes} lanes must divide {digit.run.extent}")
    return lanes


def _teams(stage: Stage, threads: Sequence[Loop], target: GpuTarget) -> Schedule:
    """Threads that share a reduction are a group, and blocks take the groups' rows in order."""
    for loop in stage.loops:
        if loop.mark in ("unroll", "vectorize"):
            raise stage.illegal(loop.step, "threads that share a reduction take one term at a time")
        if not (loop.mark or loop.is_reduction or loop.extent == 1):
            reason = f"threads that share a reduction compute one element, so bind {loop} too"
            raise stage.illegal(next(x.step for x in threads if x.is_reduction), reason)
    members, teams = ([x for x in threads if x.is_reduction is kind] for kind in (True, False))
    for loops in (members, teams):
        if _size(loops).bit_count() != 1:
            reason = f"threads that share reductions come in powers of two, not {_size(loops)}"
            raise stage.illegal(loops[-1].step, reason)
    count = max(_size(teams), target.wave_width // _size(members))  # A block is whole warps.
    return (Rows if threads[-1].is_reduction else Columns)(count, _size(members), 1)
