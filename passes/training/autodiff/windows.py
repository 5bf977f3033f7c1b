"""The gradients of convolutions and pools."""

from __future__ import annotations

import itertools
import math

from xdsl.ir import SSAValue

from ....core.dtypes import I32
from ....core.shapes import Shape, flatten
from ....dialects import nn
from ....dialects.common.types import shape_of
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.axes import stack
from ....dialects.nn.helpers.window_gradients import Windows, spread_to_winners, sum_pool_gradient
from ....dialects.nn.helpers.windows import MOST_TAPS
from ...nn.matching import producer
from .convolution import conv_input_gradient, conv_weight_gradient
from .flow import Flow


def _windows(op: nn.ConvOp | nn.PoolOp, sizes: Shape, flow: Flow) -> tuple[SSAValue, Windows]:
    """Looks through padding, whose own gradient would be computed only to be cut off."""
    source, low, pad = op.input, [0] * len(sizes), producer(op.input, nn.PadOp)
    if pad and pad.fill not in flow.active and pad.input in flow.active:
        inner, amounts = shape_of(pad.input), [n for n in pad.low.data if isinstance(n, int)]
        is_spatial = (inner[0], inner[-1]) == (pad.shape[0], pad.shape[-1])
        if is_spatial and len(amounts) == len(inner):
            source, low = pad.input, amounts[1:-1]
    return source, Windows(shape_of(source), low, sizes, op.strides.ints, op.dilations.ints)


def conv(op: nn.ConvOp, flow: Flow, g: Tensor) -> None:
    weight = flow.graph(op.weight)
    source, windows = _windows(op, weight.shape[:-2], flow)
    flow.add(source, lambda: conv_input_gradient(windows, g, weight, op.groups))
    flow.add(op.weight, lambda: conv_weight_gradient(windows, g, flow.graph(op.input), op.groups))


def pool(op: nn.PoolOp, flow: Flow, g: Tensor) -> None:
    """The first of the elements that tie for a maximum or a minimum takes its adjoint."""
    sizes, kind = op.window.ints, op.kind.data
    source, windows = _windows(op, sizes, flow)
    if kind == "add":
        flow.add(source, sum_pool_gradient(windows, g))
    elif math.prod(sizes) > max(MOST_TAPS, *sizes):
        flow.through(lambda: [_axis_by_axis(op, flow.graph(op.input))], [g])
    elif kind == "mul":
        flow.through(lambda: [stack(_taps(op, flow.graph(op.input)), 0).reduce(kind, [0])], [g])
    else:
        winners = _winners(op, flow.graph)
        flow.add(source, spread_to_winners(windows, g, winners, lambda tap: flatten(tap, sizes)))


def _taps(op: nn.PoolOp, x: Tensor) -> list[Tensor]:
    """What each tap sees of every window, in row-major order."""
    axes = zip(op.window.ints, op.dilations.ints, strict=True)
    starts = itertools.product(*(range(0, size * gap, gap) for size, gap in axes))
    return [x.slice([0, *start, 0], op.shape, [1, *op.strides.ints, 1]) for start in starts]


def _axis_by_axis(op: nn.PoolOp, x: Tensor) -> Tensor:
    rank, geometry = x.rank - 2, (op.window.ints, op.strides.ints, op.dilations.ints)
    for axis in reversed(range(rank)):
        x = x.pool(
            op.kind.data, *([n[a] if a == axis else 1 for a in range(rank)] for n in geometry)
        )
    return x


def _winners(op: nn.PoolOp, graph: Graph) -> Tensor:
    """The number of the tap that each window chose."""
    *earlier, _ = _taps(op, graph(op.input))
    winners = graph.full(op.shape, len(earlier), I32)
    for number, seen in reversed(list(enumerate(earlier))):
        winners = seen.apply("eq", graph(op.result)).select(number, winners)
    return winners
