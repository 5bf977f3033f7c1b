"""``nn-decompose``: expresses the operations of other dialects in ``nn``."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import VerifyException

from ....dialects import nn, te
from ....dialects.common.diagnostics import place_of
from ....dialects.nn.decomposition import MAX_DEPTH, decompose, is_decomposable
from ....dialects.te.compute import emit_reduction
from ....dialects.weights import role_of
from ....errors import InvalidModelError
from ..rewriting import building_before, graph_blocks, replace

NO_STOP_GRADIENT = "nn.stop_gradient_dropped"
"""Marks a module that has lost an ``nn.stop_gradient``, so that its gradients would be wrong."""


@dataclass(frozen=True)
class DecomposePass(ModulePass):
    """Replaces each operation that has a ``decompose`` method by what the method builds."""

    name = "nn-decompose"
    composites: bool = False
    """Also expands softmax, layer norm and GELU, which fusion otherwise takes whole."""
    sequential: bool = False
    """Also expands scans, sorts, scatters and combiners, for a device with no serial code."""
    attention: bool = False
    """Also expands ``nn.attention``, for a gradient or a device that has no online softmax."""
    keep_tied: bool = False
    """With ``sequential``, leaves ``nn.update_slice``, for a routine to do in place."""
    keep_vjp: bool = False
    """Leaves the operations that have a ``vjp`` method, for ``nn-autodiff`` to call it."""
    keep_stop_gradient: bool = False
    """Leaves ``nn.stop_gradient``, as ``keep_vjp`` does too, for a later ``nn-autodiff``."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            pending = [(child, 0) for child in reversed(block.ops)]
            while pending:
                child, depth = pending.pop()
                if child.parent is not None and self._expands(child):
                    if isinstance(child, nn.StopGradientOp) and not _is_literal(child):
                        op.attributes[NO_STOP_GRADIENT] = UnitAttr()
                    pending += [(new, depth + 1) for new in reversed(expand(child, depth))]

    def _expands(self, op: Operation) -> bool:
        if self.keep_tied and isinstance(op, nn.SequentialOp) and op.TIED:
            return False
        if isinstance(op, nn.SequentialOp | te.ComputeOp):
            return self.sequential and (isinstance(op, nn.SequentialOp) or op.has_combiner)
        if isinstance(op, nn.GenericReduceOp):
            return True
        if isinstance(op, nn.AttentionOp):
            return self.attention or self.composites
        if isinstance(op, nn.StopGradientOp):
            return not (self.keep_vjp or self.keep_stop_gradient)
        if self.keep_vjp and hasattr(op, "vjp"):
            return False
        return is_decomposable(op) and (self.composites or op.dialect_name() != nn.NN.name)


def _is_literal(op: nn.StopGradientOp) -> bool:
    """PyTorch detaches each tensor that is written out in a formula."""
    sources = (x.owner for x in op.operands)
    return all(isinstance(x, nn.ConstantOp) and not role_of(x) for x in sources)


def expand(op: Operation, depth: int = 0) -> list[Operation]:
    """Replaces it by its decomposition, and gives the new operations."""
    if depth > MAX_DEPTH:
        raise InvalidModelError(f"{place_of(op)}: its decomposition contains itself")
    made: list[Operation] = []
    try:
        with building_before(op, made) as graph:
            if isinstance(op, nn.GenericReduceOp):
                results = [x.value for x in emit_reduction(graph, op)]
            elif isinstance(op, te.ComputeOp):
                results = [op.as_trees(graph).value]
            else:
                results = decompose(op, graph, op.operands)
    except VerifyException as error:
        raise InvalidModelError(f"{place_of(op)}: {error}") from None
    replace(op, results)
    return made
