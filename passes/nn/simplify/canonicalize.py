"""``nn-canonicalize``: local rewrites that later passes rely on."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..rewriting import Pattern, graph_blocks, rewrite
from .patterns import algebra, broadcasts, folding, reshapes, slices


def canonical_patterns(*, fold_reshapes: bool = True) -> list[Pattern]:
    return [
        folding.uniform_constant_to_splat,
        *algebra.PATTERNS,
        *broadcasts.PATTERNS,
        *slices.PATTERNS,
        *(reshapes.PATTERNS if fold_reshapes else ()),
    ]


@dataclass(frozen=True)
class CanonicalizePass(ModulePass):
    """Drops what does nothing, composes data movement, and broadcasts as late as possible.

    exp(broadcast(x * 1)) -> broadcast(exp(x))
    """

    name = "nn-canonicalize"
    fold_reshapes: bool = True
    """Also composes chains of reshapes and transposes."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            rewrite(block, canonical_patterns(fold_reshapes=self.fold_reshapes))
