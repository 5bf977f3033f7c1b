"""Gives a plan's state its memory."""

from __future__ import annotations

from xdsl.dialects import func
from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects import plan
from ...dialects.nn.regions import yielded
from ...dialects.state import State, remove_state, states_of


def lower_state(function: func.FuncOp) -> None:
    """Makes each state a ``plan.variable``, in a function whose other values have their buffers.

    The next values are copied in at the very end, after a ``plan.commit``, which is always right.
    ``plan-update-in-place`` removes the copies that it can.
    """
    if not (states := states_of(function)):
        return
    block = function.body.block
    variables = [_declare(block, state) for state in reversed(states)][::-1]
    results = [yielded(block)[state.result].owner for state in states]
    remove_state(function)
    assert block.last_op is not None
    Rewriter.insert_op(plan.CommitOp.of(), end := InsertPoint.before(block.last_op))
    for variable, result in zip(variables, results, strict=True):
        assert isinstance(result, plan.ResultOp) and isinstance(result.buffer.owner, plan.OutputOp)
        output = result.buffer.owner
        block.erase_op(result)
        writer = output.buffer.get_user_of_unique_use()
        if isinstance(writer, plan.CopyOp) and writer.source is variable:
            block.erase_op(writer)
            block.erase_op(output)
        else:
            Rewriter.replace_op(output, following := plan.AllocOp.of([], variable.type))
            Rewriter.insert_op(plan.CopyOp.of([following.buffer, variable]), end)


def _declare(block: Block, state: State) -> SSAValue:
    variable = plan.VariableOp.of(
        [],
        plan.buffer_like(state.argument),
        called=StringAttr(state.name),
        initial=state.initial,
        axes=state.axes,
        appended=UnitAttr() if state.is_appended else None,
    )
    Rewriter.insert_op(variable, InsertPoint.at_start(block))
    for use in list(state.argument.uses):
        Rewriter.replace_op(use.operation, [], [variable.buffer])
    return variable.buffer
