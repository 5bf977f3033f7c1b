"""The step counter, and the window of steps in which running models are tuned."""

from __future__ import annotations

import threading
from typing import Any, Protocol

from ..core.log import logger
from .program import Program

DEFAULT_RANGE = (1, 10)


class Tuner(Protocol):
    """What ``lamina.autotune`` installs. Until it does, a call costs only the counting."""

    @property
    def choices(self) -> int:
        """How many it holds in memory."""
        ...

    def run(self, model: Any, inputs: list[Any], /) -> list[Any]:
        """One call, with the best kernels that it knows or, inside the window, can find."""
        ...

    def program_of(self, build: Any, inputs: list[Any] | None, /) -> Program:
        """With the kernels swapped in for these inputs, or with those that suit any."""
        ...


class TuningWindow:
    """``step`` counts the iterations that have ended, from -1: iteration n runs at step n - 1."""

    def __init__(self) -> None:
        self.start, self.stop = DEFAULT_RANGE
        self.kernels = self.layout = False
        """What is tuned."""
        self.steps = 8
        """Fewer trials than a compilation makes, since a call waits for them."""
        self._lock = threading.Lock()
        self.reset(None)

    def reset(self, tuner: Tuner | None) -> None:
        with self._lock:
            self.tuner = tuner
            self.step = -1
            self.is_tuning = False
            self.hits = self.lookups = 0
            self.step_hit_rates: list[float] = []
            self._before_step = 0, 0

    @property
    def hit_rate(self) -> float:
        return self.hits / (self.lookups or 1)

    def count(self, hits: int, lookups: int) -> None:
        with self._lock:
            self.hits += hits
            self.lookups += lookups

    def update(self) -> None:
        if (tuner := self.tuner) is None:
            self.step += 1
            return
        with self._lock:
            self.step += 1
            self.is_tuning = self.start <= self.step + 1 < self.stop
            (hits, lookups), self._before_step = self._before_step, (self.hits, self.lookups)
            rate = (self.hits - hits) / (self.lookups - lookups or 1)
            if self.is_tuning:
                self.step_hit_rates.append(rate)
            logger.debug(
                "step %d: hit rate %.1f%%, cache size %d, this step's hit rate %.1f%%",
                *(self.step, 100 * self.hit_rate, tuner.choices, 100 * rate),
            )


WINDOW = TuningWindow()
