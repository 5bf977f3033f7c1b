"""Loads as slices, reshapes and transposes, and conditions as the ends of axes."""

from __future__ import annotations

from collections.abc import Sequence

from ....core.index import (
    Index,
    free_names,
    is_nonnegative,
    maximum,
    minimum,
    product,
    substitute,
    var,
)
from ....core.shapes import flatten
from ....dialects import nn
from ....dialects.common.scalar import identity
from ....dialects.te import terms
from ....dialects.te.inversion import linear_factors
from ....dialects.te.terms import Term
from .axes import Axes, among, arranged, size, variables


def view(x: nn.Tensor, indices: Sequence[Index], axes: Axes) -> nn.Tensor | None:
    """``x[indices]`` over ``axes``, if that reads no element twice and needs no division."""
    whole = flatten(variables(axes), list(axes.values()))
    if flatten(indices, x.shape) == whole and size(axes) == product(x.shape):
        return x.reshape(list(axes.values()))
    present: Axes = {}
    starts, sizes, steps = list[Index](), list[Index](), list[int]()
    for index in indices:
        fused = _fused_axis(index, axes)
        if fused is None or not present.keys().isdisjoint(fused[0]):
            return None
        present |= fused[0]
        starts.append(substitute(index, dict.fromkeys(fused[0], 0)))
        sizes.append(size(fused[0]))
        steps.append(fused[1])
    return arranged(x.slice(starts, sizes, steps), present, axes)


def _fused_axis(index: Index, axes: Axes) -> tuple[Axes, int] | None:
    """The variables of ``index`` as the digits of one number, and the step between its values."""
    factors = linear_factors(index, axes)
    if not factors:
        return None if factors is None else ({}, 1)
    step = min((x for x in factors.values() if isinstance(x, int)), key=abs, default=None)
    if step is None:
        return None
    digits: Axes = {}
    while len(digits) < len(factors):
        fitting = (x for x in factors if x not in digits and factors[x] == step * size(digits))
        if (name := next(fitting, None)) is None:
            return None
        digits = {name: axes[name]} | digits
    return digits, step


def box(nonnegative: Sequence[Index], axes: Axes) -> dict[str, tuple[Index, Index]] | None:
    """The start and the extent along each axis, if the conditions only cut off the ends of axes."""
    first: dict[str, Index] = dict.fromkeys(axes, 0)
    end = dict(axes)
    for condition in nonnegative:
        own = among(axes, free_names(condition))
        factors = linear_factors(condition, own)
        if not factors or len(factors) != 1:
            return None
        ((name, factor),) = factors.items()
        if not isinstance(factor, int):
            return None
        rest = substitute(condition, {name: 0})
        if factor > 0:
            first[name] = maximum(first[name], -(rest // factor))
        else:
            end[name] = minimum(end[name], rest // -factor + 1)
    spans = {name: (first[name], end[name] - first[name]) for name in axes}
    is_known = all(extent != 0 and is_nonnegative(extent) for _, extent in spans.values())
    return spans if is_known else None


def ragged_end(kind: str, body: Term, axes: Axes, reduced: Axes) -> tuple[str, Index, str] | None:
    """An axis, a place on it, and a variable whose last step ``body`` masks from that place on."""
    neutral = terms.constant(identity(kind, body.dtype), body.dtype)
    if not (isinstance(body, terms.If) and body.otherwise is neutral):
        return None
    for condition in body.nonnegative:
        own, steps = (among(x, free_names(condition)) for x in (axes, reduced))
        if len(own) != 1 or len(steps) != 1:
            continue
        (name,), ((step, count),) = own, steps.items()
        if not isinstance(count, int) or not (
            spans := box([substitute(condition, {step: count - 1})], own)
        ):
            continue
        (start, cut), earlier = spans[name], substitute(condition, {step: var(step, count - 1)})
        if start == 0 and cut != axes[name] and is_nonnegative(earlier):
            return name, cut, step
    return None
