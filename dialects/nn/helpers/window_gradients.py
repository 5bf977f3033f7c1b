"""The gradients of sliding windows, which are sliding windows and sums of slices again."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from ....core.index import Index, ceildiv, is_nonnegative, maximum
from ....core.shapes import Shape, concrete
from ..axes import stack
from ..builder import Tensor
from .padding import placed


@dataclass(frozen=True)
class Phase:
    """The taps that reach every position ``q * stride + phase``, from the last tap to the first.

    Number ``j`` of them is ``last - j * step``, and it serves the window ``q + start + j * gap``.
    """

    count: Index
    last: Index
    step: int
    start: Index
    gap: int

    @property
    def reach(self) -> Index:
        return (self.count - 1) * self.gap


def _phase(offset: int, size: Index, stride: int, dilation: int) -> Phase | None:
    common = math.gcd(stride, dilation)
    step = stride // common
    first = next((tap for tap in range(step) if (offset - tap * dilation) % stride == 0), None)
    if first is None or (count := maximum(ceildiv(size - first, step), 0)) == 0:
        return None
    last = first + (count - 1) * step
    start = (offset - first * dilation) // stride - (count - 1) * (dilation // common)
    return Phase(count, last, step, start, dilation // common)


@dataclass(frozen=True)
class Windows:
    """A sliding window over ``shape``, channels last, after ``low`` constants were prefixed."""

    shape: Shape
    low: Sequence[int]
    sizes: Shape
    strides: Sequence[int]
    dilations: Sequence[int]

    def overhang(self, counts: Shape) -> bool:
        """Whether ``spread`` may read windows beyond the ``counts`` that there are, as zeros."""
        geometry = self.low, self.sizes, self.strides, self.dilations
        return not all(
            is_nonnegative(room)
            for n, count, low, size, step, gap in zip(
                self.shape[1:-1], counts, *geometry, strict=True
            )
            for room in (low + step - 1 - (size - 1) * gap, count * step - n - low)
        )

    def spread(self, term: Callable[..., Tensor], *per_window: Tensor) -> Tensor:
        """The gradient of the input, woven from one ``term`` for each phase of the strides.

        ``term`` takes a ``Phase`` per axis, and the part of each of ``per_window`` that they
        read. Putting zeros between the windows instead would multiply the work by the strides.
        """
        batch, *extents, channels = shape = self.shape
        counts = [ceildiv(n, stride) for n, stride in zip(extents, self.strides, strict=True)]
        geometry = zip(self.low, self.sizes, self.strides, self.dilations, strict=True)
        axes = [[_phase(low + p, size, s, d) for p in range(s)] for low, size, s, d in geometry]
        before = [reduce(maximum, (-x.start for x in axis if x)) for axis in axes]
        after = [reduce(maximum, (x.start + x.reach for x in axis if x)) for axis in axes]
        lengths = [sum(parts) for parts in zip(before, counts, after, strict=True)]
        padded = [placed(x, [0, *before, 0], [batch, *lengths, x.shape[-1]]) for x in per_window]

        def of_phases(phases: Sequence[Phase]) -> Tensor:
            starts = [n + x.start for n, x in zip(before, phases, strict=True)]
            sizes = [n + x.reach for n, x in zip(counts, phases, strict=True)]
            parts = (x.slice([0, *starts, 0], [batch, *sizes, x.shape[-1]]) for x in padded)
            return term(phases, *parts)

        def woven(chosen: Sequence[Phase | None]) -> Tensor:
            if len(chosen) < len(axes):
                return stack([woven([*chosen, x]) for x in axes[len(chosen)]], len(chosen) + 2)
            if len(phases := [x for x in chosen if x]) == len(chosen):
                return of_phases(phases)
            return per_window[0].graph.full([batch, *counts, channels], 0, per_window[0].dtype)

        whole = [batch, *(n * s for n, s in zip(counts, self.strides, strict=True)), channels]
        return woven([]).reshape(whole).slice([0] * len(shape), shape)


def sum_pool_gradient(windows: Windows, g: Tensor) -> Tensor:
    def term(phases: Sequence[Phase], g: Tensor) -> Tensor:
        counts = concrete([x.count for x in phases])
        return g.pool("add", counts, [1] * len(phases), [x.gap for x in phases])

    return windows.spread(term, g)


def spread_to_winners(
    windows: Windows, g: Tensor, winners: Tensor, number_of: Callable[[Sequence[Index]], Index]
) -> Tensor:
    """``winners`` has the ``number_of`` the tap that each window chose."""

    def term(phases: Sequence[Phase], g: Tensor, winners: Tensor) -> Tensor:
        counts = concrete([x.count for x in phases])
        axes = zip(g.shape[1:-1], phases, strict=True)
        shape = [g.shape[0], *(n - x.reach for n, x in axes), g.shape[-1]]
        shares = []
        for picks in itertools.product(*map(range, counts)):
            pairs = list(zip(picks, phases, strict=True))
            number = number_of([x.last - j * x.step for j, x in pairs])
            starts = [0, *(j * x.gap for j, x in pairs), 0]
            wins = winners.slice(starts, shape).apply("eq", number)
            shares.append(wins.select(g.slice(starts, shape), 0))
        return sum(shares[1:], shares[0])

    return windows.spread(term, g, winners)
