"""Operators that rescale a tensor by its statistics."""

from __future__ import annotations

from collections.abc import Sequence

from ....core.index import Index, is_nonnegative, maximum, product
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import along, pad_axis
from ....dialects.nn.helpers.functions import rounded_once, standardised, where, widened
from ....errors import UnsupportedError
from ...statistics import mark_statistic
from ..graph import model_graph
from ..operands import axes_of, axis_of, require_choice, require_rank
from ..rules import Node, RuleTable
from ..tensors import element_type

rule = RuleTable()


def _per_channel(vector: Tensor, x: Tensor) -> Tensor:
    return along(vector.astype(x.dtype), 1, x.shape)


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    return mean, (centred * centred).mean(axes, keepdims=True)


@rule("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
    node: Node,
) -> tuple[Tensor, ...]:
    axes = range(axis_of(axis, x.rank), x.rank)
    wide = widened(x)
    y = standardised(wide, axes, epsilon) * widened(scale).broadcast_to(x.shape)
    y = y if shift is None else y + widened(shift).broadcast_to(x.shape)
    if node.outputs == 1:
        return (y.astype(x.dtype),)
    mean, variance = _moments(wide, axes)
    statistics = (mean, 1 / (variance + epsilon).apply("sqrt"))
    return y.astype(x.dtype), *(value.astype(element_type(stash_type)) for value in statistics)


@rule("RMSNormalization", ignores=("stash_type",))
def rms_norm(x: Tensor, scale: Tensor, *, axis: int, epsilon: float) -> Tensor:
    wide = widened(x)
    power = (wide * wide).mean(range(axis_of(axis, x.rank), x.rank), keepdims=True)
    y = wide * (1 / (power + epsilon).apply("sqrt"))
    return (y * scale.astype(y.dtype).broadcast_to(x.shape)).astype(scale.dtype)


@rule("InstanceNormalization")
@rounded_once
def instance_norm(x: Tensor, scale: Tensor, shift: Tensor, *, epsilon: float) -> Tensor:
    require_rank(x, "the input", 3, or_more=True)
    y = standardised(x, range(2, x.rank), epsilon)
    return y * _per_channel(scale, y) + _per_channel(shift, y)


@rule("GroupNormalization", since=21, ignores=("stash_type",))
@rounded_once
def group_norm(
    x: Tensor, scale: Tensor, shift: Tensor, *, num_groups: int, epsilon: float
) -> Tensor:
    require_rank(x, "the input", 2, or_more=True)
    require(num_groups > 0, f"num_groups must be positive, got {num_groups}")
    groups = x.reshape((x.shape[0], num_groups, x.shape[1] // num_groups, *x.shape[2:]))
    y = standardised(groups, range(2, groups.rank), epsilon).reshape(x.shape)
    return y * _per_channel(scale, y) + _per_channel(shift, y)


@rule("MeanVarianceNormalization", since=9)
@rounded_once
def mean_variance_norm(x: Tensor, *, axes: Sequence[int], epsilon: float = 1e-9) -> Tensor:
    """ONNX's function subtracts the squared mean from the mean square, which cancels."""
    mean, variance = _moments(x, axes_of(axes, x.rank) or range(x.rank))
    return (x - mean) / (variance.apply("sqrt") + epsilon)


@rule("BatchNormalization", since=7)
def batch_norm(
    x: Tensor,
    scale: Tensor,
    shift: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int = 0,
    is_unbiased: bool = False,
    node: Node,
) -> tuple[Tensor, ...]:
    if node.outputs > 1 and not training_mode:
        raise UnsupportedError("its statistics are outputs only with training_mode")
    mark_statistic(mean)
    mark_statistic(variance)
    wide = widened(x) if x.rank > 1 else widened(x).reshape((product(x.shape), 1))
    training, running = model_graph(x.graph).training, [mean, variance]
    if training_mode if training is None else training:
        others = [axis for axis in range(wide.rank) if axis != 1]
        y = standardised(wide, others, epsilon)
        y = y * _per_channel(scale, y) + _per_channel(shift, y)
        count = product(wide.shape[axis] for axis in others)
        centre, spread = (v.reshape([wide.shape[1]]) for v in _moments(wide, others))
        freedom = maximum(count - 1, 0) if is_unbiased else count
        spread = spread * count / maximum(freedom, 1) if is_unbiased else spread
        running = [
            _running(mean, centre, momentum, count),
            _running(variance, spread, momentum, freedom),
        ]
    else:
        scale, shift, mean, variance = (v.astype(wide.dtype) for v in (scale, shift, *running))
        factor = scale / (variance + epsilon).apply("sqrt")
        y = wide * _per_channel(factor, wide) + _per_channel(shift - mean * factor, wide)
    return y.reshape(x.shape).astype(x.dtype), *running


def _running(given: Tensor, moment: Tensor, momentum: float, count: Index) -> Tensor:
    """The ``moment`` of an empty batch is NaN, and changes nothing."""

    def update(old: Tensor) -> Tensor:
        kept, added = old.graph.full((), momentum, moment.dtype), moment * (1 - momentum)
        if not is_nonnegative(count - 1):
            has_any = old.graph.extents([count], ()) > 0
            kept, added = where(has_any, kept, 1), where(has_any, added, 0)
        return (old.astype(moment.dtype) * kept + added).astype(old.dtype)

    graph = model_graph(given.graph)
    return graph.statistics.advance(given, update) if graph.training else update(given)


@rule("LpNormalization")
@rounded_once
def lp_norm(x: Tensor, *, axis: int, p: int) -> Tensor:
    require_choice("p", p, (1, 2))
    total = (abs(x) if p == 1 else x * x).reduce("add", [axis_of(axis, x.rank)], keepdims=True)
    return where(total.apply("eq", 0), 0, x / (total if p == 1 else total.apply("sqrt")))


@rule("LRN")
@rounded_once
def local_response_norm(x: Tensor, *, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    require_rank(x, "the input", 2, or_more=True)
    require(size > 0, f"size must be positive, got {size}")
    squares = pad_axis(x * x, 1, (size - 1) // 2, size // 2)
    first, *others = (squares.narrow(1, offset, x.shape[1]) for offset in range(size))
    return x * (bias + alpha / size * sum(others, first)).apply("pow", -beta)
