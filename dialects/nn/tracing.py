"""Builds loops and conditionals from Python functions, which may use any tensor in scope."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import Attribute, Block, SSAValue

from ...core.index import Index
from .builder import Graph, Tensor
from .control import ControlOp, IfOp, LoopOp, row_type
from .regions import YieldOp, free_values

Body = Callable[..., Sequence[Tensor]]


def trace(graph: Graph, body: Body, types: Sequence[Attribute] = ()) -> Block:
    """The block that ``body`` builds from arguments of these types."""
    block, insert = Block(arg_types=types), graph.insert
    graph.insert = block.add_op
    try:
        block.add_op(YieldOp.of([x.value for x in body(*map(graph, block.args))]))
    except BaseException:
        block.drop_all_references()  # A caller may carry on, and what it used would stay alive.
        raise
    finally:
        graph.insert = insert
    return block


def trace_step(
    graph: Graph, body: Body, initial: Sequence[Tensor], scanned: Sequence[Tensor] = ()
) -> Block:
    """``body`` takes the states and the rows, and gives the next states and the rows to stack."""
    return trace(
        graph, body, [x.value.type for x in initial] + [row_type(x.value) for x in scanned]
    )


def isolate(block: Block) -> list[SSAValue]:
    """Gives the block an argument for each value that it uses from outside, and lists those."""
    arguments = {x: block.insert_arg(x.type, len(block.args)) for x in free_values(block)}
    for op in block.walk():
        if any(x in arguments for x in op.operands):
            op.operands = [arguments.get(x, x) for x in op.operands]
    return list(arguments)


def loop(
    graph: Graph,
    step: Body | Block,
    count: Index | None,
    initial: Sequence[Tensor],
    scanned: Sequence[Tensor] = (),
    *,
    backward: bool = False,
    conditional: bool = False,
) -> list[Tensor]:
    """An ``nn.loop`` around a function that ``trace_step`` takes, or the block that it made."""
    step = step if isinstance(step, Block) else trace_step(graph, step, initial, scanned)
    operands = ([x.value for x in initial], [x.value for x in scanned], isolate(step))
    op = LoopOp.around(step, operands, count, backward=backward, conditional=conditional)
    return _emit(graph, op)


def choose(condition: Tensor, then: Block, otherwise: Block) -> list[Tensor]:
    """An ``nn.if`` around what ``trace`` made."""
    branches = [(block, isolate(block)) for block in (then, otherwise)]
    return _emit(condition.graph, IfOp.between(condition.value, branches))


def _emit(graph: Graph, op: ControlOp) -> list[Tensor]:
    op.verify_()
    op.location = graph.location
    graph.insert(op)
    return list(map(graph, op.results))
