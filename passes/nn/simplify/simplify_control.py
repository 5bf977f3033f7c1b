"""``nn-simplify-control``: moves work across the borders of loops and conditionals."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ....dialects import nn, te
from ....dialects.common.types import shape_of
from ....dialects.nn import Graph, tracing
from ....dialects.nn.regions import yielded
from ..constness import ancestors, constant_values
from ..matching import skip_reshapes
from ..rewriting import building_before, erase_unused, graph_blocks

_FREE = (nn.BroadcastOp, nn.ConstantOp, nn.ExtentsOp, nn.InitOp, nn.IotaOp, nn.ReshapeOp)
"""Inside a region these cost nothing. Outside it, most would have to be stored."""


@dataclass(frozen=True)
class SimplifyControlPass(ModulePass):
    """Leaves in a loop only what changes from step to step, and the weights that it reads.

    It drops unused states and results, computes before a loop what no step changes, and
    multiplies all the rows of a scanned tensor by a matrix at once:

        loop scan (x = xs) { tanh(x @ w + h) } -> loop scan (p = xs @ w) { tanh(p + h) }

    Constants and broadcasts move into every region, where they can be folded, packed and fused.
    """

    name = "nn-simplify-control"
    weights: bool = True
    """Also moves in the work on weights, which ``nn-hoist-constants`` must then store."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        # From the inside out, so that work can leave several loops.
        for block in reversed(list(graph_blocks(op))):
            for child in reversed(_control_ops(block)):
                if not any(result.first_use for result in child.results):
                    erase_unused([child])
                elif isinstance(child, nn.LoopOp):
                    _simplify_loop(child)
                else:
                    _simplify_if(child)
        for block in graph_blocks(op):
            if children := _control_ops(block):
                constants = constant_values(block) if self.weights else set()
                for child in children:
                    _sink(child, lambda x, c=constants: isinstance(x, _FREE) or x.results[0] in c)
                erase_unused(block.ops)


def _control_ops(block: Block) -> list[nn.ControlOp]:
    return [op for op in block.ops if isinstance(op, nn.ControlOp)]


def _open(block: Block, values: Sequence[SSAValue]) -> None:
    """Takes a block out of its region, and lets it use ``values`` for its last arguments."""
    assert block.parent is not None
    block.parent.detach_block(block)
    for value in reversed(values):
        block.args[-1].replace_all_uses_with(value)
        block.erase_arg(block.args[-1])


def _keep_yields(block: Block, numbers: Iterable[int]) -> None:
    end = block.last_op
    assert end is not None
    end.operands = [end.operands[number] for number in numbers]
    erase_unused(block.ops)


def _replace(op: Operation, old: Iterable[SSAValue], new: Iterable[nn.Tensor]) -> None:
    for result, tensor in zip(old, new, strict=True):
        result.replace_all_uses_with(tensor.value)
    op.detach()
    op.erase()


def _simplify_if(op: nn.IfOp) -> None:
    kept = [number for number, result in enumerate(op.results) if result.first_use]
    branches = op.branches
    for block, inputs in branches:
        _open(block, inputs)
        _keep_yields(block, kept)
    with building_before(op) as graph:
        results = tracing.choose(graph(op.condition), branches[0][0], branches[1][0])
    _replace(op, (op.results[number] for number in kept), results)


def _simplify_loop(op: nn.LoopOp) -> None:
    block, carried = op.body.block, len(op.initial)
    _open(block, op.read)
    states = block.args[:carried]
    for number, state in enumerate(states):
        if yielded(block)[number] is state and not (op.conditional and number == 0):
            state.replace_all_uses_with(op.initial[number])
            op.results[number].replace_all_uses_with(op.initial[number])
    kept = _needed_results(op, block)
    if not kept:
        op.detach()
        op.erase()
        block.erase()
        return
    _keep_yields(block, kept)
    rows = dict[SSAValue, SSAValue](zip(block.args[carried:], op.scanned, strict=True))
    with building_before(op) as graph:
        _hoist_invariants(block, graph)
        if not op.conditional:  # Otherwise most rows may never be read.
            _batch_matmuls(block, rows, graph)
        unused = [x for number, x in enumerate(states) if number not in kept]
        for argument in unused + [x for x in block.args[carried:] if not x.first_use]:
            block.erase_arg(argument)
        initial = [graph(op.initial[number]) for number in kept if number < carried]
        scanned = [graph(rows[argument]) for argument in block.args[len(initial) :]]
        results = _loop_like(op, block, initial, scanned, graph)
    _replace(op, (op.results[number] for number in kept), results)


