"""``nn.update_slice``: the result already holds the destination, so only the update is written."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import Block

from ...core.dtypes import I64
from ...core.index import Index, maximum, product
from ...core.shapes import flatten
from ...core.targets.gpu import GpuTarget
from ...dialects import nn, plan
from ...dialects.common.diagnostics import place_of
from ...dialects.common.types import decode_type
from ...dialects.te.stage_graph import StageGraph
from ...dialects.te.terms import TensorRef, load
from ...errors import UnsupportedError
from ..graph.nn_to_te import lower_block
from .heuristics.memory_bound import elementwise_schedule
from .kernels.elementwise import elementwise_launch
from .kernels.launch import Launch, Thread
from .matchers.space import Part
from .parts import upstream


def routine_launches(routine: plan.RoutineOp, target: GpuTarget) -> tuple[StageGraph, list[Launch]]:
    """An elementwise kernel for the update, whose output is a view of the result."""
    if not isinstance(op := routine.operation, nn.UpdateSliceOp):
        raise UnsupportedError(f"{place_of(routine)}: a GPU has no routine for {op.name}")
    graph = StageGraph([TensorRef(*decode_type(x.type)) for x in routine.body.block.args[:-1]])
    (update,) = lower_block(graph, _before(routine), graph.inputs)
    graph.outputs.append(graph.compute(part := update.shape, lambda at: load(update, at)))
    if product(part) == 0:
        return graph, []
    space = Part(graph.stages[-1], upstream(graph.stages[-1], graph.stages)).space
    launch = elementwise_launch(space, elementwise_schedule(space, target))
    rooms = [whole - own for whole, own in zip(op.shape, part, strict=True)]

    def emit(thread: Thread) -> None:
        strides = [product(op.shape[axis + 1 :]) for axis in range(len(part))]
        first = flatten(_starts(thread, graph.inputs[-1], rooms), op.shape)
        thread.evaluator.layouts[graph.outputs[0]] = first, strides
        # No kernel may write outside its result, even if the update does not fit.
        with thread.builder.when(*rooms):
            launch.emit(thread)

    return graph, [replace(launch, emit=emit)]


def _before(routine: plan.RoutineOp) -> Block:
    """What gives the update, from all the arguments but the destination."""
    block = routine.body.clone().block
    *_, op, end = block.ops
    update = op.operands[0]
    block.erase_op(end)
    block.erase_op(op)
    block.erase_arg(block.args[-1])
    block.add_op(nn.YieldOp.of([update]))
    return block


def _starts(thread: Thread, starts: TensorRef, rooms: Sequence[Index]) -> list[Index]:
    b, given = thread.builder, thread.evaluator.arrays[starts]

    def clamped(axis: int, room: Index) -> Index:
        start = b.apply("min", given[axis], b.index(room, I64))
        return b.bind("start", b.apply("max", start, 0), maximum(room, 0) + 1)

    return [0 if room == 0 else clamped(axis, room) for axis, room in enumerate(rooms)]
