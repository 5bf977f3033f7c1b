"""Finds the variables of an expression that slide a window: ``x[2 * i + r]``."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ....core.index import Index, free_names, is_nonnegative, var
from ....dialects.te import terms
from ....dialects.te.accesses import stride_of
from ....dialects.te.terms import Substitution, Term
from .axes import Axes


@dataclass(frozen=True)
class WindowMatch:
    """An expression has ``position`` and ``tap`` only as ``stride * position + dilation * tap``."""

    position: str
    count: Index
    tap: str
    size: int
    stride: int
    dilation: int
    """Negative if the taps go backwards."""

    @property
    def extent(self) -> Index:
        """Of the axis that it slides along."""
        return (self.count - 1) * self.stride + (self.size - 1) * abs(self.dilation) + 1

    @property
    def tiles_the_axis(self) -> bool:
        """Whether each element is read exactly once, so that a reshape says it all."""
        steps = self.stride, abs(self.dilation)
        return steps in ((self.size, 1), (1, self.count))

    @property
    def may_leave_gaps(self) -> bool:
        if abs(self.dilation) == 1:
            return self.stride > self.size
        return self.stride > 1 or not is_nonnegative(self.count - abs(self.dilation))


def find_windows(term: Term, positions: Axes, taps: Axes) -> list[WindowMatch]:
    """In the order of ``positions``."""
    parts = list(terms.walk(term))
    indices = [index for part in parts for index in part.expressions]
    # In a gap, nothing says that a guarded index or one from data is in range.
    is_guarded = any(
        isinstance(x, terms.If) or (isinstance(x, terms.Load) and x.parts) for x in parts
    )
    windows: list[WindowMatch] = []
    for position, count in positions.items():
        for tap, size in taps.items():
            steps = _steps(indices, position, tap)
            if steps and isinstance(size, int):
                window = WindowMatch(position, count, tap, size, *steps)
                if not window.tiles_the_axis and not (is_guarded and window.may_leave_gaps):
                    windows.append(window)
                break
        taps = {name: x for name, x in taps.items() if name not in (w.tap for w in windows)}
    return windows


def _steps(indices: Sequence[Index], position: str, tap: str) -> tuple[int, int] | None:
    """The one ratio in which all of ``indices`` have the two variables."""
    ratios: set[tuple[int, int]] = set()
    for index in (x for x in indices if free_names(x) & {position, tap}):
        a, b = stride_of(index, position), stride_of(index, tap)
        if not (isinstance(a, int) and isinstance(b, int) and a and b):
            return None
        common = math.gcd(a, b) * (1 if a > 0 else -1)
        ratios.add((a // common, b // common))
    return ratios.pop() if len(ratios) == 1 else None


def with_taps_forwards(term: Term, windows: Sequence[WindowMatch]) -> Term:
    backwards = (w for w in windows if w.dilation < 0)
    return Substitution({w.tap: w.size - 1 - var(w.tap, w.size) for w in backwards})(term)


def under_windows(term: Term, windows: Sequence[WindowMatch]) -> tuple[Term, Axes]:
    """``term`` in variables for the axes that the windows slide along, and those axes."""
    values: dict[str, Index] = {}
    for window in windows:
        # Any position and tap that give the place will do, in range or not.
        place, dilation = var(window.position, window.extent), abs(window.dilation)
        inverse = pow(window.stride, -1, dilation)
        values[window.position] = place * inverse
        values[window.tap] = place * ((1 - window.stride * inverse) // dilation)
    spatial = {window.position: window.extent for window in windows}
    return Substitution(values)(with_taps_forwards(term, windows)), spatial
