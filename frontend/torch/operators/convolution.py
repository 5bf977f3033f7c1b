"""Convolution, its transpose and their gradients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ....core.index import Index
from ....core.shapes import Shape, is_static
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import along
from ....dialects.nn.helpers.functions import widened
from ....dialects.nn.helpers.windows import channels_first, channels_last
from ..rules import Context, RuleTable, per_axis, vjp

rule = RuleTable()


@dataclass(frozen=True)
class _Convolution:
    """On tensors that have their channels last."""

    strides: list[int]
    padding: list[int]
    dilations: list[int]

    @staticmethod
    def of(weight: Tensor, groups: Index, *geometry: Sequence[Index]) -> _Convolution:
        is_fixed = is_static(weight.shape[2:] if groups == 1 else weight.shape)
        require(is_fixed, "the shape of its weight must be fixed")
        require(0 not in weight.shape, "an empty weight is not supported")
        return _Convolution(*(per_axis(values, weight.rank - 2) for values in geometry))

    def __call__(self, x: Tensor, weight: Tensor) -> Tensor:
        padded = x.pad([0, *self.padding, 0], [0, *self.padding, 0])
        taps = weight.transpose([*range(2, weight.rank), 1, 0])
        return padded.conv(taps, self.strides, self.dilations)

    def up_to(self, like: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        """An ``output_padding`` beyond the stride leaves room for more windows than there are."""
        return self(x, weight).slice([0] * like.rank, like.shape)

    def input_gradient(self, g: Tensor, weight: Tensor, shape: Shape) -> Tensor:
        return vjp(lambda x: self.up_to(g, x, weight), g.graph.full(shape, 0, g.dtype), g)

    def weight_gradient(self, g: Tensor, x: Tensor, weight: Tensor) -> Tensor:
        return vjp(lambda weight: self.up_to(g, x, weight), weight, g)


@rule("convolution", "_convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sequence[Index],
    padding: Sequence[Index],
    dilation: Sequence[Index],
    transposed: bool,
    _: Sequence[Index],
    groups: Index,
    *__: Any,
    node: Context,
) -> Tensor:
    """A transposed convolution is the gradient of a plain one."""
    convolve = _Convolution.of(weight, groups, stride, padding, dilation)
    x, weight = widened(channels_last(x)), widened(weight)
    if transposed:
        batch, channels, *spatial = node.shape
        y = convolve.input_gradient(x, weight, (batch, *spatial, channels))
    else:
        y = convolve(x, weight)
    return channels_first(y if bias is None else y + along(widened(bias), y.rank - 1, y.shape))


@rule("convolution_backward")
def convolution_backward(
    g: Tensor,
    x: Tensor,
    weight: Tensor,
    _: Sequence[Index] | None,
    stride: Sequence[Index],
    padding: Sequence[Index],
    dilation: Sequence[Index],
    transposed: bool,
    __: Sequence[Index],
    groups: Index,
    ___: Sequence[bool],
) -> tuple[Tensor, ...]:
    convolve = _Convolution.of(weight, groups, stride, padding, dilation)
    g, x, weight = widened(channels_last(g)), widened(channels_last(x)), widened(weight)
    if transposed:
        of_x, of_weight = convolve.up_to(x, g, weight), convolve.weight_gradient(x, g, weight)
    else:
        of_x = convolve.input_gradient(g, weight, x.shape)
        of_weight = convolve.weight_gradient(g, x, weight)
    return channels_first(of_x), of_weight, g.reduce("add", range(g.rank - 1))
