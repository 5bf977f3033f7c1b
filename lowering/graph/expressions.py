"""The expression for an element of each ``nn`` primitive."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate

from ...core.dtypes import working_type
from ...core.index import Index, product
from ...core.shapes import Shape, flatten, reshape_indices
from ...dialects import nn, te
from ...dialects.nn.winograd import Transform
from ...dialects.te import terms
from ...dialects.te.stage_graph import StageGraph, at_position
from ...dialects.te.terms import TensorRef, Term, cast, choose, load
from .attention import attention
from .blocks import block_matmul


def elementwise(op: nn.ElementwiseOp, at: Shape, *operands: TensorRef) -> Term:
    return terms.Apply(op.dtype, op.function_name, tuple(load(x, at) for x in operands))


def extents(op: nn.ExtentsOp, at: Shape) -> Term:
    return choose(flatten(at, op.shape), [terms.position(value) for value in op.values.data])


def transpose(op: nn.TransposeOp, at: Shape, x: TensorRef) -> Term:
    return load(x, (at[op.perm.ints.index(axis)] for axis in range(len(at))))


def broadcast(op: nn.BroadcastOp, at: Shape, x: TensorRef) -> Term:
    pairs = zip(op.axes.ints, x.shape, strict=True)
    return load(x, (0 if extent == 1 else at[axis] for axis, extent in pairs))


def slice_(op: nn.SliceOp, at: Shape, x: TensorRef) -> Term:
    axes = zip(op.starts.data, at, op.steps.ints, strict=True)
    return load(x, (start + i * step for start, i, step in axes))


def pad(op: nn.PadOp, at: Shape, x: TensorRef, fill: TensorRef) -> Term:
    inner = [i - low for i, low in zip(at, op.low.data, strict=True)]
    inside = [c for i, n in zip(inner, x.shape, strict=True) for c in (i, n - 1 - i)]
    is_empty = 0 in x.shape
    return terms.branch(
        [-1] if is_empty else inside, lambda: load(x, inner), lambda: load(fill, ())
    )


def concat(op: nn.ConcatOp, at: Shape, *parts: TensorRef) -> Term:
    axis = op.axis.int
    starts = list(accumulate((x.shape[axis] for x in parts), initial=0))

    def among(numbers: Sequence[int]) -> Term:
        if len(numbers) == 1:
            inside = at[axis] - starts[numbers[0]]
            return load(parts[numbers[0]], (*at[:axis], inside, *at[axis + 1 :]))
        early, late = numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
        is_early = starts[late[0]] - 1 - at[axis]
        return terms.branch([is_early], lambda: among(early), lambda: among(late))

    return among([number for number, x in enumerate(parts) if x.shape[axis] != 0])


def gather(op: nn.GatherOp, at: Shape, x: TensorRef, *indices: TensorRef) -> Term:
    first, last = op.axis.int, op.axis.int + len(indices[0].shape)
    return load(x, (*at[:first], *(load(index, at[first:last]) for index in indices), *at[last:]))


def pack(op: nn.PackOp, at: Shape, x: TensorRef) -> Term:
    column = at[0] * op.shape[-1] + at[-1]
    return terms.branch(
        [x.shape[-1] - 1 - column],
        lambda: load(x, (*at[1:-1], column)),
        lambda: terms.constant(0, op.dtype),
    )


def unpack(op: nn.UnpackOp, at: Shape, panels: TensorRef) -> Term:
    width = panels.shape[-1]
    return cast(load(panels, (at[-1] // width, *at[:-1], at[-1] % width)), op.dtype)


def _wide(x: TensorRef, indices: Sequence[Index]) -> Term:
    return cast(load(x, indices), working_type(x.dtype))


def reduce(op: nn.ReduceOp, at: Shape, x: TensorRef) -> Term:
    axes = op.axes.ints

    def element(*reduced: Index) -> Term:
        sources = {True: iter(reduced), False: iter(at)}
        return _wide(x, [next(sources[axis in axes]) for axis in range(len(x.shape))])

    return cast(terms.reduce(op.kind.data, [x.shape[axis] for axis in axes], element), op.dtype)


def _times(op: nn.Contraction | nn.Convolution, a: Term, b: Term) -> Term:
    return terms.Apply(working_type(op.dtype), op.MULTIPLY, (a, b))


def matmul(op: nn.Contraction, at: Shape, a: TensorRef, b: TensorRef) -> Term:
    *batch, row, column = at

    def element(k: Index) -> Term:
        return _times(op, _wide(a, (*batch, row, k)), _wide(b, (*batch, k, column)))

    return cast(terms.reduce("add", a.shape[-1:], element), op.dtype)


def _under_window(op: nn.Convolution | nn.PoolOp, at: Shape, taps: Sequence[Index]) -> Shape:
    axes = zip(at[1:-1], op.strides.ints, taps, op.dilations.ints, strict=True)
    return (at[0], *(i * stride + tap * dilation for i, stride, tap, dilation in axes))


def conv(op: nn.Convolution, at: Shape, x: TensorRef, weight: TensorRef) -> Term:
    *_, inputs, outputs = weight.shape
    first_channel = at[-1] // (outputs // op.groups) * inputs if op.groups > 1 else 0

    def element(*reduced: Index) -> Term:
        seen = (*_under_window(op, at, reduced[:-1]), first_channel + reduced[-1])
        return _times(op, _wide(x, seen), _wide(weight, (*reduced, at[-1])))

    extents = weight.shape[:-1]
    if op.groups > 1 and inputs != 1 and outputs // op.groups in (2, 4, 8):
        # The taps of a row come last, so that a tile loads and shuffles each pixel once for all.
        swapped = (*extents[:-2], inputs, extents[-2])
        return cast(
            terms.reduce("add", swapped, lambda *r: element(*r[:-2], r[-1], r[-2])), op.dtype
        )
    return cast(terms.reduce("add", extents, element), op.dtype)


def pool(op: nn.PoolOp, at: Shape, x: TensorRef) -> Term:
    def element(*taps: Index) -> Term:
        return _wide(x, (*_under_window(op, at, taps), at[-1]))

    return cast(terms.reduce(op.kind.data, op.window.ints, element), op.dtype)


def winograd(
    graph: StageGraph, op: nn.WinogradOp, x: TensorRef, weight: TensorRef, *fallback: TensorRef
) -> TensorRef:
    """Three stages: into the algorithm's domain, a matmul at each of its points, and back."""
    algorithm = op.algorithm
    side, points = algorithm.outputs, range(algorithm.outputs + 2)
    tiles = (*weight.shape[:2], x.shape[0], *((extent - 2) // side for extent in x.shape[1:3]))

    def on_both_axes(transform: Transform, at: Shape, element: Callable[[int, int], Term]) -> Term:
        rows = (choose(at[1], transform(*(element(a, b) for b in points))) for a in points)
        return choose(at[0], transform(*rows))

    def transformed(at: Shape) -> Term:
        n, row, column, channel = at[2:]
        return on_both_axes(
            algorithm.of_inputs,
            at,
            lambda a, b: load(x, (n, row * side + a, column * side + b, channel)),
        )

    def multiplied(at: Shape) -> Term:
        return terms.reduce(
            "add",
            x.shape[-1:],
            lambda c: load(inputs, (*at[:-1], c)) * load(weight, (*at[:2], c, at[-1])),
        )

    def result(at: Shape) -> Term:
        n, row, column, channel = at
        tile = n, row // side, column // side
        usual = on_both_axes(
            algorithm.of_products,
            (row % side, column % side),
            lambda a, b: load(products, (a, b, *tile, channel)),
        )
        if not fallback:
            return usual
        filters, is_direct = fallback

        def tap(a: Index, b: Index, c: Index) -> Term:
            return pixel((n, row + a, column + b, c)) * load(filters, (a, b, c, channel))

        return terms.unlikely(
            load(is_direct, tile), terms.reduce("add", filters.shape[:3], tap), usual
        )

    def pixel(at: Shape) -> Term:
        """Padding is inlined here, so that its stage serves the transform alone."""
        if (stage := graph.producers().get(x)) and isinstance(stage.expressions[0], terms.If):
            return terms.Substitution(at_position(at), depth=3)(stage.expressions[0])
        return load(x, at)

    inputs = graph.compute((*tiles, x.shape[-1]), transformed)
    products = graph.compute((*tiles, op.shape[-1]), multiplied)
    return graph.compute(op.shape, result)


EXPRESSIONS: dict[type, Callable[..., Term]] = {
    nn.ConstantOp: lambda op, at: terms.constant(op.value.data.read(), op.dtype),
    nn.ExtentsOp: extents,
    nn.IotaOp: lambda op, at: terms.position(at[0]),
    nn.ElementwiseOp: elementwise,
    nn.BitcastOp: lambda op, at, x: terms.bitcast(load(x, at), op.dtype),
    nn.ReshapeOp: lambda op, at, x: load(x, reshape_indices(at, op.shape, x.shape)),
    nn.TransposeOp: transpose,
    nn.BroadcastOp: broadcast,
    nn.SliceOp: slice_,
    nn.PadOp: pad,
    nn.ConcatOp: concat,
    nn.GatherOp: gather,
    nn.PackOp: pack,
    nn.UnpackOp: unpack,
    nn.ReduceOp: reduce,
    nn.Contraction: matmul,
    nn.Convolution: conv,
    nn.PoolOp: pool,
    te.ComputeOp: lambda op, at, *operands: op.expression_on(operands),
}
"""Each takes the operation, an element's position and the operands."""


def add_stages(graph: StageGraph, op: nn.ValueOp, operands: Sequence[TensorRef]) -> TensorRef:
    """Adds what computes ``op``, and returns its result."""
    if product(op.shape) == 0:
        return graph.compute(op.shape, lambda at: terms.constant(0, op.dtype))
    if isinstance(op, nn.BlockMatmulOp):
        return block_matmul(graph, op, *operands)
    if isinstance(op, nn.WinogradOp):
        return winograd(graph, op, *operands)
    if isinstance(op, nn.AttentionOp):
        return attention(graph, op, *operands)
    expression = next(EXPRESSIONS[kind] for kind in type(op).__mro__ if kind in EXPRESSIONS)
    return graph.compute(op.shape, lambda at: expression(op, at, *operands))
