"""When a plan's buffers are in use."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from ...dialects import plan
from ...dialects.nn.regions import captured
from ...runtime.system.memory import aligned
from .packing import Lifetime


def steps_and_lifetimes(
    body: Block, buffers: Iterable[SSAValue]
) -> tuple[list[Sequence[Operation]], dict[SSAValue, Lifetime]]:
    """The steps as they stand in the text, and those in which each of ``buffers`` is live."""
    uses: dict[SSAValue, list[int]] = {buffer: [] for buffer in buffers}
    steps: list[Sequence[Operation]] = []

    def visit(block: Block) -> None:
        for command in plan.commands(block):
            if isinstance(command, plan.SlotOp):
                continue
            step, first = command if isinstance(command, list) else [command], len(steps)
            steps.append(step)
            for region in step[0].regions:
                visit(region.block)
            # What a loop uses from outside, it may use again at its next step.
            for buffer in (x for op in step for x in (*op.operands, *captured(op))):
                while buffer not in uses and isinstance(buffer.owner, plan.ViewOp | plan.SlotOp):
                    buffer = buffer.owner.source
                uses.get(buffer, []).extend((first, len(steps) - 1))

    visit(body)
    return steps, {
        buffer: Lifetime(aligned(plan.bytes_of(buffer)), min(at, default=0), max(at, default=0))
        for buffer, at in uses.items()
    }
