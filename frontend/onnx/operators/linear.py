"""Products and determinants of matrices."""

from __future__ import annotations

from ....core.dtypes import F64, is_float
from ....dialects.nn import Tensor
from ....dialects.nn.axes import move_axis
from ....dialects.nn.helpers.determinant import determinant
from ....dialects.nn.helpers.einsum import einsum
from ....dialects.nn.helpers.functions import rounded_once, scaled, widened
from ..attention import standard_attention
from ..bodies import steps_to_unroll
from ..operands import require_rank
from ..rules import RuleTable

rule = RuleTable()


rule("MatMul")(Tensor.__matmul__)
rule("Einsum")(einsum)
rule("Attention", since=23)(standard_attention)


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
    result = scaled(product.astype(dtype), alpha)
    if c is not None and beta != 0:  # As in BLAS, a beta of 0 hides even a NaN.
        result = result + scaled(c.astype(dtype), beta).broadcast_to(result.shape)
    return result.astype(a.dtype)


@rule("Det")
@rounded_once
def det(x: Tensor) -> Tensor:
    require_rank(x, "the input", 2, or_more=True)
    return determinant(x, steps_to_unroll(x.shape[-1]))
