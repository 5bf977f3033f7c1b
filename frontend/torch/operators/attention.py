"""The four fused attention operators, and their gradients.

They take ``[batch, head, position, feature]``, and differ only in their arguments and in how they
store the logsumexp of each query's scores.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from xdsl.utils.exceptions import VerifyException

from ....core.dtypes import BOOL
from ....core.index import maximum
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.attention import attention, steps_of
from ....dialects.nn.axes import pad_axis, repeat
from ....dialects.nn.helpers.functions import widened
from ..rules import Context, RuleTable, tensor_of

rule = RuleTable()

_QUERIES, _KEYS = 2, 3
"""Axes of the scores."""


def _swapped(x: Tensor) -> Tensor:
    return x.transpose([0, 1, 3, 2])


@dataclass(frozen=True)
class Attention:
    query: Tensor
    key: Tensor
    value: Tensor
    mask: Tensor | None
    dropout: float
    is_causal: bool
    scale: Any
    aligns_ends: bool = False
    """Whether a causal mask lines up the last query and key, and not the first."""

    def __post_init__(self) -> None:
        require(self.dropout == 0, "dropout inside a fused attention is not supported")

    def per_head(self, x: Tensor) -> Tensor:
        """Several heads of queries may share one of keys and values."""
        group = self.query.shape[-3] // x.shape[-3]
        if not isinstance(group, int):
            raise VerifyException("the number of heads that share a key must be fixed")
        return repeat(widened(x), x.rank - 3, group)

    def _scaled(self, x: Tensor) -> Tensor:
        if self.scale is not None:
            return x * tensor_of(x.graph, self.scale, x.dtype)
        return x * (1 / tensor_of(x.graph, self.query.shape[-1], x.dtype).apply("sqrt"))

    def result(self) -> Tensor:
        bias, mask = (
            (None, self.mask) if self.mask and self.mask.dtype == BOOL else (self.mask, None)
        )
        query, (queries, depth), keys = self.query, self.query.shape[-2:], self.key.shape[-2]
        if self.scale is None and isinstance(depth, int):
            scale = max(depth, 1) ** -0.5
        elif isinstance(self.scale, int | float):
            scale = self.scale
        else:  # Only a call can tell it.
            query, scale = self._scaled(widened(query)), 1
        return attention(
            *(x.astype(query.dtype) for x in (query, self.key, self.value)),
            scale=scale,
            bias=bias,
            mask=mask,
            causal=(keys - queries if self.aligns_ends else 0) if self.is_causal else None,
            guard="empty_rows",
        )

    def forward(self, node: Context) -> list[Tensor | None]:
        require(self.query.rank == 4, "it needs a batch and heads")
        steps = steps_of(result := self.result())
        scores = steps.unless_empty(steps.scores)
        peak = scores.reduce("max", [_KEYS], keepdims=True)
        mass = (scores - peak).apply("exp").reduce("add", [_KEYS], keepdims=True)
        logsumexp = steps.unless_empty(peak + mass.apply("log"))
        if (stored := node.results[1]) and len(stored.shape) == 3:
            length = stored.shape[_QUERIES]
            excess = maximum(length - logsumexp.shape[_QUERIES], 0)
            logsumexp = pad_axis(logsumexp, _QUERIES, 0, excess, math.inf)
            logsumexp = logsumexp.narrow(_QUERIES, 0, length).reshape(stored.shape)
        others = map(node.zeros, range(2, len(node.results)))
        return [result, logsumexp, *others]

    def backward(self, g: Tensor, result: Tensor, logsumexp: Tensor) -> list[Tensor]:
        """The gradients of the query, the key, the value and the scores."""
        g, scores = widened(g), steps_of(self.result()).scores
        rows = logsumexp.narrow(_QUERIES, 0, scores.shape[_QUERIES]).astype(g.dtype)
        weights = (scores - rows.reshape((*scores.shape[:_KEYS], 1))).apply("exp")
        offset = (g * widened(result)).reduce("add", [3], keepdims=True)
        of_scores = weights * (g @ _swapped(self.per_head(self.value)) - offset)
        return [
            self._scaled(of_scores @ self.per_head(self.key)),
            _shared(self._scaled(_swapped(of_scores) @ widened(self.query)), self.key),
            _shared(_swapped(weights) @ g, self.value),
            of_scores,
        ]


def _shared(g: Tensor, like: Tensor) -> Tensor:
    """Sums over the heads that share one of ``like``."""
    batch, heads, *rest = g.shape
    if heads == like.shape[1]:
        return g
    return g.reshape((batch, like.shape[1], heads // like.shape[1], *rest)).reduce("add", [2])


@rule("_scaled_dot_product_flash_attention_for_cpu")
def on_cpu(*arguments: Any, node: Context) -> list[Tensor | None]:
    q, k, v, dropout, is_causal, mask, scale = arguments
    return Attention(q, k, v, mask, dropout, is_causal, scale).forward(node)


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def on_cpu_backward(*arguments: Any) -> list[Tensor]:
    g, q, k, v, y, logsumexp, dropout, is_causal, mask, scale = arguments
    return Attention(q, k, v, mask, dropout, is_causal, scale).backward(g, y, logsumexp)[:3]


@rule("_scaled_dot_product_flash_attention")
def flash(*arguments: Any, node: Context) -> list[Tensor | None]:
    q, k, v, dropout, is_causal, gives_weights, scale = arguments
    require(not gives_weights, "return_debug_mask is not supported")
    return Attention(q, k, v, None, dropout, is_causal, scale, aligns_ends=True).forward(node)


@rule("_scaled_dot_product_flash_attention_backward")
def flash_backward(*arguments: Any) -> list[Tensor]:
    g, q, k, v, y, logsumexp, *_, dropout, is_causal, _, _, scale = arguments
    attention = Attention(q, k, v, None, dropout, is_causal, scale, aligns_ends=True)
    return attention.backward(g, y, logsumexp)[:3]


@rule("_scaled_dot_product_efficient_attention")
def efficient(*arguments: Any, node: Context) -> list[Tensor | None]:
    q, k, v, bias, _, dropout, is_causal, scale = arguments
    return Attention(q, k, v, bias, dropout, is_causal, scale).forward(node)


@rule("_scaled_dot_product_efficient_attention_backward")
def efficient_backward(*arguments: Any) -> list[Tensor]:
    g, q, k, v, bias, y, logsumexp, _, _, dropout, _, is_causal, scale = arguments
    return Attention(q, k, v, bias, dropout, is_causal, scale).backward(g, y, logsumexp)


@rule("_scaled_dot_product_cudnn_attention")
def cudnn(*arguments: Any, node: Context) -> list[Tensor | None]:
    q, k, v, bias, _, dropout, is_causal, gives_weights, scale = arguments
    require(not gives_weights, "return_debug_mask is not supported")
    return Attention(q, k, v, bias, dropout, is_causal, scale).forward(node)


@rule("_scaled_dot_product_cudnn_attention_backward")
def cudnn_backward(*arguments: Any) -> list[Tensor]:
    g, q, k, v, y, logsumexp, _, _, bias, *_, dropout, is_causal, scale = arguments
    return Attention(q, k, v, bias, dropout, is_causal, scale).backward(g, y, logsumexp)[:3]
