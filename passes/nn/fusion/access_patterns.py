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


class Admits(IntEnum):
    NOTHING = 0
    OPERAND_FORMS = 1
    VIEWS = 2
    PADDING = 3
    ANYTHING = 4


@dataclass(frozen=True)
class Reach:
    stage: Operation
    """The operation in whose loops the value would be computed."""
    axes: Mapping[int, int]
    """For each axis of the group's result that runs straight through the value, its axis there."""
    space: Shape | None
    """The shape that the stage visits it in, if that is element for element."""
    transposed: bool = False
    reused: bool = False
    """Elements are read more than once, so the value must be kept: a stage of its own."""
    admits: Admits = Admits.ANYTHING
    feeds_product: bool = False
    """It lies upstream of a product or a stencil in the same group."""
    inner_axis: int | None = None
    """The axis of a product's sum or of a transpose's vectors, where a division is ruinous."""

    @staticmethod
    def of_root(op: nn.ValueOp) -> Reach:
        axes = {axis: axis for axis, extent in enumerate(op.shape) if extent != 1}
        return Reach(op, axes, op.shape)

    def staged(self, op: nn.ValueOp) -> Reach:
        return Reach(op, self.axes, op.shape, feeds_product=self.feeds_product)

    def meet(self, other: Reach) -> Reach:
        """What holds when the value is read in both ways."""
        if self == other and self.space is not None:
            return self
        return Reach(
            self.stage,
            {root: axis for root, axis in self.axes.items() if other.axes.get(root) == axis},
            None,
            reused=True,
            admits=min(self.admits, other.admits),
            feeds_product=self.feeds_product and other.feeds_product,
            inner_axis=other.inner_axis if self.inner_axis is None else self.inner_axis,
        )

    def limited(self, admits: Admits) -> Reach:
        return replace(self, admits=min(self.admits, admits))

    def along(self, axes: Iterable[int]) -> Reach:
        """With only these of the value's axes still running straight through."""
        kept = set(axes)
        return replace(self, axes={root: axis for root, axis in self.axes.items() if axis in kept})

    def moved(self, places: Mapping[int, int], *, reused: bool = False) -> Reach:
        """Past an operation that finds each of its result's axes at ``places`` in the operand."""
        return replace(
            self,
            axes={root: places[axis] for root, axis in self.axes.items() if axis in places},
            space=None,
            reused=self.reused or reused,
            inner_axis=None if self.inner_axis is None else places.get(self.inner_axis),
        )


def operand_reach(op: nn.ValueOp, number: int, reach: Reach) -> Reach:
    """How the group reads an operand of ``op``, whose result it reads by ``reach``."""
    source = shape_of(op.operands[number])
    same = {axis: axis for axis in range(len(source))}
    match op:
        case nn.ReshapeOp():
            return _through_reshape(source, op.shape, reach)
        case nn.TransposeOp():
            perm = op.perm.ints
            moved = reach.moved(dict(enumerate(perm)))
            if moved.inner_axis is None and perm[-1] != len(perm) - 1:
                moved = replace(moved, inner_axis=perm[-1])
            keeps_columns = reach.space == op.shape and perm[-1] == len(perm) - 1
            return replace(moved, space=source, transposed=True) if keeps_columns else moved
        case nn.BroadcastOp():
            kept = {to: axis for axis, to in enumerate(op.axes.ints) if source[axis] != 1}
            return reach.moved(kept, reused=product(source) != product(op.shape))
        case nn.UnpackOp():
            return reach.moved({}).limited(Admits.NOTHING)
        case nn.GatherOp() if number == 0:
            return reach.moved({}).limited(Admits.NOTHING)
        case nn.GatherOp():
            places = {op.axis.int + axis: axis for axis in same}
            return reach.moved(places, reused=source != op.shape)
        case nn.PadOp() if number == 1:
            return reach.moved({}).limited(Admits.VIEWS)
        case nn.PadOp() if reach.admits is Admits.PADDING:
            return reach.moved(same).limited(Admits.VIEWS)
        case nn.PadOp() if reach.stage is op and reach.feeds_product:
            return replace(reach, space=source)
        case nn.ReduceOp():
            return reach.moved(dict(enumerate(a for a in same if a not in op.axes.ints)))
        case nn.SoftmaxOp() | nn.LayerNormOp():
            rows = {axis: axis for axis in same if axis not in kinds.normalised_axes(op)}
            return reach.moved(rows, reused=True)
        case te.ComputeOp():
            return _into_formula(op, number, reach)
        case _ if kinds.is_contraction(op):
            return _into_contraction(op, number, reach)
        case nn.SliceOp():
            return reach.moved(same).along(a for a in same if source[a] == op.shape[a])
        case nn.PadOp() | nn.ConcatOp():
            return reach.moved(same)
        case _:
            return reach if kinds.is_elementwise(op) else reach.moved({}).limited(Admits.VIEWS)


def _through_reshape(source: Shape, result: Shape, reach: Reach) -> Reach:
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
            if reach.inner_axis in axes or (splits_vectors and reach.space is None):
                reach = reach.limited(Admits.NOTHING)
    return replace(reach.moved(places), space=reach.space)


def _into_formula(op: te.ComputeOp, number: int, reach: Reach) -> Reach:
    read = reading(op, number)
    moved = reach.moved(read.places, reused=not read.is_in_place)
    return moved.limited(Admits.NOTHING) if read.is_picked else moved


def _into_contraction(op: nn.ValueOp, number: int, reach: Reach) -> Reach:
    rank = len(op.shape)
    if isinstance(op, nn.MatrixProduct):
        reduced = rank - 1 - number
        places = {axis: axis for axis in range(rank) if axis != reduced}
        admits = Admits.ANYTHING if kinds.is_small_product(op) else Admits.VIEWS
    elif number == 0 and kinds.is_stencil(op):
        reduced, places, admits = None, {axis: axis for axis in range(rank)}, Admits.ANYTHING
    elif number == 0 and isinstance(op, nn.WinogradOp):
        reduced, places, admits = None, {axis: axis for axis in range(3)}, Admits.PADDING
    else:
        reduced, places = rank - 1, {}
        admits = Admits.VIEWS if number == 0 else Admits.OPERAND_FORMS
    # A right operand is wanted whole by every row, so only the left leads on to another product.
    moved = reach.moved(places, reused=True).limited(admits)
    return replace(moved, feeds_product=number == 0, inner_axis=reduced)
