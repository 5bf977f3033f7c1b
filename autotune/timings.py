"""Decides whether one thing is faster than another, on a machine whose speed drifts."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

Timer = Callable[[], float]
"""Takes one sample, in seconds."""

LEAST_GAIN = 0.02
"""A smaller one is not worth a change, however sure it is."""
SURENESS = 3
"""Standard errors by which a gain must exceed the noise."""
ROUNDS = (4, 8, 16, 32)
"""After how many pairs the comparison may end. The first can only be lost."""

_ERROR_PER_DEVIATION = 1.86  # From the median absolute deviation to the median's standard error.
_SHORTEST = 1e-9


@dataclass(frozen=True)
class TimingComparison:
    seconds: float
    """The incumbent's median."""
    gain: float
    """The median over the pairs of the logarithm of its time over the challenger's."""
    error: float

    @property
    def is_won(self) -> bool:
        return self.gain > max(LEAST_GAIN, SURENESS * self.error)

    @property
    def may_be_slower(self) -> bool:
        return self.gain < -LEAST_GAIN

    @property
    def challenger_seconds(self) -> float:
        return self.seconds * math.exp(-self.gain)


def compare_timings(incumbent: Timer, challenger: Timer) -> TimingComparison:
    """Times them in pairs, so that a slow spell falls on both, and swaps who goes first."""
    pairs: list[tuple[float, float]] = []
    while True:
        if len(pairs) % 2:
            theirs, ours = challenger(), incumbent()
        else:
            ours, theirs = incumbent(), challenger()
        pairs.append((max(ours, _SHORTEST), max(theirs, _SHORTEST)))
        if len(pairs) in ROUNDS:
            so_far = _judged(pairs)
            is_hopeless = so_far.gain + so_far.error < LEAST_GAIN
            is_won = so_far.is_won and len(pairs) > ROUNDS[0]
            if is_hopeless or is_won or len(pairs) == ROUNDS[-1]:
                return so_far


def _judged(pairs: list[tuple[float, float]]) -> TimingComparison:
    gains = [math.log(ours / theirs) for ours, theirs in pairs]
    gain = median(gains)
    deviation = median(abs(x - gain) for x in gains)
    error = _ERROR_PER_DEVIATION * deviation / math.sqrt(len(pairs))
    return TimingComparison(median(ours for ours, _ in pairs), gain, error)
