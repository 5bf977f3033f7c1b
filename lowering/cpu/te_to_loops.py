"""Turns scheduled kernels into loops."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...core.targets.cpu import CpuTarget
from ...dialects import plan, simd, te
from ...dialects.settings import cpu_target_of
from ...dialects.te.ops import in_place_mark
from ...dialects.te.stage_graph import read_kernel
from .heuristics import default_schedule
from .loops.kernel import emit_kernel
from .routines import routine_to_loops


@dataclass(frozen=True)
class TeToLoopsPass(ModulePass):
    """Replaces each ``te.kernel``, ``plan.routine`` and loop kernel by a ``simd.kernel``."""

    name = "te-to-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in list(op.ops):
            if isinstance(kernel, te.KernelOp | plan.RoutineOp) or plan.is_loop_kernel(kernel):
                Rewriter.replace_op(kernel, lower_kernel(kernel, cpu_target_of(op)))


def lower_kernel(kernel: te.KernelOp | plan.RoutineOp | FuncOp, target: CpuTarget) -> simd.KernelOp:
    if isinstance(kernel, FuncOp):
        from .upstream import function_to_loops  # Few modules need all those dialects.

        return function_to_loops(kernel, target)
    if isinstance(kernel, plan.RoutineOp):
        return routine_to_loops(kernel)
    return kernel_to_loops(kernel, target)


def kernel_to_loops(kernel: te.KernelOp, target: CpuTarget) -> simd.KernelOp:
    """By the kernel's own schedule, or else the default."""
    graph = read_kernel(kernel)
    if not all(stage.nest for stage in graph.stages):
        for stage, nest in zip(graph.stages, default_schedule(graph, target), strict=True):
            stage.nest = nest
    for stage in graph.stages:
        assert stage.nest is not None
        stage.nest.verify(len(stage.shape))
    loops = emit_kernel(graph, kernel.sym_name.data)
    loops.location = kernel.location
    loops.attributes |= in_place_mark(kernel)
    return loops
