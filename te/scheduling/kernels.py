"""The kernels that a schedule describes: one for each stage at the top level."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from xdsl.dialects.builtin import SymbolRefAttr

from ...core.index_syntax import symbol_name
from ...core.targets import CpuTarget, GpuTarget
from ...dialects import nn, simt, te
from ...dialects.simt.schedule import SCHEDULE
from ...dialects.te import stage_graph as programs
from ...dialects.te import terms
from ...dialects.te.compute import Values
from ...dialects.te.stage_graph import StageGraph, write_kernel
from ...errors import InvalidModelError
from ...lowering.cpu.loops.hoisting import hoistable
from ...lowering.gpu.matchers.space import inlining
from ...passes.panels import vector_lanes
from ..graphs import checked_stage, distinct_names, locate
from ..tensors import Operation
from .bindings import gpu_schedule
from .nests import CpuLoops
from .schedule import Schedule
from .steps import Stage


@dataclass
class KernelWriter:
    """``emit`` adds the calls to a graph, and leaves the kernels in ``kernels``."""

    schedule: Schedule
    outputs: Collection[Operation]
    target: CpuTarget | GpuTarget
    function_name: str
    check_all: bool = False
    kernels: list[te.KernelOp] = field(default_factory=list)

    def emit(self, graph: nn.Graph, ops: Sequence[Operation], values: Values) -> None:
        stages = [x for x in self.schedule.stages if not x.op.is_input]  # With the added ones.
        for stage in stages:
            self._check_place(stage, stages)
        roots = [stage for stage in stages if not (stage.host or stage.is_inlined)]
        computed = [x for x in stages if x.op.expressions]
        written = {x: checked_stage(graph, x.op, check_all=self.check_all) for x in computed}
        inlined = {
            tensor: expression
            for stage in stages
            if stage.is_inlined
            for tensor, expression in zip(
                written[stage].results, written[stage].expressions, strict=True
            )
        }
        names = distinct_names([self.function_name, *(symbol_name(x.op.name) for x in roots)])[1:]
        for root, name in zip(roots, names, strict=True):
            locate(graph, root.op)
            if not root.op.expressions:
                root.op.emit(graph, values, check_all=self.check_all)
                continue
            members = {x: written[x] for x in stages if not x.is_inlined and _root_of(x) is root}
            program, kernel = self._kernel(members, inlined, name)
            sources = [values[tensor].value for tensor in program.inputs]
            call = te.CallOp.of(sources, *kernel.output_types, callee=SymbolRefAttr(name))
            call.location = kernel.location = graph.location
            graph.insert(call)
            values.update(zip(program.outputs, map(graph, call.results), strict=True))
            self.kernels.append(kernel)

    def _kernel(
        self,
        members: dict[Stage, programs.Stage],
        inlined: dict[terms.TensorRef, terms.Term],
        name: str,
    ) -> tuple[StageGraph, te.KernelOp]:
        *guests, root = members
        on_gpu = None
        if isinstance(self.target, GpuTarget):
            if root.has_steps:
                members[root].expressions, on_gpu = gpu_schedule(
                    root, members[root].expressions, self.target
                )
            if guest := next((x for x in guests if x.has_steps), None):
                step = next((x.step for x in guest.loops if x.mark), guest.order)
                raise guest.illegal(
                    step, "on a GPU, each thread of the host computes what it reads"
                )
        loops = (
            self._nests(members) if isinstance(self.target, CpuTarget) and root.has_steps else {}
        )
        for stage, written in members.items():
            written.expressions = tuple(map(inlining(inlined), written.expressions))
            if written.nest and written.nest.hoisted:
                try:
                    hoistable(written.expressions, len(written.nest.hoisted))
                except InvalidModelError as error:
                    raise loops[stage].misplaced(str(error)) from None
        made = {tensor for written in members.values() for tensor in written.results}
        read = dict.fromkeys(x.tensor for written in members.values() for x in written.loads)
        inputs = [tensor for tensor in read if tensor not in made]
        program = StageGraph(inputs, list(members.values()), list(members[root].results))
        kernel = write_kernel(program, name)
        if on_gpu:
            kernel.stages[-1].attributes[SCHEDULE] = simt.ScheduleAttr(on_gpu)
        return program, kernel

    def _nests(self, members: dict[Stage, programs.Stage]) -> dict[Stage, CpuLoops]:
        assert isinstance(self.target, CpuTarget)
        loops: dict[Stage, CpuLoops] = {}
        for stage, written in reversed(members.items()):
            widest = min(vector_lanes(self.target, x.dtype) for x in written.results)
            scopes = [x.host[1] for x in members if x.host and x.host[0] is stage]
            loops[stage] = CpuLoops(stage, written.expressions, widest, scopes)
            written.expressions, written.nest = loops[stage].schedule()
            if stage.host is None:
                continue
            host, loop = stage.host
            if (depth := loops[host].depth(loop)) is None:
                reason = f"{loop} is vectorised or outside another parallel loop"
                raise stage.illegal(_placing(stage), reason)
            if written.nest.parallel:
                raise stage.illegal(stage.loops[0].step, f"it runs inside a loop of {host.op.name}")
            written.nest = replace(written.nest, at=(list(members).index(host), depth))
        return loops

    def _check_place(self, stage: Stage, stages: Sequence[Stage]) -> None:
        if not (stage.host or stage.is_inlined):
            if stage.local_by:
                reason = "a local tensor cannot pass between kernels: place it with compute_at"
                raise stage.illegal(stage.local_by, reason)
            return
        step = _placing(stage)
        if stage.op.origin in self.outputs:
            raise stage.illegal(step, f"{stage.op.name} is an output, so all of it must be stored")
        if scan := next((x for x in _readers(stage, stages) if not x.op.expressions), None):
            raise stage.illegal(step, f"{scan.op.name} reads it, so all of it must be stored")
        if stage.is_inlined and stage.has_steps:
            raise stage.illegal(step, "an inlined stage has no loops for its other steps to change")
        loads = [x for other in stages for x in terms.loads(*other.op.expressions)]
        is_stored = stage.host and isinstance(self.target, CpuTarget)
        if not is_stored and any(x.parts and x.tensor in stage.op.stage.results for x in loads):
            raise stage.illegal(
                step, f"data gives an index into {stage.op.name}, so it must be stored"
            )
        if stage.host is None:
            return
        host, loop = stage.host
        if host not in stages or host.is_inlined:
            raise stage.illegal(step, f"{host.op.name} has no loops in this kernel")
        host.find(loop, step, asker=stage)
        for reader in _readers(stage, stages):
            if not _runs_inside(reader, host, host.loops.index(loop)):
                raise stage.illegal(step, f"{reader.op.name} reads it outside that loop")


def _placing(stage: Stage) -> str:
    return f"compute_at({stage.host[0]!r}, {stage.host[1]})" if stage.host else "compute_inline()"


def _root_of(stage: Stage) -> Stage:
    while stage.host:
        stage = stage.host[0]
    return stage


def _readers(stage: Stage, stages: Sequence[Stage]) -> list[Stage]:
    """Those that read it once the inlined stages are gone."""
    sources, readers = {stage.op.origin}, list[Stage]()
    for other in stages:
        if any(tensor.op in sources for tensor in other.op.input_tensors):
            if other.is_inlined:
                sources.add(other.op.origin)
            else:
                readers.append(other)
    return readers


def _runs_inside(stage: Stage, host: Stage, depth: int) -> bool:
    while stage.host and stage is not host:
        stage, loop = stage.host
        if stage is host and loop in host.loops[:depth]:
            return False
    return stage is host
