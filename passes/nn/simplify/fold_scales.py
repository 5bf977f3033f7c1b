"""``nn-fold-scales``: folds constant factors and shifts into weights and biases."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice, pairwise
from typing import TypeAlias

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import F32, F64
from ....dialects import nn
from ....dialects.interpreter import KnownValues, splat_value
from ....dialects.nn import Graph, Tensor
from ..constness import constant_values
from ..matching import as_repeated, is_dequantized, is_splat, producer
from ..per_channel import PerChannel, sliced_columns
from ..rewriting import building_before, graph_blocks, remark, rewrite, set_operand

_MAX_FACTOR = 2.0**24
"""Scaled by more, or by less than the inverse, a weight might overflow or vanish."""

_MAX_SEARCH = 12
"""How many producers, or users of one, are looked at. This keeps the pass linear."""

_Step: TypeAlias = nn.AddOp | nn.ReshapeOp | nn.SliceOp | nn.TransposeOp


@dataclass(frozen=True)
class FoldScalesPass(ModulePass):
    """Folds batch norm and scalar factors into the convolution or matmul before them.

    (conv(x, w) + b) * s + t -> conv(x, w * s) + (b * s + t)
    """

    name = "nn-fold-scales"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            folder = _Folder(block)
            rewrite(block, [folder.fold_factor, folder.fold_shift])


@dataclass(frozen=True)
class _Path:
    """From an operation on ``start`` and ``constant`` back to a contraction with a weight."""

    start: SSAValue
    constant: PerChannel
    biases: list[tuple[nn.AddOp, PerChannel]]
    """Each bias on the way, nearest first, with the constant as it is laid out there."""
    contraction: nn.ConvOp | nn.MatmulOp
    at_contraction: PerChannel


class _Folder:
    def __init__(self, block: Block) -> None:
        self.constants = constant_values(block)
        self.known = KnownValues()

    def fold_factor(self, op: nn.MulOp | nn.DivOp, graph: Graph) -> Tensor | None:
        if (path := self._trace(op)) is None:
            return None
        sizes = np.abs(path.constant.numbers)
        if not ((sizes >= 1 / _MAX_FACTOR) & (sizes <= _MAX_FACTOR)).all():
            remark(op, "not folded: a factor is zero, extreme or not finite")
            return None
        if (path.constant.numbers < 0).any() and not self._is_shifted_next(op):
            remark(op, "not folded: a negative factor gives a zero the sign that a sum would not")
            return None
        if is_dequantized(path.contraction.operands[1]):
            remark(op, "not folded: the weight would no longer be quantised")
            return None
        if not self._update_biases(op, np.multiply, path.biases):
            return None
        with building_before(path.contraction) as before:
            weight = before(path.contraction.operands[1])
            factor = path.at_contraction
            by_column = PerChannel(factor.numbers, None if factor.axis is None else weight.rank - 1)
            scaled = weight * by_column.like(weight)
        self.constants.add(scaled.value)
        set_operand(path.contraction, 1, scaled.value)
        return graph(path.start)

    def fold_shift(self, op: nn.AddOp | nn.SubOp, graph: Graph) -> Tensor | None:
        if (path := self._trace(op)) is None:
            return None
        x = graph(path.start)
        if path.biases:
            return x if self._update_biases(op, np.add, path.biases[:1]) else None
        return x + path.constant.like(x) if isinstance(op, nn.SubOp) else None

    def _is_shifted_next(self, op: nn.FunctionOp) -> bool:
        """Whether a constant is added next. Any but -0.0 makes the sign of a zero irrelevant."""
        add = op.result.get_user_of_unique_use()
        if not isinstance(add, nn.AddOp) or (position := self._constant_position(add)) is None:
            return False
        shift = self._read(add.operands[position]).numbers
        return not np.signbit(shift[shift == 0]).any()

    def _update_biases(
        self, op: nn.FunctionOp, function: np.ufunc, biases: list[tuple[nn.AddOp, PerChannel]]
    ) -> bool:
        """Combines each bias with its constant. Changes all of them, or none."""
        updates: list[tuple[nn.AddOp, int, PerChannel]] = []
        for add, constant in biases:
            position = self._constant_position(add)
            assert position is not None
            value = self._read(add.operands[position]).combine(function, constant)
            if value is None or not (np.abs(value.numbers) <= np.finfo(op.dtype).max).all():
                remark(op, "not folded: a bias varies along another axis, or would not be finite")
                return False
            updates.append((add, position, value))
        for add, position, value in updates:
            with building_before(add) as graph:
                set_operand(add, position, value.like(graph(add.result)).value)
        return True

    def _trace(self, op: nn.FunctionOp) -> _Path | None:
        if op.dtype not in (F32, F64) or (position := self._constant_position(op)) is None:
            return None
        start = op.operands[1 - position]
        if (found := self._steps_to_contraction(start)) is None:
            return None
        steps, contraction = found
        constant = self._read(op.operands[position])
        if isinstance(op, nn.DivOp | nn.SubOp):
            constant = constant.map(np.reciprocal if isinstance(op, nn.DivOp) else np.negative)
        neutral = 1.0 if isinstance(op, nn.MulOp | nn.DivOp) else -0.0
        biases, here = [], constant
        for step in steps:
            if isinstance(step, nn.AddOp):
                biases.append((step, here))
            elif (here := here.before(step, neutral)) is None:
                return None
        if here.axis not in (None, len(contraction.shape) - 1):
            remark(op, "not folded: the constant varies along an axis other than the channels")
            return None
        return _Path(start, constant, biases, contraction, here)

    def _steps_to_contraction(
        self, value: SSAValue
    ) -> tuple[list[_Step], nn.ConvOp | nn.MatmulOp] | None:
        """The operations before ``value``, if nothing else sees the elements that it holds."""
        steps: list[_Step] = []
        while len(steps) < _MAX_SEARCH and value not in self.constants:
            sliced = steps and isinstance(steps[-1], nn.SliceOp)
            if not (_is_split_into_columns(value) if sliced else value.has_one_use()):
                break
            op = value.owner
            if isinstance(op, nn.ConvOp | nn.MatmulOp) and op.operands[1] in self.constants:
                return steps, op
            if isinstance(op, nn.ReshapeOp | nn.TransposeOp | nn.SliceOp):
                value = op.input
            elif isinstance(op, nn.AddOp) and (position := self._constant_position(op)) is not None:
                value = op.operands[1 - position]
            else:
                break
            steps.append(op)
        return None

    def _constant_position(self, op: nn.FunctionOp) -> int | None:
        """Which operand is a constant per channel. Only a sum or a product may have it first."""
        for position in (1, 0) if isinstance(op, nn.AddOp | nn.MulOp) else (1,):
            repeated = as_repeated(op.operands[position])
            if len(repeated.axes) <= 1 and (
                repeated.source in self.constants or producer(repeated.source, nn.ConstantOp)
            ):
                return position
        return None

    def _read(self, value: SSAValue) -> PerChannel:
        repeated = as_repeated(value)
        source = repeated.source
        data = np.array(splat_value(source) if is_splat(source) else self.known.get(source), F64)
        if data.size == 1:
            return PerChannel(data.reshape(()), None)
        return PerChannel(data.reshape(-1), repeated.axes[0])


def _is_split_into_columns(value: SSAValue) -> bool:
    """Whether every user is a slice of its own columns, as of a joint query, key and value."""
    ops = [use.operation for use in islice(value.uses, _MAX_SEARCH + 1)]
    pieces = [cut for op in ops if isinstance(op, nn.SliceOp) and (cut := sliced_columns(op))]
    ordered = pairwise(sorted(pieces, key=lambda piece: piece.start))
    return len(pieces) == len(ops) <= _MAX_SEARCH and all(a.stop <= b.start for a, b in ordered)
