"""What an operation tells fusion about itself: its kind, and how it indexes each operand."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto


class FusionKind(Enum):
    OPAQUE = auto()
    """It is never part of a kernel."""
    OPERAND_FORM = auto()
    """It only says how an operand is laid out, so each of its users takes a copy of it."""
    VIEW = auto()
    """It costs nothing but index arithmetic."""
    ELEMENTWISE = auto()
    INJECTIVE = auto()
    """Each element comes from a few others, at any place."""
    REDUCTION = auto()
    NORMALISATION = auto()
    """Each element depends on whole rows: the axes that the indexing map leaves out."""
    CONTRACTION = auto()
    """It is computed in register tiles, to which its epilogue is applied."""
    CONVOLUTION = auto()
    """A contraction that slides a window."""
    STENCIL = auto()
    """It slides a window over each channel on its own."""


class FusableProducers(IntEnum):
    """What may be computed where an operand is read. Each includes those before it."""

    NOTHING = 0
    OPERAND_FORMS = 1
    VIEWS = 2
    PADDING = 3
    ANYTHING = 4


@dataclass(frozen=True)
class IndexingMap:
    axes: Mapping[int, int] = field(default_factory=dict)
    """For each axis of the result that runs straight through the operand, its axis there."""
    reused: bool = False
    """Elements are read more than once."""
    fusable: FusableProducers = FusableProducers.ANYTHING
    reduced: int | None = None
    """The operand's innermost axis that a contraction sums over."""


def same_axes(axes: Iterable[int]) -> dict[int, int]:
    return {axis: axis for axis in axes}
