"""Dot products and convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...core.dtypes import BOOL, I32, DType, is_float, working_type
from ...core.index import Index, product
from ...core.shapes import concrete
from ...dialects.common.syntax import require
from ...dialects.nn import Tensor
from ...dialects.nn.axes import flip, insert_axis, merge_axes, move_axis
from ...dialects.nn.helpers.windows import Window, transposed_conv
from ...passes.nn.axes import Axes, pick
from .movement import padded
from .node import Node, Rules

rule = Rules()


def _widened(x: Tensor, result: DType) -> Tensor:
    """Sums of narrow floats are kept in float32, and those of bools are counts."""
    return x.astype(working_type(result) if is_float(result) else I32 if result == BOOL else result)


@rule("dot_general")
def dot_general(node: Node, a: Tensor, b: Tensor) -> Tensor:
    field = node.get("dot_dimension_numbers").field
    batch, summed = (
        [field(f"{side}_{kind}_dimensions") for side in ("lhs", "rhs")]
        for kind in ("batching", "contracting")
    )
    a, b = _widened(a, node.dtype), _widened(b, node.dtype)
    if a.rank - 1 in summed[0] or b.rank - 1 not in summed[1]:
        return _product(a, b, batch, summed).astype(node.dtype)
    # An einsum may put the operand whose rows are summed on the right, as attention's weights.
    y = _product(b, a, batch[::-1], summed[::-1]).astype(node.dtype)
    start, end = len(batch[0]), b.rank - len(summed[1])
    return y.transpose([*range(start), *range(end, y.rank), *range(start, end)])


def _product(a: Tensor, b: Tensor, batch: Sequence[Axes], summed: Sequence[Axes]) -> Tensor:
    rows, columns = (
        [axis for axis in range(x.rank) if axis not in (*kept, *gone)]
        for x, kept, gone in zip((a, b), batch, summed, strict=True)
    )
    outer, height, width = pick(a.shape, batch[0]), pick(a.shape, rows), pick(b.shape, columns)
    depth = pick(a.shape, summed[0])
    lhs = a.transpose([*batch[0], *rows, *summed[0]])
    rhs = b.transpose([*batch[1], *summed[1], *columns]).assume_shape((*outer, *depth, *width))
    lhs = lhs.reshape((*outer, product(height), product(depth)))
    rhs = rhs.reshape((*outer, product(depth), product(width)))
    result = lhs @ rhs if summed[0] else lhs * rhs
    return result.reshape((*outer, *height, *width))


@rule("dot")
def dot(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return (_widened(a, node.dtype) @ _widened(b, node.dtype)).astype(node.dtype)


@rule("dynamic_conv")
def dynamic_conv(node: Node, x: Tensor, weight: Tensor, padding: Tensor) -> Tensor:
    return convolution(replace(node, overrides={"padding": pairs(node, padding)}), x, weight)


def pairs(node: Node, padding: Tensor) -> list[tuple[Index, Index]]:
    amounts = node.graph.sizes(padding)
    return list(zip(amounts[::2], amounts[1::2], strict=True))


@rule("convolution")
def convolution(node: Node, x: Tensor, weight: Tensor) -> Tensor:
    image, kernel, output = node.get("dimension_numbers").data
    spatial = range(x.rank - 2)
    x = _widened(x, node.dtype).transpose([image.index(axis) for axis in ("b", *spatial, "f")])
    weight = _widened(weight, node.dtype)
    weight = weight.transpose([kernel.index(axis) for axis in (*spatial, "i", "o")])
    for axis, is_reversed in enumerate(node.get("window_reversal") or ()):
        weight = flip(weight, axis) if is_reversed else weight
    groups, batches = node.get("feature_group_count"), node.get("batch_group_count")
    if batches > 1:
        apart = x.reshape((batches, x.shape[0] // batches, *x.shape[1:]))
        x, groups = merge_axes(move_axis(apart, 0, x.rank - 1), x.rank - 1), batches
    x = x.assume_shape((*x.shape[:-1], weight.shape[-2] * groups))
    y = _grouped(node, x, weight, groups).astype(node.dtype)
    return y.transpose([("b", *spatial, "f").index(axis) for axis in output])


def _grouped(node: Node, x: Tensor, weight: Tensor, groups: int) -> Tensor:
    """``nn.conv`` tells its groups from numbers, so any others are convolved one by one."""
    if groups == 1 or isinstance(inputs := weight.shape[-2], int):
        return _convolved(node, x, weight, groups)
    last, outputs = x.rank - 1, weight.shape[-1] // groups
    parts = (
        (x.narrow(last, n * inputs, inputs), weight.narrow(last, n * outputs, outputs))
        for n in range(groups)
    )
    return node.graph.concat([_convolved(node, *part, 1) for part in parts], last)


def _convolved(node: Node, x: Tensor, weight: Tensor, groups: int) -> Tensor:
    """Channels are last."""
    if (rank := x.rank - 2) == 0:
        y = insert_axis(x, 1).conv(insert_axis(weight, 0), [1], [1])
        return y.reshape((y.shape[0], y.shape[2]))
    names = "window_strides", "lhs_dilation", "rhs_dilation"
    strides, spacing, dilations = (node.get(name) or [1] * rank for name in names)
    low, high = zip(*node.get("padding") or [(0, 0)] * rank, strict=True)
    require(min(*strides, *spacing, *dilations) > 0, "strides and dilations must be positive")
    is_fixed = all(isinstance(n, int) for n in (*weight.shape, *low, *high))
    if max(spacing) == 1 or max(strides) > 1 or not is_fixed or 0 in (*x.shape, *weight.shape):
        x = padded(x, 0, [0, *low, 0], [0, *high, 0], [0, *(n - 1 for n in spacing), 0])
        return x.conv(weight, strides, dilations)
    # A transposed convolution need not multiply the zeros between the pixels.
    *sizes, inputs, outputs = concrete(weight.shape)
    reaches = [(size - 1) * gap for size, gap in zip(sizes, dilations, strict=True)]
    axes = zip(x.shape[1:-1], spacing, low, high, reaches, strict=True)
    extents = [(n - 1) * gap + 1 + before + after - reach for n, gap, before, after, reach in axes]
    for axis in range(rank):
        weight = flip(weight, axis)
    weight = weight.reshape((*sizes, inputs, groups, outputs // groups))
    weight = merge_axes(weight.transpose([rank + 1, rank, rank + 2, *range(rank)]), 0)
    skipped = [reach - before for reach, before in zip(reaches, low, strict=True)]
    window = Window(sizes, spacing, dilations, skipped, skipped)
    return transposed_conv(x, weight, groups, window, extents)
