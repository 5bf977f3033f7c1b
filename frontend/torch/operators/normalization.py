"""Operators that rescale a tensor by its statistics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from ....core.index import Index, product
from ....dialects.common.syntax import require
from ....dialects.nn import SoftmaxOp, Tensor
from ....dialects.nn.axes import along
from ....dialects.nn.helpers.functions import biased, widened
from ..rules import Context, RuleTable, axis_of, tensor_of

rule = RuleTable()


@rule.pointwise("_softmax")
def softmax(x: Tensor, dim: int, *_: Any) -> Tensor:
    rows = x if x.rank else x.reshape([1])
    return rows.emit(SoftmaxOp, rows.shape, axis=axis_of(dim, x)).reshape(x.shape)


@rule.pointwise("_safe_softmax")
def safe_softmax(x: Tensor, dim: int, *_: Any) -> Tensor:
    """A row of -inf gives zeros."""
    require(x.rank, "it needs an axis")
    is_masked = x.reduce("max", [axis_of(dim, x)], keepdims=True).apply("eq", -math.inf)
    return is_masked.select(0, softmax(is_masked.select(0, x), dim))


def _affine(y: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    return biased(y if weight is None else y * weight.astype(y.dtype), bias)


@rule("native_layer_norm")
def layer_norm(
    x: Tensor, shape: Sequence[Index], weight: Tensor | None, bias: Tensor | None, epsilon: float
) -> tuple[Tensor, ...]:
    require(0 not in shape, "it needs an element in each row")
    x, axes = widened(x), range(x.rank - len(shape), x.rank)
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    scale = 1 / ((centred * centred).mean(axes, keepdims=True) + epsilon).apply("sqrt")
    return _affine(centred * scale, weight, bias), mean, scale


@rule("native_layer_norm_backward")
def layer_norm_backward(
    g: Tensor,
    x: Tensor,
    shape: Sequence[Index],
    mean: Tensor,
    scale: Tensor,
    weight: Tensor | None,
    *_: Any,
) -> tuple[Tensor, ...]:
    rows, axes = range(x.rank - len(shape)), range(x.rank - len(shape), x.rank)
    g, x = widened(g), widened(x)
    kept = (*x.shape[: len(rows)], *[1] * len(axes))
    mean, scale = (v.astype(x.dtype).reshape(kept) for v in (mean, scale))
    y, inner = (x - mean) * scale, _affine(g, weight, None)
    free = inner - inner.mean(axes, keepdims=True) - y * (inner * y).mean(axes, keepdims=True)
    return free * scale, (g * y).reduce("add", rows), g.reduce("add", rows)


@rule("native_group_norm")
def group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, *arguments: Any
) -> tuple[Tensor, ...]:
    batch, channels, pixels, groups, epsilon = arguments
    rows = widened(x).reshape((batch, groups, channels // groups, pixels))
    y, mean, scale = layer_norm(rows, rows.shape[2:], None, None, epsilon)
    y = _affine(y.reshape(x.shape), *(v and _per_channel(v, x) for v in (weight, bias)))
    return y, mean.reshape((batch, groups)), scale.reshape((batch, groups))


@rule("_weight_norm_interface_backward")
def weight_norm_backward(
    g: Tensor, direction: Tensor, length: Tensor, norm: Tensor, dim: int
) -> tuple[Tensor, Tensor]:
    g, direction, length, norm = map(widened, (g, direction, length, norm))
    others = [axis for axis in range(g.rank) if axis != axis_of(dim, g)]
    of_length = (g * direction).reduce("add", others).reshape(norm.shape) / norm
    return length / norm * (g - direction * (of_length / norm)), of_length


def _per_channel(vector: Tensor, x: Tensor) -> Tensor:
    return along(vector, 1, x.shape)


def _other_axes(x: Tensor) -> list[int]:
    return [axis for axis in range(x.rank) if axis != 1]


def _inverse_deviation(variance: Tensor, epsilon: float) -> Tensor:
    return 1 / (variance + epsilon).apply("sqrt")


@rule("_native_batch_norm_legit_functional")
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor,
    running_variance: Tensor,
    training: bool,
    momentum: float,
    epsilon: float,
    *,
    node: Context,
) -> tuple[Tensor | None, ...]:
    if not training:
        y = _by_running_statistics(x, weight, bias, running_mean, running_variance, epsilon)
        return y, node.zeros(1), node.zeros(2), running_mean, running_variance
    y, mean, variance = _by_batch_statistics(x, weight, bias, epsilon)
    count = tensor_of(x.graph, product(x.shape[a] for a in _other_axes(x)), y.dtype)
    pairs = (running_mean, mean), (running_variance, variance * (count / (count - 1)))
    running = (old.astype(y.dtype) * (1 - momentum) + new * momentum for old, new in pairs)
    return y, mean, _inverse_deviation(variance, epsilon), *running


@rule("_native_batch_norm_legit_no_training")
def batch_norm_in_inference(*arguments: Any, node: Context) -> tuple[Tensor | None, ...]:
    x, weight, bias, mean, variance, momentum, epsilon = arguments
    return batch_norm(x, weight, bias, mean, variance, False, momentum, epsilon, node=node)[:3]


@rule("_native_batch_norm_legit.no_stats")
def batch_norm_without_state(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, training: bool, _: float, epsilon: float
) -> tuple[Tensor, ...]:
    require(training, "it needs running statistics")
    y, mean, variance = _by_batch_statistics(x, weight, bias, epsilon)
    return y, mean, _inverse_deviation(variance, epsilon)


def _by_running_statistics(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    epsilon: float,
) -> Tensor:
    x = widened(x)
    factor = _affine(_inverse_deviation(variance.astype(x.dtype), epsilon), weight, None)
    shift = biased(-mean.astype(x.dtype) * factor, bias)
    return x * _per_channel(factor, x) + _per_channel(shift, x)


def _by_batch_statistics(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, the mean and the biased variance."""
    x, axes = widened(x), _other_axes(x)
    centred = x - _per_channel(mean := x.mean(axes), x)
    variance = (centred * centred).mean(axes)
    y = centred * _per_channel(_affine(_inverse_deviation(variance, epsilon), weight, None), x)
    return biased(y, bias and _per_channel(bias, x)), mean, variance


@rule("native_batch_norm_backward")
def batch_norm_backward(
    g: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor,
    running_variance: Tensor,
    saved_mean: Tensor,
    saved_scale: Tensor,
    training: bool,
    epsilon: float,
    _: Sequence[bool],
) -> tuple[Tensor, ...]:
    g, x, axes = widened(g), widened(x), _other_axes(x)
    if training:
        mean, scale = saved_mean.astype(x.dtype), saved_scale.astype(x.dtype)
    else:
        mean = running_mean.astype(x.dtype)
        scale = _inverse_deviation(running_variance.astype(x.dtype), epsilon)
    centred = x - _per_channel(mean, x)
    of_bias, of_weight = g.reduce("add", axes), (g * centred).reduce("add", axes) * scale
    if training:
        count = product(x.shape[axis] for axis in axes)
        slope = _per_channel(of_weight * scale / count, x)
        g = g - _per_channel(of_bias / count, x) - centred * slope
    return g * _per_channel(_affine(scale, weight, None), x), of_weight, of_bias
