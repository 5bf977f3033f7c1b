"""Sums of products, in which each operand is shared by many results: matmul and convolution."""

from __future__ import annotations

from dataclasses import dataclass

from ....core.dtypes import BF16, F16, F32, DType
from ....dialects.te import terms
from ....dialects.te.terms import Term
from .space import Axes, Space, likely, outer_reductions

FEWEST_SHARERS = 4
"""With fewer rows or columns, reading the other operand is the limit, as in a reduction."""


@dataclass(frozen=True)
class ContractionForm:
    """``sum(lhs[batch, rows, depth] * rhs[batch, depth, columns])``, and then any epilogue."""

    space: Space
    total: terms.Reduce
    lhs: Term
    rhs: Term
    rows: Axes
    columns: Axes

    @property
    def batch(self) -> Axes:
        return self.space.axes.without(self.rows.names + self.columns.names)

    @property
    def depth(self) -> Axes:
        return Axes(self.total.axes)


def factors(total: terms.Reduce) -> tuple[Term, ...] | None:
    """The two operands of a sum of products."""
    body = total.body
    sums_products = total.kind == "add" and isinstance(body, terms.Apply) and body.function == "mul"
    return tuple(body.parts) if sums_products else None


def narrowed(operand: Term) -> Term:
    """The 16-bit float that an operand was widened from, or else the operand."""
    is_cast = isinstance(operand, terms.Apply) and operand.function == "cast"
    is_widened = is_cast and operand.dtype == F32 and operand.parts[0].dtype in (F16, BF16)
    return operand.parts[0] if is_widened else operand


def matrix_element(*operands: Term) -> DType:
    """The narrowest type that holds all the operands exactly."""
    dtypes = {narrowed(operand).dtype for operand in operands}
    return dtypes.pop() if len(dtypes) == 1 else operands[0].dtype


def match_contraction(space: Space) -> ContractionForm | None:
    totals = terms.reductions(*space.expressions)
    if len(totals) != 1 or not outer_reductions(*space.expressions):
        return None
    if (operands := factors(totals[0])) is None or not space.axes.names:
        return None
    # The columns are the axes that lie nearest in the result, so that its stores coalesce.
    lhs, rhs = sorted(operands, key=lambda x: space.axes.names[-1] in x.names)
    rows, columns = space.axes.among(lhs.names - rhs.names), space.axes.among(rhs.names - lhs.names)
    if min(likely(rows.size), likely(columns.size)) < FEWEST_SHARERS:
        return None
    return ContractionForm(space, totals[0], lhs, rhs, rows, columns)
