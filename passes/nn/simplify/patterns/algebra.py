"""Identities of arithmetic that hold for every operand: NaN, infinities and -0.0 included."""

from __future__ import annotations

import math

import numpy as np

from .....core.dtypes import BOOL, F32, F64, DType, is_float, working_type
from .....dialects import nn
from .....dialects.common.scalar import identity
from .....dialects.common.types import dtype_of, shape_of
from .....dialects.interpreter import splat_value
from .....dialects.nn import Graph, Tensor
from ...matching import producer, split_splat
from ...rewriting import rebuild

_NEUTRAL: dict[type[nn.FunctionOp], float] = {
    nn.AddOp: -0.0,  # Adding 0.0 would turn -0.0 into 0.0.
    nn.SubOp: 0.0,
    nn.MulOp: 1,
    nn.DivOp: 1,
    nn.PowOp: 1,
    nn.AndOp: -1,
    nn.OrOp: 0,
    nn.XorOp: 0,
}
_COMMUTATIVE = (nn.AddOp, nn.MulOp, nn.AndOp, nn.OrOp, nn.XorOp)


def drop_neutral_operand(op: nn.FunctionOp, graph: Graph) -> Tensor | None:
    """x * 1 -> x, and the like."""
    if (neutral := _NEUTRAL.get(type(op))) is None:
        return None
    a, b = op.operands
    for x, other in [(a, b), (b, a)] if isinstance(op, _COMMUTATIVE) else [(a, b)]:
        number = splat_value(other)
        if number is not None and number.tobytes() == np.array(neutral).astype(op.dtype).tobytes():
            return graph(x)
    return None


def drop_zero_mask(op: nn.SoftmaxOp, graph: Graph) -> Tensor | None:
    """softmax(x + 0.0) -> softmax(x), which cannot tell -0.0 from 0.0."""
    add = producer(op.input, nn.AddOp)
    if add is None or (split := split_splat(add)) is None or split[1] != 0:
        return None
    return rebuild(op, [graph(split[0])], op.shape)


def cancel_involution(op: nn.NegOp | nn.NotOp, graph: Graph) -> Tensor | None:
    """-(-x) -> x."""
    inner = producer(op.operands[0], type(op))
    return graph(inner.operands[0]) if inner else None


def divide_by_power_of_two(op: nn.DivOp, graph: Graph) -> Tensor | None:
    """x / 8 -> x * 0.125. No other divisor has an exact reciprocal."""
    x, divisor = op.operands
    if op.dtype not in (F32, F64) or (number := splat_value(divisor)) is None:
        return None
    mantissa, exponent = math.frexp(number)
    if abs(mantissa) != 0.5 or abs(exponent) >= np.finfo(F32).maxexp - 2:
        return None
    return graph(x) * (1 / float(number))


def expand_small_power(op: nn.PowOp, graph: Graph) -> Tensor | None:
    """pow(x, 2) -> x * x. A square root is not among these: it differs at -0.0 and -inf."""
    x, exponent = graph(op.operands[0]), splat_value(op.operands[1])
    if exponent == 2:
        return x * x
    if exponent == 3 and working_type(op.dtype) == op.dtype:
        return x * x * x
    return 1 / x if exponent == -1 else None


def _holds_every_value(wide: DType, narrow: DType) -> bool:
    if narrow == BOOL or wide == BOOL:
        return narrow == BOOL
    if is_float(narrow) != is_float(wide):
        return False  # Even where the values fit, a later cast would saturate and not wrap.
    return wide.itemsize > narrow.itemsize and (wide.kind != "u" or narrow.kind == "u")


def skip_lossless_cast(op: nn.CastOp, graph: Graph) -> Tensor | None:
    """cast(cast(x)) -> cast(x), if the first one only widens."""
    (x,) = op.operands
    if dtype_of(x) == op.dtype:
        return graph(x)
    inner = producer(x, nn.CastOp)
    if inner is None or not _holds_every_value(inner.dtype, dtype_of(inner.operands[0])):
        return None
    return graph(inner.operands[0]).astype(op.dtype)


def simplify_select(op: nn.SelectOp, graph: Graph) -> Tensor | None:
    """Decides a constant condition, and swaps the branches of a negated one."""
    condition, a, b = op.operands
    if (decided := splat_value(condition)) is not None:
        return graph(a if decided else b)
    if a is b:
        return graph(a)
    if negation := producer(condition, nn.NotOp):
        return graph.where(graph(negation.operands[0]), graph(b), graph(a))
    return None


def decide_count_is_not_negative(op: nn.LeOp, graph: Graph) -> Tensor | None:
    """0 <= iota -> true. Exporters begin an attention mask that way."""
    bound, count = splat_value(op.operands[0]), producer(op.operands[1], nn.IotaOp)
    return graph.full(op.shape, True, BOOL) if count and bound is not None and bound <= 0 else None


def fold_empty_result(op: nn.ValueOp, graph: Graph) -> Tensor | None:
    """A tensor with no elements needs no computing."""
    if 0 not in op.shape or isinstance(op, nn.ConstantOp):
        return None
    return graph.full(op.shape, 0, op.dtype)


def fold_empty_reduction(op: nn.ReduceOp | nn.MatmulOp, graph: Graph) -> Tensor | None:
    """A reduction over nothing gives its identity."""
    if 0 not in shape_of(op.operands[0]):
        return None
    kind = op.kind.data if isinstance(op, nn.ReduceOp) else "add"
    return graph.full(op.shape, identity(kind, op.dtype), op.dtype)


PATTERNS = (
    fold_empty_result,
    fold_empty_reduction,
    drop_neutral_operand,
    drop_zero_mask,
    cancel_involution,
    divide_by_power_of_two,
    expand_small_power,
    skip_lossless_cast,
    simplify_select,
    decide_count_is_not_negative,
)
