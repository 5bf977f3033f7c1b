"""A stage's loops as a ``#te.nest``, for the CPU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from ...core.index import Index, ceildiv, product
from ...core.shapes import next_power_of_two
from ...dialects.te import Nest
from ...dialects.te.terms import Term
from .loops import Digit, Loop, Run
from .reduction import in_loop_order
from .steps import Stage

MOST_UNROLLED = 256
"""Copies of a loop's body. More would take minutes to compile."""

MOST_VECTORS = 8
"""A vectorised loop that is longer stays a loop, over vectors."""


class CpuLoops:
    """Unrolled and vectorised loops make the register tile, which is always innermost."""

    def __init__(self, stage: Stage, widest: int) -> None:
        self.stage, self.widest = stage, widest
        if bound := next((loop for loop in stage.loops if loop.is_bound), None):
            raise stage.illegal(bound.step, "a CPU has no thread axes: use parallel")
        self.marks = {digit: loop for loop in stage.loops for digit in loop.digits}
        self.vector = next((x for x in self.marks if self.marks[x].mark == "vectorize"), None)
        self.lanes = self._lanes(self.vector) if self.vector else 1
        runs = dict.fromkeys(x.run for x in self.marks if not x.run.is_reduction)
        self.runs = sorted(runs, key=lambda run: bool(self.vector) and run == self.vector.run)
        self.tile = {run: self._tile(run) for run in self.runs}
        self.looped = [x for x in self.marks if x.run in runs and self._is_loop(x)]
        self.parallel = [x for x in self.marks if self.marks[x].mark == "parallel"]
        if self.parallel != list(self.marks)[: len(self.parallel)]:
            step = self.marks[self.parallel[-1]].step
            raise stage.illegal(step, f"only outer loops can be parallel, of {stage.loops}")
        # A run that is one tile still needs its loop, of one step.
        single = [run for run in self.runs if all(x.run != run for x in self.looped)]
        self.steps: list[tuple[Digit | None, Run, int]] = [
            (digit, digit.run, max(digit.stride // self.tile[digit.run], 1))
            for digit in self.looped
        ]
        self.steps[len(self.parallel) : len(self.parallel)] = [(None, run, 1) for run in single]

    def depth(self, loop: Loop) -> int | None:
        """How many loops enclose a stage that runs in ``loop``, if one can."""
        digits = [digit for digit, _, _ in self.steps]
        if loop.mark == "vectorize" or loop.digits[-1] not in digits:
            return None
        depth = digits.index(loop.digits[-1]) + 1
        return depth if depth >= len(self.parallel) else None

    def schedule(self, expressions: Sequence[Term]) -> tuple[tuple[Term, ...], Nest]:
        order = list(self.marks)
        last = order.index(self.looped[-1]) if self.looped else 0
        outer, inner = (
            [x for x in part if x.run.is_reduction] for part in (order[:last], order[last:])
        )
        parts = product(digit.extent for digit in outer)
        if not isinstance(parts, int):
            raise self.misplaced("its extent is open")
        nest = Nest(
            axes=tuple(run.axes for run in self.runs),
            tile=tuple(self.tile.values()),
            loops=tuple((self.runs.index(run), step) for _, run, step in self.steps),
            parallel=len(self.parallel),
            lanes=self.lanes,
            split=max(parts, 1),
        )
        return in_loop_order(expressions, outer, inner), self._with_reduction(nest, outer, inner)

    def misplaced(self, reason: str) -> Exception:
        loop = self.marks[self.looped[-1]]
        return self._out_of_order(f"the reduction cannot go around {loop}: {reason}")

    def _out_of_order(self, reason: str) -> Exception:
        return self.stage.illegal(f"reorder({', '.join(map(repr, self.stage.loops))})", reason)

    def _with_reduction(self, nest: Nest, outer: Sequence[Digit], inner: list[Digit]) -> Nest:
        if self.vector and self.vector.run.is_reduction:
            if inner[-1:] != [self.vector]:
                raise self.stage.illegal(
                    self.marks[self.vector].step, "it must be the innermost loop"
                )
            extent = self.vector.extent
            ways = min(max(extent // self.lanes, 1), 4) if isinstance(extent, int) else 1
            nest, inner = replace(nest, across=ways), inner[:-1]
        unroll: Index = 1
        while inner and self.marks[inner[-1]].mark == "unroll":
            unroll, inner = unroll * inner[-1].extent, inner[:-1]
        if stray := next((x for x in (*outer, *inner) if self.marks[x].mark), None):
            raise self.stage.illegal(self.marks[stray].step, "unroll the loops inside it too")
        assert isinstance(unroll, int)
        nest = (
            replace(nest, across=nest.across * unroll)
            if nest.across
            else replace(nest, unroll=max(unroll, 1))
        )
        copies = (
            math.prod(nest.tile)
            * (nest.across or nest.unroll)
            // (1 if nest.across else self.lanes)
        )
        if copies > MOST_UNROLLED:
            step = next(x.step for x in self.stage.loops if x.mark == "unroll")
            raise self.stage.illegal(
                step, f"it makes {copies} copies, and {MOST_UNROLLED} is the most"
            )
        return nest

    def _lanes(self, digit: Digit) -> int:
        if not isinstance(digit.extent, int):
            return self.widest
        if digit.is_first or digit.run.is_reduction:
            return min(self.widest, next_power_of_two(digit.extent))
        if (lanes := math.gcd(digit.extent, self.widest)) == 1 < digit.extent:
            raise self.stage.illegal(self.marks[digit].step, f"no vector divides {digit.extent}")
        return lanes

    def _is_loop(self, digit: Digit) -> bool:
        if digit != self.vector:
            return self.marks[digit].mark != "unroll"
        is_short = isinstance(digit.extent, int) and digit.extent <= MOST_VECTORS * self.lanes
        has_copies = any(x.run == digit.run and self.marks[x].mark == "unroll" for x in self.marks)
        return not (is_short or has_copies)

    def _tile(self, run: Run) -> int:
        """The elements that the finest digits of ``run`` cover, if they are no loops."""
        digits = [digit for digit in self.marks if digit.run == run]
        loops = [digit for digit in digits if self._is_loop(digit)]
        if loops != sorted(loops, key=_coarsest_first):
            raise self._out_of_order("the pieces of a split axis must keep their order")
        copies = sorted((digit for digit in digits if digit not in loops), key=_coarsest_first)
        if copies and loops and _coarsest_first(copies[0]) < _coarsest_first(loops[-1]):
            inside = self.marks[loops[-1]]
            raise self.stage.illegal(self.marks[copies[0]].step, f"unroll {inside} too")
        lanes = self.lanes if self.vector in digits else 1
        size = ceildiv(copies[0].stride * copies[0].extent if copies else 1, lanes) * lanes
        assert isinstance(size, int)
        return max(size, lanes)


def _coarsest_first(digit: Digit) -> tuple[int, bool]:
    return -digit.stride, not digit.is_first
