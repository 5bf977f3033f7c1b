"""``upstream-to-nn``."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.entry import functions, is_upstream


@dataclass(frozen=True)
class UpstreamToNnPass(ModulePass):
    """Makes the main function a graph, and outlines what no graph can say into loop kernels.

        %y = arith.addf %x, %x : tensor<4xf32>        %y = te.compute (%a = %x) { ... }
        affine.for %i = 0 to 4 { ... %y ... %m }  ->  %n = plan.call %y, %m callee @loops tied 1

    A memref becomes a tensor for each value that it holds between two calls. An argument that is
    written gets a result, ``lamina.written.NAME``. The functions that are not needed are erased.
    """

    name = "upstream-to-nn"
    loop_kernels: bool = True
    """Without them, whatever needs one is an error."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(map(is_upstream, functions(op))):
            from .partition import convert_main  # Most models need none of upstream's dialects.

            convert_main(op, self.loop_kernels)
