"""``convert-linalg-to-loops``."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.transforms.convert_linalg_to_loops import LowerLinalgStructuredOpPattern

from ...passes.greedy import apply_greedily


@dataclass(frozen=True)
class ConvertLinalgToLoopsPass(ModulePass):
    """Lowers ``linalg`` on memrefs to ``scf.for``. As in MLIR, operations on tensors stay."""

    name = "convert-linalg-to-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        apply_greedily(op, {self.name: _LowerOnMemrefs()})


class _LowerOnMemrefs(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not op.results:  # xDSL's pattern raises for a tensor.
            LowerLinalgStructuredOpPattern().match_and_rewrite(op, rewriter)
