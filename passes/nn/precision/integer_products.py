"""``nn-integer-products``: multiplies the small integers of a quantised model two at a time."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import is_integer
from ....core.shapes import estimated_size
from ....core.targets.matrix_instructions import INT16_PAIRS
from ....dialects import nn
from ....dialects.common.types import dtype_of, shape_of
from ....dialects.interpreter import splat_value
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.axes import pad_axis
from ....dialects.nn.movement import MovementOp
from ....dialects.nn.packed import in_words, on_words
from ..rewriting import graph_blocks, remark, rewrite

_MAX_STEPS = 8
"""How far back a bound is sought. A zero point, padding and a layout take about five steps."""

_MAX_READ = 1 << 16
"""Elements of a constant whose values are looked at."""


@dataclass(frozen=True)
class IntegerProductsPass(ModulePass):
    """Packs the operands of an i32 contraction into pairs, if all their values fit 16 bits.

    matmul(x, w) -> pair_matmul(pair(x[:, :K/2], x[:, K/2:]), pair(w[:K/2], w[K/2:]))

    A convolution pairs its input channels. The result is exact, unlike that of the 8-bit
    instructions of AVX2, which saturate.
    """

    name = "nn-integer-products"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            rewrite(block, [_Rewriter().in_pairs])


@dataclass(frozen=True)
class _Rewriter:
    pairs: dict[tuple[SSAValue, int], SSAValue] = field(default_factory=dict)
    """Contractions that share an operand share its pairs."""

    def in_pairs(self, op: nn.MatmulOp | nn.ConvOp, graph: Graph) -> Tensor | None:
        if (isinstance(op, nn.ConvOp) and op.groups != 1) or not _can_pair(op):
            return None
        lhs, rhs = map(graph, op.operands)
        words = self._paired(lhs, lhs.rank - 1), self._paired(rhs, rhs.rank - 2)
        return on_words(op, *words, INT16_PAIRS)

    def _paired(self, x: Tensor, axis: int) -> Tensor:
        if (x.value, axis) not in self.pairs:
            whole = pad_axis(x, axis, 0, -x.shape[axis] % INT16_PAIRS.depth)
            self.pairs[x.value, axis] = in_words(whole, axis, INT16_PAIRS).value
        return x.graph(self.pairs[x.value, axis])


def _can_pair(op: nn.ValueOp) -> bool:
    if op.dtype != INT16_PAIRS.accumulator:
        return False
    if not isinstance(depth := shape_of(op.operands[0])[-1], int) or depth < INT16_PAIRS.depth:
        remark(op, "not in pairs: its depth must be a number, and at least 2")
        return False
    if max(_magnitude(x, _MAX_STEPS) for x in op.operands) > np.iinfo(INT16_PAIRS.operands[0]).max:
        remark(op, "not in pairs: an operand may not fit 16 bits")
        return False
    return True


def _magnitude(value: SSAValue, steps: int) -> int:
    """No element of an integer tensor is further than this from zero."""
    op, limits = value.owner, np.iinfo(dtype_of(value))
    any_value = max(-limits.min, limits.max)
    if (splat := splat_value(value)) is not None:
        return abs(int(splat))
    if isinstance(op, nn.ConstantOp) and estimated_size(op.shape) <= _MAX_READ:
        data = op.value.data.read()
        return max(-int(data.min(initial=0)), int(data.max(initial=0)))
    if limits.bits < 32 or not steps or not isinstance(op, MovementOp | nn.ElementwiseOp):
        return any_value
    name = op.function_name if isinstance(op, nn.ElementwiseOp) else "move"
    if name not in ("add", "sub", "cast", "move") or not is_integer(dtype_of(op.operands[0])):
        return any_value
    if limits.min == 0:
        return any_value  # A negative number would wrap to a large one.
    magnitudes = [_magnitude(x, steps - 1) for x in op.operands]
    return min(max(magnitudes) if name == "move" else sum(magnitudes), any_value)
