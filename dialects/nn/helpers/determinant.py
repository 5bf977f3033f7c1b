"""The determinant, in ``nn``'s primitives."""

from __future__ import annotations

from ..axes import positions
from ..builder import Tensor
from .functions import where
from .indexing import arg_extreme


def determinant(x: Tensor, size: int) -> Tensor:
    """By elimination, with the largest element of each column as its pivot.

    A column of zeros is put off, so a pivot is 0 only where all that is left is 0. The gradient
    of a singular matrix is then its cofactors too.
    """
    rows, columns = x.rank - 2, x.rank - 1
    x = x.assume_shape((*x.shape[:-2], size, size))
    result = x.graph.full((*x.shape[:-2], 1, 1), 1, x.dtype)
    for _ in range(size):
        is_used = (~x.apply("eq", 0)).astype(x.dtype).reduce("max", [rows], keepdims=True)
        column, x = _taken_out(
            x, columns, first := arg_extreme("max", is_used, columns, keepdims=1)
        )
        pivot, column = _taken_out(
            column, rows, best := arg_extreme("max", abs(column), rows, keepdims=1)
        )
        pivot_row, others = _taken_out(x, rows, best)
        result = result * where((first > 0) ^ (best > 0), -pivot, pivot)
        x = others - where(pivot.apply("eq", 0), 0, column / pivot) * pivot_row
    return result.reshape(result.shape[:-2])


def _taken_out(x: Tensor, axis: int, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The chosen row or column, and the others with the first one in its place."""
    is_chosen = positions(x.graph, x.shape, axis).apply("eq", chosen)
    others = where(is_chosen, x.narrow(axis, 0, 1), x).narrow(axis, 1, x.shape[axis] - 1)
    return where(is_chosen, x, 0).reduce("add", [axis], keepdims=True), others
