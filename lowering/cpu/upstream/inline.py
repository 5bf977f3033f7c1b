"""A ``te.kernel`` on views of memory, as a part of the loops around it."""

from __future__ import annotations

from dataclasses import replace

from xdsl.dialects.builtin import i64
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import Rewriter

from ....core.dtypes import I64
from ....core.index import Index, bounds, estimate, product, substitute, var
from ....core.limits import MAX_ELEMENTS
from ....dialects import plan, simd
from ....dialects.common.diagnostics import place_of
from ....dialects.simd.builder import Value
from ....dialects.te.stage_graph import read_kernel
from ....errors import UnsupportedError
from ..heuristics import default_schedule
from ..loops.kernel import KernelEmitter
from ..loops.memory import Buffer
from .accesses import OUT_OF_RANGE
from .emitter import UNBOUNDED, Emitter, MemRef, Rule, Size
from .memrefs import row_major


def _inline(e: Emitter, op: plan.InlineOp) -> None:
    graph, memrefs = read_kernel(op.kernel), [e.memref(x) for x in (*op.inputs, *op.outputs)]
    if not all(stage.nest for stage in graph.stages):
        is_strided = any(list(x.strides) != row_major(e, x.sizes) for x in memrefs)
        nests = default_schedule(
            graph, e.shared.target, one_task=not e.may_fork, is_strided=is_strided
        )
        for stage, nest in zip(graph.stages, nests, strict=True):
            stage.nest = nest
    body = Block(arg_types=[i64, *(x.memory.ssa.type for x in memrefs)])
    kernel = KernelEmitter(graph, op.kernel.sym_name.data, body)
    for tensor, memref in zip([*graph.inputs, *graph.outputs], memrefs, strict=True):
        kernel.buffers[tensor] = _viewing(e, kernel.buffers[tensor], tensor.shape, memref)
    kernel.scratch_bytes = e.shared.scratch_top
    kernel.in_place = not set(op.inputs).isdisjoint(op.outputs)
    tasks, sizes = kernel.emit(), {name: e[x] for name, x in op.sizes.items()}
    most = bounds(substitute(kernel.scratch_bytes, {name: var(name, UNBOUNDED) for name in sizes}))
    if most is None or estimate(most[1]) > MAX_ELEMENTS:
        raise UnsupportedError("the size of a temporary in it has no bound")
    e.shared.need_scratch(most[1])
    _locate_checks(body, op)
    given = {name: e.indices.name(x, UNBOUNDED) for name, x in sizes.items()}
    count = e.indices.value(substitute(tasks, given))

    def run(task: Value) -> None:
        _splice(e, body, [task.ssa, *(x.memory.ssa for x in memrefs)], sizes)

    if not e.may_fork or tasks == 1:
        e.builder.loop(count, lambda task, _: run(task) or ())
        return
    with e.builder.inside(block := Block(arg_types=[i64])):
        run(e.builder.wrap(block.args[0], I64))
    e.builder.insert(simd.ParallelOp.of([count.ssa], body=block))


def _viewing(e: Emitter, buffer: Buffer, shape: tuple[Index, ...], memref: MemRef) -> Buffer:
    """A stride that follows from the shape stays an expression, so that axes can still be fused."""

    def named(x: Size) -> Index:
        if isinstance(x, int):
            return x
        return buffer.indices.name(buffer.indices.builder.wrap(x.ssa, I64), UNBOUNDED)

    pairs = enumerate(zip(memref.strides, row_major(e, memref.sizes), strict=True))
    strides = (product(shape[axis + 1 :]) if x == y else named(x) for axis, (x, y) in pairs)
    return replace(buffer, strides=tuple(strides), start=named(memref.offset))


def _locate_checks(body: Block, op: plan.InlineOp) -> None:
    """A launch's errors name the launch, which here is a whole loop kernel."""
    place = place_of(op).replace("%", "%%").replace("\0", " ")
    for check in [x for x in body.walk() if isinstance(x, simd.CheckOp)]:
        message = f"{place}: {OUT_OF_RANGE.format('%lld', '%lld')}"
        Rewriter.replace_op(check, simd.AssertOp.of(check.operands, message=message))


def _splice(e: Emitter, body: Block, arguments: list[SSAValue], sizes: dict[str, Value]) -> None:
    """Moves the operations of a task here."""
    for old, new in zip(body.args, arguments, strict=True):
        old.replace_all_uses_with(new)
    for op in list(body.ops):
        if isinstance(op, simd.ExtentOp) and (size := sizes.get(str(op.of_symbol.data))):
            op.result.replace_all_uses_with(size.ssa)
        else:
            e.builder.insert(body.detach_op(op))


RULES: dict[str, Rule] = {"plan.inline": _inline}
