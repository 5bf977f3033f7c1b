"""Turns scheduled kernels into the programs of their threads."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from ...core.dtypes import I32, I64
from ...core.index import Index, product, symbol
from ...core.targets.gpu import GpuTarget
from ...dialects import plan, simt, te
from ...dialects.common.diagnostics import place_of
from ...dialects.common.syntax import IndicesAttr, require
from ...dialects.simt import schedule as schedules
from ...dialects.simt.builder import Array, Builder
from ...dialects.simt.ops import LOADED_EXTENTS, TIED, memref_type
from ...dialects.te.ops import in_place_mark
from ...dialects.te.stage_graph import StageGraph, read_kernel
from ...errors import InvalidModelError
from ..work import flops_of
from .heuristics import default_schedule
from .kernels.attention import attention_launch
from .kernels.bound import bound_launch
from .kernels.contraction import contraction_launch
from .kernels.decoding import decoding_launch
from .kernels.elementwise import elementwise_launch
from .kernels.expressions import Evaluator
from .kernels.launch import Launch, Thread
from .kernels.rows import rows_launch
from .kernels.transpose import transpose_launch
from .matchers.attention import match_attention
from .matchers.contraction import match_contraction
from .matchers.decoding import match_decoding
from .matchers.rows import match_rows
from .matchers.space import Part
from .matchers.transpose import match_transpose
from .parts import parts_of, target_or_default
from .routines import routine_launches

Form = TypeVar("Form")


@dataclass(frozen=True)
class TeToSimtPass(ModulePass):
    """Replaces each ``te.kernel`` by a ``simt.kernel``. Its output stages share out the blocks."""

    name = "te-to-simt"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in [x for x in op.ops if isinstance(x, te.KernelOp | plan.RoutineOp)]:
            Rewriter.replace_op(kernel, kernel_to_simt(kernel, target_or_default(op)))


def loaded_extents(kernel: Operation) -> tuple[str, ...]:
    names = kernel.attributes.get(LOADED_EXTENTS)
    return tuple(map(str, names.data)) if isinstance(names, IndicesAttr) else ()


def kernel_to_simt(kernel: te.KernelOp | plan.RoutineOp, target: GpuTarget) -> simt.KernelOp:
    """A stage with no schedule gets the default."""
    is_routine = isinstance(kernel, plan.RoutineOp)
    graph, launches = routine_launches(kernel, target) if is_routine else _launches(kernel, target)
    tensors = [*graph.inputs, *graph.outputs]
    body = Block(arg_types=[memref_type(tensor.dtype) for tensor in tensors])
    b = Builder(body)
    evaluator = Evaluator(b, {x: Array(b, y) for x, y in zip(tensors, body.args, strict=True)})
    blocks, threads = sum(x.blocks for x in launches), launches[0].threads if launches else 1
    loaded = {
        name: b.apply(
            "min",
            b.apply("max", evaluator.arrays[graph.inputs[-1]][number], 0),
            b.index(symbol(name), I64),
        )
        for number, name in enumerate(loaded_extents(kernel))
    }
    # With loaded extents, the grid may have more blocks than they need.
    most = target.largest_grid((threads, 1, 1))[0] if loaded else blocks
    block = b.bind("block", b.emit(simt.BlockOp, [], I32)[0], most)
    number = b.bind("thread", b.emit(simt.ThreadOp, [], I32)[0], threads)
    first: Index = 0
    for launch in launches:
        with b.with_symbols(loaded), b.when(block - first, first + launch.blocks - 1 - block):
            own = b.let("block", block - first, launch.blocks)
            launch.emit(Thread(target, b, evaluator, own, number, threads))
        first += launch.blocks
    result = simt.KernelOp.of(
        body=body, sym_name=kernel.sym_name, blocks=blocks, threads=threads, flops=flops_of(graph)
    )
    result.location = kernel.location
    result.attributes |= in_place_mark(kernel)
    if is_routine:
        result.attributes[TIED] = UnitAttr()
    if loaded:
        result.attributes[LOADED_EXTENTS] = kernel.attributes[LOADED_EXTENTS]
    erase_unused(result)
    return result


def _launches(kernel: te.KernelOp, target: GpuTarget) -> tuple[StageGraph, list[Launch]]:
    graph = read_kernel(kernel)
    launches: list[Launch] = []
    for stage, part in parts_of(kernel, graph).items():
        if product(part.root.shape) != 0:
            try:
                launches.append(launch_of(part, schedules.schedule_of(stage), target))
                threads = {launch.threads for launch in launches}
                require(len(threads) == 1, "the stages of a kernel need equally many threads")
            except VerifyException as error:
                raise InvalidModelError(f"{place_of(stage)}: {error}") from None
    return graph, launches


def erase_unused(kernel: simt.KernelOp) -> None:
    for op in list(kernel.walk(reverse=True)):
        if op.results and not op.regions and not any(x.first_use for x in op.results):
            Rewriter.erase_op(op)


def launch_of(part: Part, schedule: schedules.Schedule | None, target: GpuTarget) -> Launch:
    schedule = schedule or default_schedule(part, target)

    def matched(form: Form | None) -> Form:
        if form is None:
            raise VerifyException(f"its expression does not have the form '{schedule.keyword}'")
        return form

    match schedule:
        case schedules.Elementwise():
            return elementwise_launch(part.space, schedule)
        case schedules.Bound():
            return bound_launch(part, schedule)
        case schedules.Transpose():
            return transpose_launch(matched(match_transpose(part.space)), schedule)
        case schedules.Rows():
            return rows_launch(matched(match_rows(part)), schedule, target)
        case schedules.Product():
            return contraction_launch(matched(match_contraction(part.space)), schedule, target)
        case schedules.Decoding():
            return decoding_launch(matched(match_decoding(part)), schedule, target)
        case schedules.Attention():
            return attention_launch(matched(match_attention(part)), schedule, target)
