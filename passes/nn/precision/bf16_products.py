"""``nn-bf16-products``: trades accuracy for speed, on CPUs with fast bf16 dot products."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import BF16, F32, working_type
from ....core.index import is_nonnegative
from ....core.shapes import concrete
from ....core.targets.matrix_instructions import BF16_PAIRS, is_fast
from ....dialects import nn
from ....dialects.common.types import shape_of
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.packed import on_words
from ....dialects.settings import cpu_target_of
from ..constness import constant_values
from ..fusion import kinds
from ..rewriting import building_before, graph_blocks, rebuild, remark, rewrite
from .words import columns_in_words, moves_before, replayed, rows_in_words

FEWEST_COLUMNS = 128
"""If a kernel of its own must round the rows, the products must repay that."""

FEWEST_QUERIES = 32

_LONGEST_EPILOGUE = 8

_Product: TypeAlias = nn.MatmulOp | nn.ConvOp | nn.MixedMatmulOp | nn.MixedConvOp


@dataclass(frozen=True)
class Bf16ProductsPass(ModulePass):
    """Rounds both operands of a matmul or a convolution with weights to bf16. Sums stay in float32.

    matmul(x, w) -> pair_matmul(bitcast(cast(x)), bitcast(cast(w)))

    The products of an ``nn.attention`` are rounded too.
    A layer whose result is such an operand stores only the rounded one, for all of its readers.
    ``always`` does so even on a CPU where it is slower, which shows the errors on any machine.
    """

    name = "nn-bf16-products"
    always: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not (self.always or is_fast(cpu_target_of(op), BF16_PAIRS)):
            return
        for block in graph_blocks(op):
            rewrite(
                block, [(rewriter := _Rewriter(constant_values(block))).in_pairs, _round_attention]
            )
            for wide, narrow in rewriter.rounded.items():
                if _is_epilogue(wide, _LONGEST_EPILOGUE):
                    _read_rounded(wide, narrow)


def _round_attention(op: nn.AttentionOp, graph: Graph) -> Tensor | None:
    if op.products or working_type(op.dtype) != F32:
        return None
    if is_nonnegative(FEWEST_QUERIES - 1 - op.shape[-2]):
        remark(op, "stays in float32: too few queries would share the rounding of each key")
        return None
    return rebuild(op, list(map(graph, op.operands)), op.shape, products="bf16")


def _is_epilogue(value: SSAValue, steps: int) -> bool:
    if not isinstance(op := value.owner, nn.ValueOp):
        return False
    if steps and (kinds.is_elementwise(op) or isinstance(op, nn.ReshapeOp)):
        return any(_is_epilogue(x, steps - 1) for x in op.operands)
    return kinds.is_contraction(op)


def _read_rounded(wide: SSAValue, narrow: SSAValue) -> None:
    """A result that leaves the block keeps its precision, and so is stored in both forms anyway."""
    uses = [use for use in wide.uses if use.operation is not narrow.owner]
    if narrow is wide or not all(isinstance(use.operation, nn.ValueOp) for use in uses):
        return
    for use in uses:
        with building_before(use.operation) as graph:
            use.operation.operands[use.index] = graph(narrow).astype(graph(wide).dtype).value


@dataclass(frozen=True)
class _Rewriter:
    constants: set[SSAValue]
    rounded: dict[SSAValue, SSAValue] = field(default_factory=dict)

    def in_pairs(self, op: _Product, graph: Graph) -> Tensor | None:
        x, weight = op.operands
        is_batched = isinstance(op, nn.Contraction) and len(op.shape) > 2
        if working_type(op.dtype) != F32 or is_batched or weight not in self.constants:
            return None
        *_, depth, columns = concrete(shape_of(weight))
        source, moves = moves_before(x, nn.PadOp | nn.ReshapeOp)
        is_free = graph(source).dtype == BF16 or _is_epilogue(source, _LONGEST_EPILOGUE)
        if depth % BF16_PAIRS.depth or not depth or not (is_free or columns >= FEWEST_COLUMNS):
            remark(op, "stays in float32: it needs an even depth and many columns")
            return None
        rows = replayed(moves, self.narrowed(graph(source)), graph.full((), 0, BF16))
        words = columns_in_words(graph(weight).astype(BF16), BF16_PAIRS)
        return on_words(op, rows_in_words(rows, BF16_PAIRS), words, BF16_PAIRS).astype(op.dtype)

    def narrowed(self, x: Tensor) -> Tensor:
        """Straight after ``x``, so that all its readers could use it."""
        if x.value not in self.rounded:
            narrow = self.rounded[x.value] = x.astype(BF16).value
            if isinstance(op := x.value.owner, nn.ValueOp) and narrow is not x.value:
                assert op.parent is not None and isinstance(narrow.owner, nn.CastOp)
                op.parent.insert_op_after(op.parent.detach_op(narrow.owner), op)
        return x.graph(self.rounded[x.value])
