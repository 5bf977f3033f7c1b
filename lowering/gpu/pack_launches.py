"""Lets small kernels share a launch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...core.index import product
from ...core.targets.gpu import GpuTarget
from ...dialects import nn, te
from ...dialects.common.types import shape_of
from ...dialects.nn.regions import yielded
from ...dialects.simt.schedule import Elementwise, schedule_of
from ..kernel_names import KernelNames
from .heuristics.memory_bound import THREADS
from .parts import target_or_default

MOST_MEMBERS = 8
"""A block tests each member's range in turn."""


@dataclass(frozen=True)
class GpuPackLaunchesPass(ModulePass):
    """Merges independent elementwise calls that each leave most of the GPU idle.

    Their stages keep their schedules, and each takes its own range of the new kernel's blocks.
    """

    name = "gpu-pack-launches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, names = target_or_default(op), KernelNames(op)
        kernels = (x for x in op.ops if isinstance(x, te.KernelOp))
        small = {x.sym_name.data: x for x in kernels if _is_small(x, target)}
        packs: dict[tuple[str, ...], str] = {}
        for block in dict.fromkeys(call.parent for call in _calls(op)):
            assert block is not None
            for calls, views in list(_independent_calls(block, small)):
                members = tuple(call.callee.string_value() for call in calls)
                if members not in packs:
                    packs[members] = names.fresh("packed")
                    kernel = _packed([small[name] for name in members], packs[members])
                    op.body.block.insert_op_after(kernel, small[members[-1]])
                _call_once(block, calls, views, packs[members])
        called = {call.callee.string_value() for call in _calls(op)}
        for name in {name for members in packs for name in members} - called:
            Rewriter.erase_op(small[name])


def _calls(module: ModuleOp) -> list[te.CallOp]:
    return [op for op in module.walk() if isinstance(op, te.CallOp)]


def _is_small(kernel: te.KernelOp, target: GpuTarget) -> bool:
    schedules = [schedule for stage in kernel.stages if (schedule := schedule_of(stage))]
    size = product(shape_of(yielded(kernel.body.block)[0]))
    match schedules:
        case [Elementwise(threads, vector)] if threads == THREADS and isinstance(size, int):
            return 2 * size <= threads * vector * target.multiprocessors
        case _:
            return False


def _independent_calls(
    block: Block, small: Mapping[str, te.KernelOp]
) -> Iterator[tuple[list[te.CallOp], list[Operation]]]:
    """Runs of calls whose results nothing needs before the last, with the views of those."""
    calls, views, waiting = list[te.CallOp](), list[Operation](), set[SSAValue]()
    for op in block.ops:
        needs_one = any(x in waiting for inner in op.walk() for x in inner.operands)
        if needs_one and isinstance(op, nn.ReshapeOp):
            views.append(op)
            waiting.add(op.result)
            continue
        if needs_one or len(calls) == MOST_MEMBERS or op is block.last_op:
            if len(calls) > 1:
                yield calls, views
            calls, views, waiting = [], [], set()
        if isinstance(op, te.CallOp) and op.callee.string_value() in small:
            calls.append(op)
            waiting.update(op.results)


def _packed(kernels: Sequence[te.KernelOp], name: str) -> te.KernelOp:
    body, outputs = Block(), list[SSAValue]()
    for kernel in kernels:
        own = kernel.body.block
        copies: dict[SSAValue, SSAValue] = {
            x: body.insert_arg(x.type, len(body.args)) for x in own.args
        }
        body.add_ops([stage.clone(copies) for stage in kernel.stages])
        outputs += [copies[value] for value in yielded(own)]
    body.add_op(te.YieldOp.of(outputs))
    return te.KernelOp.of(body=body, sym_name=name)


def _call_once(
    block: Block, calls: Sequence[te.CallOp], views: Sequence[Operation], name: str
) -> None:
    nodes = dict.fromkeys(node for call in calls for node in call.nodes)
    merged = te.CallOp.of(
        [source for call in calls for source in call.sources],
        *(type for call in calls for type in call.result_types),
        callee=SymbolRefAttr(name),
        covers=ArrayAttr(map(StringAttr, nodes)) if nodes else None,
    )
    merged.location = calls[0].location
    block.insert_ops_after([merged, *map(block.detach_op, views)], calls[-1])
    results = iter(merged.results)
    for call in calls:
        Rewriter.replace_op(call, [], [next(results) for _ in call.results])
