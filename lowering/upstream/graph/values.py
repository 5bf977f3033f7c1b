"""What an upstream value becomes: a tensor of the new graph, or a scalar's term."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from xdsl.dialects import builtin
from xdsl.ir import Attribute
from xdsl.utils.exceptions import VerifyException

from ....core.dtypes import BOOL, DType, bytes_of
from ....core.index import Index, bounds
from ....core.shapes import Shape
from ....dialects import nn
from ....dialects.common.syntax import require
from ....dialects.common.types import element_dtype
from ....dialects.interpreter import splat_value
from ....dialects.te import terms
from ....dialects.te.compute import emit_expression
from ....dialects.te.terms import TensorRef, Term
from ....errors import UnsupportedError

Value: TypeAlias = TensorRef | Term


class Values:
    def __init__(self, graph: nn.Graph, has_fallback: bool) -> None:
        self.graph, self.has_fallback = graph, has_fallback
        """Whether a loop kernel may take what a graph would check less strictly, or run slower."""
        self._tensors: dict[TensorRef, nn.Tensor] = {}

    def of(self, x: nn.Tensor) -> TensorRef:
        self._tensors[tensor := TensorRef(x.shape, x.dtype)] = x
        return tensor

    def tensor(self, x: Value) -> nn.Tensor:
        """A scalar becomes a tensor of no axes."""
        if isinstance(x, terms.Load) and not x.indices:
            return self._tensors[x.tensor]
        return self._tensors[x if isinstance(x, TensorRef) else self.compute((), x)]

    def compute(self, shape: Shape, expression: Term) -> TensorRef:
        if isinstance(expression, terms.Constant):
            return self.of(self.graph.full(shape, expression.value, expression.dtype))
        return self.of(emit_expression(self.graph, shape, expression, self._tensors))

    def element(self, x: Value, at: Sequence[Index | Term]) -> Term:
        if not isinstance(x, TensorRef):
            return x
        if (splat := splat_value(self._tensors[x].value)) is not None:
            return terms.constant(splat, x.dtype)
        if not at and isinstance(op := self._tensors[x].value.owner, nn.ExtentsOp):
            return terms.position(op.values.data[0])
        return terms.load(x, at)

    def require_inside(self, at: Sequence[Index], shape: Shape) -> None:
        """Generated code does not check an index that comes from loops alone."""
        for index, extent in zip(at, shape, strict=True):
            low, high = bounds(index) or (-1, -1)
            for margin in (low, extent - 1 - high):
                is_outside = isinstance(margin, int) and margin < 0
                require(not is_outside, f"an index from {low} to {high} leaves an axis of {extent}")
                self.graph.assume(margin)


def element_type(type: Attribute) -> DType:
    if isinstance(type, builtin.MemRefType | builtin.VectorType):
        raise UnsupportedError("it works on memrefs or vectors")
    try:
        return element_dtype(type)
    except VerifyException:
        raise UnsupportedError(f"the type {type} is not supported") from None


def array_of(data: Attribute) -> np.ndarray:
    """Of a constant's attribute."""
    if isinstance(data, builtin.IntegerAttr | builtin.FloatAttr):
        number = np.array(data.value.data)
        require(number.dtype != object, f"{data} does not fit 64 bits")
        return number.astype(element_type(data.type))
    if isinstance(data, builtin.DenseResourceAttr):
        raise VerifyException(f"the text does not hold the resource '{data.resource_handle.data}'")
    if not isinstance(data, builtin.DenseIntOrFPElementsAttr):
        raise VerifyException(f"a constant of {data.name} is not supported")
    raw, shape = data.data.data, data.type.get_shape()
    dtype = element_dtype(data.type)
    require(len(raw) == bytes_of(shape, dtype), f"its data do not fill {data.type}")
    array = np.frombuffer(raw, np.uint8 if dtype == BOOL else dtype).reshape(shape)
    return array.astype(dtype, copy=False)
