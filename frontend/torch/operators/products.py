"""Products of matrices."""

from __future__ import annotations

from ....dialects.nn import Tensor
from ....dialects.nn.builder import Operand
from ..rules import RuleTable
from .pointwise import scaled

rule = RuleTable()


@rule.pointwise("mm", "bmm", "mv", "dot")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@rule.pointwise("addmm", "baddbmm", "addmv")
def addmm(c: Tensor, a: Tensor, b: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    """As in BLAS, a beta of 0 hides even a NaN."""
    product = scaled(a @ b, alpha)
    return product if beta == 0 else product + scaled(c, beta)
