"""The first layer of a transformer under one name: its embeddings, their sum, and a norm."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from ....core.dtypes import I32
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.helpers.functions import biased, standardised, widened
from ....errors import InvalidModelError
from ..operands import require_rank
from ..operators.quantization import dequantize
from ..rules import RuleTable

rule = RuleTable(domain="com.microsoft", checks_types=True)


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
    rows = _embeddings(words, segments, places, word_table, position_table, segment_table)
    return _normalised_sum(rows, scale, shift, mask, epsilon)


@rule("QEmbedLayerNormalization")
def quantised_embedding_norm(
    words: Tensor, segments: Tensor | None, *operands: Tensor | None, epsilon: float = 1e-12
) -> tuple[Tensor, ...]:
    """Three tables, a scale, a shift and a mask; then five scales, and five zero points."""
    require(len(operands) == 16, f"it must have 18 inputs, got {len(operands) + 2}")
    levels = *_embeddings(words, segments, None, *operands[:3]), *operands[3:5]
    grids = zip(levels, operands[6:11], operands[11:], strict=True)
    *rows, scale, shift = (x and step and dequantize(x, step, zero) for x, step, zero in grids)
    if scale is None or shift is None:
        raise InvalidModelError("gamma and beta must be given, with their scales")
    return _normalised_sum(rows, scale, shift, operands[5], epsilon)[:2]


def _embeddings(
    words: Tensor, segments: Tensor | None, places: Tensor | None, *tables: Tensor | None
) -> list[Tensor | None]:
    require_rank(words, "input_ids", 2)
    indices = words, places or words.graph.iota(words.shape[1]), segments
    return [table and at and table.gather(0, at) for table, at in zip(tables, indices, strict=True)]


def _normalised_sum(
    rows: Sequence[Tensor | None], scale: Tensor, shift: Tensor, mask: Tensor | None, epsilon: float
) -> tuple[Tensor, ...]:
    """Also the number of tokens in each sequence, and the sum itself."""
    if (words := rows[0]) is None or words.rank != 3:
        raise InvalidModelError("it needs a matrix of word embeddings")
    total = reduce(biased, rows[1:], widened(words))
    y = biased(standardised(total, [2], epsilon) * widened(scale), shift)
    none = words.graph.full((words.shape[0], 1), 0, I32)
    counted = none if mask is None else mask.apply("eq", 1).astype(I32)
    return y.astype(words.dtype), counted.reduce("add", [1]), total.astype(words.dtype)
