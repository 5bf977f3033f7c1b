"""Operators that behave otherwise in training, or whose gradient is not that of their formula."""

from __future__ import annotations

import math
from typing import Any

from ....core.dtypes import BOOL, I64, is_float
from ....core.index import Index, is_nonnegative, product
from ....dialects.common.syntax import node_name, require
from ....dialects.nn import ConstantOp, Tensor
from ....dialects.nn.attention import steps_of
from ....dialects.nn.helpers.functions import widened
from ....dialects.nn.helpers.indexing import bincount
from ...graph import source_graph
from ...random_bits import uniform
from ..operators import indexing, normalization
from ..operators.attention import Attention
from ..rules import Context, RuleTable, Traced

rule = RuleTable()

_SELU_FLOOR = 1.7580993408473766
"""Alpha dropout sets a unit to the negative of this."""


@rule("detach", "detach_copy")
def detach(x: Tensor) -> Tensor:
    return x.stop_gradient()


@rule("lamina::overwritten")
def overwritten(old: Tensor, new: Tensor) -> Tensor:
    """Autograd does not see a write under ``no_grad``."""
    return new.stop_gradient(old)


@rule("embedding")
def embedding(table: Tensor, indices: Tensor, padding_idx: Index, scales: bool, *_: Any) -> Tensor:
    rows = source = indexing.embedding(table, indices)
    if not is_float(rows.dtype):
        return rows
    indices, own = indices.astype(I64), range(indices.rank)
    if scales:
        counts = bincount(indices, table.shape[0]).gather(0, indices)
        source = source / counts.astype(rows.dtype).broadcast_to(rows.shape, own)
    if is_nonnegative(padding_idx):
        source = indices.apply("eq", padding_idx).broadcast_to(rows.shape, own).select(0, source)
    return rows if source is rows else rows.stop_gradient(source)


def _kept(x: Tensor, p: float, *, per_channel: bool = False) -> Tensor | None:
    """Nothing, if no element is dropped."""
    require(isinstance(p, int | float), "its probability must be fixed")
    if not p or source_graph(x.graph).training is False:
        return None
    shape = (*x.shape[:2], *[1] * (x.rank - 2)) if per_channel else x.shape
    return uniform(x.graph, shape, widened(x).dtype, None) >= p


def _rescaled(x: Tensor, kept: Tensor, p: float) -> Tensor:
    wide = widened(x)
    return (wide * (kept.astype(wide.dtype) * (1 / (1 - p) if p < 1 else 0))).astype(x.dtype)


@rule("lamina::dropout")
def dropout(x: Tensor, p: float, per_channel: bool = False, is_alpha: bool = False) -> Tensor:
    if (kept := _kept(x, p, per_channel=per_channel)) is None:
        return x
    if not is_alpha or p == 1:
        return _rescaled(x, kept, p)
    scale, wide = 1 / math.sqrt((_SELU_FLOOR**2 * p + 1) * (1 - p)), widened(x)
    mask = kept.astype(wide.dtype)
    return ((wide * mask + (mask - 1 + p) * _SELU_FLOOR) * scale).astype(x.dtype)


@rule("native_dropout")
def native_dropout(x: Tensor, p: float, is_on: bool | None) -> tuple[Tensor, Tensor]:
    if is_on is False or (kept := _kept(x, p)) is None:
        return x, x.graph.full(x.shape, True, BOOL)
    return _rescaled(x, kept, p), kept


