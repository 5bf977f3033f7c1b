"""A stage's loops as a ``#te.nest``, for the CPU."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from ...core.index import ceildiv, estimate, product
from ...core.shapes import next_power_of_two
from ...dialects.te import Nest
from ...dialects.te.terms import Term
from .loops import Digit, Loop, Run
from .reduction import in_loop_order, merged, scheduled_reduction
from .steps import Stage

MOST_VECTORS = 8
"""A vectorised loop that is longer stays a loop, over vectors."""

MOST_ACROSS = 4
"""The same, for a reduction's loop."""


class CpuLoops:
    """The innermost unrolled loops and the vectorised one make the register tile.

    A reduction's loops that enclose no other loop keep their totals in registers. The others are
    hoisted.
    """

    def __init__(
        self, stage: Stage, expressions: Sequence[Term], widest: int, scopes: Collection[Loop]
    ) -> None:
        """Other stages run inside the loops in ``scopes``."""
        self.stage, self.expressions, self.widest = stage, expressions, widest
        if bound := next((loop for loop in stage.loops if loop.is_bound), None):
            raise stage.illegal(bound.step, "a CPU has no thread axes: use parallel")
        self.total = scheduled_reduction(expressions, stage.op.reduce_axis)
        self.marks = {digit: loop for loop in stage.loops for digit in loop.digits}
        self.digits = list(self.marks)
        self.parallel = [x for x in self.digits if self.marks[x].mark == "parallel"]
        if self.parallel != self.digits[: len(self.parallel)]:
            step = self.marks[self.parallel[-1]].step
            raise stage.illegal(step, f"only outer loops can be parallel, of {stage.loops}")
        self.vector = next((x for x in self.digits if self.marks[x].mark == "vectorize"), None)
        self.lanes = self._lanes(self.vector) if self.vector else 1
        self.in_tile = self._in_tile(scopes)
        runs = dict.fromkeys(x.run for x in self.digits if not x.run.is_reduction)
        self.runs = sorted(runs, key=lambda run: bool(self.vector) and run == self.vector.run)
        self.tile = {run: self._tile(run) for run in self.runs}
        looped = [x for x in self.digits if x not in self.in_tile]
        while looped and looped[-1].run.is_reduction:
            if (last := self.marks[looped[-1]]) in scopes or last.mark == "unroll":
                break
            looped.pop()
        self.looped = looped
        self.steps: list[Digit | Run] = [
            x for x in looped if not x.run.is_reduction or (self.total and x.extent != 1)
        ]
        # A run that is one tile still needs its loop, of one step.
        single = [run for run in self.runs if all(x.run != run for x in looped)]
        self.steps[len(self.parallel) : len(self.parallel)] = single

    def depth(self, loop: Loop) -> int | None:
        """How many loops enclose a stage that runs in ``loop``, if one can."""
        place = self.digits.index(loop.digits[-1]) + 1
        if loop.mark == "vectorize" or place < len(self.parallel):
            return None
        if place == len(self.parallel):
            return place
        return sum(isinstance(x, Run) or x in self.digits[:place] for x in self.steps)

    def schedule(self) -> tuple[tuple[Term, ...], Nest]:
        loops, hoisted, unrolled = list[tuple[int, int]](), list[int](), list[int]()
        for depth, x in enumerate(self.steps):
            if isinstance(x, Run):
                loops.append((self.runs.index(x), 1))
                continue
            if x.run.is_reduction:
                hoisted.append(len(loops))
            else:
                loops.append((self.runs.index(x.run), max(x.stride // self.tile[x.run], 1)))
            unrolled += [depth] * (self.marks[x].mark == "unroll")
        nest = Nest(
            axes=tuple(run.axes for run in self.runs),
            tile=tuple(self.tile.values()),
            loops=tuple(loops),
            parallel=len(self.parallel),
            lanes=self.lanes,
            hoisted=tuple(hoisted),
            unrolled=tuple(unrolled),
            exact=1,
        )
        outer = [x for x in self.looped if x.run.is_reduction]
        inner = [x for x in self.digits if x.run.is_reduction and x not in outer]
        nest = self._with_reduction(nest, inner)
        copied = (x.extent for x in self.looped if self.marks[x].mark == "unroll")
        self.stage.limit_copies(nest.copies * estimate(product(copied)))
        return in_loop_order(self.expressions, self.total, [*outer, *merged(inner)]), nest

    def misplaced(self, reason: str) -> Exception:
        loop = next(self.marks[x] for x in self.looped if x.run.is_reduction)
        return self._out_of_order(f"{loop} cannot hold other loops or stages: {reason}")

    def _out_of_order(self, reason: str) -> Exception:
        return self.stage.illegal(self.stage.order, reason)

    def _with_reduction(self, nest: Nest, inner: Sequence[Digit]) -> Nest:
        unroll = estimate(product(x.extent for x in inner if self.marks[x].mark == "unroll"))
        if not (self.vector and self.vector.run.is_reduction):
            return replace(nest, unroll=max(unroll, 1))
        later = self.digits[self.digits.index(self.vector) + 1 :]
        if self.vector not in inner or any(x in self.looped or x in inner for x in later):
            raise self.stage.illegal(self.marks[self.vector].step, "it must be the innermost loop")
        extent = self.vector.extent
        ways = min(max(extent // self.lanes, 1), MOST_ACROSS) if isinstance(extent, int) else 1
        return replace(nest, across=ways * max(unroll, 1))

    def _lanes(self, digit: Digit) -> int:
        if not isinstance(digit.extent, int):
            return self.widest
        if digit.is_first or digit.run.is_reduction:
            return min(self.widest, next_power_of_two(digit.extent))
        if (lanes := math.gcd(digit.extent, self.widest)) == 1 < digit.extent:
            raise self.stage.illegal(self.marks[digit].step, f"no vector divides {digit.extent}")
        return lanes

    def _in_tile(self, scopes: Collection[Loop]) -> list[Digit]:
        """The digits that become no loop. A short vector is one value, wherever its loop stands."""
        found: list[Digit] = []
        if (vector := self.vector) and isinstance(vector.extent, int):
            most = MOST_ACROSS if vector.run.is_reduction else MOST_VECTORS
            found += [vector] * (vector.extent <= most * self.lanes)
        for digit in reversed([x for x in self.digits if x not in found]):
            if self.marks[digit].mark != "unroll" or self.marks[digit] in scopes:
                break
            found.append(digit)
        return found

    def _tile(self, run: Run) -> int:
        """The elements that the finest digits of ``run`` cover, if they are no loops."""
        digits = [digit for digit in self.digits if digit.run == run]
        copies = sorted((digit for digit in digits if digit in self.in_tile), key=_coarsest_first)
        loops = [digit for digit in digits if digit not in copies]
        if [*loops, *copies] != sorted(digits, key=_coarsest_first):
            raise self._out_of_order("the pieces of a split axis must keep their order")
        lanes = self.lanes if self.vector in digits else 1
        size = ceildiv(copies[0].stride * copies[0].extent if copies else 1, lanes) * lanes
        assert isinstance(size, int)
        return max(size, lanes)


def _coarsest_first(digit: Digit) -> tuple[int, bool]:
    return -digit.stride, not digit.is_first
