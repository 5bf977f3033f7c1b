"""``nn-raise-formulas``: the operations of ``nn`` that an expression spells out."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ....dialects import te
from ....dialects.te.stage_graph import at_position
from ..rewriting import building_before, graph_blocks, replace
from .raiser import Raiser


@dataclass(frozen=True)
class RaiseFormulasPass(ModulePass):
    """Replaces each ``te.compute`` by views, functions, matmuls, convolutions and reductions.

    Layout, packing and fusion then treat an expression as they treat a model. Any part that is none
    of those, or that would need a tensor larger than its operands, stays a ``te.compute``.

    compute { sum(a[i, k] * b[j, k]) } -> matmul(a, transpose(b))
    """

    name = "nn-raise-formulas"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            for compute in [x for x in block.ops if isinstance(x, te.ComputeOp)]:
                if compute.parent is not None and 0 not in compute.shape:
                    _raise(compute)


def _raise(op: te.ComputeOp) -> None:
    operands, expression = op.read()
    with building_before(op) as graph:
        raiser = Raiser(graph, dict(zip(operands, map(graph, op.inputs), strict=True)))
        result = raiser.tensor(expression, at_position(op.shape))
    replace(op, [result.value])
