"""Hands a box of a contraction to the generator of register tiles.

Each element keeps the order of its updates, and they may be any function of it, so min-plus
products and subtractions take this path too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product

from xdsl.ir import Operation, SSAValue

from ....core.dtypes import I64, bytes_of
from ....core.index import Index, ceildiv, free_names, minimum, symbol
from ....dialects import simd
from ....dialects.simd.builder import Value
from ....dialects.te import Nest, terms
from ....dialects.te.stage_graph import at_position
from ....dialects.te.terms import TensorRef
from ....passes.affine.contractions import Contraction, contraction_in
from ....passes.affine.loops import LOADS, memref_of, subscripts_of
from ....passes.panels import panel_vectors, tile_rows, vector_lanes
from ..heuristics.tiles import MAX_ROWS
from ..loops.memory import CACHE_LINE, Buffer, memref_type
from ..loops.reduction import Reduction, Totals
from ..loops.regions import Span
from ..loops.tile import Context, Point, Tile
from ..loops.tiling import Slots, Tiling
from .emitter import UNBOUNDED, Emitter, Size

Buffers = dict[Operation, Buffer]


def emit_contraction(e: Emitter, loop: Operation) -> bool:
    """False, and builds nothing, if the loops are not of the form that their mark promises."""
    if (contraction := contraction_in(loop)) is None:
        return False
    firsts = [e.extreme("max", list(map(e.size, x.lower))) for x in contraction.ranges]
    ends = [e.extreme("min", list(map(e.size, x.upper))) for x in contraction.ranges]
    extents = [e.add(end, e.multiply(first, -1)) for first, end in zip(firsts, ends, strict=True)]
    e.items.update(
        (x.variable, e.value(at)) for x, at in zip(contraction.ranges, firsts, strict=True)
    )
    e.builder.forget_loads()
    is_filled = e.value(e.extreme("min", extents)) > 0
    e.when(is_filled, lambda: _Box(e, contraction, extents).emit())
    return True


class _Box:
    """Every operand is a tensor of (i, j, k), with no stride along an axis that it ignores."""

    def __init__(self, e: Emitter, contraction: Contraction, extents: Sequence[Size]) -> None:
        self.e, self.indices, self.contraction = e, e.indices, contraction
        self.rows, self.columns, self.depth = map(self.index, extents)
        self.output = self.buffer(contraction.store)
        self.operands = {load: self.buffer(load) for load in contraction.operands}
        self.packed = [
            load
            for load, buffer in self.operands.items()
            if buffer.strides[0] == 0 and 0 not in buffer.strides[1:]
        ]
        target, buffers = e.shared.target, [self.output, *self.operands.values()]
        self.lanes = min(vector_lanes(target, x.dtype) for x in buffers)
        vectors = min(
            panel_vectors(target, 4), max(panel_vectors(target, 4) // max(len(self.packed), 1), 2)
        )
        self.width = vectors * self.lanes
        spare = (len(self.packed) - 1) * vectors + len(self.operands) - len(self.packed)
        self.height = max(min(tile_rows(target, vectors) - spare // vectors, MAX_ROWS), 1)
        row = sum(bytes_of([self.width], self.operands[x].dtype) for x in self.packed)
        self.block = max(target.l1_bytes * 2 // 3 // max(row, CACHE_LINE), 1)
        """The steps of the reduction whose packed panels fit in the first-level cache."""

    def index(self, x: Size) -> Index:
        return x if isinstance(x, int) else self.indices.name(x, UNBOUNDED)

    def buffer(self, access: Operation) -> Buffer:
        e, memref, at = self.e, self.e.memref(memref_of(access)), subscripts_of(access)

        def stride(variable: SSAValue) -> Index:
            pairs = zip(at, memref.strides, strict=True)
            return sum(self.index(y) * x.terms[variable] for x, y in pairs if variable in x.terms)

        strides = tuple(stride(x.variable) for x in self.contraction.ranges)
        start = e.total([memref.offset, *map(e.multiply, map(e.integer, at), memref.strides)])
        first = self.index(e.value(start))
        return Buffer(self.indices, memref.memory, memref.dtype, strides, (0, 0, 0), first)

    def emit(self) -> None:
        indices, columns = self.indices, Tiling((Span.whole(self.columns),), self.width, self.lanes)

        def block(number: Index) -> None:
            first = number * self.block
            steps = Span(
                first,
                indices.simplified(minimum(self.depth - first, self.block), self.block + 1),
                self.block,
            )

            def panel(slots: Slots) -> None:
                operands = self.operands | self.pack(steps, slots)
                indices.repeat(
                    ceildiv(self.rows, self.height), lambda n: self.tile(operands, n, slots, steps)
                )

            indices.repeat(columns.count, lambda n: columns.emit(indices, n, panel))

        indices.repeat(ceildiv(self.depth, self.block), block)

    def pack(self, steps: Span, slots: Slots) -> Buffers:
        """Copies what all rows read, so that they read it aligned, in order and from the cache."""
        indices, offset, panels = self.indices, self.e.shared.scratch_top, {}
        origin = 0, indices.at_lane(slots[0][0], 0), steps.start
        for load in self.packed:
            source = self.operands[load]
            op = simd.ScratchOp.of([indices.value(offset).ssa], memref_type(source.dtype))
            indices.builder.insert(op)
            memory = indices.builder.wrap(op.result, I64)
            panel = panels[load] = Buffer(indices, memory, source.dtype, (0, 1, self.width), origin)
            offset += bytes_of([self.block, self.width], source.dtype)

            def copy(k: Index, source: Buffer = source, panel: Buffer = panel) -> None:
                for j, mask in slots:
                    panel.store(
                        source.load(source.offset([0, j, k]), mask), panel.offset([0, j, k])
                    )

            def transpose(k: Index, source: Buffer = source, panel: Buffer = panel) -> None:
                for j, _ in slots:
                    for n, x in enumerate(source.load_transposed(source.offset([0, j, k]))):
                        panel.store(x, panel.offset([0, j, k + n]))

            squares: Index = 0
            is_whole = all(indices.lanes(free_names(j)) and not mask for j, mask in slots)
            if source.strides[1] != 1 and source.strides[2] == 1 and is_whole:
                squares = steps.extent // self.lanes
                indices.repeat(squares, lambda n: transpose(steps.start + n * self.lanes))
            done = squares * self.lanes
            indices.repeat(steps.extent - done, lambda n: copy(steps.start + done + n))  # noqa: B023
        self.e.shared.need_scratch(offset)
        return panels

    def tile(self, operands: Buffers, number: Index, slots: Slots, steps: Span) -> None:
        """Rows past the end repeat the last one."""
        indices, shape = self.indices, (self.rows, self.columns, self.depth)
        ends = (minimum(number * self.height + n, self.rows - 1) for n in range(self.height))
        rows = [indices.simplified(row, self.rows) for row in ends]
        points = [Point(at_position([i, j]), mask) for i, (j, mask) in product(rows, slots)]
        at = [*map(symbol, points[0].at), steps.start + symbol("r0")]
        loads = {
            op: terms.Load(x.dtype, TensorRef(shape, x.dtype), tuple(at))
            for op, x in operands.items()
        }
        update = terms.Apply(self.output.dtype, "update", tuple(loads.values()))
        updates = terms.Reduce(update.dtype, "update", (("r0", steps.extent),), update)
        buffers = {load.tensor: operands[op] for op, load in loads.items()}

        def in_order(tile: Tile, term: terms.Reduce, points: Sequence[Point]) -> Totals:
            return _Updates(tile, term, points, self, loads).along()

        tile = Tile(Context(indices, buffers, Nest(lanes=self.lanes), in_order), points)
        for point, total in zip(points, in_order(tile, updates, points), strict=True):
            self.output.store(total, self.offset(point), point.mask)

    def offset(self, point: Point) -> Index:
        return self.output.offset([*point.at.values(), 0])


class _Updates(Reduction):
    """Starts from the output's elements, and steps by the body of the user's loop."""

    def __init__(
        self,
        tile: Tile,
        term: terms.Reduce,
        points: Sequence[Point],
        box: _Box,
        loads: Mapping[Operation, terms.Load],
    ) -> None:
        super().__init__(tile, term, points)
        self.box, self.loads = box, loads

    def starts(self) -> list[Value]:
        return [self.box.output.load(self.box.offset(p), p.mask) for p in self.points]

    def accumulate(self, context: Context, points: Sequence[Point], totals: Totals) -> Totals:
        tile, e, contraction = Tile(context, points), self.box.e, self.box.contraction
        updated = []
        for point, total in zip(points, totals, strict=True):
            for op in contraction.body:
                if op.name not in LOADS:
                    e.operation(op)
                else:
                    x = tile.value(self.loads[op], point) if op in self.loads else total
                    e.items[op.results[0]] = x.spread(total.lanes)
            updated.append(e[contraction.store.operands[0]].spread(total.lanes))
        return updated
