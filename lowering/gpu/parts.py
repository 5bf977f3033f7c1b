"""Reads a kernel's output stages, each of which has a schedule of its own."""

from __future__ import annotations

from collections.abc import Container, Sequence

from xdsl.ir import Operation

from ...core.targets.gpu import GpuTarget
from ...dialects import te
from ...dialects.common.diagnostics import place_of
from ...dialects.settings import gpu_target_of
from ...dialects.simt.schedule import schedule_of
from ...dialects.te import terms
from ...dialects.te.stage_graph import Stage, StageGraph
from ...dialects.te.terms import TensorRef, Term
from ...errors import InvalidModelError
from .matchers.space import Part


def target_or_default(op: Operation) -> GpuTarget:
    """A GPU pass can be run on a module that names no GPU."""
    return gpu_target_of(op) or GpuTarget.named()


def upstream(root: Stage, stages: Sequence[Stage]) -> dict[TensorRef, Term]:
    """The expressions in ``stages`` that ``root`` depends on through ``stages`` alone, in order."""
    read = {load.tensor for load in root.loads}
    expressions: dict[TensorRef, Term] = {}
    for stage in reversed(stages):
        for tensor, expression in zip(stage.results, stage.expressions, strict=True):
            if tensor in read:
                expressions[tensor] = expression
                read.update(load.tensor for load in terms.loads(expression))
    return dict(reversed(expressions.items()))


def picked_from(stages: Sequence[Stage]) -> set[TensorRef]:
    """The tensors that data indexes. They must be in memory, where the index is checked."""
    return {load.tensor for stage in stages for load in stage.loads if load.parts}


def restricted(stage: Stage, wanted: Container[TensorRef]) -> Stage | None:
    kept = {x: y for x, y in zip(stage.results, stage.expressions, strict=True) if x in wanted}
    return Stage(tuple(kept), tuple(kept.values())) if kept else None


def parts_of(kernel: te.KernelOp, graph: StageGraph) -> dict[te.StageOp, Part]:
    if not picked_from(graph.stages).issubset(graph.inputs):
        raise InvalidModelError(
            f"{place_of(kernel)} @{kernel.sym_name.data}: data indexes one of its stages, "
            "so one launch cannot compute it: run gpu-partition first"
        )
    parts: dict[te.StageOp, Part] = {}
    for op, stage in zip(kernel.stages, graph.stages, strict=True):
        if root := restricted(stage, graph.outputs):
            parts[op] = Part(root, upstream(root, graph.stages))
        elif schedule_of(op):
            raise InvalidModelError(f"{place_of(op)}: only an output stage has a GPU schedule")
    return parts
