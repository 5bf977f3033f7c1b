"""Gives the sequential operations kernels of their own."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ..dialects import nn, plan, te
from ..dialects.common.types import shape_of
from ..dialects.nn.regions import copy_body
from ..passes.nn.fusion import kinds
from ..passes.nn.rewriting import erase_unused, graph_blocks
from .dimensions import dimensions_in
from .graph.nn_to_te import structure_of
from .kernel_names import KernelNames


@dataclass(frozen=True)
class NnToRoutinesPass(ModulePass):
    """Makes each scan, sort, scatter and slice update a call to a ``plan.routine``.

    %y = nn.scan %x kind "add" axis 0   ->   %y = plan.call %x callee @scan
    """

    name = "nn-to-routines"
    fuse: bool = False
    """Lets the update of a variable compute an elementwise operand, which saves a GPU a launch."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        names = KernelNames(op)
        routines: dict[Hashable, StringAttr] = {}
        for block in graph_blocks(op):
            # A routine takes such extents by value, so that its launch would change at every call.
            measured = {x for op in block.ops if isinstance(op, nn.MeasureOp) for x in op.bound}
            for child in [x for x in block.ops if isinstance(x, nn.SequentialOp)]:
                group = _producer(child, measured) if self.fuse else None
                sources = [*group.inputs, *child.operands[1:]] if group else list(child.operands)
                body = _body(child, group, sources)
                if (key := structure_of(body, {})) not in routines:
                    routines[key] = StringAttr(names.fresh(child.name.removeprefix("nn.")))
                    function = op.body.block.find_ancestor_op_in_block(child)
                    assert function is not None
                    routine = plan.RoutineOp.of(body=body, sym_name=routines[key])
                    op.body.block.insert_op_before(routine, function)
                callee, tied = SymbolRefAttr(routines[key]), child.TIED or None
                call = plan.CallOp.of(sources, child.result.type, callee=callee, tied=tied)
                call.location = child.location
                Rewriter.replace_op(child, call)
            if self.fuse and measured:
                erase_unused(block.ops)


def _producer(op: nn.SequentialOp, measured: set[str]) -> nn.GroupOp | None:
    if not (measured and op.TIED and isinstance(op.operands[-1], BlockArgument)):
        return None
    value = op.operands[0]
    while value.has_one_use() and isinstance(value.owner, nn.ReshapeOp):
        value = value.owner.input
    if not (value.has_one_use() and isinstance(group := value.owner, nn.GroupOp)):
        return None
    is_plain = all(map(_is_elementwise, list(group.body.block.ops)[:-1]))
    is_apart = op.operands[-1] not in group.inputs and measured.isdisjoint(dimensions_in(group))
    return group if is_plain and is_apart and len(group.results) == 1 else None


def _is_elementwise(op: Operation) -> bool:
    is_move = kinds.is_view(op) or isinstance(op, nn.ConstantOp | nn.BroadcastOp)
    return (is_move or kinds.is_elementwise(op)) and not isinstance(op, nn.GatherOp | te.ComputeOp)


def _body(op: nn.SequentialOp, group: nn.GroupOp | None, sources: Sequence[SSAValue]) -> Block:
    body, copy = Block(arg_types=[x.type for x in sources]), op.clone()
    operands: list[SSAValue] = list(body.args)
    if group:
        count, graph = len(group.inputs), nn.Graph(body.add_op)
        (first,) = copy_body(group.body.block, body.add_op, operands[:count])
        operands[:count] = [graph(first).reshape(shape_of(op.operands[0])).value]
    copy.operands = operands
    body.add_ops([copy, nn.YieldOp.of(copy.results)])
    return body
