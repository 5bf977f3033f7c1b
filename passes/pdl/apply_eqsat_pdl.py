"""``apply-eqsat-pdl`` and ``apply-eqsat-pdl-interp``."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import equivalence, pdl, pdl_interp
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.passes import ModulePass
from xdsl.transforms.apply_eqsat_pdl_interp import apply_eqsat_pdl_interp
from xdsl.transforms.convert_pdl_interp_to_eqsat_pdl_interp import (
    ConvertPDLInterpToEqsatPDLInterpPass,
)
from xdsl.transforms.convert_pdl_to_pdl_interp.conversion import ConvertPDLToPDLInterpPass

from ...errors import OptionError
from ..user_passes import RunsUserCode
from .patterns import pattern_module


@dataclass(frozen=True)
class ApplyEqsatPdlPass(ModulePass, RunsUserCode):
    """Grows the e-graph of ``eqsat-create-eclasses`` by the ``pdl.pattern``s of a file or module.

    New operations take the location of the one that matched.
    """

    name = "apply-eqsat-pdl"
    pdl_file: str | None = None
    max_iterations: int = 20

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        given = pattern_module(ctx, op, self.pdl_file, pdl.PatternOp.name)
        matcher = ModuleOp([x.clone() for x in given.walk() if isinstance(x, pdl.PatternOp)])
        ConvertPDLToPDLInterpPass().apply(ctx, matcher)
        ConvertPDLInterpToEqsatPDLInterpPass().apply(ctx, matcher)
        _saturate(ctx, op, matcher, self.max_iterations)


@dataclass(frozen=True)
class ApplyEqsatPdlInterpPass(ModulePass, RunsUserCode):
    """As ``apply-eqsat-pdl``, for the matcher of ``convert-pdl-interp-to-eqsat-pdl-interp``."""

    name = "apply-eqsat-pdl-interp"
    pdl_interp_file: str | None = None
    max_iterations: int = 20

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        matcher = pattern_module(ctx, op, self.pdl_interp_file, pdl_interp.FuncOp.name)
        _saturate(ctx, op, matcher, self.max_iterations)


def _saturate(ctx: Context, module: ModuleOp, matcher: ModuleOp, max_iterations: int) -> None:
    known = set(module.walk())
    if not any(isinstance(op, equivalence.AnyClassOp) for op in known):
        raise OptionError("the module has no e-classes: run eqsat-create-eclasses first")

    def locate(_: ModuleOp) -> None:
        """What a rewrite makes stands just before the operation that it matched."""
        for op in module.walk(reverse=True):
            if op not in known and isinstance(op.location, UnknownLoc) and op.next_op:
                op.location = op.next_op.location

    apply_eqsat_pdl_interp(module, ctx, matcher, max_iterations, locate)
    locate(module)
