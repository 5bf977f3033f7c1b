"""xDSL's greedy driver, made to keep locations and to stop patterns that never end."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Operation
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
)

from .nn.rewriting import endless_rewrites


def apply_greedily(module: ModuleOp, patterns: Mapping[str, RewritePattern]) -> None:
    """``patterns`` are by what a message calls them."""
    applier = _Applier(patterns, 1000 + 10 * sum(1 for _ in module.walk()))
    PatternRewriteWalker(GreedyRewritePatternApplier([applier])).rewrite_module(module)
    if applier.error:  # The walker would add the whole module to it.
        raise applier.error


class _Applier(RewritePattern):
    def __init__(self, patterns: Mapping[str, RewritePattern], most_rewrites: int) -> None:
        self.patterns, self.left = patterns, most_rewrites
        self.recent: deque[str] = deque(maxlen=100)
        self.error: Exception | None = None

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if self.error or op.dialect_name() in ("pdl", "pdl_interp"):
            return
        if not self.left:
            self.error = endless_rewrites(op, self.recent)
            return

        def locate(new: Operation) -> None:
            if isinstance(new.location, UnknownLoc):
                new.location = op.location

        rewriter.operation_insertion_handler.append(locate)
        for name, pattern in self.patterns.items():
            pattern.match_and_rewrite(op, rewriter)
            if rewriter.has_done_action:
                self.left -= 1
                self.recent.append(name)
                break
        rewriter.operation_insertion_handler.pop()
