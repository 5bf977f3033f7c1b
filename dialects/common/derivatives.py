"""The longer derivatives of ``scalar.FUNCTIONS``, on tensors of ``nn`` or terms of ``te``."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Protocol

from ...core.dtypes import DType


class Differentiable(Protocol):
    """What a derivative is written in. Any operand may be a Python number."""

    @property
    def dtype(self) -> DType: ...
    def astype(self, dtype: DType, /) -> Differentiable: ...
    def __add__(self, other: Any, /) -> Differentiable: ...
    def __sub__(self, other: Any, /) -> Differentiable: ...
    def __mul__(self, other: Any, /) -> Differentiable: ...
    def __truediv__(self, other: Any, /) -> Differentiable: ...
    def __rsub__(self, other: Any, /) -> Differentiable: ...
    def __rtruediv__(self, other: Any, /) -> Differentiable: ...
    def __neg__(self) -> Differentiable: ...
    def apply(self, function: str, /, *others: Any) -> Differentiable: ...
    def select(self, if_true: Any, if_false: Any, /) -> Differentiable: ...


Partial = Callable[..., Any]
"""``(g, y, *operands)``: one operand's share of the adjoint ``g`` of the result ``y``."""


def unless_unused(g: Differentiable, share: Differentiable) -> Any:
    """Zero times an infinite slope is zero, or a branch that is not selected would spread NaN.

    Testing ``g`` alone would lose the second derivative wherever ``g`` happens to be zero.
    """
    is_spurious = g.apply("eq", 0).apply("and", share.apply("eq", share).apply("not"))
    return is_spurious.select(0, share)


def _unless_flat(is_flat: Differentiable, share: Differentiable) -> Differentiable:
    """A power has no slope at 0, even under the infinite adjoint that a norm's root gives it."""
    is_finite = share.apply("abs").apply("lt", math.inf)
    return is_flat.apply("and", is_finite.apply("not")).select(0, share)


def of_factor(
    g: Differentiable, y: Differentiable, a: Differentiable, b: Differentiable
) -> Differentiable:
    return _unless_flat(y.apply("eq", 0), g * b) if a == b else g * b


def of_abs(g: Differentiable, y: Differentiable, x: Differentiable) -> Differentiable:
    return x.apply("lt", 0).select(-g, x.apply("eq", 0).select(0, g))


def of_base(
    g: Differentiable, y: Differentiable, a: Differentiable, b: Differentiable
) -> Differentiable:
    is_flat = a.apply("eq", 0).apply("and", b.apply("eq", 0))
    share = unless_unused(g, g * b * a.apply("pow", is_flat.select(0, b - 1)))
    return _unless_flat(y.apply("eq", 0).apply("and", b.apply("le", 1).apply("not")), share)


def of_exponent(
    g: Differentiable, y: Differentiable, a: Differentiable, b: Differentiable
) -> Differentiable:
    return unless_unused(g, g * y * a.apply("eq", 0).select(1, a).apply("log"))
