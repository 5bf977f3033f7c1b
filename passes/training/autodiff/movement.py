"""The gradients of the operations that move elements: each sends its adjoint back the same way."""

from __future__ import annotations

from functools import partial

from ....core.dtypes import BOOL, I64
from ....core.index import product
from ....dialects import nn
from ....dialects.common.types import shape_of
from ....dialects.nn import Tensor, sequential
from ....dialects.nn.axes import flip, insert_axis, merge_axes, pad_axis, positions
from ....dialects.nn.helpers.padding import placed
from ...nn.axes import sorting_order
from .flow import Flow, by_decomposition


def reshape(op: nn.ReshapeOp, flow: Flow, g: Tensor) -> None:
    flow.add(op.input, g.reshape(shape_of(op.input)))


def transpose(op: nn.TransposeOp, flow: Flow, g: Tensor) -> None:
    flow.add(op.input, g.transpose(sorting_order(op.perm.ints)))


def broadcast(op: nn.BroadcastOp, flow: Flow, g: Tensor) -> None:
    shape = shape_of(op.input)
    kept = [axis for axis, extent in zip(op.axes.ints, shape, strict=True) if extent != 1]
    repeated = [axis for axis in range(g.rank) if axis not in kept and g.shape[axis] != 1]
    flow.add(op.input, g.reduce("add", repeated).reshape(shape))


def slice_(op: nn.SliceOp, flow: Flow, g: Tensor) -> None:
    starts = list(op.starts.data)
    for axis, step in enumerate(op.steps.ints):
        if step < 0:
            g, starts[axis] = flip(g, axis), starts[axis] + (op.shape[axis] - 1) * step
        if abs(step) > 1 and op.shape[axis] != 1:
            g = merge_axes(pad_axis(insert_axis(g, axis + 1), axis + 1, 0, abs(step) - 1), axis)
    flow.add(op.input, placed(g, starts, shape_of(op.input)))


def pad(op: nn.PadOp, flow: Flow, g: Tensor) -> None:
    shape = shape_of(op.input)

    def of_fill() -> Tensor:
        is_border = flow.graph.full(shape, False, BOOL).pad(op.low.data, op.high, True)
        return is_border.select(g, 0).reduce("add", range(g.rank))

    flow.add(op.input, lambda: g.slice(op.low.data, shape))
    flow.add(op.fill, of_fill)


def concat(op: nn.ConcatOp, flow: Flow, g: Tensor) -> None:
    axis, start = op.axis.int, 0
    for part in op.inputs:
        flow.add(part, partial(g.narrow, axis, start, shape_of(part)[axis]))
        start += shape_of(part)[axis]


def pack(op: nn.PackOp, flow: Flow, g: Tensor) -> None:
    flow.add(op.input, g.emit(nn.UnpackOp, shape_of(op.input)))


def unpack(op: nn.UnpackOp, flow: Flow, g: Tensor) -> None:
    flow.add(op.input, g.emit(nn.PackOp, shape_of(op.input)))


def update_slice(op: nn.UpdateSliceOp, flow: Flow, g: Tensor) -> None:
    starts, part = flow.graph(op.starts), shape_of(op.update)
    flow.add(op.update, lambda: sequential.dynamic_slice(g, starts, part))
    zeros = flow.graph.full(part, 0, g.dtype)
    flow.add(op.destination, lambda: sequential.update_slice(g, zeros, starts))


def _scattered(kind: str, x: Tensor, targets: Tensor, updates: Tensor) -> Tensor:
    return x.graph.emit(nn.ScatterOp, [x, targets, updates], x.shape, x.dtype, kind=kind)


def gather(op: nn.GatherOp, flow: Flow, g: Tensor) -> None:
    shape, first = shape_of(op.input), op.axis.int
    picked, rest = shape[first : first + len(op.indices)], shape[first + len(op.indices) :]
    indices = [flow.graph(index) for index in op.indices]
    targets, *inner = ((i < 0).select(i + n, i) for i, n in zip(indices, picked, strict=True))
    for index, extent in zip(inner, picked[1:], strict=True):
        targets = targets * extent + index
    batch, count, width = product(shape[:first]), product(targets.shape), product(rest)
    zeros = flow.graph.full((batch, product(picked), width), 0, g.dtype)
    targets = targets.reshape([count]).broadcast_to((batch, count))
    total = _scattered("add", zeros, targets, g.reshape((batch, count, width)))
    flow.add(op.input, total.reshape(shape))


def scatter(op: nn.ScatterOp, flow: Flow, g: Tensor) -> None:
    """Where one value stays, of several that tie, the last to land takes the adjoint."""
    if op.kind.data == "mul":
        return by_decomposition(op, flow, g)
    graph, places = flow.graph, op.shape[1]
    targets, updates = graph(op.targets), graph(op.updates)
    rows = ((targets >= 0) & (targets < places)).select(targets, places)

    def at_targets(x: Tensor) -> Tensor:
        """What lands nowhere finds a row of zeros."""
        return pad_axis(x, 1, 0, 1).gather(0, positions(graph, targets.shape, 0), rows)

    if op.kind.data == "add":
        flow.add(op.input, g)
        return flow.add(op.updates, lambda: at_targets(g))
    numbers = candidates = positions(graph, updates.shape, 1)
    if op.kind.data != "replace":
        candidates = updates.apply("eq", at_targets(graph(op.result))).select(numbers, -1)
    winners = _scattered("max", graph.full(op.shape, -1, I64), targets, candidates)
    flow.add(op.input, lambda: (winners < 0).select(g, 0))
    return flow.add(
        op.updates, lambda: at_targets(winners).apply("eq", numbers).select(at_targets(g), 0)
    )
