"""The gradients of convolutions and pools, which are convolutions and sums of slices again."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from xdsl.ir import SSAValue

from ....dialects import nn
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.axes import stack
from ....dialects.types import shape_of
from ....runtime.dtypes import I32
from ....runtime.index import Index, ceildiv, maximum
from ....runtime.shapes import Shape, concrete, flatten
from ..matching import producer
from .flow import Flow
from .movement import placed

MOST_TAPS = 25
"""A pool with more is taken an axis at a time, since each tap costs a few operations."""


@dataclass(frozen=True)
class _Phase:
    """The taps that reach every position ``q * stride + phase``, from the last tap to the first.

    Number ``j`` of them is ``last - j * step``, and it serves the window ``q + start + j * gap``.
    """

    count: Index
    last: Index
    step: int
    start: Index
    gap: int

    @property
    def reach(self) -> Index:
        return (self.count - 1) * self.gap


def _phase(offset: int, size: Index, stride: int, dilation: int) -> _Phase | None:
    common = math.gcd(stride, dilation)
    step = stride // common
    first = next((tap for tap in range(step) if (offset - tap * dilation) % stride == 0), None)
    if first is None or (count := maximum(ceildiv(size - first, step), 0)) == 0:
        return None
    last = first + (count - 1) * step
    start = (offset - first * dilation) // stride - (count - 1) * (dilation // common)
    return _Phase(count, last, step, start, dilation // common)


@dataclass(frozen=True)
class _Windows:
    """A sliding window over ``source``, to which ``low`` zeros or other constants were prefixed."""

    source: SSAValue
    low: Sequence[int]
    sizes: Shape
    strides: Sequence[int]
    dilations: Sequence[int]

    @staticmethod
    def of(op: nn.ConvOp | nn.PoolOp, sizes: Shape, flow: Flow) -> _Windows:
        """Looks through padding, whose own gradient would be computed only to be cut off."""
        source, low, pad = op.input, [0] * len(sizes), producer(op.input, nn.PadOp)
        if pad and pad.fill not in flow.active and pad.input in flow.active:
            inner, amounts = shape_of(pad.input), [n for n in pad.low.data if isinstance(n, int)]
            is_spatial = (inner[0], inner[-1]) == (pad.shape[0], pad.shape[-1])
            if is_spatial and len(amounts) == len(inner):
                source, low = pad.input, amounts[1:-1]
        return _Windows(source, low, sizes, op.strides.ints, op.dilations.ints)

    def spread(self, term: Callable[..., Tensor], *per_window: Tensor) -> Tensor:
        """The gradient of the source, woven from one ``term`` for each phase of the strides.

        ``term`` takes a ``_Phase`` per axis, and the part of each of ``per_window`` that they
        read. Putting zeros between the windows instead would multiply the work by the strides.
        """
        batch, *extents, channels = shape = shape_of(self.source)
        counts = [ceildiv(n, stride) for n, stride in zip(extents, self.strides, strict=True)]
        geometry = zip(self.low, self.sizes, self.strides, self.dilations, strict=True)
        axes = [[_phase(low + p, size, s, d) for p in range(s)] for low, size, s, d in geometry]
        before = [reduce(maximum, (-x.start for x in axis if x)) for axis in axes]
        after = [reduce(maximum, (x.start + x.reach for x in axis if x)) for axis in axes]
        lengths = [sum(parts) for parts in zip(before, counts, after, strict=True)]
        padded = [placed(x, [0, *before, 0], [batch, *lengths, x.shape[-1]]) for x in per_window]

        def of_phases(phases: Sequence[_Phase]) -> Tensor:
            starts = [n + x.start for n, x in zip(before, phases, strict=True)]
            sizes = [n + x.reach for n, x in zip(counts, phases, strict=True)]
            parts = (x.slice([0, *starts, 0], [batch, *sizes, x.shape[-1]]) for x in padded)
            return term(phases, *parts)

        def woven(chosen: Sequence[_Phase | None]) -> Tensor:
            if len(chosen) < len(axes):
                return stack([woven([*chosen, x]) for x in axes[len(chosen)]], len(chosen) + 2)
            if len(phases := [x for x in chosen if x]) == len(chosen):
                return of_phases(phases)
            return per_window[0].graph.full([batch, *counts, channels], 0, per_window[0].dtype)

        whole = [batch, *(n * s for n, s in zip(counts, self.strides, strict=True)), channels]
        return woven([]).reshape(whole).slice([0] * len(shape), shape)


def conv(op: nn.ConvOp, flow: Flow, g: Tensor) -> None:
    weight = flow.graph(op.weight)
    windows = _Windows.of(op, weight.shape[:-2], flow)
    flow.add(windows.source, lambda: _transposed_conv(windows, g, weight, op.groups))
    flow.add(op.weight, lambda: _weight_gradient(op, flow.graph(op.input), g))


def _transposed_conv(windows: _Windows, g: Tensor, weight: Tensor, groups: int) -> Tensor:
    *sizes, inputs, outputs = weight.shape
    rank = len(sizes)
    apart = weight.reshape([*sizes, inputs, groups, outputs // groups])
    swapped = apart.transpose([*range(rank), rank + 2, rank + 1, rank])
    swapped = swapped.reshape([*sizes, outputs // groups, groups * inputs])

    def term(phases: Sequence[_Phase], g: Tensor) -> Tensor:
        taps = swapped.slice(
            [*(x.last for x in phases), 0, 0],
            [*(x.count for x in phases), *swapped.shape[rank:]],
            [*(1 if x.count == 1 else -x.step for x in phases), 1, 1],
        )
        return g.conv(taps, [1] * rank, [x.gap for x in phases])

    return windows.spread(term, g)


def _weight_gradient(op: nn.ConvOp, x: Tensor, g: Tensor) -> Tensor:
    """A convolution whose batch is the channels and whose filters are the adjoint."""
    *sizes, inputs, outputs = shape_of(op.weight)
    batch, *places, _ = g.shape
    strides, dilations, spatial = op.strides.ints, op.dilations.ints, range(1, x.rank - 1)
    axes = zip(sizes, dilations, places, strides, strict=True)
    seen = [(size - 1) * gap + (n - 1) * step + 1 for size, gap, n, step in axes]
    x = x.slice([0] * x.rank, [batch, *seen, x.shape[-1]])
    batch_last = [*spatial, 0, x.rank - 1]
    if op.groups == 1:
        image = x.transpose([x.rank - 1, *spatial, 0])
        return image.conv(g.transpose(batch_last), dilations, strides).transpose(batch_last)
    apart = x.reshape([batch, *seen, op.groups, inputs])
    if inputs != 1 and isinstance(batch, int):
        image = apart.transpose([x.rank, *spatial, x.rank - 1, 0])
        image = image.reshape([inputs, *seen, op.groups * batch])
        return image.conv(g.transpose(batch_last), dilations, strides).transpose(batch_last)
    # The groups stay the channels, so the batch becomes one more axis of the window.
    image = apart.transpose([x.rank, *range(x.rank)])
    result = image.conv(g.reshape([batch, *places, 1, outputs]), [1, *dilations], [1, *strides])
    return result.reshape([inputs, *sizes, outputs]).transpose(batch_last)


def pool(op: nn.PoolOp, flow: Flow, g: Tensor) -> None:
    """The first of the elements that tie for a maximum or a minimum takes its adjoint."""
    sizes, kind = op.window.ints, op.kind.data
    windows = _Windows.of(op, sizes, flow)
    if kind == "add":
        flow.add(windows.source, windows.spread(_sum_of_windows, g))
    elif math.prod(sizes) > max(MOST_TAPS, *sizes):
        flow.through(lambda: [_axis_by_axis(op, flow.graph(op.input))], [g])
    elif kind == "mul":
        flow.through(lambda: [stack(_taps(op, flow.graph(op.input)), 0).reduce(kind, [0])], [g])
    else:
        flow.add(windows.source, _spread_to_winners(windows, g, _winners(op, flow.graph)))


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


def _sum_of_windows(phases: Sequence[_Phase], g: Tensor) -> Tensor:
    counts = concrete([x.count for x in phases])
    return g.pool("add", counts, [1] * len(phases), [x.gap for x in phases])


def _spread_to_winners(windows: _Windows, g: Tensor, winners: Tensor) -> Tensor:
    def term(phases: Sequence[_Phase], g: Tensor, winners: Tensor) -> Tensor:
        counts = concrete([x.count for x in phases])
        axes = zip(g.shape[1:-1], phases, strict=True)
        shape = [g.shape[0], *(n - x.reach for n, x in axes), g.shape[-1]]
        shares = []
        for picks in itertools.product(*map(range, counts)):
            pairs = list(zip(picks, phases, strict=True))
            number = flatten([x.last - j * x.step for j, x in pairs], windows.sizes)
            starts = [0, *(j * x.gap for j, x in pairs), 0]
            wins = winners.slice(starts, shape).apply("eq", number)
            shares.append(wins.select(g.slice(starts, shape), 0))
        return sum(shares[1:], shares[0])

    return windows.spread(term, g, winners)
