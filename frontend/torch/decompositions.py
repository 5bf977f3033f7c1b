"""PyTorch's decompositions, and those that it lacks: ``foreach`` and the fused transformer."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ..converters import require
from .traced import torch

_PYTORCHS = require("torch._decomp", "torch").decomposition_table
_aten, _functional = torch.ops.aten, torch.nn.functional

_KEY_PADDING = 1
"""The ``mask_type`` of a mask of ``[batch, key]``."""


def decomposition_of(operator: Any) -> Callable[..., Any] | None:
    if function := _OWN.get(operator) or _PYTORCHS.get(operator):
        return function
    name = operator.overloadpacket.__name__
    if name.startswith("_foreach_") and (single := _for_one(name.removeprefix("_foreach_"))):
        # That overload of these two holds a scalar for each tensor, in one tensor.
        is_packed = name.startswith("_foreach_addc") and operator._overloadname == "Tensor"
        return None if is_packed else partial(_for_each, single)
    return operator.decompose if operator._can_decompose() else None


def _for_one(name: str) -> Callable[..., Any] | None:
    if name in ("addcmul", "addcdiv"):
        return lambda x, a, b, value: getattr(torch, name)(x, a, b, value=value)
    if name in ("maximum", "minimum"):
        return torch.clamp_min if name == "maximum" else torch.clamp_max
    if name == "norm":
        return lambda x, order, dtype: torch.linalg.vector_norm(x, order, dtype=dtype)
    return getattr(torch, name, None)


def _for_each(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> list[Any]:
    count = max(len(x) for x in arguments if isinstance(x, list))
    columns = (x if isinstance(x, list) else [x] * count for x in arguments)
    return [function(*row, **keywords) for row in zip(*columns, strict=True)]


def _multi_head_attention(*arguments: Any) -> tuple[Any, Any]:
    *inputs, _, heads, weight, bias, out_weight, out_bias = arguments[:9]
    mask, gives_weights, averages, mask_type = arguments[9:]
    q, k, v = (
        _functional.linear(*operands).unflatten(2, (heads, -1)).transpose(1, 2)
        for operands in zip(inputs, weight.chunk(3), bias.chunk(3), strict=True)
    )
    scores = q @ k.mT / math.sqrt(q.shape[3])
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == _KEY_PADDING and mask.dim() == 2 else mask
        scores = scores.masked_fill(hidden.bool(), -math.inf)
    weights = scores.softmax(3)
    y = _functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    return y, (weights.mean(1) if averages else weights) if gives_weights else y.new_empty(0)


def _encoder_layer(x: Any, *arguments: Any) -> Any:
    attention, (uses_gelu, normalises_first, epsilon) = arguments[:6], arguments[6:9]
    first_norm, second_norm, widen, narrow = (arguments[n : n + 2] for n in range(9, 17, 2))
    mask, mask_type = arguments[17:]

    def attend(x: Any) -> Any:
        return _multi_head_attention(x, x, x, *attention, mask, False, False, mask_type)[0]

    def feed_forward(x: Any) -> Any:
        activation = _functional.gelu if uses_gelu else _functional.relu
        return _functional.linear(activation(_functional.linear(x, *widen)), *narrow)

    for block, affine in ((attend, first_norm), (feed_forward, second_norm)):
        norm = partial(torch.layer_norm, normalized_shape=x.shape[2:], eps=epsilon)
        norm = partial(norm, weight=affine[0], bias=affine[1])
        x = x + block(norm(x)) if normalises_first else norm(x + block(x))
    return x


_OWN = {
    _aten._native_multi_head_attention.default: _multi_head_attention,
    _aten._transformer_encoder_layer_fwd.default: _encoder_layer,
}
