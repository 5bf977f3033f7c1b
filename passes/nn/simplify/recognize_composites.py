"""``nn-recognize-composites``: finds softmax, layer norm and GELU where a model spells them out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from xdsl.context import Context
from xdsl.dialects.builtin import FloatAttr, ModuleOp, f64
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import F32, F64, DType
from ....core.index import product
from ....dialects import nn
from ....dialects.common.types import dtype_of, shape_of
from ....dialects.interpreter import splat_value
from ....dialects.nn import Graph, Tensor
from ..axes import long_axes, pick
from ..matching import OpT, Repeated, producer, skip_reshapes, split_splat
from ..rewriting import graph_blocks, remark, rewrite

_GELU_ARGUMENTS = {
    nn.ErfOp: ("none", [0, math.sqrt(0.5)]),
    nn.TanhOp: ("tanh", [0, math.sqrt(2 / math.pi), 0, 0.044715 * math.sqrt(2 / math.pi)]),
}
"""For each curve in ``x / 2 * (1 + curve(p(x)))``, the approximation and p's coefficients."""


@dataclass(frozen=True)
class RecognizeCompositesPass(ModulePass):
    """Names the chains that exporters emit for composites. Expects canonical IR.

    exp(x - max(x)) / sum(exp(x - max(x))) -> softmax(x)
    """

    name = "nn-recognize-composites"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            rewrite(block, [recognize_softmax, recognize_layer_norm, recognize_gelu])


def recognize_softmax(op: nn.DivOp | nn.MulOp, graph: Graph) -> Tensor | None:
    if (quotient := _divided_by_statistic(op)) is None:
        return None
    weights, divisor = quotient
    total = _reduction(divisor.source, "add", weights)
    if total is None or len(total.axes.ints) != 1 or not _lines_up(divisor, total):
        return None
    exp = producer(weights, nn.ExpOp)
    if exp is None or (centred := _minus_statistic(exp.operands[0])) is None:
        return None
    x, offset = centred
    peak = _reduction(offset.source, "max", x)
    if peak is None or peak.axes != total.axes or not _lines_up(offset, peak):
        return None
    return graph(x).emit(nn.SoftmaxOp, op.shape, axis=total.axes.ints[0])


def recognize_layer_norm(op: nn.DivOp | nn.MulOp, graph: Graph) -> Tensor | None:
    if (quotient := _divided_by_statistic(op)) is None:
        return None
    deviation, divisor = quotient
    centred, root = _minus_statistic(deviation), _behind_reshapes(divisor.source, nn.SqrtOp)
    if centred is None or root is None:
        return None
    x, offset = centred
    padded = _behind_reshapes(root.operands[0], nn.AddOp)
    if padded is None or (split := split_splat(padded)) is None:
        return None
    mean, variance, epsilon = _mean(offset.source), _mean(split[0]), split[1]
    if mean is None or variance is None or mean.input is not x or not math.isfinite(epsilon):
        return None
    square = producer(variance.input, nn.MulOp)
    if square is None or not all(_is_same_difference(a, deviation) for a in square.operands):
        return None
    if mean.axes != variance.axes or not (_lines_up(offset, mean) and _lines_up(divisor, mean)):
        remark(op, "not a layer norm: the statistics are not those of each element's own row")
        return None
    return graph(x).emit(nn.LayerNormOp, op.shape, axes=mean.axes, epsilon=FloatAttr(epsilon, f64))


def recognize_gelu(op: nn.MulOp | nn.DivOp, graph: Graph) -> Tensor | None:
    if op.dtype not in (F32, F64):
        return None
    coefficient, factors = _factors(op.result, depth=2)
    if coefficient != 0.5 or len(factors) != 2:
        return None
    for x, gate in (factors, factors[::-1]):
        add = producer(gate, nn.AddOp)
        if add is None or (split := split_splat(add)) is None or split[1] != 1:
            continue
        if isinstance(curve := split[0].owner, nn.ErfOp | nn.TanhOp):
            approximate, wanted = _GELU_ARGUMENTS[type(curve)]
            found = _polynomial(curve.operands[0], x, depth=6)
            if found is not None and _is_close(found, wanted, op.dtype):
                return graph(x).emit(nn.GeluOp, op.shape, approximate=approximate)
            remark(op, "not a GELU: the curve has another argument")
    return None


