"""Finds one kernel's schedule: a climb from the incumbent, guided by the cost model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import partial
from statistics import median

from ..core.log import logger
from ..lowering.search_space import Schedule
from ..runtime.kernel import KernelCode
from .benchmark import KernelBenchmark, MeasureContext
from .timings import TimingComparison, compare_timings
from .workload import Workload

DOUBT = 0.04
"""How much slower a change is expected to be, for each time that its kind has lost."""


class Search:
    """``best`` starts as the kernel's own schedule, and gives way only to a right, faster one."""

    def __init__(self, workload: Workload, context: MeasureContext) -> None:
        self.workload, self.space, self.context = workload, workload.space, context
        self.best: Schedule = self.space.start
        self._first_code = self.best_code = self.space.compile(self.best)
        self._benchmarks: list[KernelBenchmark] = []
        self._tried = {self.best}
        self._losses = Counter[str]()

    def seconds(self) -> float:
        """Roughly, for one launch as the kernel came."""
        return median(self._benchmark(0).seconds(self._first_code) for _ in range(3))

    def trials(self, *hints: Schedule) -> Iterator[None]:
        """Makes one trial for each step that is asked of it. ``hints`` go first."""
        for schedule in (*hints, self.space.default):
            if schedule not in self._tried:
                self._try(schedule, "hint")
                yield
        while True:
            centre, sizes = self.best, self.workload.usage.sizes[0]
            waiting = {
                schedule: (name, self.space.cycles(schedule, sizes))
                for schedule, name in self.space.neighbours(centre).items()
                if schedule not in self._tried
            }
            while self.best == centre:
                if not waiting:
                    return
                schedule = min(waiting, key=lambda x: self._expected(*waiting[x]))
                self._try(schedule, waiting.pop(schedule)[0])
                yield

    def confirm(self) -> TimingComparison | None:
        """Times the winner afresh, since the luckiest of many looks better than it is."""
        if self.best == self.space.start:
            return None
        outcome = self._duel(0, self._first_code, self.best_code)
        if outcome.is_won:
            return outcome
        self.best, self.best_code = self.space.start, self._first_code
        return None

    def release(self) -> None:
        """Frees the stands' memory until they are next needed."""
        self._benchmarks.clear()

    def _expected(self, change: str, cycles: float) -> float:
        return cycles * (1 + DOUBT * self._losses[change])

    def _try(self, schedule: Schedule, change: str) -> None:
        self._tried.add(schedule)
        changed = tuple(new for new, old in zip(schedule, self.best, strict=True) if new != old)
        try:
            verdict = self._challenge(schedule)
        except Exception as error:  # A mere candidate must never end a compilation or a training.
            verdict = f"failed: {error!r}"
        texts = " ".join(self.space.encode(changed))
        logger.debug("@%s, %s: %s: %s", self.workload.name, change, texts, verdict)
        self._losses[change] += self.best != schedule

    def _challenge(self, schedule: Schedule) -> str:
        code = self.space.compile(schedule)
        if code == self.best_code:
            return "the same code"
        gain = 0.0
        for number, sizes in enumerate(self.workload.usage.sizes):
            if not self._benchmark(number).is_right(code):
                return "wrong outputs"
            outcome = self._duel(number, self.best_code, code)
            if outcome.may_be_slower if number else not outcome.is_won:
                where = f" at {dict(sizes)}" if sizes else ""
                return f"gains {outcome.gain:+.1%} ± {outcome.error:.1%}{where}"
            gain = gain or outcome.gain
        self.best, self.best_code = schedule, code
        return f"wins by {gain:.1%}"

    def _duel(self, number: int, incumbent: KernelCode, challenger: KernelCode) -> TimingComparison:
        seconds = self._benchmark(number).seconds
        return compare_timings(partial(seconds, incumbent), partial(seconds, challenger))

    def _benchmark(self, number: int) -> KernelBenchmark:
        if not self._benchmarks:
            sizes = self.workload.usage.sizes
            self._benchmarks = [
                KernelBenchmark(self.context, self.workload, x, self._first_code) for x in sizes
            ]
        return self._benchmarks[number]
