"""Sums that are computed with zeros in place of the terms that they leave out.

That makes a plain product of them, and is right unless a zero meets NaN or an infinity. The sum is
then NaN, so only results that are not finite need to be computed again.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...core.dtypes import working_type
from ...core.index import Index
from .. import nn
from . import terms
from .compute import Values, emit_expression
from .stage_graph import axis_variables
from .terms import TensorRef, Term


def with_fallback(fast: nn.Tensor, exact: Term, values: Values) -> nn.Tensor:
    """``fast`` where it is finite, and elsewhere the expression that it stands for."""
    source = TensorRef(fast.shape, fast.dtype)
    usual = terms.load(source, axis_variables(fast.shape))
    expression = terms.unlikely((usual - usual).apply("eq", 0).apply("not"), exact, usual)
    return emit_expression(fast.graph, fast.shape, expression, {**values, source: fast})


def exact_input_gradient(
    fast: nn.Tensor, g: nn.Tensor, weight: nn.Tensor, *geometry: Sequence[int]
) -> nn.Tensor:
    """``fast`` is the gradient of a convolution's input, which convolved zeros around ``g``.

    ``geometry`` is the padding before the input, the strides and the dilations.
    """
    head, filters = (TensorRef(x.shape, x.dtype) for x in (g, weight))
    image, *place, channel = axis_variables(fast.shape)
    *sizes, inputs, outputs = weight.shape
    axes = list(zip(place, g.shape[1:-1], *geometry, strict=True))
    groups = 1 if inputs == fast.shape[-1] else fast.shape[-1] // inputs
    wide, per_group = working_type(g.dtype), outputs // groups

    def share(*reduced: Index) -> Term:
        *taps, output = reduced
        output += channel // inputs * per_group if groups != 1 else 0
        window, conditions = [], []
        for tap, (n, count, low, step, gap) in zip(taps, axes, strict=True):
            start = n + low - tap * gap
            window.append(start // step)
            conditions += (start, (count - 1) * step - start, -(start % step))
        a = terms.load(head, [image, *window, output])
        b = terms.load(filters, [*taps, channel % inputs if groups != 1 else channel, output])
        product = terms.cast(a, wide) * terms.cast(b, wide)
        return terms.branch(conditions, lambda: product, lambda: terms.constant(0, wide))

    exact = terms.cast(terms.reduce("add", [*sizes, per_group], share), g.dtype)
    return with_fallback(fast, exact, {head: g, filters: weight})
