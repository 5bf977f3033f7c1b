"""Groups operations into kernels."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ....dialects import nn
from ....dialects.common.types import shape_of
from ....errors import OptionError
from ..rewriting import erase_unused, graph_blocks, remark
from . import kinds
from .groups import FusionPolicy, Group, form_groups
from .siblings import merge_siblings


@dataclass(frozen=True)
class FusePass(ModulePass):
    """Groups operations into kernels, so that intermediates stay in registers or in cache.

    ``level`` 0 fuses nothing; 1 fuses elementwise operations, independent ones included; 2 also
    fuses through broadcasts and other movement; 3 keeps independent operations apart. From level
    2, ``reductions`` fuses reductions with what surrounds them. At every level, ``patterns`` gives
    a contraction or a layer norm its epilogue, and makes attention one kernel.

    ``operand_tiles`` is for a target that fetches operands a tile at a time, as a GPU does. A
    window then takes in its padding but no other work, and attention may have any length.
    """

    name = "nn-fuse"
    level: int = 2
    reductions: bool = True
    patterns: bool = True
    operand_tiles: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.level not in range(4):
            raise OptionError(f"{self.name}: level must be 0, 1, 2 or 3, got {self.level}")
        for block in graph_blocks(op):
            erase_unused(block.ops)
            self.fuse(block)
            erase_unused(block.ops)

    def fuse(self, block: Block) -> None:
        """Every operation must have a use. Those that the groups replace are left without one."""
        groups = formed = self._partition(block)
        if self.level:
            groups = merge_siblings(block, formed, independent=self.level < 3)
        for group in reversed(formed):
            if group.why_apart:
                remark(group.root, f"not fused: {group.why_apart}")
        # From the last, so that a group reads what the groups before it have yet to replace.
        for group in groups:
            _outline(block, group)

    def _partition(self, block: Block) -> list[Group]:
        policy = FusionPolicy(self.level, self.reductions, self.patterns, self.operand_tiles)
        generous = FusionPolicy(2, True, True, self.operand_tiles)
        patterns: set[Operation] = set()
        if self.patterns and (self.level < 2 or not self.reductions):
            patterns = {g.root for g in form_groups(block, lambda _: generous) if _is_pattern(g)}
        return form_groups(block, lambda root: generous if root in patterns else policy)


def _is_pattern(group: Group) -> bool:
    return bool(group.contractions) or any(isinstance(op, nn.LayerNormOp) for op in group.members)


def _in_order_of_use(group: Group) -> list[nn.ValueOp]:
    """An order that depends on the group alone, so that equal groups come out the same."""
    ordered: dict[nn.ValueOp, None] = {}

    def visit(value: SSAValue) -> None:
        op = value.owner
        if isinstance(op, nn.ValueOp) and op in group.members and op not in ordered:
            for operand in op.operands:
                visit(operand)
            ordered[op] = None

    for output in group.outputs:
        visit(output)
    return list(ordered)


def _outline(block: Block, group: Group) -> None:
    """Puts a copy of the members, as an ``nn.group``, in place of the group's outputs."""
    members: list[nn.ValueOp] = []
    computed: set[SSAValue] = set()
    for op in _in_order_of_use(group):
        # A reshape of an input is free outside, and leaves the kernel's indices simpler.
        if not isinstance(op, nn.ReshapeOp) or op.input in computed:
            members.append(op)
            computed.add(op.result)
    inputs = list(dict.fromkeys(x for op in members for x in op.operands if x not in computed))
    body = Block(arg_types=[x.type for x in inputs])
    copies: dict[SSAValue, SSAValue] = dict(zip(inputs, body.args, strict=True))
    body.add_ops(op.clone(copies) for op in members)
    anchor = next((op for op in members if kinds.is_contraction(op)), group.root)
    inside = nn.Graph(body.add_op, anchor.location)
    results = [inside(copies[x]).reshape(group.root.shape).value for x in group.outputs]
    body.add_op(nn.YieldOp.of(results))
    outlined = nn.GroupOp.of(inputs, *(x.type for x in results), body=body)
    outlined.location = anchor.location
    block.insert_op_before(outlined, group.root)
    outside = nn.Graph(lambda op: block.insert_op_before(op, group.root), anchor.location)
    for old, new in zip(group.outputs, outlined.results, strict=True):
        view = outside(new).reshape(shape_of(old)).value
        view.name_hint = old.name_hint
        old.replace_uses_with_if(view, lambda use: use.operation not in group.members)
