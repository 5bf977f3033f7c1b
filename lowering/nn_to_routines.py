"""Gives the sequential operations kernels of their own."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.passes import ModulePass

from ..dialects import nn, plan
from ..passes.nn.rewriting import graph_blocks
from ..passes.plan.select_kernels import outline, replace_with_call


@dataclass(frozen=True)
class NnToRoutinesPass(ModulePass):
    """Makes each scan, sort and scatter a call to a ``plan.routine``. Equal ones share it.

    %y = nn.scan %x kind "add" axis 0   ->   %y = plan.call %x callee @scan
    """

    name = "nn-to-routines"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        taken = {child.properties.get("sym_name") for child in op.ops}
        numbers = count(1)
        routines: dict[Hashable, StringAttr] = {}
        for block in graph_blocks(op):
            for child in [x for x in block.ops if isinstance(x, nn.SequentialOp)]:
                key = (
                    child.name,
                    child.operand_types,
                    child.result.type,
                    *child.properties.items(),
                )
                if key not in routines:
                    name = StringAttr(stem := child.name.removeprefix("nn."))
                    while name in taken:
                        name = StringAttr(f"{stem}_{next(numbers)}")
                    taken.add(name)
                    routines[key] = name
                    outline(child, plan.RoutineOp, name)
                replace_with_call(child, routines[key])
