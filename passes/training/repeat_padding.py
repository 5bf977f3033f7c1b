"""``nn-repeat-padding``: pads again for the backward pass, to keep one tensor instead of two."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.passes import ModulePass

from ...dialects import nn
from ..nn.matching import producer
from ..nn.rewriting import graph_blocks


@dataclass(frozen=True)
class RepeatPaddingPass(ModulePass):
    """Gives a convolution or a pool a pad of its own, where other operations read the same one.

    That one can then fuse or be freed at once, and the others' is made only when they run. The
    unpadded tensor is usually kept for its own gradient anyway.
    """

    name = "nn-repeat-padding"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            _separate(block)


def _separate(block: Block) -> None:
    for op in list(block.ops):
        pad = producer(op.input, nn.PadOp) if isinstance(op, nn.Convolution | nn.PoolOp) else None
        if pad and pad.result.has_more_than_one_use():
            block.insert_op_before(own := pad.clone(), op)
            op.operands[0] = own.result
