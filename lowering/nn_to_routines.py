"""Gives the sequential operations kernels of their own."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from ..dialects import nn, plan
from ..passes.nn.rewriting import graph_blocks
from ..passes.plan.select_kernels import outline, replace_with_call
from .kernel_names import KernelNames


@dataclass(frozen=True)
class NnToRoutinesPass(ModulePass):
    """Makes each scan, sort, scatter and slice update a call to a ``plan.routine``.

    %y = nn.scan %x kind "add" axis 0   ->   %y = plan.call %x callee @scan
    """

    name = "nn-to-routines"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        names = KernelNames(op)
        routines: dict[Hashable, StringAttr] = {}
        for block in graph_blocks(op):
            for child in [x for x in block.ops if isinstance(x, nn.SequentialOp)]:
                key = child.name, child.operand_types, child.result.type, *child.properties.items()
                if key not in routines:
                    routines[key] = StringAttr(names.fresh(child.name.removeprefix("nn.")))
                    outline(child, plan.RoutineOp, routines[key])
                replace_with_call(child, routines[key], child.TIED)
