"""The time of each launch of a call, on any device."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .program import Launch

Timings: TypeAlias = list[tuple[Launch, float]]
"""Each launch that ran, and its seconds."""

_MOST_CALLS, _MOST_SECONDS = 15, 1.0


def median_timings(timed_call: Callable[[], Timings]) -> Timings:
    """The launches of the first call, each with its median over the calls that went the same way.

    Random numbers may send each call through other branches, or give it other extents.
    """
    deadline = time.perf_counter() + _MOST_SECONDS
    calls = [timed_call()]
    while len(calls) < _MOST_CALLS and time.perf_counter() < deadline:
        calls.append(timed_call())
    launches = [launch for launch, _ in calls[0]]
    alike = [call for call in calls if [launch for launch, _ in call] == launches]
    medians = np.median([[seconds for _, seconds in call] for call in alike], axis=0)
    return list(zip(launches, medians.tolist(), strict=True))
