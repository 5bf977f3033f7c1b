"""How a group reads a value, which is all that decides whether the value's producer may join."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum

from xdsl.ir import Operation

from ....core.index import product
from ....core.shapes import Shape, matching_axes
from ....dialects import nn, te
from ....dialects.common.types import shape_of
from ...panels import WIDEST_VECTOR
from . import kinds
from .expressions import reading


class FusableProducers(IntEnum):
    NOTHING = 0
    OPERAND_FORMS = 1
    VIEWS = 2
    PADDING = 3
    ANYTHING = 4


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
    source = shape_of(op.operands[number])
    same = {axis: axis for axis in range(len(source))}
    match op:
        case nn.ReshapeOp():
            return _through_reshape(source, op.shape, pattern)
        case nn.TransposeOp():
            perm = op.perm.ints
            moved = pattern.moved(dict(enumerate(perm)))
            if moved.inner_axis is None and perm[-1] != len(perm) - 1:
                moved = replace(moved, inner_axis=perm[-1])
            keeps_columns = pattern.space == op.shape and perm[-1] == len(perm) - 1
            return replace(moved, space=source, transposed=True) if keeps_columns else moved
        case nn.BroadcastOp():
            kept = {to: axis for axis, to in enumerate(op.axes.ints) if source[axis] != 1}
            return pattern.moved(kept, reused=product(source) != product(op.shape))
        case nn.UnpackOp():
            return pattern.moved({}).limited(FusableProducers.NOTHING)
        case nn.GatherOp() if number == 0:
            return pattern.moved({}).limited(FusableProducers.NOTHING)
        case nn.GatherOp():
            places = {op.axis.int + axis: axis for axis in same}
            return pattern.moved(places, reused=source != op.shape)
        case nn.PadOp() if number == 1:
            return pattern.moved({}).limited(FusableProducers.VIEWS)
        case nn.PadOp() if pattern.fusable is FusableProducers.PADDING:
            return pattern.moved(same).limited(FusableProducers.VIEWS)
        case nn.PadOp() if pattern.stage is op and pattern.feeds_contraction:
            return replace(pattern, space=source)
        case nn.ReduceOp():
            return pattern.moved(dict(enumerate(a for a in same if a not in op.axes.ints)))
        case nn.SoftmaxOp() | nn.LayerNormOp():
            rows = {axis: axis for axis in same if axis not in kinds.normalised_axes(op)}
            return pattern.moved(rows, reused=True)
        case te.ComputeOp():
            return _into_expression(op, number, pattern)
        case _ if kinds.is_contraction(op):
            return _into_contraction(op, number, pattern)
        case nn.SliceOp():
            return pattern.moved(same).along(a for a in same if source[a] == op.shape[a])
        case nn.PadOp() | nn.ConcatOp():
            return pattern.moved(same)
        case _:
            return (
                pattern
                if kinds.is_elementwise(op)
                else pattern.moved({}).limited(FusableProducers.VIEWS)
            )


def _through_reshape(source: Shape, result: Shape, pattern: AccessPattern) -> AccessPattern:
    places: dict[int, int] = {}
    for source_run, result_run in matching_axes(source, result):
        parts = [axis for axis in range(len(source))[source_run] if source[axis] != 1]
        axes = [axis for axis in range(len(result))[result_run] if result[axis] != 1]
        if len(parts) == 1:
            places |= dict.fromkeys(axes, parts[0])
        elif parts:
            # Behind a merge, an index is a quotient or a remainder, unless this is a plain view.
            has_columns = product(result[result_run.stop :]) == 1
            splits_vectors = has_columns and source[parts[-1]] % WIDEST_VECTOR != 0
            if pattern.inner_axis in axes or (splits_vectors and pattern.space is None):
                pattern = pattern.limited(FusableProducers.NOTHING)
    return replace(pattern.moved(places), space=pattern.space)


def _into_expression(op: te.ComputeOp, number: int, pattern: AccessPattern) -> AccessPattern:
    read = reading(op, number)
    moved = pattern.moved(read.places, reused=not read.is_in_place)
    return moved.limited(FusableProducers.NOTHING) if read.is_picked else moved


def _into_contraction(op: nn.ValueOp, number: int, pattern: AccessPattern) -> AccessPattern:
    rank = len(op.shape)
    if isinstance(op, nn.Contraction):
        reduced = rank - 1 - number
        places = {axis: axis for axis in range(rank) if axis != reduced}
        fusable = (
            FusableProducers.ANYTHING if kinds.is_small_contraction(op) else FusableProducers.VIEWS
        )
    elif number == 0 and kinds.is_stencil(op):
        reduced, places, fusable = (
            None,
            {axis: axis for axis in range(rank)},
            FusableProducers.ANYTHING,
        )
    elif number == 0 and isinstance(op, nn.WinogradOp):
        reduced, places, fusable = None, {axis: axis for axis in range(3)}, FusableProducers.PADDING
    else:
        reduced, places = rank - 1, {}
        fusable = FusableProducers.VIEWS if number == 0 else FusableProducers.OPERAND_FORMS
    # A right operand is wanted whole by every row, so only the left leads on to another
    # contraction.
    moved = pattern.moved(places, reused=True).limited(fusable)
    return replace(moved, feeds_contraction=number == 0, inner_axis=reduced)
