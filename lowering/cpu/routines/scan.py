"""``nn.scan``: one running total, or a vector of them if other axes follow the scanned one."""

from __future__ import annotations

from collections.abc import Sequence

from ....core.index import Index, ceildiv, product
from ....core.shapes import unflatten
from ....dialects import nn
from ....dialects.simd.builder import Value
from ..loops.functions import FUNCTIONS
from ..loops.memory import Buffer
from .routine import Routine, lanes_for


def scan(routine: Routine, op: nn.ScanOp, x: Buffer, result: Buffer) -> None:
    axis, join, indices = op.axis.int, FUNCTIONS[op.kind.data], routine.indices
    rows, length, width = product(op.shape[:axis]), op.shape[axis], product(op.shape[axis + 1 :])
    lanes = lanes_for(width)
    pieces = rows, ceildiv(width, lanes)

    def run(piece: Index) -> None:
        row, vector = map(indices.simplified, unflatten(piece, pieces), pieces)
        column, mask = routine.vector(vector, lanes, width)
        start = row * length * width + column

        def step(before: Index, totals: Sequence[Value]) -> list[Value]:
            at = start + (before + 1) * width
            result.store(total := join(totals[0], x.load(at, mask)), at, mask)
            return [total]

        def unless_empty() -> None:
            result.store(first := x.load(start, mask), start, mask)
            indices.loop(length - 1, step, [first])

        indices.choose(length - 1, unless_empty, lambda: None)

    routine.flops = product(op.shape)
    routine.in_parallel(product(pieces), length * lanes, run)
