"""The loops of a stage, as digits of its positions.

Splitting a loop cuts a digit in two. Fusing whole axes makes a longer run, and fusing anything else
puts several digits in one loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...core.index import Index, ceildiv, product
from ...core.shapes import Shape
from ...errors import InvalidModelError


class IllegalStepError(InvalidModelError):
    """Its message names the stage and the step."""


@dataclass(frozen=True)
class Run:
    """Axes of the stage, or of its reduction, that are counted as one."""

    axes: tuple[int, ...]
    extents: Shape
    is_reduction: bool

    @property
    def extent(self) -> Index:
        return product(self.extents)


@dataclass(frozen=True)
class Digit:
    """``position floordiv stride mod extent``, of a position in a run."""

    run: Run
    stride: int
    extent: Index
    is_first: bool = True
    """It is the most significant, so its last value may reach past the end of the run."""

    @property
    def is_whole(self) -> bool:
        return self.is_first and self.stride == 1

    def cut(self, factor: int) -> tuple[Digit, Digit]:
        outer = replace(self, stride=self.stride * factor, extent=ceildiv(self.extent, factor))
        return outer, Digit(self.run, self.stride, factor, is_first=False)

    def joined(self, inner: Digit) -> Digit | None:
        """The digit that was cut into these two, if one was."""
        if inner.run != self.run or inner.is_first or inner.stride * inner.extent != self.stride:
            return None
        whole = ceildiv(self.run.extent, inner.stride)
        extent = whole if self.is_first else self.extent * inner.extent
        return replace(self, stride=inner.stride, extent=extent)


@dataclass(eq=False)
class Loop:
    """What ``split``, ``tile`` and ``fuse`` give, to be named in later steps."""

    name: str
    digits: tuple[Digit, ...]
    mark: str = ""
    """parallel, vectorize, unroll, or the tag of a thread axis."""

    @property
    def is_reduction(self) -> bool:
        return self.digits[0].run.is_reduction

    @property
    def extent(self) -> Index:
        return product(digit.extent for digit in self.digits)

    @property
    def is_bound(self) -> bool:
        return "Idx." in self.mark

    @property
    def step(self) -> str:
        """The one that marked it."""
        return f"bind({self.name}, {self.mark})" if self.is_bound else f"{self.mark}({self.name})"

    def __repr__(self) -> str:
        return self.name


def whole(run: Run) -> Digit:
    return Digit(run, 1, run.extent)


def fused(digits: Sequence[Digit]) -> tuple[Digit, ...]:
    """The fewest digits that count as these do."""
    result: list[Digit] = []
    for digit in digits:
        if result and (joined := result[-1].joined(digit)):
            digit = joined
            result.pop()
        if result and result[-1].is_whole and digit.is_whole:
            a, b = result.pop().run, digit.run
            digit = whole(Run(a.axes + b.axes, a.extents + b.extents, a.is_reduction))
        result.append(digit)
    return tuple(result)
