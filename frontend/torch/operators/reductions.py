"""Operators that combine the elements along axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....dialects.nn import Tensor
from ....runtime.dtypes import BOOL, I64, working_type
from ..rules import Context, RuleTable, axes_of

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


@rule("amax")
def amax(x: Tensor, dims: Sequence[int], _: bool, *, node: Context) -> Tensor:
    return x.reduce("max", axes_of(dims, x)).reshape(node.shape)


@rule("amin")
def amin(x: Tensor, dims: Sequence[int], _: bool, *, node: Context) -> Tensor:
    return x.reduce("min", axes_of(dims, x)).reshape(node.shape)
