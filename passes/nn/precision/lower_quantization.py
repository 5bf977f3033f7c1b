"""``nn-lower-quantization``: expands the quantisation that no contraction has absorbed."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import F32, I32
from ....dialects import nn
from ....dialects.interpreter import splat_value
from ....dialects.nn import Graph, Tensor
from ..constness import constant_values
from ..fusion import kinds
from ..matching import producer, skip_reshapes, split_splat, users
from ..rewriting import graph_blocks, ready_places, rewrite
from ..simplify.canonicalize import canonical_patterns
from ..simplify.patterns import folding

_ROUNDER = 1.5 * 2**23
"""Adding it to a small float32 leaves the nearest integer in the low bits of the sum."""

_MOST_STEPS = 8
"""How far back a scale is folded. A residual, its activation and a bias take five."""


@dataclass(frozen=True)
class LowerQuantizationPass(ModulePass):
    """Expands ``nn.quantize`` and ``nn.dequantize`` into few instructions.

    quantize(relu(x * s + b), t, z) -> round(clamp(x * (s / t) + b / t)) + z

    With ``fold_scales``, a constant scale goes into the factors before it, if every term has one.
    """

    name = "nn-lower-quantization"
    fold_scales: bool = True

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            if any(isinstance(child, nn.QuantizationOp) for child in block.ops):
                lowering = _Lowering(constant_values(block), self.fold_scales, ready_places(block))
                rewrite(block, [lowering.skip_integers, lowering.quantize])
                folds = folding.fold_splats, folding.fold_small
                rewrite(block, [_dequantize, *folds, *canonical_patterns()])


def _dequantize(op: nn.DequantizeOp, graph: Graph) -> Tensor:
    return op.decompose(*map(graph, op.operands))


def _stencil_of(value: SSAValue) -> Operation | None:
    """The one that alone reads it."""
    user = value.get_user_of_unique_use()
    if isinstance(user, nn.PadOp | nn.ReshapeOp):
        return _stencil_of(user.result)
    return user if user is not None and kinds.is_stencil(user) else None


def _hides_zeros_sign(value: SSAValue) -> bool:
    """Whether it only goes into a sum, or into an addition whose result is quantised."""
    if isinstance(user := value.get_user_of_unique_use(), nn.AddOp):
        return all(isinstance(x, nn.QuantizeOp) for x in users(user.result))
    return isinstance(_stencil_of(value), nn.ConvOp)


def _levels_of(value: SSAValue) -> SSAValue:
    op = producer(skip_reshapes(value), nn.DequantizeOp)
    return op.operands[0] if op else value


def _rounds_in_float32(op: nn.QuantizeOp) -> bool:
    return op.dtype.itemsize <= 2


@dataclass(frozen=True)
class _Lowering:
    constants: set[SSAValue]
    fold_scales: bool
    places: dict[SSAValue, int]

    def stays_in_kernel(self, op: nn.QuantizeOp) -> bool:
        """Whether it is undone at once, for a stencil or for more of the same epilogue."""
        reader, *others = users(op.result)
        if others or not isinstance(reader, nn.DequantizeOp) or not _rounds_in_float32(op):
            return False
        zero = splat_value(op.operands[2])
        if zero is None or zero != splat_value(reader.operands[2]) or reader.dtype != F32:
            return False
        user = reader.result.get_user_of_unique_use()
        if not isinstance(user, nn.ElementwiseOp):
            return _stencil_of(reader.result) is not None
        # Of two contractions that meet in a residual, the later one gets the sum.
        sources = (_levels_of(x) for x in user.operands if x not in self.constants)
        return max(sources, key=lambda x: self.places.get(x, 0)) is op.result

    def skip_integers(self, op: nn.DequantizeOp, graph: Graph) -> Tensor | None:
        """Levels that never reach memory stay floats."""
        if (source := producer(op.operands[0], nn.QuantizeOp)) and self.stays_in_kernel(source):
            levels = self.clamped(source, graph).apply("round")
            if not _hides_zeros_sign(op.result):
                levels += 0.0  # No integer gives -0.
            return levels * graph(op.operands[1])
        return None

    def quantize(self, op: nn.QuantizeOp, graph: Graph) -> Tensor | None:
        if self.stays_in_kernel(op):
            return None
        x, scale, zero = map(graph, op.operands)
        if not _rounds_in_float32(op):
            return op.decompose(x, scale, zero)
        rounded = self.clamped(op, graph) + _ROUNDER
        bits = graph.emit(nn.BitcastOp, [rounded], op.shape, I32)
        return (bits + zero.astype(I32)).astype(op.dtype)

    def clamped(self, op: nn.QuantizeOp, graph: Graph) -> Tensor:
        """In steps from the zero point. The limits are whole, so rounding may come after."""
        (x, scale, zero), (low, high) = map(graph, op.operands), op.limits
        steps = self.divided(x, scale).astype(F32)
        if (known := splat_value(zero.value)) is None:
            # A maximum of two variables costs three instructions, and a select one.
            low, high = low - zero.astype(F32), high - zero.astype(F32)
            steps = (low < steps).select(steps, low)
            return (steps < high).select(steps, high)
        low, high = low - int(known), high - int(known)
        while isinstance(clamp := steps.value.owner, nn.MaxOp | nn.MinOp):
            inner, bound = split_splat(clamp) or (None, math.nan)
            # A higher floor stays, since a NaN passes it and must become the lowest level.
            if inner is None or not (bound <= low if isinstance(clamp, nn.MaxOp) else bound >= low):
                break
            high, steps = high if isinstance(clamp, nn.MaxOp) else min(high, bound), graph(inner)
        return (low < steps).select(steps, low).apply("min", high)

    def divided(self, x: Tensor, scale: Tensor) -> Tensor:
        step = splat_value(scale.value)
        may_fold = self.fold_scales and x.dtype == F32 and x.value not in self.constants
        if may_fold and step is not None and 2.0**-60 < step < 2.0**60:
            return self.folded(x, float(step), _MOST_STEPS) or x / scale
        return x / scale

    def folded(self, x: Tensor, step: float, depth: int) -> Tensor | None:
        """``x / step``, if only constants need dividing."""
        op, graph = x.value.owner, x.graph
        if (number := splat_value(x.value)) is not None:
            return graph.full(x.shape, float(number) / step, F32)
        if x.value in self.constants:
            return x / step
        if not depth or not isinstance(op, nn.ValueOp):
            return None
        operands = list(map(graph, op.operands))
        if isinstance(op, nn.DequantizeOp | nn.MulOp):
            fixed = (n for n, y in enumerate(op.operands) if y in self.constants)
            if (n := next((n for n in fixed if operands[n].dtype == F32), None)) is None:
                return None
            operands[n] /= step
        elif isinstance(op, nn.AddOp | nn.SubOp | nn.MaxOp | nn.MinOp | nn.ReshapeOp):
            parts = [self.folded(y, step, depth - 1) for y in operands]
            operands = [y for y in parts if y is not None]
        else:
            return None
        is_shared = len(users(x.value)) > 1 and not isinstance(op, nn.DequantizeOp)
        if is_shared or len(operands) < len(op.operands):
            return None
        return graph.emit(type(op), operands, op.shape, F32, **op.properties)
