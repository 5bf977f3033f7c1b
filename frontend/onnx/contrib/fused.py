"""Short chains of standard operators under one name. Lamina fuses them again by itself."""

from __future__ import annotations

from functools import partial

from ....core.dtypes import I32
from ....dialects.nn import Tensor
from ....dialects.nn.axes import move_axis
from ....dialects.nn.helpers.functions import (
    biased,
    gelu,
    rounded_once,
    scaled,
    standardised,
    widened,
)
from ..operands import axis_of, require_rank
from ..operators.activations import swish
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


rule("QuickGelu")(partial(swish, alpha=1.702))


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


@rule("EmbedLayerNormalization", ignores=("mask_index_type",))
def embedding_norm(
    words: Tensor,
    segments: Tensor | None,
    word_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    scale: Tensor,
    shift: Tensor,
    mask: Tensor | None = None,
    places: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> tuple[Tensor, ...]:
    require_rank(words, "input_ids", 2)
    graph, (batch, length), dtype = words.graph, words.shape, word_table.dtype
    total = widened(word_table.gather(0, words))
    total = biased(total, position_table.gather(0, places or graph.iota(length)))
    if segments is not None and segment_table is not None:
        total = biased(total, segment_table.gather(0, segments))
    y = biased(standardised(total, [2], epsilon) * widened(scale), shift)
    counted = graph.full((batch, 1), 0, I32) if mask is None else mask.apply("eq", 1).astype(I32)
    return y.astype(dtype), counted.reduce("add", [1]), total.astype(dtype)


@rule("SkipSimplifiedLayerNormalization")
def skip_simplified_norm(
    x: Tensor, skip: Tensor, scale: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    total = biased(biased(widened(x), skip), bias)
    power = (total * total).mean([axis_of(-1, x.rank)], keepdims=True)
    statistics = x.graph.full(power.shape, 0, power.dtype), 1 / (power + epsilon).apply("sqrt")
    return rms_norm(total, scale, axis=-1, epsilon=epsilon), *statistics, total.astype(x.dtype)
