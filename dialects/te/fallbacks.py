"""Sums that are computed with zeros in place of the terms that they leave out.

That makes a plain contraction of them, and is right unless a zero meets NaN or an infinity. The sum
is then NaN, so only results that are not finite need to be computed again.
"""

from __future__ import annotations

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
