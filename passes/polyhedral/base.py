"""What the passes on schedules share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...errors import OptionError
from ..affine import sets
from ..nn.rewriting import remark
from .regions import SCHEDULE, scops_in
from .scop import Scop


@dataclass(frozen=True)
class ScopPass(ModulePass, ABC):
    max_operations: int = sets.MAX_OPERATIONS
    """How much isl may do on one SCoP, by its own count. Past that, its loops stay as written."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.max_operations < 1:
            raise OptionError(f"{self.name}: max_operations must be positive")
        for region in scops_in(op):
            try:
                with sets.bounded(self.max_operations):
                    self.run(Scop(region))
            except sets.GaveUpError as reason:
                del region.attributes[SCHEDULE]  # So the later passes do not try in turn.
                remark(region, f"kept as written by {self.name}: {reason}")

    @abstractmethod
    def run(self, scop: Scop) -> None:
        """Changes the IR only after its last call of isl, any of which may give up."""
