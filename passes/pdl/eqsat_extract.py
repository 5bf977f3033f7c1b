"""``eqsat-extract``."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import equivalence
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.traits import is_side_effect_free

from ..user_passes import RunsUserCode


@dataclass(frozen=True)
class EqsatExtractPass(ModulePass, RunsUserCode):
    """Replaces each e-class by the member that ``eqsat-add-costs`` chose, and erases the others.

    Every definition then comes before its uses again. A class with no choice stays.
    """

    name = "eqsat-extract"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        classes = [x for x in op.walk() if isinstance(x, equivalence.AnyClassOp)]
        blocks = dict.fromkeys(x.parent for x in classes if x.parent)
        for eclass in classes:
            if (index := eclass.min_cost_index) is not None:
                member = eclass.operands[index.data]
                name = member.name_hint
                eclass.result.replace_all_uses_with(member)
                member.name_hint = name
        for block in blocks:
            _keep_used(block)


def _keep_used(block: Block) -> None:
    ops = list(block.ops)
    order: dict[Operation, None] = {}
    entered: set[Operation] = set()
    pending = [(op, False) for op in reversed(ops) if _is_root(op)]
    while pending:
        op, is_ready = pending.pop()
        if is_ready:
            order[op] = None
        elif op not in entered:
            entered.add(op)
            owners = [x.owner for inner in op.walk() for x in inner.operands]
            producers = [x for x in owners if isinstance(x, Operation) and x.parent is block]
            pending += [(op, True), *((x, False) for x in reversed(producers))]
    for op in ops:
        op.detach()
        op.attributes.pop(equivalence.EQSAT_COST_LABEL, None)
    for op in ops:
        if op not in order:
            op.drop_all_references()
    block.add_ops(order)


def _is_root(op: Operation) -> bool:
    if op.next_op is None:
        return True
    return not isinstance(op, equivalence.AnyClassOp) and not is_side_effect_free(op)
