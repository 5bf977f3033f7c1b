"""``nn-layout``: keeps a whole convolutional network channels last."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ....dialects import nn, te
from ....dialects.common.types import shape_of
from ....dialects.nn import Graph, Tensor
from ..axes import moves_data, pick, sorting_order
from ..choices import choice_of
from ..constness import constant_values
from ..matching import Repeated, producer, users
from ..rewriting import graph_blocks, remark, rewrite
from ..simplify.canonicalize import canonical_patterns
from ..simplify.patterns import reshapes, transposes
from ..simplify.patterns.patches import conv_as_matmul

LAYOUT, LAYOUTS = "nn.layout", ("channels_last", "as_given")
"""An attribute of a module. As given, each convolution keeps the transposes around it."""

_WINDOWED = (nn.ConvOp, nn.PoolOp)


@dataclass(frozen=True)
class LayoutPass(ModulePass):
    """Moves transposes down until they cancel, and makes matmuls of patchwise convolutions.

    conv(transpose(relu(transpose(conv(x))))) -> conv(relu(conv(x)))
    """

    name = "nn-layout"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        keeps_transposes = choice_of(op, LAYOUT, LAYOUTS) == "as_given"
        for block in graph_blocks(op):
            if not any(isinstance(child, _WINDOWED) for child in block.ops):
                continue
            sinker = _Sinker(block)
            sinking = [] if keeps_transposes else [sinker.sink_transpose, sinker.share_transpose]
            rewrite(block, [*reshapes.COMPOSING, *sinking])
            rewrite(block, [*canonical_patterns(), conv_as_matmul])


def _reached_from_windows(
    ops: Iterable[Operation], neighbours: Callable[[Operation], Iterable[Operation | Block]]
) -> set[Operation | Block]:
    """The operations that lead to a convolution or a pool through ones that take any layout."""
    reached: set[Operation | Block] = set()
    for op in ops:
        passes_on = isinstance(op, transposes.AnyLayout | nn.TransposeOp)
        passes_on |= isinstance(op, te.ComputeOp) and op.is_fallback
        if isinstance(op, _WINDOWED) or (passes_on and not reached.isdisjoint(neighbours(op))):
            reached.add(op)
    return reached


class _Sinker:
    """Decides which transposes move. It knows only the original operations, so none moves twice."""

    def __init__(self, block: Block) -> None:
        self.constants = constant_values(block)
        self.after_window = _reached_from_windows(
            block.ops, lambda op: (value.owner for value in op.operands)
        )
        self.before_window = _reached_from_windows(
            reversed(block.ops), lambda op: users(op.results[0])
        )
        self.transposed: dict[tuple[SSAValue, Sequence[int]], nn.TransposeOp] = {}

    def sink_transpose(self, op: transposes.AnyLayout, graph: Graph) -> Tensor | None:
        if op not in self.after_window and op not in self.before_window:
            return None
        operands = transposes.data_operands(op)
        variables = [x for x in operands if x not in self.constants] or operands
        first = next(filter(None, (producer(x, nn.TransposeOp) for x in variables)), None)
        if first is None:
            return None
        undo = sorting_order(first.perm.ints)
        if op not in self.before_window and not all(self._is_free(x, undo) for x in operands):
            remark(op, "keeps its layout: another operand would need a transpose")
            return None
        return transposes.compute_before_transpose(op, first, graph)

    def _is_free(self, value: SSAValue, perm: tuple[int, ...]) -> bool:
        """Whether transposing ``value`` costs a call nothing."""
        if value in self.constants or Repeated.match(value):
            return True
        if inner := producer(value, nn.TransposeOp):
            value, perm = inner.input, pick(inner.perm.ints, perm)
        return not moves_data(shape_of(value), perm) or self._earlier(value, perm) is not None

    def _earlier(self, value: SSAValue, perm: tuple[int, ...]) -> nn.TransposeOp | None:
        op = self.transposed.get((value, perm))
        return op if op is not None and op.parent is not None else None

    def share_transpose(self, op: nn.TransposeOp, graph: Graph) -> Tensor | None:
        """A skip connection reuses the transpose that its convolution already needed."""
        if earlier := self._earlier(op.input, op.perm.ints):
            return graph(earlier.result)
        self.transposed[op.input, op.perm.ints] = op
        return None
