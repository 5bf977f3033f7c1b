"""The operations of ``tensor``, as movements of ``nn``."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Block, Operation

from ....core.index import Index, is_nonnegative, product
from ....core.shapes import Shape
from ....dialects import nn
from ....dialects.common.syntax import require
from ....dialects.interpreter import KnownValues
from ....dialects.nn.builder import valid_shape
from ....dialects.te import terms
from ....dialects.te.stage_graph import axis_variables
from ....dialects.te.terms import TensorRef, Term
from ....errors import UnsupportedError
from ..operations import groups_of, integers, kept_axes, mixed, padding, sizes_of, window
from .scalars import index_of
from .values import Value, Values, element_type


def indices(operands: Iterable[Term | int]) -> list[Any]:
    found = [x if isinstance(x, int) else index_of(x) for x in operands]
    if any(index is None for index in found):
        raise UnsupportedError("a size or an offset depends on data")
    return found


def _sizes(op: Operation) -> tuple[int, ...]:
    return sizes_of(op.results[0].type)


def _shape(values: Values, op: Operation, sizes: Iterable[Term]) -> Shape:
    return valid_shape(values.graph, indices(mixed(_sizes(op), sizes)))


def _empty(values: Values, op: Operation, *sizes: Term) -> nn.Tensor:
    return values.graph.full(_shape(values, op, sizes), 0, element_type(op.results[0].type))


def _alloc_tensor(values: Values, op: Operation, *operands: Any) -> nn.Tensor:
    copied = [x for x in operands if isinstance(x, TensorRef)]
    return values.tensor(copied[0]) if copied else _empty(values, op, *operands)


def _materialize(values: Values, op: Operation, x: TensorRef, like: TensorRef) -> nn.Tensor:
    return values.tensor(x).assume_shape(like.shape)


def _splat(values: Values, op: Operation, x: Term, *sizes: Term) -> nn.Tensor:
    return values.tensor(values.compute(_shape(values, op, sizes), x))


def _cast(values: Values, op: Operation, x: TensorRef) -> nn.Tensor:
    require(len(_sizes(op)) == len(x.shape), "it cannot change the rank")
    shape = [
        old if new == DYNAMIC_INDEX else new for new, old in zip(_sizes(op), x.shape, strict=True)
    ]
    return values.tensor(x).assume_shape(shape)


def _from_elements(values: Values, op: Operation, *elements: Term) -> nn.Tensor:
    if all(index_of(x) is not None for x in elements):
        return values.graph.extents(indices(elements), _sizes(op))
    parts = [values.tensor(x).reshape([1]) for x in elements]
    return values.graph.concat(parts, 0).reshape(_sizes(op))


def _collapse(values: Values, op: Operation, x: TensorRef) -> nn.Tensor:
    groups = groups_of(op)
    is_whole = sum(map(len, groups)) in (0, len(x.shape))
    require(is_whole, f"the groups must hold the {len(x.shape)} axes")
    return values.tensor(x).reshape([product(x.shape[axis] for axis in group) for group in groups])


def _expand(values: Values, op: Operation, x: TensorRef, *sizes: Term) -> nn.Tensor:
    return _reshaped(values.tensor(x), indices(mixed(integers(op, "static_output_shape"), sizes)))


def _reshape(values: Values, op: Operation, x: TensorRef, shape: TensorRef) -> nn.Tensor:
    if (sizes := KnownValues().get(values.tensor(shape).value)) is None:
        raise UnsupportedError("its shape depends on data")
    return _reshaped(values.tensor(x), sizes.tolist())


def _reshaped(x: nn.Tensor, shape: Sequence[Index]) -> nn.Tensor:
    shape = valid_shape(x.graph, shape)
    return x.reshape([product(x.shape)]).assume_shape([product(shape)]).reshape(shape)


def _concat(values: Values, op: Operation, *parts: TensorRef) -> nn.Tensor:
    return values.graph.concat(list(map(values.tensor, parts)), *integers(op, "dim"))


def _window(values: Values, op: Operation, whole: TensorRef, given: Sequence[Term]) -> list[Any]:
    """The offsets, the sizes and the strides."""
    offsets, sizes, strides = map(indices, window(op, given))
    require(
        len(sizes) == len(whole.shape), f"it needs {len(whole.shape)} offsets, sizes and strides"
    )
    if not all(isinstance(step, int) and step > 0 for step in strides):
        raise UnsupportedError("a stride is not a positive number")
    for offset, size, stride, extent in zip(offsets, sizes, strides, whole.shape, strict=True):
        for margin in (offset, size, extent - 1 - offset - (size - 1) * stride):
            if is_nonnegative(-margin - 1):
                raise UnsupportedError(f"the slice leaves an axis of {extent}")
            values.graph.assume(margin)
    return [offsets, sizes, strides]


def _extract_slice(values: Values, op: Operation, x: TensorRef, *given: Term) -> nn.Tensor:
    part = values.tensor(x).slice(*_window(values, op, x, given))
    return part.reshape([part.shape[axis] for axis in kept_axes(op, op.results[0])])


def _insert_slice(
    values: Values, op: Operation, x: TensorRef, whole: TensorRef, *given: Term
) -> nn.Tensor:
    offsets, sizes, strides = _window(values, op, whole, given)
    source = values.tensor(x).assume_shape([sizes[a] for a in kept_axes(op, op.operands[0])])
    part, at = values.of(source.reshape(sizes)), axis_variables(whole.shape)
    inner, conditions = [], []
    for i, offset, size, stride in zip(at, offsets, sizes, strides, strict=True):
        inner.append((i - offset) // stride)
        conditions += [i - offset, size - 1 - inner[-1], -((i - offset) % stride)]
    expression = terms.branch(
        conditions, lambda: values.element(part, inner), lambda: values.element(whole, at)
    )
    return values.tensor(values.compute(whole.shape, expression))


Body = Callable[[Block, Sequence[Value]], Sequence[Term]]


def _pad(values: Values, op: Operation, body: Body, x: TensorRef, *given: Term) -> nn.Tensor:
    (low, high), block = map(indices, padding(op, given)), op.regions[0].block
    if any(argument.first_use for argument in block.args):
        raise UnsupportedError("the padding is not the same everywhere")
    (fill,) = body(block, [terms.position(0)] * len(x.shape))
    return values.tensor(x).pad(low, high, values.tensor(fill))


def _generate(values: Values, op: Operation, body: Body, *sizes: Term) -> nn.Tensor:
    shape = _shape(values, op, sizes)
    (element,) = body(op.regions[0].block, list(map(terms.position, axis_variables(shape))))
    return values.tensor(values.compute(shape, element))


RULES: dict[str, Callable[..., nn.Tensor]] = {
    "bufferization.alloc_tensor": _alloc_tensor,
    "bufferization.materialize_in_destination": _materialize,
    "tensor.cast": _cast,
    "tensor.collapse_shape": _collapse,
    "tensor.concat": _concat,
    "tensor.empty": _empty,
    "tensor.expand_shape": _expand,
    "tensor.extract_slice": _extract_slice,
    "tensor.from_elements": _from_elements,
    "tensor.generate": _generate,
    "tensor.insert_slice": _insert_slice,
    "tensor.pad": _pad,
    "tensor.reshape": _reshape,
    "tensor.splat": _splat,
}
"""Each takes the operation, then a ``Body`` if that has a region, and then the operands."""