def _behind_reshapes(value: SSAValue, kind: type[OpT]) -> OpT | None:
    """Reshapes keep a statistic's order, which is all that ``_lines_up`` needs."""
    return producer(skip_reshapes(value), kind)


def _divided_by_statistic(op: nn.DivOp | nn.MulOp) -> tuple[SSAValue, Repeated] | None:
    """Matches ``a / broadcast(b)`` and ``a * broadcast(1 / b)``."""
    if op.dtype not in (F32, F64):
        return None
    a, b = op.operands
    if isinstance(op, nn.DivOp):
        return (a, divisor) if (divisor := Repeated.match(b)) else None
    for value, factor in ((a, Repeated.match(b)), (b, Repeated.match(a))):
        inverse = factor and _behind_reshapes(factor.source, nn.DivOp)
        if factor and inverse and splat_value(inverse.operands[0]) == 1:
            return value, Repeated(inverse.operands[1], factor.axes)
    return None


def _minus_statistic(value: SSAValue) -> tuple[SSAValue, Repeated] | None:
    sub = producer(value, nn.SubOp)
    offset = sub and Repeated.match(sub.operands[1])
    return (sub.operands[0], offset) if sub and offset else None


def _is_same_difference(a: SSAValue, b: SSAValue) -> bool:
    """Some exporters subtract the mean twice, and CSE may be off."""
    return _minus_statistic(a) == _minus_statistic(b)


def _reduction(value: SSAValue, kind: str, source: SSAValue) -> nn.ReduceOp | None:
    op = _behind_reshapes(value, nn.ReduceOp)
    return op if op and op.kind.data == kind and op.input is source else None


def _lines_up(statistic: Repeated, reduction: nn.ReduceOp) -> bool:
    """Whether the statistic is repeated along exactly the axes that were reduced."""
    kept = [a for a in long_axes(shape_of(reduction.input)) if a not in reduction.axes.ints]
    return list(statistic.axes) == kept


def _mean(value: SSAValue) -> nn.ReduceOp | None:
    """The sum, if ``value`` is a sum divided by the number of its terms."""
    coefficient, factors = _factors(skip_reshapes(value), depth=1)
    total = _behind_reshapes(factors[0], nn.ReduceOp) if len(factors) == 1 else None
    if total is None or total.kind.data != "add":
        return None
    count = product(pick(shape_of(total.input), total.axes.ints))
    is_mean = isinstance(count, int) and _is_close([coefficient * count], [1], dtype_of(value))
    return total if is_mean else None


def _factors(value: SSAValue, depth: int) -> tuple[float, list[SSAValue]]:
    """``value`` as a number times other values, through ``depth`` levels of products."""
    if (number := splat_value(value)) is not None:
        return float(number), []
    op = value.owner
    if depth and isinstance(op, nn.MulOp):
        (a, left), (b, right) = (_factors(operand, depth - 1) for operand in op.operands)
        return a * b, left + right
    if depth and isinstance(op, nn.DivOp) and (divisor := splat_value(op.operands[1])):
        coefficient, factors = _factors(op.operands[0], depth - 1)
        return coefficient / float(divisor), factors
    return 1.0, [value]


def _polynomial(value: SSAValue, x: SSAValue, depth: int) -> Sequence[float] | None:
    """The coefficients of ``value`` in ``x``, lowest first."""
    if value is x:
        return [0.0, 1.0]
    if (number := splat_value(value)) is not None:
        return [float(number)] if math.isfinite(number) and number != 0 else None
    if not depth or not isinstance(op := value.owner, nn.AddOp | nn.MulOp | nn.DivOp):
        return None
    a, b = (_polynomial(operand, x, depth - 1) for operand in op.operands)
    if a is None or b is None or min(*a, *b) < 0:  # Terms that cancel do not, at infinity.
        return None
    if isinstance(op, nn.DivOp):
        return [coefficient / b[0] for coefficient in a] if len(b) == 1 else None
    combine = polynomial.polyadd if isinstance(op, nn.AddOp) else polynomial.polymul
    return list(map(float, combine(a, b)))


def _is_close(found: Sequence[float], wanted: Sequence[float], dtype: DType) -> bool:
    """Equal but for the rounding of the model's constants."""
    tolerance = 4 * float(np.finfo(dtype).eps)
    return len(found) == len(wanted) and all(
        math.isclose(a, b, rel_tol=tolerance) for a, b in zip(found, wanted, strict=True)
    )
