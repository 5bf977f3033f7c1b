"""Products and determinants of matrices."""

from __future__ import annotations

from ....dialects.nn import Tensor
from ....dialects.nn.axes import move_axis, positions
from ....dialects.nn.einsum import einsum
from ....dialects.nn.functions import rounded_once, where, widened
from ....runtime.dtypes import F64, is_float
from ..bodies import steps_to_unroll
from ..operands import require_rank
from ..rules import RuleTable
from .reductions import arg_max

rule = RuleTable()


@rule("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


rule("Einsum")(einsum)


@rule("Gemm", since=7)
def gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Tensor:
    require_rank(b, "B", 2)
    a = move_axis(a, a.rank - 1, a.rank - 2) if transA and a.rank > 1 else a
    product = widened(a) @ widened(b.transpose([1, 0]) if transB else b)
    dtype = product.dtype if is_float(a.dtype) or alpha == beta == 1 else F64
    result = _scaled(product.astype(dtype), alpha)
    if c is not None and beta != 0:  # As in BLAS, a beta of 0 hides even a NaN.
        result = result + _scaled(c.astype(dtype), beta).broadcast_to(result.shape)
    return result.astype(a.dtype)


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


@rule("Det")
@rounded_once
def determinant(x: Tensor) -> Tensor:
    """By elimination, with the largest element of each column as its pivot.

    A column of zeros is put off, so a pivot is 0 only where all that is left is 0. The gradient
    of a singular matrix is then its cofactors too.
    """
    require_rank(x, "the input", 2, or_more=True)
    size, rows, columns = steps_to_unroll(x.shape[-1]), x.rank - 2, x.rank - 1
    x = x.assume_shape((*x.shape[:-2], size, size))
    result = x.graph.full((*x.shape[:-2], 1, 1), 1, x.dtype)
    for _ in range(size):
        is_used = (~x.apply("eq", 0)).astype(x.dtype).reduce("max", [rows], keepdims=True)
        column, x = _taken_out(x, columns, first := arg_max(is_used, axis=columns))
        pivot, column = _taken_out(column, rows, best := arg_max(abs(column), axis=rows))
        pivot_row, others = _taken_out(x, rows, best)
        result = result * where((first > 0) ^ (best > 0), -pivot, pivot)
        x = others - where(pivot.apply("eq", 0), 0, column / pivot) * pivot_row
    return result.reshape(result.shape[:-2])


def _taken_out(x: Tensor, axis: int, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The chosen row or column, and the others with the first one in its place."""
    is_chosen = positions(x.graph, x.shape, axis).apply("eq", chosen)
    others = where(is_chosen, x.narrow(axis, 0, 1), x).narrow(axis, 1, x.shape[axis] - 1)
    return where(is_chosen, x, 0).reduce("add", [axis], keepdims=True), others
