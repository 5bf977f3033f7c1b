"""``cf``. xDSL does not compare a branch's operands with its target's arguments."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import arith, cf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, SSAValue

from ..common.syntax import require
from .checks import require_types
from .definition import amends, extended_dialect

SHOW_OPERANDS = "lamina.show_operands"
"""On a ``cf.assert`` of a comparison of indices: its message ends with both of them."""


def shown_operands(op: cf.AssertOp) -> Sequence[SSAValue]:
    test = op.arg.owner
    if SHOW_OPERANDS in op.attributes and isinstance(test, arith.CmpiOp):
        return test.operands if test.lhs.type == IndexType() else ()
    return ()


def _require_arguments(block: Block, operands: Sequence[SSAValue]) -> None:
    require_types("the operands of a branch", (x.type for x in operands), block.arg_types)


@amends
class BranchOp(cf.BranchOp):
    def verify_(self) -> None:
        super().verify_()
        _require_arguments(self.successor, self.arguments)


@amends
class ConditionalBranchOp(cf.ConditionalBranchOp):
    def verify_(self) -> None:
        super().verify_()
        _require_arguments(self.then_block, self.then_arguments)
        _require_arguments(self.else_block, self.else_arguments)


@amends
class SwitchOp(cf.SwitchOp):
    def verify_(self) -> None:
        super().verify_()
        _require_arguments(self.default_block, self.default_operands)
        require(len(self.case_operand) == len(self.case_blocks), "each case needs its operands")
        for block, operands in zip(self.case_blocks, self.case_operand, strict=True):
            _require_arguments(block, operands)


CF = extended_dialect(cf.Cf, globals())
