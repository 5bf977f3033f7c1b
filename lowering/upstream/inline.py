"""``func-inline``."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ...dialects.common.xdsl_workarounds import every_op


@dataclass(frozen=True)
class FuncInlinePass(ModulePass):
    """Replaces each call by its callee's body, and erases the private functions that are left idle.

        %y = func.call @square(%x)   ->   %y = nn.mul %x, %x

    A body of several blocks goes into an ``scf.execute_region``. Calls of recursive functions stay.
    """

    name = "func-inline"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(x.name == "func.call" for x in every_op(op)):
            from .calls import inline_calls  # Most models need none of upstream's dialects.

            inline_calls(op)
