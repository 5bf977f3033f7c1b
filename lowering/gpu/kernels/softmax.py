"""The online softmax of a block's scores, which its threads hold in registers."""

from __future__ import annotations

import math
from functools import partial, reduce

from xdsl.ir import SSAValue

from ....core.dtypes import F32
from ....core.index import Index
from ....dialects import simt
from .mma import Multiplier
from .rows import across_warp

CHAINS = 4
"""So many maxima of a row are taken side by side, since each step waits for the one before."""


class OnlineSoftmax:
    """Keeps the peak and the mass of each of a thread's rows."""

    def __init__(self, scores: Multiplier, scale: float | None = None) -> None:
        """With a ``scale``, which the scores lack, it uses the hardware's own exponential.

        That is exact to two units in the last place. A NaN then reaches the mass, but not the peak.
        """
        self.scores, self.b, self.scale = scores, scores.b, scale
        self.peaks = self.b.allocate("peaks", F32, scores.rows)
        self.masses = self.b.allocate("masses", F32, scores.rows)

    def clear(self) -> None:
        b = self.b
        with b.loop("i", self.scores.rows) as i:
            self.peaks[i], self.masses[i] = b.constant(-math.inf, F32), b.constant(0, F32)

    def absorb(self, i: Index) -> SSAValue:
        """Turns a row's scores into exponentials, and returns how far earlier ones have faded."""
        b, scores, old = self.b, self.scores, self.peaks[i]
        peak = self.peaks[i] = self._peak(i, old)
        # While every key so far is masked, subtracting the peak would give NaN.
        shift = b.apply("select", b.apply("eq", peak, -math.inf), 0, peak)
        fade = self._exponential(old, shift)
        self.masses[i] = b.apply("mul", self.masses[i], fade)
        with b.loop("j", scores.columns) as j:
            slot = scores.slot(i, j)
            exponential = scores.sums[slot] = self._exponential(scores.sums[slot], shift)
            self.masses[i] = b.apply("add", self.masses[i], exponential)
        return fade

    def gather_masses(self) -> None:
        """Until now, each thread has summed only its own columns."""
        with self.b.loop("i", self.scores.rows) as i:
            self.masses[i] = across_warp(self.b, "add", self.masses[i], self.scores.row_masks)

    def _peak(self, i: Index, old: SSAValue) -> SSAValue:
        b, scores, count = self.b, self.scores, math.gcd(CHAINS, self.scores.columns)
        larger = partial(b.apply, "max") if self.scale is None else partial(b.math, "fmax")
        chains = b.allocate("chains", F32, count)
        chains.store(0, [old] * count)
        with b.loop("j", scores.columns) as j:
            chains[j % count] = larger(chains[j % count], scores.sums[scores.slot(i, j)])
        peak = reduce(larger, chains.load(0, count))
        for mask in scores.row_masks:
            peak = larger(peak, b.emit(simt.ShuffleOp, [peak], F32, mask=mask)[0])
        return peak

    def _exponential(self, score: SSAValue, shift: SSAValue) -> SSAValue:
        # Scaled first and fused, the difference of two large scores would be far from exact.
        b, difference = self.b, self.b.apply("sub", score, shift)
        if self.scale is None:
            return b.apply("exp", difference)
        return b.math("approximate_exp2", b.apply("mul", difference, self.scale / math.log(2)))