@rule("scaled_dot_product_attention")
def attention(*arguments: Any) -> Tensor:
    q, k, v, mask, p, is_causal, scale, _ = arguments
    # The last axis before a matrix holds its heads, which may be shared. The others broadcast.
    rank = max(3, *(x.rank for x in (q, k, v)))
    q, k, v = (x.reshape((1,) * (rank - x.rank) + x.shape) for x in (q, k, v))
    batch = q.graph.broadcast_shapes(*(x.shape[:-3] for x in (q, k, v)))
    (shared,) = q.graph.broadcast_shapes(k.shape[-3:-2], v.shape[-3:-2])
    heads = shared if q.shape[-3] == 1 else q.shape[-3]
    shared = shared if isinstance(heads // (shared or 1), int) else heads
    q, k, v = (
        x.broadcast_to((*batch, n, *x.shape[-2:]))
        for x, n in ((q, heads), (k, shared), (v, shared))
    )
    fused = Attention(q, k, v, mask, 0, is_causal, scale)
    y = fused.result()
    if p:
        steps = steps_of(y)
        y = dropout(steps.unless_empty(steps.weights), p) @ fused.per_head(v)
    return y if any(x.rank > 2 for x in arguments[:3]) else y.reshape(y.shape[1:])


def _normalised(
    x: Tensor, *tensors: Any, trains: bool, momentum: float, epsilon: float
) -> tuple[Any, Any, Any]:
    """The result, and the next running mean and variance. One value has no variance to learn."""
    weight, bias, mean, variance = tensors
    context = Context(source_graph(x.graph), [Traced(x.shape, x.dtype), None, None])
    y, _, _, *new = normalization.batch_norm(
        x, weight, bias, mean, variance, trains, momentum, epsilon, node=context
    )
    count = product(x.shape[:1] + x.shape[2:])
    if trains and not is_nonnegative(count - 2):
        size = x.graph.extents([count], ())
        new = [
            z and (size >= least).select(z, old.astype(z.dtype))
            for least, z, old in zip((1, 2), new, (mean, variance), strict=True)
        ]
    return y, new[0], new[1]


@rule("_native_batch_norm_legit_functional")
def batch_norm(*arguments: Any, node: Context) -> tuple[Tensor | None, ...]:
    x, weight, bias, *old, trains, momentum, epsilon = arguments
    trains, (mean, variance) = trains and node.graph.training is not False, old
    y, *running = _normalised(
        x, weight, bias, *old, trains=trains, momentum=momentum, epsilon=epsilon
    )
    saved = normalization.batch_norm(x, None, None, mean, variance, trains, 0, epsilon, node=node)
    return y, *saved[1:3], *running


def _trained_batch_norm(x: Tensor, *tensors: Any, momentum: float, epsilon: float) -> Tensor:
    """It updates its statistics, which are constants, itself."""
    statistics, (weight, bias, *given) = source_graph(x.graph).statistics, tensors
    latest = [statistics.latest(old) for old in given]
    y, *running = _normalised(
        x, weight, bias, *latest, trains=True, momentum=momentum, epsilon=epsilon
    )
    for old, new in zip(given, running, strict=True):
        statistics.advance(old, lambda like, new=new: new.astype(like.dtype))
    return y.astype(x.dtype)


def _is_buffer(x: Tensor) -> bool:
    return isinstance(op := x.value.owner, ConstantOp) and bool(node_name(op))


@rule("_native_batch_norm_legit_no_training")
def evaluated_batch_norm(*arguments: Any, node: Context) -> tuple[Tensor | None, ...]:
    *tensors, momentum, epsilon = arguments
    if not (node.graph.training and all(map(_is_buffer, tensors[3:]))):
        return normalization.batch_norm_in_inference(*arguments, node=node)
    y = _trained_batch_norm(*tensors, momentum=momentum, epsilon=epsilon)
    return y, node.zeros(1), node.zeros(2)


@rule("batch_norm")
def composite_batch_norm(*arguments: Any, node: Context) -> Tensor | None:
    *tensors, trains, momentum, epsilon, _ = arguments
    require(not trains, "it uses the batch's statistics")
    context = Context(node.graph, [node.results[0], None, None])
    return evaluated_batch_norm(*tensors, momentum, epsilon, node=context)[0]


@rule("lamina::instance_norm")
def instance_norm(x: Tensor, *arguments: Any, node: Context) -> tuple[Tensor, ...]:
    """One that keeps running statistics: a batch norm in which each sample has its own channels."""
    *tensors, momentum, epsilon = arguments
    if node.graph.training is False:
        return _normalised(x, *tensors, trains=False, momentum=momentum, epsilon=epsilon)
    planes, count = x.shape[:2], product(x.shape[:2])
    repeated = (y and y.broadcast_to(planes).reshape([count]) for y in tensors)
    rows = x.reshape((1, count, *x.shape[2:]))
    y, *running = _normalised(rows, *repeated, trains=True, momentum=momentum, epsilon=epsilon)
    return y.reshape(x.shape), *(z.reshape(planes).mean([0]) for z in running)
