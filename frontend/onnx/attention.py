"""ONNX's ``Attention``, and what ONNX Runtime's attention operators share with it."""

from __future__ import annotations

import math

from ...core.dtypes import BOOL, F32, F64, is_float
from ...core.index import Index
from ...dialects.common.syntax import require
from ...dialects.nn import Tensor
from ...dialects.nn.attention import attention, steps_of
from ...dialects.nn.axes import merge_axes, pad_axis
from .operands import fixed, require_choice, require_rank
from .rules import Node
from .tensors import element_type


def split_heads(x: Tensor, heads: int, what: str) -> Tensor:
    """From ``[batch, position, heads * features]`` to ``[batch, head, position, feature]``."""
    require_rank(x, what, 3)
    width = fixed(x.shape[2], f"the last axis of {what}")
    require(heads > 0 and width % heads == 0, f"{what} of width {width} cannot have {heads} heads")
    return x.reshape((*x.shape[:2], heads, width // heads)).transpose([0, 2, 1, 3])


def join_heads(x: Tensor) -> Tensor:
    return merge_axes(x.transpose([0, 2, 1, 3]), 2)


def after_past(past: Tensor | None, new: Tensor) -> Tensor:
    if past is None:
        return new
    require_rank(past, "the past", 4)
    return new.graph.concat([past, new], 2)


def scale_for(query: Tensor, given: float | None) -> float:
    return given if given is not None else max(fixed(query.shape[-1], "a head's size"), 1) ** -0.5


def band_from(
    offset: Tensor, queries: Index, keys: Index, low: int | None, high: int | None
) -> Tensor:
    """True where a key lies from ``low`` to ``high`` after its query, for each batch's offset."""
    graph = offset.graph
    place = offset.reshape((-1, 1, 1, 1)) + graph.iota(queries).reshape((queries, 1))
    distance = graph.iota(keys) - place
    if low is None or high is None:
        return distance <= high if high is not None else distance >= (low or 0)
    return (distance >= low) & (distance <= high)


def standard_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    given: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0,
    softmax_precision: int | None = None,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    node: Node,
) -> tuple[Tensor, ...]:
    require_choice("qk_matmul_output_mode", qk_matmul_output_mode, range(4))
    require(min(left_window_size, right_window_size) >= -1, "a window's size must be -1 or more")
    require((past_key is None) == (past_value is None), "past_key and past_value come together")
    require(past_key is None or lengths is None, "nonpad_kv_seqlen cannot come with a past")
    if is_flat := query.rank == 3:
        query = split_heads(query, q_num_heads, "Q")
        key, value = split_heads(key, kv_num_heads, "K"), split_heads(value, kv_num_heads, "V")
    require_rank(query, "Q", 4)
    key, value = after_past(past_key, key), after_past(past_value, value)
    require_rank(key, "K", 4)
    queries, keys, offset = query.shape[2], key.shape[2], past_key.shape[2] if past_key else 0
    bias, mask = _bias_and_mask(given, keys, query)
    low = -left_window_size if left_window_size >= 0 else None
    high = 0 if is_causal else right_window_size if right_window_size >= 0 else None
    causal = window = None
    if lengths is not None:
        inside = node.graph.iota(keys) < lengths.reshape((-1, 1, 1, 1))
        if (low, high) != (None, None):
            inside &= band_from(lengths - queries, queries, keys, low, high)
        mask = inside if mask is None else mask & inside
    elif (low, high) != (None, None):
        causal = keys if high is None else offset + high
        window = None if low is None else causal - offset - low + 1
    dtype = query.dtype if query.dtype == value.dtype else F32
    if F64 in (
        query.dtype,
        value.dtype,
        element_type(softmax_precision) if softmax_precision else F32,
    ):
        dtype = F64
    y = attention(
        *(x.astype(dtype) for x in (query, key, value)),
        scale=scale_for(query, scale),
        bias=bias,
        mask=mask,
        softcap=max(softcap, 0),
        causal=causal,
        window=window,
        masking="add",
        guard="empty_rows",
    )
    scores: list[Tensor] = []
    if node.outputs > 3:
        steps = steps_of(y)
        choices = steps.product, steps.capped, steps.scores, steps.unless_empty(steps.weights)
        y, scores = steps.result, [choices[qk_matmul_output_mode].astype(query.dtype)]
    y = y.astype(query.dtype)
    return join_heads(y) if is_flat else y, key, value, *scores


def _bias_and_mask(
    given: Tensor | None, keys: Index, query: Tensor
) -> tuple[Tensor | None, Tensor | None]:
    """One that is too short hides the keys that it lacks."""
    if given is None:
        return None, None
    require_rank(given, "attn_mask", 1, or_more=True)
    is_mask, missing = given.dtype == BOOL, keys - given.shape[-1]
    given = given if is_mask or is_float(given.dtype) else given.astype(query.dtype)
    given = pad_axis(given, given.rank - 1, 0, missing, False if is_mask else -math.inf)
    return (None, given) if is_mask else (given, None)
