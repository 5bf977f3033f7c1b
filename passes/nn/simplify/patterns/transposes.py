"""Moves a transpose from an operation's operand to its result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from xdsl.ir import SSAValue

from .....dialects import nn
from .....dialects.common.types import shape_of
from .....dialects.nn import Graph, Tensor
from ...axes import pick, reshape_first, sorting_order
from ...rewriting import rebuild
from .reshapes import reduce_along, reduced_axes

AnyLayout: TypeAlias = (
    nn.ElementwiseOp
    | nn.GeluOp
    | nn.ConcatOp
    | nn.PadOp
    | nn.SliceOp
    | nn.SoftmaxOp
    | nn.LayerNormOp
    | nn.ReduceOp
    | nn.GatherOp
    | nn.BroadcastOp
    | nn.ReshapeOp
)
"""The operations that can work on their operands' axes in any order."""


def data_operands(op: AnyLayout) -> Sequence[SSAValue]:
    """The operands that must share a layout: not a pad's fill, nor a gather's indices."""
    return op.operands[:1] if isinstance(op, nn.PadOp | nn.GatherOp) else op.operands


def compute_before_transpose(
    op: AnyLayout, transpose: nn.TransposeOp, graph: Graph
) -> Tensor | None:
    """f(transpose(a), b) -> transpose(f(a, untranspose(b)))."""
    perm, x = transpose.perm.ints, graph(transpose.input)
    undo = sorting_order(perm)
    match op:
        case nn.ReshapeOp():
            swapped = reshape_first(x.shape, perm, op.shape)
            return x.reshape(swapped[0]).transpose(swapped[1]) if swapped else None
        case nn.BroadcastOp():
            return _broadcast_first(op, x, undo)
        case nn.GatherOp():
            return _gather_first(op, x, perm)
        case nn.ReduceOp():
            kept = [source for axis, source in enumerate(perm) if axis not in op.axes.ints]
            return _in_order(reduce_along(op, x, pick(perm, op.axes.ints)), kept)
        case nn.SoftmaxOp() | nn.LayerNormOp():
            result = reduce_along(op, x, pick(perm, reduced_axes(op)))
        case nn.PadOp():
            low = pick(op.low.data, undo)
            result = rebuild(op, [x, graph(op.fill)], pick(op.shape, undo), low=low)
        case nn.SliceOp():
            starts, steps = pick(op.starts.data, undo), pick(op.steps.ints, undo)
            result = x.slice(starts, pick(op.shape, undo), steps)
        case nn.ConcatOp():
            parts = [graph(value).transpose(undo) for value in op.inputs]
            result = graph.concat(parts, perm[op.axis.int])
        case _:
            result = rebuild(op, [graph(value).transpose(undo) for value in op.operands], x.shape)
    return result.transpose(perm)


def _in_order(x: Tensor, places: Sequence[int]) -> Tensor:
    """Axis ``k`` of the result is the axis of ``x`` whose rank among ``places`` is that of k."""
    return x.transpose(sorting_order(sorting_order(places)))


def _broadcast_first(op: nn.BroadcastOp, x: Tensor, undo: Sequence[int]) -> Tensor:
    """Each new axis stays behind the axis that it follows in the result."""
    axes = op.axes.ints
    ends = (*axes[1:], len(op.shape))
    order = [*range(axes[0]), *(axis for k in undo for axis in range(axes[k], ends[k]))]
    result = x.broadcast_to(pick(op.shape, order), [order.index(axes[k]) for k in undo])
    return result.transpose(sorting_order(order))


def _gather_first(op: nn.GatherOp, x: Tensor, perm: Sequence[int]) -> Tensor | None:
    axis, count = op.axis.int, len(op.indices)
    first, rank = perm[axis], len(shape_of(op.indices[0]))
    if tuple(perm[axis : axis + count]) != tuple(range(first, first + count)):
        return None
    others = [source + rank if source > first else source for source in perm]
    places = [*others[:axis], *range(first, first + rank), *others[axis + count :]]
    return _in_order(x.gather(first, *map(x.graph, op.indices)), places)
