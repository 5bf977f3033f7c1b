"""Products of matrices."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_letters
from typing import Any

from ....dialects.nn import Tensor
from ....dialects.nn.axes import merge_axes
from ....dialects.nn.builder import Operand
from ....dialects.nn.helpers.einsum import einsum
from ....dialects.nn.helpers.functions import scaled
from ..rules import RuleTable

rule = RuleTable()


rule.pointwise("mm", "bmm", "mv", "dot")(Tensor.__matmul__)


@rule.pointwise("addmm", "baddbmm", "addmv")
def addmm(c: Tensor, a: Tensor, b: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    """As in BLAS, a beta of 0 hides even a NaN. Both factors take the type of the tensors."""
    if a.dtype.kind in "iu":
        beta, alpha = (int(x) if isinstance(x, float) else x for x in (beta, alpha))
    product = scaled(a @ b, alpha)
    return product if beta == 0 else product + scaled(c, beta)


@rule.pointwise("addbmm")
def addbmm(c: Tensor, a: Tensor, b: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    """The batch joins the axis that is summed."""
    return addmm(c, merge_axes(a.transpose([1, 0, 2]), 1), merge_axes(b, 0), beta, alpha)


@rule.pointwise("_trilinear")
def trilinear(*arguments: Any) -> Tensor:
    """The product of three tensors, each given new axes, summed over some."""
    tensors, new_axes, summed = arguments[:3], arguments[3:6], arguments[6]
    rank = tensors[0].rank + len(new_axes[0])

    def without(axes: Sequence[int]) -> str:
        gone = {axis % rank for axis in axes}
        return "".join(ascii_letters[axis] for axis in range(rank) if axis not in gone)

    return einsum(*tensors, equation=f"{','.join(map(without, new_axes))}->{without(summed)}")
