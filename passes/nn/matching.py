"""Questions that patterns ask about a value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

from xdsl.ir import Operation, SSAValue

from ...core.shapes import Shape
from ...dialects import nn
from ...dialects.common.types import shape_of
from ...dialects.interpreter import splat_value
from ...dialects.nn import Graph, Tensor
from .axes import Axes, long_axes, pick

OpT = TypeVar("OpT", bound=Operation)


def producer(value: SSAValue, kind: type[OpT]) -> OpT | None:
    return op if isinstance(op := value.owner, kind) else None


def users(value: SSAValue) -> list[Operation]:
    return list(dict.fromkeys(use.operation for use in value.uses))


def is_splat(value: SSAValue) -> bool:
    return isinstance(op := value.owner, nn.ConstantOp) and op.is_splat


def split_splat(op: Operation) -> tuple[SSAValue, float] | None:
    """The other operand and the number, if one of a commutative operation's is a splat."""
    for other, value in (op.operands, op.operands[::-1]):
        if (number := splat_value(value)) is not None:
            return other, float(number)
    return None


def skip_reshapes(value: SSAValue) -> SSAValue:
    while reshape := producer(value, nn.ReshapeOp):
        value = reshape.input
    return value


def dequantize_and_offset(value: SSAValue) -> tuple[nn.DequantizeOp | None, SSAValue | None]:
    """What gives ``value``, perhaps once an offset is added."""
    if add := producer(value, nn.AddOp):
        for first, second in (add.operands, add.operands[::-1]):
            if op := producer(first, nn.DequantizeOp):
                return op, second
    return producer(value, nn.DequantizeOp), None


def is_dequantized(value: SSAValue) -> bool:
    """Then a rewrite of the weight would hide that it can stay packed."""
    while isinstance(op := value.owner, nn.ReshapeOp | nn.TransposeOp | nn.SliceOp):
        value = op.input
    return dequantize_and_offset(value)[0] is not None


@dataclass(frozen=True)
class Repeated:
    """A tensor that changes only along ``axes``, where it holds the elements of ``source``."""

    source: SSAValue
    axes: Axes

    @staticmethod
    def match(value: SSAValue) -> Repeated | None:
        if op := producer(value, nn.BroadcastOp):
            return Repeated(op.input, pick(op.axes.ints, long_axes(shape_of(op.input))))
        return Repeated(value, ()) if is_splat(value) else None

    def squeezed(self, graph: Graph) -> Tensor:
        """The source, with one axis for each of ``axes``."""
        x = graph(self.source)
        if is_splat(self.source) and not self.axes:
            return graph.full((), splat_value(self.source), x.dtype)
        return x.reshape(pick(x.shape, long_axes(x.shape)))

    def fill(self, graph: Graph, shape: Shape, axes: Axes) -> Tensor:
        """The same elements, laid along ``axes`` of another shape."""
        if is_splat(self.source):
            return graph.full(shape, splat_value(self.source), graph(self.source).dtype)
        return graph(self.source).reshape(pick(shape, axes)).broadcast_to(shape, axes)


def as_repeated(value: SSAValue) -> Repeated:
    """Any tensor: one that is no broadcast is its own source."""
    return Repeated.match(value) or Repeated(value, long_axes(shape_of(value)))
