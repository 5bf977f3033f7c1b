"""Operators of the default domain that ONNX has dropped, or took up only in a later opset."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
from onnx import TensorProto

from ....core.index import is_nonnegative
from ....core.shapes import format_shape
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import along
from ....dialects.nn.helpers.functions import rounded_once, widened
from ....dialects.nn.helpers.transcendental import softplus
from ..operands import require_rank
from ..operators import activations, normalization, slicing
from ..rules import Node, RuleTable

rule = RuleTable(checks_types=True)

rule("ThresholdedRelu")(partial(activations.thresholded_relu, alpha=1.0))
rule("SimplifiedLayerNormalization", ignores=("stash_type",))(
    partial(normalization.rms_norm, axis=-1, epsilon=1e-5)
)


@rule("Affine")
@rounded_once
def affine(x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return alpha * x + beta


@rule("Scale")
@rounded_once
def scaled(x: Tensor, *, scale: float = 1.0) -> Tensor:
    return scale * x


@rule("ScaledTanh")
@rounded_once
def scaled_tanh(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return alpha * (beta * x).apply("tanh")


@rule("ParametricSoftplus")
@rounded_once
def parametric_softplus(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return alpha * softplus(beta * x)


@rule("ImageScaler")
@rounded_once
def image_scaler(x: Tensor, *, scale: float = 1.0, bias: Sequence[float] = ()) -> Tensor:
    require_rank(x, "the input", 4)
    if not bias:
        return scale * x
    return scale * x + along(x.graph.constant(np.array(bias, x.dtype)), 1, x.shape)


@rule("Crop")
def crop(x: Tensor, *, border: Sequence[int], scale: Sequence[int] = ()) -> Tensor:
    """``scale`` is the height and the width to keep, in place of the bottom and right borders."""
    require_rank(x, "the input", 4)
    require(len(border) == 4 and len(scale) in (0, 2), "border needs 4 entries, and scale 2")
    left, top, right, bottom = border
    height, width = x.shape[2:]
    rows, columns = scale or (height - top - bottom, width - left - right)
    for margin in (left, top, rows, columns, height - top - rows, width - left - columns):
        fits = not is_nonnegative(-margin - 1)
        require(fits, f"border {border} and scale {list(scale)} exceed {format_shape(x.shape)}")
        x.graph.assume(margin)
    return x.narrow(2, top, rows).narrow(3, left, columns)


@rule("DynamicSlice")
def dynamic_slice(
    x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, *, node: Node
) -> Tensor:
    return slicing.slice_(x, starts, ends, axes, node=node)


@rule("MeanVarianceNormalization")
@rounded_once
def mean_variance_norm(
    x: Tensor, *, across_channels: int = 0, normalize_variance: int = 1
) -> Tensor:
    require_rank(x, "the input", 4)
    axes = [0, 1, 2, 3] if across_channels else [0, 2, 3]
    if normalize_variance:
        return normalization.mean_variance_norm(x, axes=axes)
    return x - x.mean(axes, keepdims=True)


@rule("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
    node: Node,
) -> tuple[Tensor, ...]:
    """The result has the type of ``scale``, which may differ from the input's."""
    y, *statistics = normalization.layer_norm(
        widened(x), scale, shift, axis=axis, epsilon=epsilon, stash_type=stash_type, node=node
    )
    return y.astype(scale.dtype), *statistics
