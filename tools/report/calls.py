"""The operations that run a kernel, at any stage."""

from __future__ import annotations

from ...dialects import plan, te
from ...dialects.common.syntax import node_name

Call = te.CallOp | plan.CallOp | plan.KernelWorkOp


def nodes_of(call: Call) -> list[str]:
    """The nodes of the model that it computes."""
    covered = [] if isinstance(call, plan.CallOp) else call.nodes
    return covered or list(filter(None, [node_name(call)]))
