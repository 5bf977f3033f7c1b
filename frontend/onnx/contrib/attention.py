"""The attention operators that ONNX Runtime's optimiser and model builder write."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....core.dtypes import F32, I64
from ....core.index import Index, is_nonnegative, maximum
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.attention import attention
from ....dialects.nn.axes import (
    insert_axis,
    merge_axes,
    pad_axis,
    positions,
    split,
    stack,
    stride,
    take,
)
from ....dialects.nn.helpers.functions import biased, clamp, widened
from ....errors import InvalidModelError, UnsupportedError
from ..attention import after_past, band_from, join_heads, scale_for, split_heads
from ..operands import extent, fixed, require_rank
from ..rules import RuleTable
from .quantized import matmul_to_float

rule = RuleTable(domain="com.microsoft", checks_types=True)

MASKED = -10000.0
"""What a padded key's score is lowered by, unless ``mask_filter_value`` says otherwise."""


def _refuse(**inputs: object) -> None:
    for name, given in inputs.items():
        if given:
            raise UnsupportedError(f"{name} is not supported")


def _not_padding(mask: Tensor, batch: Index, keys: Index) -> Tensor:
    """A mask holds ones and zeros, or each sequence's end, and then perhaps each one's start."""
    if mask.rank in (2, 3):
        return (mask > 0).reshape((mask.shape[0], 1, *[1] * (3 - mask.rank), *mask.shape[1:]))
    if mask.rank != 1 or mask.shape[0] == 3 * batch + 2:
        raise UnsupportedError("a mask of rank 4, or one of cumulative lengths, is not supported")
    has_starts, key = mask.shape[0] == 2 * batch, mask.graph.iota(keys)
    limits = mask.astype(I64).reshape((1 + has_starts, batch, 1, 1, 1))
    inside = key < take(limits, 0, 0)
    return inside & (key >= take(limits, 0, 1)) if has_starts else inside


@dataclass(frozen=True)
class _Attention:
    scale: float
    unidirectional: int
    mask_filter_value: float
    mask: Tensor | None
    bias: Tensor | None = None

    def of(self, heads: Sequence[Tensor], past: Sequence[Tensor | None]) -> tuple[Tensor, ...]:
        """The result, and all the keys and values."""
        (query, key, value), bias = (heads[0], *map(after_past, past, heads[1:])), self.bias
        if self.mask is not None:
            is_seen = _not_padding(self.mask, query.shape[0], key.shape[2])
            padding = is_seen.select(query.graph.full((), 0, F32), self.mask_filter_value)
            bias = padding if bias is None else padding + bias.astype(F32)
        is_causal = self.unidirectional and query.shape[2] != 1
        y = attention(
            query,
            key,
            value,
            scale=scale_for(query, self.scale or None),
            bias=bias,
            causal=key.shape[2] - heads[1].shape[2] if is_causal else None,
            fill=float(np.finfo(F32).min) if is_causal else -np.inf,
        )
        return join_heads(y), key, value

    def of_projection(
        self, x: Tensor, past: Tensor | None, num_heads: int, widths: Sequence[Index] = ()
    ) -> tuple[Tensor, ...]:
        """The queries, keys and values lie side by side, and so do the keys and values of old."""
        require_rank(x, "the input", 3)
        widths = widths or [x.shape[2] // 3] * 3
        is_whole = len(widths) == 3 and sum(widths) == x.shape[2]
        require(is_whole, f"weights of {x.shape[2]} columns cannot be cut into Q, K and V")
        if past is not None:
            require_rank(past, "the past", 5)
        heads = [split_heads(part, num_heads, "a projection") for part in split(x, 2, widths)]
        y, *present = self.of(heads, [past and take(past, 0, n) for n in (0, 1)])
        return (y, stack(present, 0)) if widths[1] == widths[2] else (y,)


@rule("Attention", ignores=("rotary_embedding_dim",))
def fused_attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = MASKED,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
) -> tuple[Tensor, ...]:
    _refuse(
        do_rotary=do_rotary,
        past_present_share_buffer=past_present_share_buffer or past_sequence_length,
    )
    projected = biased(widened(x) @ widened(weight), bias).astype(x.dtype)
    attend = _Attention(scale, unidirectional, mask_filter_value, mask, attention_bias)
    return attend.of_projection(projected, past, num_heads, qkv_hidden_sizes)


@rule("QAttention")
def quantised_attention(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = MASKED,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
) -> tuple[Tensor, ...]:
    _refuse(do_rotary=do_rotary, past_present_share_buffer=past_present_share_buffer)
    projected = matmul_to_float(x, weight, x_scale, weight_scale, x_zero, weight_zero, bias)
    attend = _Attention(scale, unidirectional, mask_filter_value, mask)
    return attend.of_projection(projected, past, num_heads)


@rule("MultiHeadAttention")
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    unidirectional: int = 0,
    mask_filter_value: float = MASKED,
) -> tuple[Tensor, ...]:
    _refuse(past_sequence_length=past_sequence_length, cache_indirection=cache_indirection)
    given = [x for x in (query, key, value) if x is not None]
    if given[-1].rank == 5:  # Those that are missing are packed with it.
        packed = given.pop()
        given += (merge_axes(take(packed, 3, n), 2) for n in range(3 - len(given)))
    require(len(given) == 3, "it needs a query, a key and a value")
    if bias is not None:
        require_rank(bias, "the bias", 1)
        width = given[0].shape[-1]
        shifts = split(bias, 0, [width, width, bias.shape[0] - 2 * width])
        given = [x if x.rank == 4 else x + shift for x, shift in zip(given, shifts, strict=True)]
    heads = [x if x.rank == 4 else split_heads(x, num_heads, "an input") for x in given]
    attend = _Attention(scale, unidirectional, mask_filter_value, mask, attention_bias)
    return attend.of(heads, [past_key, past_value])


