"""The gradients of elementwise operations, reductions, matmuls and composites."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ....core.dtypes import working_type
from ....core.index import product
from ....dialects import nn
from ....dialects.common.derivatives import Partial, unless_unused
from ....dialects.common.types import dtype_of
from ....dialects.nn import Tensor
from ....dialects.nn.axes import flip, pad_axis
from ....dialects.nn.helpers.functions import widened
from ...nn.axes import pick, sorting_order
from .flow import Flow, by_decomposition


def function(op: nn.FunctionOp, flow: Flow, g: Tensor) -> None:
    values = [flow.graph(x) for x in (op.result, *op.operands)]
    needs_guard = op.result in flow.selected and op.function.has_finite_slope

    def share(rule: Partial) -> Tensor:
        return unless_unused(g, rule(g, *values)) if needs_guard else rule(g, *values)

    for operand, rule in zip(op.operands, op.function.partials, strict=False):
        flow.add(operand, partial(share, rule))


def cast(op: nn.CastOp, flow: Flow, g: Tensor) -> None:
    flow.add(op.operands[0], g.astype(dtype_of(op.operands[0])))


def select(op: nn.SelectOp, flow: Flow, g: Tensor) -> None:
    condition, if_true, if_false = op.operands
    flow.selected.update([if_true, if_false])
    flow.add(if_true, lambda: flow.graph(condition).select(g, 0))
    flow.add(if_false, lambda: flow.graph(condition).select(0, g))


def matmul(op: nn.MatmulOp, flow: Flow, g: Tensor) -> None:
    def swapped(x: Tensor) -> Tensor:
        return x.transpose([*range(x.rank - 2), x.rank - 1, x.rank - 2])

    lhs, rhs = map(flow.graph, op.operands)
    flow.add(op.lhs, lambda: g @ swapped(rhs))
    flow.add(op.rhs, lambda: swapped(lhs) @ g)


def reduce(op: nn.ReduceOp, flow: Flow, g: Tensor) -> None:
    """Elements that tie for a maximum or a minimum share its adjoint equally."""
    x, axes = flow.graph(op.input), op.axes.ints
    kept = [axis for axis in range(x.rank) if axis not in axes]
    if op.kind.data == "add":
        share = g.broadcast_to(x.shape, kept)
    elif op.kind.data == "mul":
        share = g.broadcast_to(x.shape, kept) * _product_of_others(x, kept, axes)
    else:
        wins = x.apply("eq", flow.graph(op.result).broadcast_to(x.shape, kept))
        ties = wins.astype(working_type(g.dtype)).reduce("add", axes)
        each = (g.astype(ties.dtype) / ties).astype(g.dtype)
        share = wins.select(each.broadcast_to(x.shape, kept), 0)
    flow.add(op.input, share)


def _scanned(x: Tensor, kind: str, axis: int) -> Tensor:
    return x.emit(nn.ScanOp, x.shape, kind=kind, axis=axis)


def _product_of_others(x: Tensor, kept: Sequence[int], axes: Sequence[int]) -> Tensor:
    """What precedes each element times what follows it. Dividing would fail at a zero."""
    order, last, count = [*kept, *axes], len(kept), product(pick(x.shape, axes))
    rows = x.transpose(order).reshape((*pick(x.shape, kept), count))

    def preceding(rows: Tensor) -> Tensor:
        return _scanned(pad_axis(rows, last, 1, 0, 1).narrow(last, 0, count), "mul", last)

    others = preceding(rows) * flip(preceding(flip(rows, last)), last)
    return others.reshape(pick(x.shape, order)).transpose(sorting_order(order))


def scan(op: nn.ScanOp, flow: Flow, g: Tensor) -> None:
    if op.kind.data != "add":
        return by_decomposition(op, flow, g)
    axis = op.axis.int
    return flow.add(op.input, flip(_scanned(flip(g, axis), "add", axis), axis))


def softmax(op: nn.SoftmaxOp, flow: Flow, g: Tensor) -> None:
    y, g = widened(flow.graph(op.result)), widened(g)
    share = y * (g - (g * y).reduce("add", [op.axis.int], keepdims=True))
    flow.add(op.input, share.astype(op.dtype))


def layer_norm(op: nn.LayerNormOp, flow: Flow, g: Tensor) -> None:
    """The forward pass is spelled out, to keep its statistics."""
    axes = op.axes.ints
    centred, scale = op.centred_and_scale(widened(flow.forward_graph(op)(op.input)))
    normal = centred * scale
    op.result.replace_all_uses_with(normal.astype(op.dtype).value)
    y, g = flow.graph(normal.value), widened(g)
    free = g - g.mean(axes, keepdims=True) - y * (g * y).mean(axes, keepdims=True)
    flow.add(op.input, (free * flow.graph(scale.value)).astype(op.dtype))
