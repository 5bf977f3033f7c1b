"""``reduce_window``, and its gradient ``select_and_scatter``."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from xdsl.ir import Region

from ...core.dtypes import BOOL, I32
from ...core.index import Index, product
from ...core.shapes import Shape, concrete, flatten
from ...dialects.nn import ScanOp, Tensor
from ...dialects.nn.axes import flip, pad_axis, positions
from ...dialects.nn.helpers.functions import where
from ...dialects.nn.helpers.window_gradients import Windows, spread_to_winners
from ...dialects.nn.reductions import window_positions
from ...errors import UnsupportedError
from ...passes.nn.axes import pick, sorting_order
from .contractions import pairs
from .movement import padded
from .node import Node, Rules
from .reductions import promoted, reducer_of, with_init

rule = Rules()

_MOST_TAPS = 1024
"""Of a window whose region is copied for each."""

_GEOMETRY = "window_dimensions", "window_strides", "base_dilations", "window_dilations"


@dataclass(frozen=True)
class _Window:
    """Each sequence has an entry for each axis of the operand."""

    sizes: Sequence[Index]
    strides: Sequence[int]
    spacing: Sequence[int]
    dilations: Sequence[int]
    low: Sequence[Index]
    high: Sequence[Index]

    @staticmethod
    def of(node: Node, rank: int) -> _Window:
        sizes, *steps = (node.get(name) or [1] * rank for name in _GEOMETRY)
        padding = node.get("padding") or [(0, 0)] * rank
        strides, spacing, dilations = map(concrete, steps)
        low, high = ([x[side] for x in padding] for side in (0, 1))
        return _Window(sizes, strides, spacing, dilations, low, high)

    @property
    def moving(self) -> list[int]:
        axes = zip(self.sizes, self.strides, self.spacing, self.low, self.high, strict=True)
        return [number for number, axis in enumerate(axes) if axis != (1, 1, 1, 0, 0)]

    def prefixes(self, shape: Shape) -> tuple[int, bool] | None:
        """If it holds each prefix along one axis: that axis, and whether they are suffixes."""
        if len(self.moving) != 1 or {*self.strides, *self.spacing, *self.dilations} != {1}:
            return None
        (axis,) = self.moving
        rest, sides = shape[axis] - 1, (self.low[axis], self.high[axis])
        is_whole = self.sizes[axis] == shape[axis] and sides in ((rest, 0), (0, rest))
        return (axis, sides[0] == 0) if is_whole else None

    @property
    def order(self) -> list[int]:
        """A batch axis if there is one, those that the window moves along, and then channels."""
        still = [axis for axis in range(len(self.sizes)) if axis not in self.moving]
        batch = [axis for axis in still[:1] if axis < self.moving[0]]
        return [*batch, *self.moving, *still[len(batch) :]]

    def as_image(self, x: Tensor) -> Tensor:
        """In the layout that ``nn.pool`` takes."""
        first, y = self.order.index(self.moving[0]), x.transpose(self.order)
        last = first + len(self.moving)
        return y.reshape((product(y.shape[:first]), *y.shape[first:last], product(y.shape[last:])))

    def from_image(self, y: Tensor, like: Shape) -> Tensor:
        extents = dict(enumerate(like)) | dict(zip(self.moving, y.shape[1:-1], strict=True))
        return y.reshape([extents[axis] for axis in self.order]).transpose(
            sorting_order(self.order)
        )

    def padded(self, x: Tensor, fill: Tensor | float) -> Tensor:
        """As an image."""
        low, high = ([0, *pick(side, self.moving), 0] for side in (self.low, self.high))
        gaps = [0, *(self.spacing[axis] - 1 for axis in self.moving), 0]
        return padded(self.as_image(x), fill, low, high, gaps)

    @property
    def geometry(self) -> tuple[tuple[int, ...], Sequence[int], Sequence[int]]:
        if not all(isinstance(size, int) for size in self.sizes):
            raise UnsupportedError("a window of symbolic size must hold each prefix of an axis")
        sizes = concrete(pick(self.sizes, self.moving))
        return sizes, pick(self.strides, self.moving), pick(self.dilations, self.moving)

    def taps(self, image: Tensor) -> Iterator[Tensor]:
        sizes, strides, gaps = self.geometry
        if (count := math.prod(sizes)) > _MOST_TAPS:
            raise UnsupportedError(f"its window may have up to {_MOST_TAPS} elements, got {count}")
        shape = (image.shape[0], *window_positions(image.shape, *self.geometry), image.shape[-1])
        offsets = (range(0, size * gap, gap) for size, gap in zip(sizes, gaps, strict=True))
        for start in itertools.product(*offsets):
            yield image.slice([0, *start, 0], shape, [1, *strides, 1])


@rule("@stablehlo.dynamic_reduce_window")
def dynamic_reduce_window(node: Node, *operands: Tensor) -> list[Tensor]:
    given = dict(zip(_GEOMETRY, map(node.graph.sizes, operands[-5:-1]), strict=True))
    node = replace(node, overrides=given | {"padding": pairs(node, operands[-1])})
    return _reduced(node, node.region_of(node.get("called_computations").data[0]), operands[:-5])


@rule("reduce_window")
def reduce_window(node: Node, *operands: Tensor) -> list[Tensor]:
    return _reduced(node, node.op.regions[0], operands)


def _reduced(node: Node, region: Region, operands: Sequence[Tensor]) -> list[Tensor]:
    operands, count = promoted(region, operands), len(operands) // 2
    inputs, inits, shape = operands[:count], operands[count:], operands[0].shape
    window, kind = _Window.of(node, len(shape)), reducer_of(region)
    if not window.moving:
        return node.apply(region, [*inits, *inputs])
    # Each element of padding counts, so a scan serves only if those change nothing.
    is_neutral = not kind or with_init(kind, inputs[0], inits[0]) is inputs[0]
    if is_neutral and (prefixes := window.prefixes(shape)):
        axis, is_reversed = prefixes
        totals = _scanned(node, region, [flip(x, axis) if is_reversed else x for x in inputs], axis)
        return [flip(x, axis) if is_reversed else x for x in totals]
    images = [window.padded(x, init) for x, init in zip(inputs, inits, strict=True)]
    if kind:
        totals = [with_init(kind, images[0].pool(kind, *window.geometry), inits[0])]
    else:
        totals = list(inits)
        for taps in zip(*map(window.taps, images), strict=True):
            totals = node.apply(region, [*totals, *taps])
    return [window.from_image(x, shape) for x in totals]


def _scanned(node: Node, region: Region, xs: list[Tensor], axis: int) -> list[Tensor]:
    if kind := reducer_of(region):
        return [xs[0].emit(ScanOp, xs[0].shape, kind=kind, axis=axis)]
    if not isinstance(extent := xs[0].shape[axis], int):
        raise UnsupportedError("along a symbolic axis, it must be a sum, a product or an extreme")
    for distance in (1 << n for n in range(max(extent - 1, 0).bit_length())):
        earlier = [pad_axis(x, axis, distance, 0).narrow(axis, 0, extent) for x in xs]
        has_earlier = positions(node.graph, xs[0].shape, axis) >= distance
        joined = node.apply(region, [*earlier, *xs])
        xs = [where(has_earlier, new, old) for new, old in zip(joined, xs, strict=True)]
    return xs


@rule("select_and_scatter")
def select_and_scatter(node: Node, x: Tensor, source: Tensor, init: Tensor) -> Tensor:
    (select, scatter), window, graph = node.op.regions, _Window.of(node, x.rank), node.graph
    source, init = promoted(scatter, [source, init])
    if reducer_of(scatter) != (kind := "max" if source.dtype == BOOL else "add"):
        raise UnsupportedError("its second region must add")
    if not window.moving:
        return with_init(kind, source, init)
    images = window.padded(x, 0), window.padded(graph.full(x.shape, True, BOOL), False)
    (best, is_inside), *taps = zip(*map(window.taps, images), strict=True)
    is_padded, winners = any((*window.low, *window.high)), graph.full(best.shape, 0, I32)
    winners = where(is_inside, winners, -1) if is_padded else winners
    for number, (tap, is_inside) in enumerate(taps, 1):
        wins = ~node.apply(select, [best, tap])[0]
        wins = is_inside & (wins | (winners < 0)) if is_padded else wins
        best, winners = where(wins, tap, best), where(wins, number, winners)
    sizes, strides, gaps = window.geometry
    low = concrete(pick(window.low, window.moving))
    windows = Windows(window.as_image(x).shape, low, sizes, strides, gaps)
    counts = window.as_image(source.astype(I32) if source.dtype == BOOL else source)
    spread = spread_to_winners(windows, counts, winners, lambda tap: flatten(tap, sizes))
    return with_init(kind, window.from_image(spread, x.shape).astype(source.dtype), init)
