"""The derivatives of ``scalar.FUNCTIONS``, for the tensors of ``nn`` and the terms of ``te``."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, Protocol


class Differentiable(Protocol):
    """What a derivative is written in. Any operand may be a Python number."""

    def __add__(self, other: Any, /) -> Differentiable: ...
    def __sub__(self, other: Any, /) -> Differentiable: ...
    def __mul__(self, other: Any, /) -> Differentiable: ...
    def __truediv__(self, other: Any, /) -> Differentiable: ...
    def __rsub__(self, other: Any, /) -> Differentiable: ...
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


def _of_factor(
    g: Differentiable, y: Differentiable, a: Differentiable, b: Differentiable
) -> Differentiable:
    return _unless_flat(y.apply("eq", 0), g * b) if a == b else g * b


def _of_abs(g: Differentiable, y: Differentiable, x: Differentiable) -> Differentiable:
    return x.apply("lt", 0).select(-g, x.apply("eq", 0).select(0, g))


def _of_base(
    g: Differentiable, y: Differentiable, a: Differentiable, b: Differentiable
) -> Differentiable:
    is_flat = a.apply("eq", 0).apply("and", b.apply("eq", 0))
    share = unless_unused(g, g * b * a.apply("pow", is_flat.select(0, b - 1)))
    return _unless_flat(y.apply("eq", 0).apply("and", b.apply("le", 1).apply("not")), share)


def _of_exponent(
    g: Differentiable, y: Differentiable, a: Differentiable, b: Differentiable
) -> Differentiable:
    return unless_unused(g, g * y * a.apply("eq", 0).select(1, a).apply("log"))


PARTIALS: Mapping[str, tuple[Partial, ...]] = {
    "neg": (lambda g, y, x: -g,),
    "abs": (_of_abs,),
    "sqrt": (lambda g, y, x: unless_unused(g, g * 0.5 / y),),
    "exp": (lambda g, y, x: unless_unused(g, g * y),),
    "log": (lambda g, y, x: unless_unused(g, g / x),),
    "tanh": (lambda g, y, x: g * (1 - y * y),),
    "erf": (lambda g, y, x: g * (2 / math.sqrt(math.pi)) * (-(x * x)).apply("exp"),),
    "sin": (lambda g, y, x: g * x.apply("cos"),),
    "cos": (lambda g, y, x: -g * x.apply("sin"),),
    "add": (lambda g, y, a, b: g, lambda g, y, a, b: g),
    "sub": (lambda g, y, a, b: g, lambda g, y, a, b: -g),
    "mul": (_of_factor, lambda g, y, a, b: _of_factor(g, y, b, a)),
    "div": (
        lambda g, y, a, b: unless_unused(g, g / b),
        lambda g, y, a, b: unless_unused(g, -g * y / b),
    ),
    "rem": (lambda g, y, a, b: g, lambda g, y, a, b: g * ((y - a) / b).apply("round")),
    "pow": (_of_base, _of_exponent),
    # A tie goes to b. Neither reads a, so a ReLU keeps only its result for the backward pass.
    "max": (
        lambda g, y, a, b: y.apply("le", b).select(0, g),
        lambda g, y, a, b: y.apply("le", b).select(g, 0),
    ),
    "min": (
        lambda g, y, a, b: b.apply("le", y).select(0, g),
        lambda g, y, a, b: b.apply("le", y).select(g, 0),
    ),
}
"""One for each operand. The functions that are missing are constant between their jumps."""

PLAIN_PRODUCTS = frozenset(["mul", "rem", "tanh", "erf", "sin", "cos"])
"""Their slopes are finite where their operands are. So only where a select may have discarded
their result do they need ``unless_unused``."""
