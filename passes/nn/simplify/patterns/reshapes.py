"""Composes reshapes and transposes, and moves reshapes down until they meet and cancel."""

from __future__ import annotations

from xdsl.ir import Block, SSAValue

from .....core.shapes import Shape
from .....dialects import nn
from .....dialects.common.types import shape_of
from .....dialects.nn import Graph, Tensor
from ...axes import Axes, moves_data, pick, reshape_axes, reshape_first, sorting_order
from ...matching import Repeated, producer
from ...rewriting import rebuild


def compose_reshapes(op: nn.ReshapeOp, graph: Graph) -> Tensor | None:
    if inner := producer(op.input, nn.ReshapeOp):
        return graph(inner.input).reshape(op.shape)
    return graph(op.input) if shape_of(op.input) == op.shape else None


def compose_transposes(op: nn.TransposeOp, graph: Graph) -> Tensor | None:
    """Joins two transposes. One that moves only unit axes is a reshape."""
    if inner := producer(op.input, nn.TransposeOp):
        return graph(inner.input).transpose(pick(inner.perm.ints, op.perm.ints))
    moves = moves_data(shape_of(op.input), op.perm.ints)
    return None if moves else graph(op.input).reshape(op.shape)


def compose_across_reshape(op: nn.TransposeOp, graph: Graph) -> Tensor | None:
    """transpose(reshape(transpose(x))) has one transpose, if the reshape can pass either."""
    reshape = producer(op.input, nn.ReshapeOp)
    if reshape is None or (inner := producer(reshape.input, nn.TransposeOp)) is None:
        return None
    if backwards := reshape_first(op.shape, sorting_order(op.perm.ints), inner.shape):
        return graph(inner.result).transpose(sorting_order(backwards[1])).reshape(op.shape)
    if forwards := reshape_first(shape_of(inner.input), inner.perm.ints, reshape.shape):
        shape, perm = forwards
        return graph(inner.input).reshape(shape).transpose(pick(perm, op.perm.ints))
    return None


def _reshapes_for_free(value: SSAValue, shape: Shape) -> bool:
    """Whether a reshape of ``value`` would cancel, or come between nothing that could be fused."""
    if reshape := producer(value, nn.ReshapeOp):
        return shape_of(reshape.input) == shape
    if repeated := Repeated.match(value):
        return reshape_axes(repeated.axes, shape_of(value), shape) is not None
    in_memory = isinstance(value.owner, Block | nn.ConstantOp) or value.has_more_than_one_use()
    return in_memory and len(shape) < len(shape_of(value))  # One way only, so that it ends.


def compute_before_reshape(op: nn.ElementwiseOp | nn.GeluOp, graph: Graph) -> Tensor | None:
    """f(reshape(a), broadcast(b)) -> reshape(f(a, broadcast(b)))."""
    reshape = next(filter(None, (producer(x, nn.ReshapeOp) for x in op.operands)), None)
    if reshape is None or producer(reshape.input, nn.SequentialOp):
        return None  # Nothing fuses with that, and further down the reshape might part a kernel.
    shape = shape_of(reshape.input)
    if not all(_reshapes_for_free(x, shape) for x in op.operands):
        return None
    return rebuild(op, [graph(x).reshape(shape) for x in op.operands], shape).reshape(op.shape)


def reduced_axes(op: nn.ReduceOp | nn.LayerNormOp | nn.SoftmaxOp) -> Axes:
    return (op.axis.int,) if isinstance(op, nn.SoftmaxOp) else op.axes.ints


def reduce_along(op: nn.ReduceOp | nn.LayerNormOp | nn.SoftmaxOp, x: Tensor, axes: Axes) -> Tensor:
    """What ``op`` does, to ``axes`` of ``x``."""
    if isinstance(op, nn.ReduceOp):
        return x.reduce(op.kind.data, axes)
    if isinstance(op, nn.SoftmaxOp):
        return rebuild(op, [x], x.shape, axis=axes[0])
    return rebuild(op, [x], x.shape, axes=sorted(axes))


def reduce_before_reshape(
    op: nn.ReduceOp | nn.LayerNormOp | nn.SoftmaxOp, graph: Graph
) -> Tensor | None:
    """reduce(reshape(x)) -> reshape(reduce(x)), if the reduced elements are whole axes of x."""
    if (reshape := producer(op.input, nn.ReshapeOp)) is None:
        return None
    x = graph(reshape.input)
    axes = reshape_axes(reduced_axes(op), reshape.shape, x.shape)
    if not axes or (isinstance(op, nn.SoftmaxOp) and len(axes) > 1):
        return None
    return reduce_along(op, x, axes).reshape(op.shape)


COMPOSING = (compose_reshapes, compose_transposes, compose_across_reshape)
PATTERNS = (*COMPOSING, compute_before_reshape, reduce_before_reshape)
