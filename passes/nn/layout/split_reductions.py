"""``nn-split-reductions``: a long reduction as many short ones."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ....core.dtypes import working_type
from ....core.index import product
from ....core.shapes import estimated_size
from ....dialects import nn
from ....dialects.nn import Graph, Tensor
from ...panels import WIDEST_VECTOR
from ..rewriting import graph_blocks, rewrite

LONG = 1 << 16
LONG_COLUMN = 1 << 11
"""Where vectors lie across the sum, one accumulator takes all its terms instead of a few dozen."""

FEW_ROWS = 16
SHORTEST_ROW = 128

UNEVEN = 64
"""How many times longer than the other one level may be."""


@dataclass(frozen=True)
class SplitReductionsPass(ModulePass):
    """Reduces pieces of a long axis, and then their results.

    The pieces can go to different threads, and a sum in two levels loses far less to rounding.
    Where the length is symbolic, the pieces are the rows along the last axis.
    """

    name = "nn-split-reductions"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            rewrite(block, [_in_two_levels])


def _in_two_levels(op: nn.ReduceOp, graph: Graph) -> Tensor | None:
    x, axes, kind = graph(op.input), op.axes.ints, op.kind.data
    if not axes or axes != tuple(range(min(axes), max(axes) + 1)):
        return None
    before, after = x.shape[: min(axes)], x.shape[max(axes) + 1 :]
    length = product(x.shape[axis] for axis in axes)
    long = LONG_COLUMN if kind == "add" and estimated_size(after) >= WIDEST_VECTOR else LONG
    if estimated_size(before) >= FEW_ROWS or (isinstance(length, int) and length < long):
        return None
    x = x.astype(working_type(x.dtype))  # Or each piece's result would be rounded to 16 bits.
    if not isinstance(length, int):
        if after or len(axes) < 2 or estimated_size(x.shape[-1:]) < SHORTEST_ROW:
            return None
        return x.reduce(kind, axes[-1:]).reduce(kind, axes[:-1]).astype(op.dtype)
    for cut in range(1, len(axes)):  # A reshape would put divisions in what fuses before it.
        inner = estimated_size(x.shape[axes[cut] : axes[-1] + 1])
        if length / UNEVEN <= inner**2 <= length * UNEVEN:
            return x.reduce(kind, axes[cut:]).reduce(kind, axes[:cut]).astype(op.dtype)
    x, axis = x.reshape([*before, length, *after]), len(before)
    near = range(math.isqrt(length), 4 * math.isqrt(length))
    piece = next((size for size in near if length % size == 0), near.start)
    whole = length // piece * piece
    pieces = x.narrow(axis, 0, whole).reshape([*before, length // piece, piece, *after])
    total = pieces.reduce(kind, [axis + 1]).reduce(kind, [axis])
    if whole < length:
        total = total.apply(kind, x.narrow(axis, whole, length - whole).reduce(kind, [axis]))
    return total.astype(op.dtype)
