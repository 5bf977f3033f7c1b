"""``gather`` and ``scatter``, with all their dimension numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import Region

from ...core.dtypes import BOOL, I64
from ...core.index import Index, product
from ...dialects.nn import Tensor
from ...dialects.nn.axes import insert_axis, positions, take
from ...dialects.nn.builder import valid_shape
from ...dialects.nn.helpers.functions import where
from ...dialects.nn.helpers.indexing import scatter_rows
from ...errors import UnsupportedError
from ...passes.nn.axes import pick
from .movement import signed, start_index
from .node import Node, Rules, operands_of, results_of
from .reductions import promoted, reducer_of

rule = Rules()


def _starts(
    indices: Tensor, vector_axis: int, mapped: Sequence[int], batching: Sequence[Sequence[int]]
) -> tuple[dict[int, Tensor], Sequence[Index]]:
    """For each axis of the operand that has one: the start of each window. Also their shape."""
    if vector_axis == indices.rank:
        indices = insert_axis(indices, vector_axis)
    shape = (*indices.shape[:vector_axis], *indices.shape[vector_axis + 1 :])
    starts = {axis: take(indices, vector_axis, number) for number, axis in enumerate(mapped)}
    for axis, own in zip(*batching, strict=True):
        starts[axis] = positions(indices.graph, shape, own - (own > vector_axis))
    return starts, shape


def _in_window(start: Tensor, sizes: Sequence[Index], number: int) -> Tensor:
    """With an axis for each of ``sizes``, of which the position moves along that ``number``."""
    shape = (*start.shape, *sizes)
    whole = start.broadcast_to(shape, range(start.rank))
    return (
        whole if sizes[number] == 1 else whole + positions(start.graph, shape, start.rank + number)
    )


@rule("dynamic_gather")
def dynamic_gather(node: Node, x: Tensor, indices: Tensor, sizes: Tensor) -> Tensor:
    return gather(replace(node, overrides={"slice_sizes": node.graph.sizes(sizes)}), x, indices)


@rule("gather")
def gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    field, sizes = node.get("dimension_numbers").field, node.get("slice_sizes")
    batching = field("operand_batching_dims"), field("start_indices_batching_dims")
    given, batch = _starts(
        indices, field("index_vector_dim", 0), field("start_index_map"), batching
    )
    room = valid_shape(node.graph, [n - size for n, size in zip(x.shape, sizes, strict=True)])
    starts: dict[int, Tensor] = {}
    for axis in range(x.rank):
        first = given.get(axis, 0) if room[axis] != 0 else 0
        if isinstance(first, Tensor) and axis not in batching[0]:
            first = start_index(node, first, room[axis])
        if isinstance(first, Tensor):
            starts[axis] = first
        else:
            x = x.narrow(axis, first, sizes[axis])
    picked, whole = list(starts), [axis for axis in range(x.rank) if axis not in starts]
    front = [axis for axis in whole if axis < min(picked, default=0)]
    x = x.transpose([*front, *picked, *whole[len(front) :]])
    places = [_in_window(starts[axis], pick(sizes, picked), n) for n, axis in enumerate(picked)]
    x = x.gather(len(front), *places) if picked else x.broadcast_to((*batch, *x.shape))
    # The axes are now labelled with the operand's numbers, and those of the batch below 0.
    labels = [*front, *range(-len(batch), 0), *picked, *whole[len(front) :]]
    gone = {*field("collapsed_slice_dims"), *batching[0]}
    x = x.reshape([n for n, label in zip(x.shape, labels, strict=True) if label not in gone])
    labels = [label for label in labels if label not in gone]
    offsets, batches = iter(sorted(y for y in labels if y >= 0)), iter(range(-len(batch), 0))
    order = [
        next(offsets if axis in field("offset_dims") else batches, 0) for axis in range(x.rank)
    ]
    return x.transpose([labels.index(label) for label in order])


@rule("scatter")
def scatter(node: Node, *operands: Tensor) -> list[Tensor]:
    """The operand becomes rows, which are the last axes, if each window covers them whole."""
    field, (region,) = node.get("scatter_dimension_numbers").field, node.op.regions
    count, graph = len(operands) // 2, node.graph
    tensors = promoted(region, [*operands[:count], *operands[count + 1 :]])
    shape, window_axes = tensors[0].shape, field("update_window_dims")
    batching = field("input_batching_dims"), field("scatter_indices_batching_dims")
    mapped = field("scatter_dims_to_operand_dims")
    starts, batch = _starts(operands[count], field("index_vector_dim", 0), mapped, batching)
    gone = {*field("inserted_window_dims"), *batching[0]}
    extents = list(pick(tensors[-1].shape, window_axes))
    sizes = [1 if axis in gone else extents.pop(0) for axis in range(len(shape))]
    last = max((a for a, size in enumerate(sizes) if a in starts or size != shape[a]), default=-1)
    leading, width = sizes[: last + 1], product(shape[last + 1 :])
    targets = graph.full((*batch, *leading), 0, I64)
    is_inside = graph.full(targets.shape, True, BOOL)
    for axis in range(len(leading)):
        start = signed(starts[axis]) if axis in starts else graph.full(batch, 0, I64)
        place = _in_window(start, leading, axis)
        targets = targets * shape[axis] + place
        is_inside &= (place >= 0) & (place < shape[axis])
    targets = where(is_inside, targets, -1).reshape((1, product(targets.shape)))
    order = [*(axis for axis in range(tensors[-1].rank) if axis not in window_axes), *window_axes]
    rows = [x.reshape((1, product(shape[: last + 1]), width)) for x in tensors[:count]]
    updates = [x.transpose(order).reshape((*targets.shape, width)) for x in tensors[count:]]
    is_unique = bool(node.get("unique_indices")) or product(batch) == 1
    return [x.reshape(shape) for x in _combined(node, region, rows, targets, updates, is_unique)]


def _combined(
    node: Node,
    region: Region,
    rows: Sequence[Tensor],
    targets: Tensor,
    updates: Sequence[Tensor],
    is_unique: bool,
) -> list[Tensor]:
    results, arguments = results_of(region), list(region.block.args)
    if kind := reducer_of(region):
        return [scatter_rows(rows[0], targets, updates[0], kind)]
    if operands_of(results[0], "subtract") == arguments:
        return [scatter_rows(rows[0], targets, -updates[0], "add")]
    if results != arguments[len(rows) :]:
        if not is_unique:
            raise UnsupportedError(
                "without unique_indices, its region must replace, add, subtract or multiply, or "
                "take the maximum or the minimum"
            )
        old = [x.gather(1, targets.reshape(targets.shape[1:])) for x in rows]
        updates = [x.broadcast_to(old[0].shape) for x in node.apply(region, [*old, *updates])]
    return [scatter_rows(x, targets, y, "replace") for x, y in zip(rows, updates, strict=True)]
