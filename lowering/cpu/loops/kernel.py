"""The loops of a whole kernel, as its schedule says."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from xdsl.dialects.builtin import i64
from xdsl.ir import Block

from ....core.dtypes import I64, bytes_of
from ....core.index import Index, ceildiv, estimate, maximum, minimum, product
from ....core.shapes import Shape, unflatten
from ....dialects import simd
from ....dialects.simd.builder import Builder, Value
from ....dialects.te import Nest, terms
from ....dialects.te.accesses import box_conditions
from ....dialects.te.nest import MOST_COPIES
from ....dialects.te.stage_graph import Stage, StageGraph, at_position, axis_name
from ....dialects.te.terms import Substitution, TensorRef, Term
from ....errors import InvalidModelError
from ....runtime.kernel import MIN_SCRATCH_BYTES
from ...work import INSTRUCTIONS_PER_CYCLE, SMALLEST_TASK, flops_of, instructions_per_vector
from .elements import store_tile
from .hoisting import Update, hoist_splits, hoistable, names_of_totals, starts_of
from .indices import Indices
from .memory import CACHE_LINE, Buffer, memref_type, row_major
from .reduction import emit_reduction
from .regions import Box, Span, needed_boxes, span_within
from .tile import Context, Point, Tile
from .tiling import Slots, Tiling, tilings_of


def emit_kernel(graph: StageGraph, name: str) -> simd.KernelOp:
    flops = flops_of(graph)
    tensors = [*graph.inputs, *graph.outputs]
    block = Block(arg_types=[i64, *(memref_type(x.dtype) for x in tensors)])
    emitter = KernelEmitter(graph, name, block)
    tasks = emitter.emit()
    return simd.KernelOp.of(
        body=block,
        sym_name=name,
        tasks=tasks,
        scratch_bytes=emitter.scratch_bytes,
        flops=flops,
    )


@dataclass(frozen=True)
class _Piece:
    """Expressions to compute over a box of a stage."""

    stage: Stage
    expressions: Sequence[Term]
    nest: Nest
    tilings: Sequence[Tiling]
    results: Sequence[TensorRef]
    is_whole: bool = True
    """If not, it starts, updates or finishes the totals of a hoisted reduction."""
    update: Update | None = None
    constant_along: Sequence[frozenset[int]] = ()
    """For each result, the fused axes along which one element stands for all."""

    def by_shape(self, windows: Sequence[Span]) -> Iterator[tuple[_Piece, Sequence[Span]]]:
        """The widest totals come first, since they read the old values of the narrower ones."""
        if not any(self.constant_along):
            yield self, windows
            return
        for constant in sorted(dict.fromkeys(self.constant_along), key=len):
            own = [n for n, fused in enumerate(self.constant_along) if fused == constant]
            tilings, inner = list(self.tilings), list(windows)
            for fused in constant:
                first = tuple(Span(x.start, 1, 1) for x in tilings[fused].spans)
                tilings[fused], inner[fused] = Tiling(first, 1), Span.whole(1)
            expressions, results = (
                [self.expressions[n] for n in own],
                [self.results[n] for n in own],
            )
            changes = {"expressions": expressions, "results": results, "tilings": tilings}
            yield replace(self, constant_along=(), **changes), inner


class KernelEmitter:
    def __init__(self, graph: StageGraph, name: str, block: Block) -> None:
        hoist_splits(graph)
        self.graph, self.name = graph, name
        self.in_place = False
        """Whether an output lies on an input, although some extent is symbolic."""
        self.copies = 1
        """That the unrolled loops around the present place make."""
        self.indices = Indices(builder := Builder(block))
        self.task = builder.wrap(block.args[0], I64)
        self.scratch_bytes: Index = MIN_SCRATCH_BYTES
        self.buffers: dict[TensorRef, Buffer] = {}
        for x, memref in zip([*graph.inputs, *graph.outputs], block.args[1:], strict=True):
            strides, origin = row_major(x.shape, x.dtype)[1:], (0,) * len(x.shape)
            memory = builder.wrap(memref, I64)
            self.buffers[x] = Buffer(self.indices, memory, x.dtype, strides, origin)
        self.guests: dict[tuple[Stage, int], list[Stage]] = {}
        for stage in graph.stages:
            if at := _nest(stage).at:
                self.guests.setdefault((graph.stages[at[0]], at[1]), []).append(stage)

    def emit(self) -> Index:
        """Returns the number of tasks. Several stages at the top level make one task."""
        roots = [stage for stage in self.graph.stages if not _nest(stage).at]
        if len(roots) > 1:
            for stage in roots:
                self.compute(stage, tuple(map(Span.whole, stage.shape)))
            return 1
        (root,) = roots
        piece = self.piece(root, root.expressions, _nest(root), tuple(map(Span.whole, root.shape)))
        whole = [Span.whole(tiling.count) for tiling in piece.tilings]
        parallel = piece.nest.loops[: piece.nest.parallel]
        trips = [ceildiv(whole[fused].extent, step) for fused, step in parallel]
        if product(root.shape) == 0:
            return 0

        def take(turn: Value) -> None:
            counters, windows = unflatten(self.indices.name(turn, turns), trips), list(whole)
            for (fused, step), counter, count in zip(parallel, counters, trips, strict=True):
                counter = self.indices.simplified(counter, count)
                windows[fused] = self.narrow(windows[fused], step, counter)
            self.descend(piece, len(parallel), windows)

        if isinstance(turns := product(trips), int):
            take(self.task)
            return turns
        # If the symbolic dimensions prove smaller than was guessed, a task takes more turns.
        tasks = minimum(turns, self.worthwhile_tasks())
        total, divisor = self.indices.value(turns), self.indices.value(maximum(tasks, 1))
        first, end = (task * total / divisor for task in (self.task, self.task + 1))
        self.indices.builder.loop(end - first, lambda n, _: take(first + n) or ())
        return tasks

    def worthwhile_tasks(self) -> Index:
        """One, or an even number."""
        cycles = sum(
            product(stage.shape)
            * instructions_per_vector(stage)
            // (INSTRUCTIONS_PER_CYCLE * _nest(stage).lanes)
            for stage in self.graph.stages
        )
        return maximum(cycles // (2 * SMALLEST_TASK) * 2, 1)

    def piece(self, stage: Stage, expressions: Sequence[Term], nest: Nest, box: Box) -> _Piece:
        # Uneven tiles would give the stages inside this one extents that are not constant.
        is_host = any(host is stage for host, _ in self.guests)
        balanced = bool(terms.reductions(*(x.likely for x in expressions))) and not (
            is_host or nest.exact
        )
        lanes = 1 if nest.across else nest.lanes
        tilings = tilings_of(nest.axes, nest.tile, lanes, box, balanced=balanced)
        return _Piece(stage, expressions, nest, tilings, stage.results)

    def compute(self, stage: Stage, box: Box) -> None:
        for tensor in stage.results:
            if tensor not in self.graph.outputs:
                self.buffers[tensor] = self.allocate(tensor, box)
        for piece in self.pieces(stage, box):
            if all(tiling.extent != 0 for tiling in piece.tilings):
                self.descend(piece, 0, [Span.whole(tiling.count) for tiling in piece.tilings])

    def allocate(self, tensor: TensorRef, box: Box, constant: Collection[int] = ()) -> Buffer:
        """It holds one element along each ``constant`` axis."""
        dtype, builder = tensor.dtype, self.indices.builder
        shape = tuple(1 if axis in constant else span.capacity for axis, span in enumerate(box))
        size, *strides = row_major(shape, dtype, staggered=True)
        strides = [0 if axis in constant else stride for axis, stride in enumerate(strides)]
        op = simd.ScratchOp.of([self.indices.value(self.scratch_bytes).ssa], memref_type(dtype))
        builder.insert(op)
        self.scratch_bytes += ceildiv(bytes_of([size], dtype), CACHE_LINE) * CACHE_LINE
        origin = tuple(span.start for span in box)
        return Buffer(self.indices, builder.wrap(op.result, I64), dtype, tuple(strides), origin)

    def pieces(self, stage: Stage, box: Box) -> Iterator[_Piece]:
        """Splits padding into its borders and its inside, where no branch is left."""
        nest, expression = _nest(stage), stage.expressions[0]
        if (faces := box_conditions(stage.expressions)) is None:
            yield self.piece(stage, stage.expressions, nest, box)
            return
        inside, outside = expression.parts
        plain = Nest(
            axes=tuple((axis,) for axis in range(len(box))),
            tile=(*[1] * (len(box) - 1), nest.lanes),
            loops=tuple((axis, 1) for axis in range(len(box))),
            lanes=nest.lanes,
        )
        for name, sign, rest in faces:
            axis = list(at_position(stage.shape)).index(name)
            span, edge = box[axis], -rest if sign > 0 else rest + 1
            before, after = (
                (*box[:axis], span_within(part, span, self.indices.simplified), *box[axis + 1 :])
                for part in ((0, edge - 1), (edge, stage.shape[axis] - 1))
            )
            border, box = (before, after) if sign > 0 else (after, before)
            # A border reads nothing, so it takes a stage that no other is computed inside.
            without_guests = Stage(stage.results, ())
            yield replace(self.piece(stage, [outside], plain, border), stage=without_guests)
        yield self.piece(stage, [inside], nest, box)

    def narrow(self, window: Span, step: int, counter: Index) -> Span:
        """The tiles that one turn of a loop takes."""
        start = window.start + counter * step
        if window.extent % step == 0:
            return Span(start, step, step)
        extent = minimum(step, window.extent - counter * step)
        return Span(start, self.indices.simplified(extent, step + 1), minimum(step, window.most))

    def descend(
        self, piece: _Piece, depth: int, windows: Sequence[Span], turn: tuple[Index, Index] = (0, 1)
    ) -> None:
        outside = dict(self.buffers)
        if guests := self.guests.get((piece.stage, depth)):
            reader = piece.stage if piece.is_whole else Stage((), tuple(piece.expressions))
            stages = [*self.graph.stages[: self.graph.stages.index(piece.stage)], reader]
            box, name = self.box(piece, windows), self.indices.simplified
            boxes = needed_boxes(stages, reader, box, outside, name)
            for guest in guests:
                if guest in boxes:
                    self.compute(guest, boxes[guest])
        for part, own in piece.by_shape(windows):
            self.enter(part, depth, own, turn)
        self.buffers = outside

    def enter(
        self, piece: _Piece, depth: int, windows: Sequence[Span], turn: tuple[Index, Index]
    ) -> None:
        """The loop at ``depth``, and all inside it."""
        order = piece.nest.order
        if depth == len(order):
            self.tile(piece, tuple(window.start for window in windows), turn, [])
        elif loop := order[depth]:
            fused, step = loop
            trips, most = (ceildiv(x, step) for x in (windows[fused].extent, windows[fused].most))

            def body(counter: Index) -> None:
                inner = [
                    *windows[:fused],
                    self.narrow(windows[fused], step, counter),
                    *windows[fused + 1 :],
                ]
                self.descend(
                    piece, depth + 1, inner, (counter, most if isinstance(most, int) else trips)
                )

            self.repeat(piece, depth, trips, most, body)
        elif piece.is_whole:
            for part in self.around_totals(piece, self.box(piece, windows)):
                self.enter(part, depth, windows, turn)
        elif update := piece.update:

            def one_turn(counter: Index) -> None:
                rest = update.at(counter)
                inside = replace(piece, expressions=rest.expressions, update=rest)
                work = partial(self.descend, inside, depth + 1, windows, turn)
                # Testing a turn pays only if it may spare other stages.
                condition = (piece.stage, depth + 1) in self.guests and rest.condition
                if condition and all(x.tensor in self.buffers for x in terms.loads(condition)):
                    self.if_anywhere(condition, self.box(piece, windows), work)
                else:
                    work()

            self.repeat(piece, depth, update.axes[0][1], update.axes[0][1], one_turn)
        else:
            self.descend(piece, depth + 1, windows, turn)

    def if_anywhere(self, condition: Term, box: Box, work: Callable[[], None]) -> None:
        """Skips ``work`` if ``condition`` is false in the whole box."""
        spans = {axis_name(axis): span for axis, span in enumerate(box)}
        spans = {name: span for name, span in spans.items() if name in condition.names}

        def inside(*offsets: Index) -> Term:
            at = {name: x.start + n for (name, x), n in zip(spans.items(), offsets, strict=True)}
            return Substitution(at, depth=len(spans))(condition)

        anywhere, point = terms.reduce("max", [x.extent for x in spans.values()], inside), Point({})
        tile = Tile(Context(self.indices, self.buffers, Nest(), emit_reduction), [point])
        self.indices.builder.branch(tile.value(anywhere, point), lambda: work() or (), tuple)

    def around_totals(self, piece: _Piece, box: Box) -> Iterator[_Piece]:
        """As in TVM, one nest starts the totals, one updates them, and one computes the results."""
        try:
            whole = hoistable(piece.expressions, len(piece.nest.hoisted))
        except InvalidModelError as error:
            raise InvalidModelError(f"@{self.name}: hoisted: {error}") from None
        starts, totals, constant = starts_of(whole), piece.results, list[frozenset[int]]()
        if tuple(piece.expressions) != (whole,) or starts[0].dtype != whole.dtype:
            totals = [TensorRef(piece.stage.shape, x.dtype) for x in starts]
            for tensor, names in zip(totals, names_of_totals(whole), strict=True):
                constant.append(_constant_along(piece.nest, names))
                axes = [axis for fused in constant[-1] for axis in piece.nest.axes[fused]]
                self.buffers[tensor] = self.allocate(tensor, box, axes)
        loads = [terms.load(x, piece.stage.variables) for x in totals]
        piece = replace(piece, is_whole=False)
        of_totals = replace(piece, results=totals, constant_along=constant)
        yield replace(of_totals, expressions=starts)
        yield replace(of_totals, update=Update.of(whole, loads))
        if totals is not piece.results:
            is_generic = isinstance(whole, terms.GenericReduce)
            done = terms.side_by_side(loads) if is_generic else terms.cast(loads[0], whole.dtype)
            yield replace(piece, expressions=terms.replaced(piece.expressions, {whole: done}))

    def repeat(
        self, piece: _Piece, depth: int, trips: Index, most: Index, body: Callable[[Index], None]
    ) -> None:
        if depth not in piece.nest.unrolled:
            self.indices.repeat(trips, body)
            return
        outside, count = self.copies, estimate(most, 1 << 40)
        self.copies *= count
        self.require_few_copies(piece.nest)
        for counter in range(count):
            self.indices.choose(trips - 1 - counter, partial(body, counter), lambda: None)
        self.copies = outside

    def require_few_copies(self, nest: Nest) -> None:
        if self.copies * nest.copies > MOST_COPIES:
            raise InvalidModelError(
                f"@{self.name}: the unrolled loops make over {MOST_COPIES} copies of an expression"
            )

    def box(self, piece: _Piece, windows: Sequence[Span]) -> Box:
        spans: dict[int, Span] = {}
        for fused, tiling, window in zip(piece.nest.axes, piece.tilings, windows, strict=True):
            spans.update(zip(fused, tiling.box(window, self.indices.simplified), strict=True))
        return tuple(spans[axis] for axis in sorted(spans))

    def tile(
        self, piece: _Piece, tiles: Shape, turn: tuple[Index, Index], chosen: Sequence[Slots]
    ) -> None:
        if (fused := len(chosen)) < len(tiles):
            piece.tilings[fused].emit(
                self.indices, tiles[fused], lambda x: self.tile(piece, tiles, turn, [*chosen, x])
            )
            return
        for load in terms.loads(*piece.expressions):
            if load.tensor not in self.buffers:
                number = self.graph.stages.index(self.graph.producers()[load.tensor])
                raise InvalidModelError(
                    f"@{self.name}: the schedule computes stage {number} inside a loop, "
                    "but it is read outside that loop"
                )
        self.require_few_copies(piece.nest)
        if not piece.is_whole:
            self.indices.builder.forget_loads()  # The totals have changed since.
        points = [_point(piece, slots) for slots in itertools.product(*chosen)]
        tile = Tile(Context(self.indices, self.buffers, piece.nest, emit_reduction, turn), points)
        buffers = [self.buffers[tensor] for tensor in piece.results]
        store_tile(tile, piece.expressions, buffers, is_update=self.in_place or bool(piece.update))


def _constant_along(nest: Nest, names: Collection[str]) -> frozenset[int]:
    if len(nest.hoisted) > 1:
        return frozenset()  # A loop between the hoisted ones would update such a total too often.
    is_used = [any(axis_name(axis) in names for axis in fused) for fused in nest.axes]
    return frozenset(fused for fused, used in enumerate(is_used) if not used)


def _point(piece: _Piece, slots: Slots) -> Point:
    at: dict[str, Index] = {}
    for fused, tiling, (offset, _) in zip(piece.nest.axes, piece.tilings, slots, strict=True):
        at.update(zip(map(axis_name, fused), tiling.position(offset), strict=True))
    return Point(at, slots[-1][1] if slots else None)


def _nest(stage: Stage) -> Nest:
    assert stage.nest is not None
    return stage.nest
