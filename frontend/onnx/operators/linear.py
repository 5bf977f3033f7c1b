"""Products of matrices."""

from __future__ import annotations

from ....dialects.nn import Tensor
from ....runtime.dtypes import F64, is_float
from ..operands import require_rank
from ..rules import RuleTable

rule = RuleTable()


@rule("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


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
    require_rank(a, "A", 2)
    require_rank(b, "B", 2)
    product = (a.transpose([1, 0]) if transA else a) @ (b.transpose([1, 0]) if transB else b)
    dtype = a.dtype if is_float(a.dtype) or alpha == beta == 1 else F64
    result = _scaled(product.astype(dtype), alpha)
    if c is not None and beta != 0:  # As in BLAS, a beta of 0 hides even a NaN.
        result = result + _scaled(c.astype(dtype), beta).broadcast_to(result.shape)
    return result.astype(a.dtype)


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor
