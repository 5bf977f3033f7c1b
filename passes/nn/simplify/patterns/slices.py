"""Simplifies the operations that cut tensors, join them and pick from them."""

from __future__ import annotations

from xdsl.ir import SSAValue

from .....core.index import Index, is_nonnegative, terms_of
from .....dialects import nn
from .....dialects.common.types import shape_of
from .....dialects.interpreter import splat_value
from .....dialects.nn import Graph, Tensor
from .....dialects.nn.movement import replace_extent
from ...axes import long_axes
from ...matching import as_repeated, producer, skip_reshapes

_MAX_PARTS = 64
"""Of one concat. Its kernel has code for each part, and each slice of it searches them."""

_MAX_OPEN_PARTS = 32
"""Of those with lengths of their own, since each part's offset adds up all that are before it."""


def compose_slices(op: nn.SliceOp, graph: Graph) -> Tensor | None:
    starts, steps = op.starts.data, op.steps.ints
    if (inner := producer(op.input, nn.SliceOp)) is None:
        whole = op.shape == shape_of(op.input) and not any(starts) and set(steps) <= {1}
        return graph(op.input) if whole else None
    origins, strides = inner.starts.data, inner.steps.ints
    return graph(inner.input).slice(
        [a + start * s for a, s, start in zip(origins, strides, starts, strict=True)],
        op.shape,
        [s * step for s, step in zip(strides, steps, strict=True)],
    )


def _fits(start: Index, stop: Index, extent: Index) -> bool:
    return is_nonnegative(start) and is_nonnegative(extent - stop)


def slice_one_part(op: nn.SliceOp, graph: Graph) -> Tensor | None:
    """slice(concat(a, b)) -> slice(b), if it reads nothing of a."""
    if (concat := producer(op.input, nn.ConcatOp)) is None:
        return None
    axis = concat.axis.int
    first, reach = op.starts.data[axis], (op.shape[axis] - 1) * op.steps.ints[axis]
    low, high = (0, reach) if op.steps.ints[axis] > 0 else (reach, 0)
    for part in map(graph, concat.inputs):
        if _fits(first + low, first + high + 1, part.shape[axis]):
            return part.slice(replace_extent(op.starts.data, axis, first), op.shape, op.steps.ints)
        first -= part.shape[axis]
    return None


def drop_empty_parts(op: nn.ConcatOp, graph: Graph) -> Tensor | None:
    parts = [x for x in map(graph, op.inputs) if x.shape[op.axis.int] != 0]
    if not parts or len(parts) == len(op.inputs) > 1:
        return None
    return graph.concat(parts, op.axis.int)


def split_wide_concat(op: nn.ConcatOp, graph: Graph) -> Tensor | None:
    """Makes a tree of concats. That copies more often, but branches alike share a kernel."""
    axis = op.axis.int
    most = _MAX_OPEN_PARTS if len(terms_of(op.shape[axis])) > _MAX_OPEN_PARTS else _MAX_PARTS
    if len(op.inputs) <= most:
        return None
    parts = list(map(graph, op.inputs))
    starts = range(0, len(parts), most)
    return graph.concat([graph.concat(parts[n : n + most], axis) for n in starts], axis)


def _same_scalar(a: SSAValue, b: SSAValue) -> bool:
    x, y = producer(a, nn.ConstantOp), producer(b, nn.ConstantOp)
    return a is b or (x is not None and y is not None and x.value == y.value)


def simplify_pad(op: nn.PadOp, graph: Graph) -> Tensor | None:
    """Drops a pad that adds nothing or has nothing inside, and joins two with one fill."""
    if shape_of(op.input) == op.shape:
        return graph(op.input)
    if 0 in shape_of(op.input):
        return graph(op.fill).broadcast_to(op.shape)
    inner = producer(op.input, nn.PadOp)
    if inner is None or not _same_scalar(inner.fill, op.fill):
        return None
    low = [a + b for a, b in zip(inner.low.data, op.low.data, strict=True)]
    operands = [graph(inner.input), graph(op.fill)]
    return graph.emit(nn.PadOp, operands, op.shape, op.dtype, low=low)


def gather_as_slice(op: nn.GatherOp, graph: Graph) -> Tensor | None:
    """x[3, iota] is a slice. An index that may be out of range stays, to fail the call."""
    x, picked = graph(op.input), shape_of(op.indices[0])
    starts: list[Index] = [0] * x.rank
    sizes, counted = list(x.shape), ()
    for axis, index in enumerate(op.indices, op.axis.int):
        repeated = as_repeated(index)
        if (number := splat_value(index)) is not None:
            starts[axis], sizes[axis] = int(number) + (x.shape[axis] if number < 0 else 0), 1
        elif iota := producer(skip_reshapes(repeated.source), nn.IotaOp):
            sizes[axis], counted = iota.shape[0], counted + repeated.axes
        else:
            return None
        if not _fits(starts[axis], starts[axis] + sizes[axis], x.shape[axis]):
            return None
    return x.slice(starts, sizes).reshape(op.shape) if counted == long_axes(picked) else None


PATTERNS = (
    compose_slices,
    slice_one_part,
    drop_empty_parts,
    split_wide_concat,
    simplify_pad,
    gather_as_slice,
)
