"""``nn.update_slice``: the result already holds the destination, so only the update is copied."""

from __future__ import annotations

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block

from ....core.dtypes import I32, I64
from ....core.index import Index, ceildiv, maximum, substitute
from ....core.shapes import flatten
from ....dialects import nn, plan, simt
from ....dialects.common.diagnostics import place_of
from ....dialects.common.types import shape_of
from ....dialects.simt.builder import Array, Builder
from ....dialects.simt.ops import TIED, WIDEST_ACCESS, memref_type
from ....dialects.te.stage_graph import at_position
from ....errors import UnsupportedError
from ..matchers.space import LANE, Axes

THREADS = 256


def routine_to_simt(routine: plan.RoutineOp) -> simt.KernelOp:
    if not isinstance(op := routine.operation, nn.UpdateSliceOp):
        raise UnsupportedError(f"{place_of(routine)}: a GPU has no routine for {op.name}")
    body = Block(arg_types=list(map(memref_type, (op.dtype, I64, op.dtype))))
    b, part = Builder(body), shape_of(op.update)
    update, starts, result = (Array(b, x) for x in body.args)
    axes, has_whole_rows = Axes(tuple(at_position(part).items())), part[-1:] == op.shape[-1:]
    lanes = axes.widest_vector(WIDEST_ACCESS // op.dtype.itemsize if has_whole_rows else 1)
    vectors = axes.size // lanes

    def first(axis: int) -> Index:
        if (room := maximum(op.shape[axis] - part[axis], 0)) == 0:
            return 0
        start = b.apply("min", starts[axis], b.index(room, I64))
        return b.bind("start", b.apply("max", start, 0), room + 1)

    def copy(number: Index) -> None:
        own = [substitute(x, {LANE: 0}) for x in axes.vector_at(number, lanes).values()]
        # No kernel may write outside its result, even if the update does not fit.
        with b.when(*(extent - 1 - x for extent, x in zip(op.shape, own, strict=True))):
            at = [first(axis) + x for axis, x in enumerate(own)]
            result.store(flatten(at, op.shape), update.load(number * lanes, lanes))

    if (blocks := ceildiv(vectors, THREADS)) != 0:
        block = b.bind("block", b.emit(simt.BlockOp, [], I32)[0], blocks)
        number = block * THREADS + b.bind("thread", b.emit(simt.ThreadOp, [], I32)[0], THREADS)
        with b.when(vectors - 1 - number):
            copy(b.let("vector", number, vectors))
    sizes = {"blocks": blocks, "threads": THREADS, "flops": 0}
    kernel = simt.KernelOp.of(body=body, sym_name=routine.sym_name, **sizes)
    kernel.location, kernel.attributes[TIED] = routine.location, UnitAttr()
    return kernel