def _loop_like(
    op: nn.LoopOp,
    block: Block,
    initial: Sequence[nn.Tensor],
    scanned: Sequence[nn.Tensor],
    graph: Graph,
) -> list[nn.Tensor]:
    count = op.count.data if op.count else None
    flags = {"backward": bool(op.backward), "conditional": bool(op.conditional)}
    return tracing.loop(graph, block, count, initial, scanned, **flags)


def _needed_results(op: nn.LoopOp, block: Block) -> list[int]:
    """Those that are used, and the states that they come from."""
    states = dict[SSAValue, int](zip(block.args, range(len(op.initial)), strict=False))
    needed = {number for number, result in enumerate(op.results) if result.first_use}
    needed |= {0} if needed and op.conditional else set()
    pending, seen = [yielded(block)[number] for number in needed], set[SSAValue]()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if value in states:
            needed.add(states[value])
            pending.append(yielded(block)[states[value]])
        elif isinstance(value.owner, Operation) and value.owner.parent is block:
            pending += value.owner.operands
    return sorted(needed)


def _is_outside(value: SSAValue, block: Block) -> bool:
    owner = value.owner
    return (owner if isinstance(owner, Block) else owner.parent) is not block


def _may_fail(op: nn.ValueOp) -> bool:
    """An index from data may be out of range, which must not fail a loop that never runs."""
    loads = (x for x in op.walk() if isinstance(x, te.LoadOp))
    return isinstance(op, nn.GatherOp) or any(load.picks for load in loads)


def _hoist_invariants(block: Block, graph: Graph) -> None:
    for op in list(block.ops):
        is_safe = isinstance(op, nn.InitOp) or (isinstance(op, nn.ValueOp) and not _may_fail(op))
        if is_safe and all(_is_outside(x, block) for x in op.operands):
            graph.insert(block.detach_op(op))


def _batch_matmuls(block: Block, rows: dict[SSAValue, SSAValue], graph: Graph) -> None:
    """Adds to ``rows``, which gives the scanned tensor of each argument that is a row."""
    for op in list(block.ops):
        if not (isinstance(op, nn.MatmulOp) and len(op.shape) == 2 and _is_outside(op.rhs, block)):
            continue
        if (row := skip_reshapes(op.lhs)) in rows:
            whole = graph(rows[row])
            graph.location, location = op.location, graph.location
            products = whole.reshape((whole.shape[0], *shape_of(op.lhs))) @ graph(op.rhs)
            graph.location = location
            argument = block.insert_arg(op.result.type, len(block.args))
            rows[argument] = products.value
            op.result.replace_all_uses_with(argument)
            erase_unused([op])


def _sink(op: nn.ControlOp, is_free: Callable[[Operation], bool]) -> None:
    """Gives each region its own copy of the free operations that make what it reads."""
    regions = op.branches if isinstance(op, nn.IfOp) else [(op.body.block, op.read)]
    for block, inputs in regions:
        inputs, first = list(inputs), block.first_op
        assert first is not None
        copies: dict[SSAValue, SSAValue] = {}
        for source in ancestors(inputs, is_free):
            block.insert_op_before(source.clone(copies), first)
        _open(block, [copies.get(x, x) for x in inputs])
    with building_before(op) as graph:
        if isinstance(op, nn.IfOp):
            results = tracing.choose(graph(op.condition), regions[0][0], regions[1][0])
        else:
            initial, scanned = ([*map(graph, group)] for group in (op.initial, op.scanned))
            results = _loop_like(op, regions[0][0], initial, scanned, graph)
    _replace(op, op.results, results)
