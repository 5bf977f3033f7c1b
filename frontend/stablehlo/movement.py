"""Constants, shapes, and the operations that only move elements."""

from __future__ import annotations

from collections.abc import Sequence

from ...core.dtypes import I32, I64, U64
from ...core.index import Index, ceildiv, maximum, minimum
from ...core.shapes import concrete
from ...dialects import nn
from ...dialects.interpreter import splat_value
from ...dialects.nn import Tensor, sequential
from ...dialects.nn.axes import flip, insert_axis, merge_axes, pad_axis, positions, stack
from ...dialects.nn.builder import valid_shape
from ...dialects.nn.helpers.padding import pad_or_crop
from ...lowering.upstream.graph.values import array_of
from ...passes.nn.axes import sorting_order
from ...passes.nn.matching import producer, skip_reshapes
from .node import Node, Rules

rule = Rules()


@rule("constant")
def constant(node: Node) -> Tensor:
    data = array_of(node.op.properties["value"])
    flat = data.reshape(-1).view(f"u{data.dtype.itemsize}")
    if flat.size and (flat == flat[0]).all():
        return node.graph.full(data.shape, data.reshape(-1)[0], data.dtype)
    return node.graph.constant(data)


def _shape(node: Node, given: Tensor | None) -> Sequence[Index]:
    return node.shape if given is None else valid_shape(node.graph, node.graph.sizes(given))


@rule("iota", "dynamic_iota")
def iota(node: Node, shape: Tensor | None = None) -> Tensor:
    sizes = tuple(_shape(node, shape))
    return positions(node.graph, sizes, node.get("iota_dimension")).astype(node.dtype)


@rule("get_dimension_size")
def get_dimension_size(node: Node, x: Tensor) -> Tensor:
    return node.graph.extents([x.shape[node.get("dimension")]], ()).astype(I32)


@rule("reshape", "dynamic_reshape")
def reshape(node: Node, x: Tensor, shape: Tensor | None = None) -> Tensor:
    return x.reshape(_shape(node, shape))


@rule("broadcast_in_dim", "dynamic_broadcast_in_dim")
def broadcast_in_dim(node: Node, x: Tensor, shape: Tensor | None = None) -> Tensor:
    axes, sizes = node.get("broadcast_dimensions"), _shape(node, shape)
    if (number := splat_value(x.value)) is not None:
        return node.graph.full(sizes, number, x.dtype)
    return x.transpose(sorting_order(axes)).broadcast_to(sizes, sorted(axes))


@rule("broadcast")
def broadcast(node: Node, x: Tensor) -> Tensor:
    return x.broadcast_to((*node.get("broadcast_sizes"), *x.shape))


@rule("transpose")
def transpose(node: Node, x: Tensor) -> Tensor:
    return x.transpose(node.get("permutation"))


@rule("reverse")
def reverse(node: Node, x: Tensor) -> Tensor:
    for axis in node.get("dimensions"):
        x = flip(x, axis) if x.shape[axis] != 0 else x
    return x


@rule("concatenate")
def concatenate(node: Node, *parts: Tensor) -> Tensor:
    return node.graph.concat(parts, node.get("dimension"))


def _sliced(
    x: Tensor, starts: Sequence[Index], ends: Sequence[Index], steps: Sequence[Index]
) -> Tensor:
    for extent, start, end in zip(x.shape, starts, ends, strict=True):
        valid_shape(x.graph, [start, end - start, extent - end])
    sizes = [
        ceildiv(end - start, step) for start, end, step in zip(starts, ends, steps, strict=True)
    ]
    return x.slice(starts, sizes, concrete(steps))


@rule("slice")
def slice_(node: Node, x: Tensor) -> Tensor:
    return _sliced(x, *map(node.get, ("start_indices", "limit_indices", "strides")))


@rule("real_dynamic_slice")
def real_dynamic_slice(
    node: Node, x: Tensor, starts: Tensor, ends: Tensor, steps: Tensor
) -> Tensor:
    """JAX also writes it for a slice of symbolic size whose start is data."""
    graph = node.graph
    if (firsts := graph.fixed(starts)) is not None:
        return _sliced(x, firsts, graph.sizes(ends), graph.sizes(steps))
    total = producer(skip_reshapes(ends.value), nn.AddOp)
    others = [y for y in total.operands if y is not starts.value] if total else []
    sizes = graph.sizes(graph(others[0]) if len(others) == 1 else ends - starts)
    whole = sequential.dynamic_slice(x, starts, tuple(sizes))
    return _sliced(whole, [0] * x.rank, sizes, graph.sizes(steps))


def signed(index: Tensor) -> Tensor:
    return (index.apply("min", 2**63 - 1) if index.dtype == U64 else index).astype(I64)


def start_index(node: Node, index: Tensor, most: Index) -> Tensor | Index:
    """Clamped, and a number if it is known."""
    if not index.rank and (known := node.graph.fixed(index)) is not None:
        return maximum(minimum(known[0], most), 0)
    return signed(index).apply("min", most).apply("max", 0)


@rule("dynamic_slice")
def dynamic_slice(node: Node, x: Tensor, *starts: Tensor) -> Tensor:
    for axis, (start, size) in enumerate(zip(starts, node.get("slice_sizes"), strict=True)):
        (most,) = valid_shape(node.graph, [x.shape[axis] - size])
        if isinstance(first := start_index(node, start, most) if most != 0 else 0, Tensor):
            x = x.gather(axis, node.graph.iota(size) + first)
        else:
            x = x.narrow(axis, first, size)
    return x


@rule("dynamic_update_slice")
def dynamic_update_slice(node: Node, x: Tensor, update: Tensor, *starts: Tensor) -> Tensor:
    if update.shape == x.shape:
        return update
    return sequential.update_slice(x, update, stack(list(map(signed, starts)), 0))


def padded(
    x: Tensor,
    fill: Tensor | float,
    low: Sequence[Index],
    high: Sequence[Index],
    interior: Sequence[int] = (),
) -> Tensor:
    high = list(high)
    for axis, gap in enumerate(interior):
        if gap and x.shape[axis] != 0:
            x.graph.assume(x.shape[axis] - 1)
            x = merge_axes(pad_axis(insert_axis(x, axis + 1), axis + 1, 0, gap, fill), axis)
            high[axis] -= gap
    return pad_or_crop(x, low, high, fill)


@rule("pad")
def pad(node: Node, x: Tensor, fill: Tensor) -> Tensor:
    amounts = map(node.get, ("edge_padding_low", "edge_padding_high", "interior_padding"))
    return padded(x, fill, *amounts)


@rule("dynamic_pad")
def dynamic_pad(node: Node, x: Tensor, fill: Tensor, *amounts: Tensor) -> Tensor:
    low, high, interior = map(node.graph.sizes, amounts)
    return padded(x, fill, low, high, concrete(interior))
