"""``gpu-schedule-tiles``."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ....core.index import Atom, Index, estimate, symbol, terms_of
from ....core.targets.gpu import GpuTarget
from ....dialects import plan, simt
from ....dialects.common.diagnostics import place_of
from ....dialects.common.types import SCALAR_TYPES
from ....dialects.simt.schedule import SCHEDULE, Columns, Elementwise, Schedule, schedule_of
from ....dialects.te.stage_graph import Stage, read_kernel, write_kernel
from ....dialects.te.terms import TensorRef
from ....errors import UnsupportedError
from ...pieces import piece_of
from ...upstream.builder import INDEX, Builder, Size
from ..heuristics.contractions import OPEN_LENGTH, THREADS, tile_product_schedule
from ..heuristics.reductions import rows_schedule
from ..matchers.contraction import match_contraction
from ..matchers.rows import match_rows
from ..matchers.space import Part
from ..partition import without_copies
from ..parts import picked_from, target_or_default

_FUNCTIONS = {"min": "arith.minsi", "max": "arith.maxsi", "floordiv": "arith.floordivsi"}


@dataclass(frozen=True)
class GpuScheduleTilesPass(ModulePass):
    """Leaves each ``plan.inline`` one stage, with a schedule for one block of threads.

    What one stage gives another becomes a ``memref.alloc``. Views and casts are inlined instead,
    so that a product sees its narrow operands. The options are those of ``gpu-schedule``.
    """

    name = "gpu-schedule-tiles"
    plain: bool = False
    fast_math: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in filter(plan.is_loop_kernel, op.ops):
            for inline in [x for x in function.walk() if isinstance(x, plan.InlineOp)]:
                first, *others = inline.kernel.stages
                if others or not schedule_of(first):
                    self._split(function, inline, target_or_default(op))

    def _split(self, function: FuncOp, op: plan.InlineOp, target: GpuTarget) -> None:
        graph, b = read_kernel(op.kernel), Builder.before(op)
        memrefs = dict(zip([*graph.inputs, *graph.outputs], op.arguments, strict=False))
        extents, temporaries = _Extents(b, function, op, memrefs), list[SSAValue]()
        in_memory = {*graph.outputs, *picked_from(graph.stages)}
        for stage in without_copies(graph.stages, in_memory, casts=True):
            for tensor in (x for x in stage.results if x not in memrefs):
                memrefs[tensor] = b.alloc(_memref_for(tensor), map(extents, tensor.shape))
                temporaries.append(memrefs[tensor])
            piece = piece_of([stage], graph.inputs)
            kernel = write_kernel(piece, op.kernel.sym_name.data)
            kernel.stages[0].attributes[SCHEDULE] = simt.ScheduleAttr(self._schedule(stage, target))
            operands = [*(memrefs[x] for x in (*piece.inputs, *piece.outputs)), *op.sizes.values()]
            b.add(plan.InlineOp.of(operands, body=Block([kernel]), names=op.names))
        for memref in temporaries:
            b.op("memref.dealloc", [memref])
        Rewriter.erase_op(op)

    def _schedule(self, stage: Stage, target: GpuTarget) -> Schedule:
        part = Part(stage, {})
        if not self.plain and (form := match_contraction(part.space)):
            rows, columns = (estimate(x.size, OPEN_LENGTH) for x in (form.rows, form.columns))
            return tile_product_schedule(form, (rows, columns), target, fast_math=self.fast_math)
        if not (rows := match_rows(part)) or not (schedule := rows_schedule(rows, target)):
            return Elementwise(THREADS, 1, 1)
        if isinstance(schedule, Columns):
            teams = min(schedule.teams, target.wave_width)
        else:  # A warp needs no barrier, and the block has few of them for its rows.
            teams = THREADS // min(schedule.members, target.wave_width)
        return replace(schedule, teams=teams, members=THREADS // teams)


def _memref_for(tensor: TensorRef) -> MemRefType:
    signless = (
        np.dtype(tensor.dtype.name.removeprefix("u")) if tensor.dtype.kind == "u" else tensor.dtype
    )
    sizes = [x if isinstance(x, int) else DYNAMIC_INDEX for x in tensor.shape]
    return MemRefType(SCALAR_TYPES[signless], sizes)


class _Extents:
    """Computes an extent from the sizes and the memrefs at hand."""

    def __init__(
        self, b: Builder, function: FuncOp, op: plan.InlineOp, memrefs: dict[TensorRef, SSAValue]
    ) -> None:
        self.b, self.op = b, op
        self.sizes: dict[Index, SSAValue] = {symbol(name): x for name, x in op.sizes.items()}
        shapes: list[tuple[Sequence[Index], SSAValue]] = [(x.shape, y) for x, y in memrefs.items()]
        shapes += ((plan.argument_shape(function, x.index), x) for x in function.args)
        self.axes = {n: (x, axis) for shape, x in shapes for axis, n in enumerate(shape)}

    def __call__(self, extent: Index) -> Size:
        b = self.b
        if isinstance(extent, int):
            return extent
        try:
            parts = [reduce(b.times, map(self._atom, m), f) for m, f in terms_of(extent).items()]
        except KeyError as error:
            if extent in self.axes:
                return b.dim(*self.axes[extent])
            raise UnsupportedError(f"{place_of(self.op)}: no operand has {error}") from None
        return reduce(b.plus, parts)

    def _atom(self, atom: Atom) -> Size:
        b = self.b
        if atom.is_name:
            return self.sizes.get(atom.expr) or b.dim(*self.axes[atom.expr])
        if atom.kind == "mod":
            return self(atom.args[0] - atom.args[0] // atom.args[1] * atom.args[1])
        return b.value(_FUNCTIONS[atom.kind], [b.index(self(x)) for x in atom.args], INDEX)
