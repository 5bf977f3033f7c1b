"""The operations of ``tensor``, as movements of ``nn``."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from xdsl.dialects import tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType
from xdsl.ir import Block, Operation

from ...core.index import Index, product
from ...dialects import nn
from ...dialects.common.syntax import require
from ...dialects.interpreter import KnownValues
from ...dialects.te import terms
from ...dialects.te.stage_graph import axis_variables
from ...dialects.te.terms import TensorRef, Term
from ...errors import UnsupportedError
from .scalars import index_of
from .values import Value, Values, element_type

_OPEN = (DYNAMIC_INDEX, -(1 << 63))
"""What stands for an operand in a list of sizes, by xDSL's convention and by upstream's."""


def indices(operands: Iterable[Term]) -> list[Any]:
    found = list(map(index_of, operands))
    if any(index is None for index in found):
        raise UnsupportedError("a size or an offset cannot depend on data")
    return found


def _mixed(static: Iterable[Any], operands: Iterable[Term]) -> list[Index]:
    static, dynamic = list(static), indices(operands)
    require(sum(x in _OPEN for x in static) == len(dynamic), "each ? needs an operand")
    return [dynamic.pop(0) if x in _OPEN else x for x in static]


def _sizes(op: Operation) -> tuple[int, ...]:
    type = op.results[0].type
    if not isinstance(type, TensorType):
        raise UnsupportedError("a tensor must have a rank")
    return type.get_shape()


def _empty(values: Values, op: tensor.EmptyOp, *sizes: Term) -> nn.Tensor:
    return values.graph.full(_mixed(_sizes(op), sizes), 0, element_type(op.tensor.type))


def _splat(values: Values, op: tensor.SplatOp, x: Term, *sizes: Term) -> nn.Tensor:
    return values.tensor(values.compute(tuple(_mixed(_sizes(op), sizes)), x))


def _cast(values: Values, op: tensor.CastOp, x: TensorRef) -> nn.Tensor:
    require(len(_sizes(op)) == len(x.shape), "it cannot change the rank")
    pairs = zip(_sizes(op), x.shape, strict=True)
    return values.tensor(x).assume_shape([old if new in _OPEN else new for new, old in pairs])


def _from_elements(values: Values, op: tensor.FromElementsOp, *elements: Term) -> nn.Tensor:
    if all(index_of(x) is not None for x in elements):
        return values.graph.extents(indices(elements), _sizes(op))
    parts = [values.tensor(x).reshape([1]) for x in elements]
    return values.graph.concat(parts, 0).reshape(_sizes(op))


def _collapse(values: Values, op: tensor.CollapseShapeOp, x: TensorRef) -> nn.Tensor:
    groups = [[axis.value.data for axis in group] for group in op.reassociation]
    is_whole = sum(map(len, groups)) in (0, len(x.shape))
    require(is_whole, f"the groups must hold the {len(x.shape)} axes")
    return values.tensor(x).reshape([product(x.shape[axis] for axis in group) for group in groups])


def _expand(values: Values, op: tensor.ExpandShapeOp, x: TensorRef, *sizes: Term) -> nn.Tensor:
    return _reshaped(values.tensor(x), _mixed(op.static_output_shape.get_values(), sizes))


def _reshape(values: Values, op: tensor.ReshapeOp, x: TensorRef, shape: TensorRef) -> nn.Tensor:
    if (sizes := KnownValues().get(values.tensor(shape).value)) is None:
        raise UnsupportedError("a shape cannot depend on data")
    return _reshaped(values.tensor(x), sizes.tolist())


def _reshaped(x: nn.Tensor, shape: Sequence[Index]) -> nn.Tensor:
    return x.reshape([product(x.shape)]).assume_shape([product(shape)]).reshape(shape)


def _concat(values: Values, op: tensor.ConcatOp, *parts: TensorRef) -> nn.Tensor:
    return values.graph.concat(list(map(values.tensor, parts)), op.dim.value.data)


def _window(op: tensor.ExtractSliceOp | tensor.InsertSliceOp, given: Sequence[Term]) -> list[Any]:
    """The offsets, the sizes and the strides."""
    statics = op.static_offsets, op.static_sizes, op.static_strides
    flat = _mixed((x for static in statics for x in static.get_values()), given)
    rank = len(flat) // 3
    if not all(isinstance(step, int) and step > 0 for step in flat[2 * rank :]):
        raise UnsupportedError("a stride must be a positive number")
    return [flat[n * rank : (n + 1) * rank] for n in range(3)]


def _extract_slice(
    values: Values, op: tensor.ExtractSliceOp, x: TensorRef, *given: Term
) -> nn.Tensor:
    part = values.tensor(x).slice(*_window(op, given))
    wanted, kept = _sizes(op), []
    for extent in part.shape:  # It may drop axes of one element.
        if extent != 1 or wanted[len(kept) : len(kept) + 1] == (1,):
            kept.append(extent)
    return part.reshape(kept)


def _insert_slice(
    values: Values, op: tensor.InsertSliceOp, x: TensorRef, whole: TensorRef, *given: Term
) -> nn.Tensor:
    offsets, sizes, strides = _window(op, given)
    part, at = values.of(_reshaped(values.tensor(x), sizes)), axis_variables(whole.shape)
    require(len(sizes) == len(at), f"it needs {len(at)} offsets, sizes and strides")
    inner, conditions = [], []
    for i, offset, size, stride in zip(at, offsets, sizes, strides, strict=True):
        inner.append((i - offset) // stride)
        conditions += [i - offset, size - 1 - inner[-1], -((i - offset) % stride)]
    expression = terms.branch(
        conditions, lambda: values.element(part, inner), lambda: values.element(whole, at)
    )
    return values.tensor(values.compute(whole.shape, expression))


def pad(
    values: Values,
    op: tensor.PadOp,
    operands: Sequence[Any],
    run: Callable[[Block, Sequence[Value]], Sequence[Term]],
) -> TensorRef:
    x, *given = operands
    amounts = _mixed((*op.static_low.get_values(), *op.static_high.get_values()), given)
    low, high = amounts[: len(x.shape)], amounts[len(x.shape) :]
    if any(argument.first_use for argument in op.region.block.args):
        raise UnsupportedError("the padding must be the same everywhere")
    (fill,) = run(op.region.block, [terms.position(0)] * len(x.shape))
    return values.of(values.tensor(x).pad(low, high, values.tensor(fill)))


RULES: dict[type, Callable[..., nn.Tensor]] = {
    tensor.CastOp: _cast,
    tensor.CollapseShapeOp: _collapse,
    tensor.ConcatOp: _concat,
    tensor.EmptyOp: _empty,
    tensor.ExpandShapeOp: _expand,
    tensor.ExtractSliceOp: _extract_slice,
    tensor.FromElementsOp: _from_elements,
    tensor.InsertSliceOp: _insert_slice,
    tensor.ReshapeOp: _reshape,
    tensor.SplatOp: _splat,
}
