"""Operators that combine the elements along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from ....core.dtypes import BOOL, F32, F64, I64, working_type
from ....core.index import product
from ....dialects.common.syntax import require
from ....dialects.nn import ScanOp, Tensor
from ....dialects.nn.axes import insert_axis
from ....dialects.nn.helpers.transcendental import cumulative_log_sum_exp
from ..rules import Context, RuleTable, axes_of, axis_of, tensor_of
from .pointwise import power

rule = RuleTable()


def _accumulated(x: Tensor, node: Context) -> Tensor:
    """``x`` in the result's type, and then in the one that its sums are taken in."""
    return x.astype(node.dtype).astype(I64 if node.dtype == BOOL else working_type(node.dtype))


@rule("sum.dim_IntList")
def sum_over(x: Tensor, dims: Sequence[int] | None, *_: Any, node: Context) -> Tensor:
    return _accumulated(x, node).reduce("add", axes_of(dims, x)).reshape(node.shape)


@rule("mean.dim")
def mean(x: Tensor, dims: Sequence[int] | None, *_: Any, node: Context) -> Tensor:
    return _accumulated(x, node).mean(axes_of(dims, x)).reshape(node.shape)


rule("sum")(lambda x, _, node: sum_over(x, None, node=node))
rule("mean")(lambda x, _, node: mean(x, None, node=node))


def _extreme(kind: str, x: Tensor, dims: Sequence[int] = (), *_: Any, node: Context) -> Tensor:
    return x.reduce(kind, axes_of(dims, x)).reshape(node.shape)


def _listed_axes(dims: Sequence[int] | int | None, x: Tensor) -> list[int]:
    """For the operators to which an empty list means no axis, and not all."""
    return [] if dims == () else axes_of(dims, x)


def _truth(kind: str, x: Tensor, dims: Any = None, *_: Any, node: Context) -> Tensor:
    return x.astype(BOOL).reduce(kind, _listed_axes(dims, x)).reshape(node.shape)


def _prim(kind: str, x: Tensor, dims: Sequence[int] | None, _: Any, *, node: Context) -> Tensor:
    return _accumulated(x, node).reduce(kind, _listed_axes(dims, x))


rule("amax", "max")(partial(_extreme, "max"))
rule("amin", "min")(partial(_extreme, "min"))
rule("any", "any.dim", "any.dims", "_is_any_true")(partial(_truth, "max"))
rule("all", "all.dim", "all.dims", "_is_all_true")(partial(_truth, "min"))
for _name, _kind in {"sum": "add", "prod": "mul", "amax": "max", "amin": "min"}.items():
    rule(f"prims::{_name}")(partial(_prim, _kind))


@rule.pointwise("prims::var")
def variance(x: Tensor, dims: Sequence[int] | None, correction: float | None, _: Any) -> Tensor:
    axes = _listed_axes(dims, x)
    centred = x - x.mean(axes, keepdims=True)
    count = tensor_of(x.graph, product(x.shape[axis] for axis in axes), x.dtype)
    freedom = count - (1 if correction is None else correction)
    return (centred * centred).reduce("add", axes) / freedom.apply("max", 0)


def _running(kind: str, x: Tensor, dim: int, _: Any, *, node: Context) -> Tensor:
    """As in eager, float32 runs in float64, or a long row would drift."""
    x = _accumulated(x, node)
    x = x.astype(F64) if node.dtype == F32 else x
    return x.emit(ScanOp, x.shape, kind=kind, axis=axis_of(dim, x)) if x.rank else x


rule("cumsum")(partial(_running, "add"))
rule("cumprod")(partial(_running, "mul"))


@rule.pointwise("logcumsumexp", "_logcumsumexp")
def log_cumulative_sum_exp(x: Tensor, dim: int) -> Tensor:
    if not x.rank:
        return x
    return cumulative_log_sum_exp(x.astype(F64), axis_of(dim, x))  # In eager too.


def _norm(differences: Tensor, p: float) -> Tensor:
    """Along the last axis."""
    sizes, last = abs(differences), [differences.rank - 1]
    require(sizes.shape[-1] != 0, "its points need a coordinate")
    if p == 0:
        return sizes.apply("ceil").apply("min", 1).reduce("add", last)
    if p == math.inf:
        return sizes.reduce("max", last)
    return power(power(sizes, p).reduce("add", last), 1 / p)


@rule.pointwise("_cdist_forward")
def distances(a: Tensor, b: Tensor, p: float, _: Any) -> Tensor:
    return _norm(insert_axis(a, a.rank - 1) - insert_axis(b, b.rank - 2), p)


@rule.pointwise("_pdist_forward")
def distances_within(x: Tensor, p: float) -> Tensor:
    count = x.shape[0]
    require(isinstance(count, int), "the number of points must be fixed")
    first, second = (x.gather(0, x.graph.constant(n)) for n in np.triu_indices(cast(int, count), 1))
    return _norm(first - second, p)
