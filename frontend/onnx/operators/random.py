"""Operators that draw random numbers. Each call of the model draws new ones."""

from __future__ import annotations

from collections.abc import Sequence

from ....core.dtypes import BOOL, F32, I32, I64, DType, is_float, working_type
from ....core.shapes import Shape
from ....dialects.common.syntax import require
from ....dialects.nn import ScanOp, Tensor
from ....dialects.nn.axes import insert_axis
from ....dialects.nn.builder import valid_shape
from ...random_bits import normal, uniform
from ..graph import model_graph
from ..operands import require_rank, scalar
from ..rules import Node, RuleTable
from ..tensors import element_type

rule = RuleTable()


def _result_type(
    node: Node, like: Tensor | None, shape: Sequence[int], code: int | None
) -> tuple[Shape, DType]:
    dtype = element_type(code) if code is not None else like.dtype if like else F32
    require(is_float(dtype), f"dtype must be a float, got {dtype}")
    return like.shape if like else valid_shape(node.graph, tuple(shape)), dtype


@rule("RandomUniform", "RandomUniformLike")
def random_uniform(
    like: Tensor | None = None,
    *,
    low: float,
    high: float,
    shape: Sequence[int] = (),
    dtype: int | None = None,
    seed: float | None = None,
    node: Node,
) -> Tensor:
    extents, kind = _result_type(node, like, shape, dtype)
    return (low + (high - low) * uniform(node.graph, extents, kind, seed)).astype(kind)


@rule("RandomNormal", "RandomNormalLike")
def random_normal(
    like: Tensor | None = None,
    *,
    mean: float,
    scale: float,
    shape: Sequence[int] = (),
    dtype: int | None = None,
    seed: float | None = None,
    node: Node,
) -> Tensor:
    extents, kind = _result_type(node, like, shape, dtype)
    return (mean + scale * normal(node.graph, extents, kind, seed)).astype(kind)


@rule("Bernoulli")
def bernoulli(p: Tensor, *, dtype: int | None = None, seed: float | None = None) -> Tensor:
    wide = working_type(p.dtype)
    ones = uniform(p.graph, p.shape, wide, seed) < p.astype(wide)
    return ones.astype(p.dtype if dtype is None else element_type(dtype))


@rule("Multinomial")
def multinomial(
    logits: Tensor, *, sample_size: int, dtype: int, seed: float | None = None
) -> Tensor:
    require_rank(logits, "the input", 2)
    require(element_type(dtype) in (I32, I64), "dtype must be int32 or int64")
    x = logits.astype(working_type(logits.dtype))
    weights = (x - x.reduce("max", [1], keepdims=True)).apply("exp")
    sums = insert_axis(weights.emit(ScanOp, x.shape, kind="add", axis=1), 1)
    shape = valid_shape(x.graph, (x.shape[0], sample_size, 1))
    levels = uniform(x.graph, shape, x.dtype, seed) * sums.reduce("max", [2], keepdims=True)
    return (sums <= levels).astype(element_type(dtype)).reduce("add", [2])


@rule("Dropout", since=7)
def dropout(
    x: Tensor,
    ratio: Tensor | float | None = None,
    training_mode: Tensor | None = None,
    *,
    seed: int | None = None,
    node: Node,
) -> tuple[Tensor, Tensor]:
    graph, wide = x.graph, working_type(x.dtype)
    mask_type = BOOL if node.opset >= 10 else x.dtype
    if (share := _share_dropped(x, ratio, training_mode)) is None:
        return x, graph.full(x.shape, 1, mask_type)
    kept = uniform(graph, x.shape, wide, seed) >= share
    y = x.astype(wide) * graph.where(kept, 1 / (1 - share), 0)
    return y.astype(x.dtype), kept.astype(mask_type)


def _share_dropped(x: Tensor, ratio: Tensor | float | None, flag: Tensor | None) -> Tensor | None:
    """Nothing, if it is certain to be zero."""
    graph, wide, training = x.graph, working_type(x.dtype), model_graph(x.graph).training
    if training is not None or flag is None:
        flag = graph.full((), bool(training), BOOL)
    if (is_on := graph.known(flag := scalar(flag, "training_mode"))) is not None and not is_on:
        return None
    if not isinstance(ratio, Tensor):
        ratio = graph.full((), 0.5 if ratio is None else ratio, wide)
    if (number := graph.known(ratio := scalar(ratio, "ratio").astype(wide))) is not None:
        require(0 <= number <= 1, f"ratio must be from 0 to 1, got {number}")
    return None if number == 0 else ratio if is_on else graph.where(flag, ratio, 0)
