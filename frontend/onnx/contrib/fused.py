"""Short chains of standard operators under one name. Lamina fuses them again by itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ....dialects.nn import Tensor
from ....dialects.nn.axes import move_axis
from ....dialects.nn.helpers.functions import (
    biased,
    clamp,
    gelu,
    relu,
    rounded_once,
    scaled,
    widened,
)
from ....dialects.nn.helpers.transcendental import sigmoid, softplus
from ....errors import UnsupportedError
from ..operands import axis_of
from ..operators import activations
from ..operators.convolution import conv
from ..operators.linear import gemm
from ..operators.normalization import layer_norm, rms_norm
from ..rules import Node, RuleTable
from ..tensors import TYPE_CODES

rule = RuleTable(domain="com.microsoft", checks_types=True)


@rule("Gelu", "BiasGelu")
@rounded_once
def exact_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(biased(x, bias), approximate="none")


@rule("FastGelu")
@rounded_once
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(biased(x, bias), approximate="tanh")


rule("QuickGelu")(partial(activations.swish, alpha=1.702))


@rule("FusedMatMul", "TransposeMatMul")
@rounded_once
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, swaps: int, rows_lead: int) -> Tensor:
        x = move_axis(x, 0, x.rank - 2) if rows_lead and x.rank > 2 else x
        return move_axis(x, x.rank - 1, x.rank - 2) if swaps and x.rank > 1 else x

    return scaled(arranged(a, transA, transBatchA) @ arranged(b, transB, transBatchB), alpha)


_ACTIVATIONS: dict[str, Callable[[Tensor, float, float], Tensor]] = {
    "": lambda x, a, b: x,
    "Clip": clamp,
    "HardSigmoid": lambda x, a, b: activations.hard_sigmoid(x, alpha=a, beta=b),
    "LeakyRelu": lambda x, a, b: activations.leaky_relu(x, alpha=a),
    "Relu": lambda x, a, b: relu(x),
    "Sigmoid": lambda x, a, b: sigmoid(x),
    "Softplus": lambda x, a, b: softplus(x),
    "Tanh": lambda x, a, b: x.apply("tanh"),
}
"""Each takes two parameters, whether or not it has them."""


def _activated(x: Tensor, name: str, *parameters: float) -> Tensor:
    if name not in _ACTIVATIONS:
        raise UnsupportedError(f"the activation {name!r} is not supported")
    return _ACTIVATIONS[name](x, *(*parameters, 0, 0)[:2])


@rule("FusedGemm", ignores=("activation_gamma",))
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    activation: str = "",
    activation_alpha: float = 0.0,
    activation_beta: float = 0.0,
) -> Tensor:
    y = gemm(a, b, c, alpha=alpha, beta=beta, transA=transA, transB=transB)
    return _activated(y, activation, activation_alpha, activation_beta)


@rule("FusedConv")
def fused_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    group: int = 1,
    auto_pad: str = "NOTSET",
    kernel_shape: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
) -> Tensor:
    given = {"kernel_shape": kernel_shape, "strides": strides, "dilations": dilations, "pads": pads}
    geometry = {name: values for name, values in given.items() if values}
    y = conv(x, weight, bias, group=group, auto_pad=auto_pad, **geometry)
    return _activated(y if residual is None else y + residual, activation, *activation_params)


@rule("SkipLayerNormalization")
def skip_norm(
    x: Tensor,
    skip: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    node: Node,
) -> tuple[Tensor, ...]:
    total = biased(biased(widened(x), skip), bias)
    y, *statistics = layer_norm(
        total, scale, shift, axis=-1, epsilon=epsilon, stash_type=TYPE_CODES[total.dtype], node=node
    )
    return y.astype(x.dtype), *statistics, total.astype(x.dtype)


@rule("SkipSimplifiedLayerNormalization")
def skip_simplified_norm(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    total = biased(biased(widened(x), skip), bias)
    power = (total * total).mean([axis_of(-1, x.rank)], keepdims=True)
    statistics = x.graph.full(power.shape, 0, power.dtype), 1 / (power + epsilon).apply("sqrt")
    return rms_norm(total, scale, axis=-1, epsilon=epsilon), *statistics, total.astype(x.dtype)
