"""``apply-pdl`` and ``apply-pdl-interp``."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import pdl, pdl_interp
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import Interpreter
from xdsl.interpreters.pdl import PDLRewritePattern
from xdsl.interpreters.pdl_interp import PDLInterpFunctions
from xdsl.passes import ModulePass
from xdsl.transforms.apply_pdl_interp import PDLInterpRewritePattern

from ...dialects.common.diagnostics import place_of
from ...errors import OptionError
from ..greedy import apply_greedily
from ..user_passes import RunsUserCode
from .patterns import pattern_module


@dataclass(frozen=True)
class ApplyPdlPass(ModulePass, RunsUserCode):
    """Applies the ``pdl.pattern``s of a file, or of the module itself, until none matches.

    The highest benefit goes first. New operations take the location of the one that matched.
    """

    name = "apply-pdl"
    pdl_file: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        module = pattern_module(ctx, op, self.pdl_file, pdl.PatternOp.name)
        patterns = [x for x in module.walk() if isinstance(x, pdl.PatternOp)]
        patterns.sort(key=lambda x: -x.benefit.value.data)
        apply_greedily(op, {_describe(x, n): _interpreted(ctx, x) for n, x in enumerate(patterns)})


def _describe(pattern: pdl.PatternOp, number: int) -> str:
    place = place_of(pattern).removesuffix(f": {pattern.name}")
    return f"@{pattern.sym_name.data if pattern.sym_name else number} ({place})"


def _interpreted(ctx: Context, pattern: pdl.PatternOp) -> PDLRewritePattern:
    rewrite = pattern.body.block.last_op
    if not (isinstance(rewrite, pdl.RewriteOp) and rewrite.root and rewrite.body):
        raise OptionError(f"{place_of(pattern)}: its pdl.rewrite needs a root and a body")
    return PDLRewritePattern(rewrite, ctx)


@dataclass(frozen=True)
class ApplyPdlInterpPass(ModulePass, RunsUserCode):
    """As ``apply-pdl``, for the matcher that ``convert-pdl-to-pdl-interp`` makes."""

    name = "apply-pdl-interp"
    pdl_interp_file: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        module = pattern_module(ctx, op, self.pdl_interp_file, pdl_interp.FuncOp.name)
        functions = (x for x in module.walk() if isinstance(x, pdl_interp.FuncOp))
        if not (matcher := next((x for x in functions if x.sym_name.data == "matcher"), None)):
            raise OptionError(f"{self.name}: there is no pdl_interp.func @matcher")
        interpreter, implementations = Interpreter(module), PDLInterpFunctions()
        PDLInterpFunctions.set_ctx(interpreter, ctx)
        interpreter.register_implementations(implementations)
        pattern = PDLInterpRewritePattern(matcher, interpreter, implementations)
        apply_greedily(op, {"@matcher": pattern})
