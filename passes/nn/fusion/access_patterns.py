"""How a group reads a value, which is all that decides whether the value's producer may join."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from xdsl.ir import Operation

from ....core.index import product
from ....core.shapes import Shape, matching_axes
from ....dialects import nn
from ....dialects.common.types import shape_of
from ....dialects.nn.fusion import FusableProducers
from ...panels import WIDEST_VECTOR
from . import kinds


@dataclass(frozen=True)
class AccessPattern:
    stage: Operation
    """The operation in whose loops the value would be computed."""
    axes: Mapping[int, int]
    """For each axis of the group's result that runs straight through the value, its axis there."""
    space: Shape | None
    """The shape that the stage visits it in, if that is element for element."""
    transposed: bool = False
    reused: bool = False
    """Elements are read more than once, so the value must be kept: a stage of its own."""
    fusable: FusableProducers = FusableProducers.ANYTHING
    feeds_contraction: bool = False
    """It lies upstream of a contraction or a stencil in the same group."""
    inner_axis: int | None = None
    """The axis of a contraction's sum or of a transpose's vectors, where a division is ruinous."""

    @staticmethod
    def of_root(op: nn.ValueOp) -> AccessPattern:
        axes = {axis: axis for axis, extent in enumerate(op.shape) if extent != 1}
        return AccessPattern(op, axes, op.shape)

    def staged(self, op: nn.ValueOp) -> AccessPattern:
        return AccessPattern(op, self.axes, op.shape, feeds_contraction=self.feeds_contraction)

    def meet(self, other: AccessPattern) -> AccessPattern:
        """What holds when the value is read in both ways."""
        if self == other and self.space is not None:
            return self
        return AccessPattern(
            self.stage,
            {root: axis for root, axis in self.axes.items() if other.axes.get(root) == axis},
            None,
            reused=True,
            fusable=min(self.fusable, other.fusable),
            feeds_contraction=self.feeds_contraction and other.feeds_contraction,
            inner_axis=other.inner_axis if self.inner_axis is None else self.inner_axis,
        )

    def limited(self, fusable: FusableProducers) -> AccessPattern:
        return replace(self, fusable=min(self.fusable, fusable))

    def along(self, axes: Iterable[int]) -> AccessPattern:
        """With only these of the value's axes still running straight through."""
        kept = set(axes)
        return replace(self, axes={root: axis for root, axis in self.axes.items() if axis in kept})

    def moved(self, places: Mapping[int, int], *, reused: bool = False) -> AccessPattern:
        """Past an operation that finds each of its result's axes at ``places`` in the operand."""
        return replace(
            self,
            axes={root: places[axis] for root, axis in self.axes.items() if axis in places},
            space=None,
            reused=self.reused or reused,
            inner_axis=None if self.inner_axis is None else places.get(self.inner_axis),
        )


def operand_pattern(op: nn.ValueOp, number: int, pattern: AccessPattern) -> AccessPattern:
    """How the group reads an operand of ``op``, whose result it reads by ``pattern``."""
    if kinds.is_elementwise(op):
        return pattern
    source = shape_of(op.operands[number])
    if isinstance(op, nn.ReshapeOp):
        return _through_reshape(source, op.shape, pattern)
    indexing = op.indexing_map(number)
    fusable = FusableProducers.ANYTHING if kinds.is_small_contraction(op) else indexing.fusable
    moved = pattern.moved(indexing.axes, reused=indexing.reused).limited(fusable)
    if kinds.is_contraction(op):
        # Every row wants a right operand whole, so only the left leads on to another contraction.
        return replace(moved, feeds_contraction=number == 0, inner_axis=indexing.reduced)
    if isinstance(op, nn.TransposeOp):
        if (column := op.perm.ints[-1]) != len(source) - 1:
            return replace(moved, inner_axis=column) if moved.inner_axis is None else moved
        return replace(moved, space=source, transposed=True) if pattern.space == op.shape else moved
    if isinstance(op, nn.PadOp) and number == 0:
        if pattern.fusable is FusableProducers.PADDING:
            return moved.limited(FusableProducers.VIEWS)
        if pattern.stage is op and pattern.feeds_contraction:
            return replace(pattern, space=source)
    if kinds.is_view(op):  # An axis that it cuts short no longer runs through the operand.
        return moved.along(a for to, a in indexing.axes.items() if source[a] == op.shape[to])
    return moved


def _through_reshape(source: Shape, result: Shape, pattern: AccessPattern) -> AccessPattern:
    places: dict[int, int] = {}
    for before, after in matching_axes(source, result):
        parts = [axis for axis in range(len(source))[before] if source[axis] != 1]
        axes = [axis for axis in range(len(result))[after] if result[axis] != 1]
        if len(parts) == 1:
            places |= dict.fromkeys(axes, parts[0])
        elif parts:
            # Behind a merge, an index is a quotient or a remainder, unless this is a plain view.
            has_columns = product(result[after.stop :]) == 1
            splits_vectors = has_columns and source[parts[-1]] % WIDEST_VECTOR != 0
            if pattern.inner_axis in axes or (splits_vectors and pattern.space is None):
                pattern = pattern.limited(FusableProducers.NOTHING)
    return replace(pattern.moved(places), space=pattern.space)
