"""Broadcasts as late as possible, so that work is done on the small shape."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from .....dialects import nn
from .....dialects.common.types import shape_of
from .....dialects.interpreter import splat_value
from .....dialects.nn import Graph, Tensor
from ...axes import Axes, long_axes, pick, reshape_axes, sorting_order
from ...matching import Repeated, as_repeated, is_splat, producer
from ...rewriting import rebuild


def move_splat(
    op: nn.BroadcastOp | nn.ReshapeOp | nn.SliceOp | nn.TransposeOp, graph: Graph
) -> Tensor | None:
    """However its elements move, a splat stays one."""
    number = splat_value(op.input)
    return None if number is None else graph.full(op.shape, number, op.dtype)


def simplify_broadcast(op: nn.BroadcastOp, graph: Graph) -> Tensor | None:
    """Joins two broadcasts, and drops unit axes that were added only to be repeated."""
    repeated = as_repeated(op.result)
    if repeated.axes == long_axes(op.shape):
        return graph(op.input).reshape(op.shape)
    if inner := Repeated.match(op.input):
        return inner.fill(graph, op.shape, pick(op.axes.ints, inner.axes))
    if producer(op.input, nn.ReshapeOp) and 1 in shape_of(op.input):
        return repeated.fill(graph, op.shape, repeated.axes)
    return None


def reshape_before_broadcast(op: nn.ReshapeOp, graph: Graph) -> Tensor | None:
    if (repeated := Repeated.match(op.input)) is None:
        return None
    axes = reshape_axes(repeated.axes, shape_of(op.input), op.shape)
    return None if axes is None else repeated.fill(graph, op.shape, axes)


def transpose_before_broadcast(op: nn.TransposeOp, graph: Graph) -> Tensor | None:
    if (repeated := Repeated.match(op.input)) is None:
        return None
    axes = [op.perm.ints.index(axis) for axis in repeated.axes]
    small = repeated.squeezed(graph).transpose(sorting_order(axes))
    return small.broadcast_to(op.shape, sorted(axes))


def slice_before_broadcast(op: nn.SliceOp, graph: Graph) -> Tensor | None:
    if (repeated := Repeated.match(op.input)) is None:
        return None
    axes = repeated.axes
    starts, steps = pick(op.starts.data, axes), pick(op.steps.ints, axes)
    small = repeated.squeezed(graph).slice(starts, pick(op.shape, axes), steps)
    return small.broadcast_to(op.shape, axes)


def _shrink(values: Sequence[SSAValue], graph: Graph) -> tuple[list[Tensor], Axes] | None:
    """Tensors of one shape without the axes along which all repeat, and the axes that are left."""
    repeats = [repeated for value in values if (repeated := Repeated.match(value))]
    if len(repeats) < len(values):
        return None
    shape = shape_of(values[0])
    axes = tuple(sorted({axis for repeated in repeats for axis in repeated.axes}))
    if axes == long_axes(shape):
        return None
    small = pick(shape, axes)
    return [x.fill(graph, small, tuple(map(axes.index, x.axes))) for x in repeats], axes


def compute_before_broadcast(op: nn.ElementwiseOp | nn.GeluOp, graph: Graph) -> Tensor | None:
    """f(broadcast(a), broadcast(b)) -> broadcast(f(a, b))."""
    if all(map(is_splat, op.operands)) or (shrunk := _shrink(op.operands, graph)) is None:
        return None
    operands, axes = shrunk
    return rebuild(op, operands, pick(op.shape, axes)).broadcast_to(op.shape, axes)


def gather_before_broadcast(op: nn.GatherOp, graph: Graph) -> Tensor | None:
    """x[broadcast(i)] -> broadcast(x[i])."""
    if (shrunk := _shrink(op.indices, graph)) is None:
        return None
    indices, axes = shrunk
    first, rank = op.axis.int, len(shape_of(op.indices[0]))
    kept = [*range(first), *(first + axis for axis in axes), *range(first + rank, len(op.shape))]
    return graph(op.input).gather(first, *indices).broadcast_to(op.shape, kept)


PATTERNS = (
    move_splat,
    simplify_broadcast,
    reshape_before_broadcast,
    transpose_before_broadcast,
    slice_before_broadcast,
    compute_before_broadcast,
    gather_before_broadcast,
)
