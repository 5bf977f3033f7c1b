"""``plan.inline``: a block runs, in turn, the blocks that its stage's schedule asks for."""

from __future__ import annotations

from xdsl.utils.exceptions import VerifyException

from ....core.index import Index
from ....core.targets.gpu import GpuTarget
from ....dialects import plan, simt
from ....dialects.common.syntax import require
from ....dialects.common.types import shape_of
from ....dialects.simt.schedule import Elementwise, schedule_of
from ....dialects.te.stage_graph import StageGraph, read_kernel
from ....errors import UnsupportedError
from ..kernels.expressions import Evaluator
from ..kernels.launch import Launch, Thread
from ..matchers.space import Part
from ..te_to_simt import launch_of
from .emitter import OUT_OF_RANGE, Emitter, Rule, template


def tile_launch(op: plan.InlineOp, target: GpuTarget, threads: Index) -> tuple[StageGraph, Launch]:
    graph, (stage, *others) = read_kernel(op.kernel), op.kernel.stages
    if others or (schedule := schedule_of(stage)) is None:
        raise UnsupportedError("it needs one stage, with a schedule: run gpu-schedule-tiles first")
    if threads == 1:
        schedule = Elementwise(1, 1, 1)
    try:
        launch = launch_of(Part(graph.stages[0], {}), schedule, target)
        require(launch.threads == threads, f"a tile's schedule needs {threads} threads")
    except VerifyException as error:
        raise UnsupportedError(str(error)) from None
    return graph, launch


def _inline(e: Emitter, op: plan.InlineOp) -> None:
    if any(0 in shape_of(x) for x in op.kernel.stages[0].results):
        return
    b, (graph, launch) = e.b, tile_launch(op, e.target, e.thread.peers)
    evaluator, arrays = Evaluator(b, {}), len(b.arrays)
    evaluator.message = template(op, OUT_OF_RANGE, 2)
    tensors = zip([*graph.inputs, *graph.outputs], [*op.inputs, *op.outputs], strict=True)
    for tensor, memref in ((x, e.memref(y)) for x, y in tensors):
        evaluator.arrays[tensor] = memref.array.pointer(tensor.dtype)
        evaluator.layouts[tensor] = memref.offset, memref.strides
    with (
        e.writing(),
        b.with_symbols({name: e[size] for name, size in op.sizes.items()}),
        b.strided("part", e.block.number, launch.blocks, e.block.peers) as part,
    ):
        launch.emit(Thread(e.target, b, evaluator, part, e.thread.number, launch.threads))
        if len(b.arrays) > arrays:  # The next part fills the same panels.
            b.emit(simt.BarrierOp)


RULES: dict[str, Rule] = {"plan.inline": _inline}