def _rotated(x: Tensor, places: Tensor, cos: Tensor, sin: Tensor, interleaved: int) -> Tensor:
    """Turns the first features of each head, in pairs, by the angles at its position."""
    require_rank(places, "position_ids", 2)
    for cache in (cos, sin):
        require_rank(cache, "the cache of a sine or cosine", 2)
    pairs, size, wide = fixed(cos.shape[1], "the cache's width"), x.shape[3], widened(x)
    require(not is_nonnegative(2 * pairs - size - 1), f"a head of {size} lacks {pairs} pairs")
    cos, sin = (insert_axis(widened(cache.gather(0, places)), 1) for cache in (cos, sin))
    if interleaved:
        a, b = (stride(wide, 3, start, pairs, 2) for start in (0, 1))
    else:
        a, b = split(wide, 3, [pairs, pairs])
    turned = [a * cos - b * sin, a * sin + b * cos]
    turned = [merge_axes(stack(turned, 4), 3)] if interleaved else turned
    rest = [wide.narrow(3, 2 * pairs, size - 2 * pairs)] * (size != 2 * pairs)
    return x.graph.concat(turned + rest, 3).astype(x.dtype)


def _counting_from(first: Tensor, count: Index) -> Tensor:
    return first.astype(I64).reshape((-1, 1)) + first.graph.iota(count)


@rule("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    places: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Tensor:
    _refuse(is_packed_batching=is_packed_batching, scale=scale != 1)
    require_rank(cos, "cos_cache", 2)
    require_rank(x, "the input", 3, or_more=True)
    if rotary_embedding_dim:
        cos, sin = (cache.narrow(1, 0, rotary_embedding_dim // 2) for cache in (cos, sin))
    if is_flat := x.rank == 3:
        size = 2 * fixed(cos.shape[1], "the cache's width")
        x = split_heads(x, num_heads or fixed(x.shape[2], "the width") // (size or 1), "the input")
    require_rank(x, "the input", 4)
    places = places if places.rank == 2 else _counting_from(places, x.shape[2])
    y = _rotated(x, places, cos, sin, interleaved)
    return join_heads(y) if is_flat else y


def _written(past: Tensor | None, new: Tensor, starts: Tensor, capacity: Index) -> Tensor:
    """The past up to each sequence's start, then the new rows, and then zeros."""
    graph, shape = new.graph, (*new.shape[:2], capacity)
    row = (graph.iota(capacity) - starts.reshape((-1, 1, 1))).broadcast_to(shape)
    inside = clamp(row, 0, new.shape[2] - 1)
    rows = new.gather(0, positions(graph, shape, 0), positions(graph, shape, 1), inside)
    rows = insert_axis(row.apply("eq", inside), 3).select(rows, 0)
    if past is None:
        return rows
    require_rank(past, "the past", 4)
    return insert_axis(row < 0, 3).select(pad_axis(past, 2, 0, capacity - past.shape[2]), rows)


@rule("GroupQueryAttention", ignores=("qk_norm_epsilon",))
def group_query_attention(
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_keys: Tensor,
    total_length: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    places: Tensor | None = None,
    bias: Tensor | None = None,
    *others: Tensor | None,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_output: int = 0,
) -> tuple[Tensor, ...]:
    names = "head_sink", "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"
    _refuse(**dict(zip(names, others, strict=False)), further_input=any(others[len(names) :]))
    _refuse(smooth_softmax=smooth_softmax == 1, qk_output=qk_output)
    counts = [num_heads, kv_num_heads, kv_num_heads]
    if key is None or value is None:
        query, key, value = split(split_heads(query, sum(counts), "the packed input"), 1, counts)
    else:
        query, key, value = map(split_heads, (query, key, value), counts, "QKV")
    queries, total = query.shape[2], extent(total_length, "total_sequence_length")
    graph, lengths = query.graph, last_keys.astype(I64).reshape(-1) + 1
    # A call that brings all the keys is a first prompt, whose sequences are padded at their ends.
    starts = (graph.extents([total - queries], ()) > 0).select(lengths - queries, 0)
    if do_rotary:
        if cos is None or sin is None:
            raise InvalidModelError("do_rotary needs cos_cache and sin_cache")
        places = _counting_from(starts, queries) if places is None else places
        query, key = (_rotated(x, places, cos, sin, rotary_interleaved) for x in (query, key))
    window = local_window_size if causal and local_window_size >= 0 else None
    mask = graph.iota(total) < lengths.reshape((-1, 1, 1, 1))
    if past_key is not None or total != queries:
        capacity = maximum(total, past_key.shape[2] if past_key else 0)
        key = _written(past_key, key, starts, capacity)
        value = _written(past_value, value, starts, capacity)
    if causal and total != queries:
        mask &= band_from(starts, queries, total, None if window is None else 1 - window, 0)
        window = None
    y = attention(
        query,
        *(x.narrow(2, 0, total) for x in (key, value)),
        scale=scale_for(query, scale or None),
        bias=bias and bias.narrow(bias.rank - 1, 0, total),
        mask=mask,
        softcap=max(softcap, 0),
        causal=total - queries if causal else None,
        window=window,
        guard="empty_rows" if local_window_size >= 0 else None,
    )
    return join_heads(y), key, value
