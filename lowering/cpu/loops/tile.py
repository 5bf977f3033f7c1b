"""Computes an expression at all the points of a register tile.

This is the micro-kernel, and also every other inner loop. The points share one loop per reduction,
with an accumulator each, and a load that several points make is built once.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from ....core.dtypes import U64, working_type
from ....core.index import Index, free_names, substitute
from ....core.targets.matrix_instructions import packing_of
from ....dialects import simd
from ....dialects.common.scalar import identity
from ....dialects.simd.builder import Value
from ....dialects.te import Nest, terms
from ....dialects.te.terms import TensorRef, Term
from . import functions
from .indices import Indices
from .memory import Buffer


@dataclass(frozen=True)
class Point:
    """An element of a tile, or a vector of them."""

    at: Mapping[str, Index]
    mask: Value | None = None
    """The lanes that count, if not all. At least one does."""

    def key(self, term: Term) -> object:
        """Equal for points at which ``term`` is the same."""
        return term, self.mask, *map(self.at.get, term.names)

    def index(self, index: Index) -> Index:
        return substitute(index, self.at)


@dataclass(frozen=True)
class Context:
    """What the code of one stage is generated with."""

    indices: Indices
    buffers: Mapping[TensorRef, Buffer]
    nest: Nest
    reduce: Callable[[Tile, terms.Reduce, Sequence[Point]], Sequence[Value]]
    """Gives each point's results, one point after another."""
    turn: tuple[Index, Index] = (0, 1)
    """The innermost loop's counter, and its number of trips, or a constant bound on that."""


@dataclass(frozen=True, eq=False, repr=False)
class Step(terms.Apply):
    """Adds its second operand to a reduction's total, which is the first."""


Path = tuple[tuple[terms.If, bool], ...]
"""The branches that were decided at compile time on the way to a term."""


@dataclass
class Tile:
    context: Context
    points: Sequence[Point]
    known: dict[object, Value] = field(default_factory=dict)
    inside: Collection[terms.If] = ()
    """Branches whose conditions hold at every point."""

    def value(self, term: Term, point: Point, path: Path = ()) -> Value:
        if (result := self.known.get(key := point.key(term))) is not None:
            return result
        indices = self.context.indices
        match term:
            case terms.Load():
                result = self._load(term, point, path)
            case terms.Constant():
                wide = working_type(term.dtype)
                result = indices.builder.constant(term.value.astype(wide), wide)
            case terms.Position():
                result = indices.value(point.index(term.index))
            case terms.Unlikely():
                self._unlikely(term, self._companions(term, path), path)
                result = self.known[key]
            case Step(operands=(total, own)):
                result = self.accumulate(term.function, self.value(total, point), own, point)
            case terms.Apply(function="bitcast", operands=(x,)):
                result = functions.bitcast(self.value(x, point, path), x.dtype, term.dtype)
            case terms.Apply():
                operands = [self.value(operand, point, path) for operand in term.operands]
                result = functions.apply(term.function, term.dtype, *operands)
            case terms.Choose():
                result = self._choose(term, point, path)
            case terms.Result(total=total):
                points, results = self._companions(total, path), total.results
                keys = (other.key(x) for other in points for x in results)
                self.known.update(zip(keys, self.context.reduce(self, total, points), strict=True))
                result = self.known[key]
            case terms.Reduce():
                points = self._companions(term, path)
                totals = self.context.reduce(self, term, points)
                for other, total in zip(points, totals, strict=True):
                    self.known[other.key(term)] = total
                result = self.known[key]
            case terms.DynamicReduce():
                self._steps(term, self._companions(term, path), path)
                result = self.known[key]
            case _:
                assert isinstance(term, terms.If)
                result = self._branch(term, point, path)
        self.known[key] = result
        return result

    def accumulate(self, kind: str, total: Value, term: Term, point: Point) -> Value:
        """One step of a reduction. A sum of products takes one instruction."""
        function = term.function if isinstance(term, terms.Apply) else ""
        packing = packing_of(function, term.dtype)
        if kind == "add" and packing and function == packing.multiply:
            a, b = (self.value(x, point) for x in term.parts)
            return functions.multiply_add(function, a, b, total)
        return functions.FUNCTIONS[kind](total, self.value(term, point))

    def lanes(self, term: Term, point: Point) -> int:
        """The length of ``term`` at ``point``, unless its lanes turn out to be equal."""
        used = (index for name, index in point.at.items() if name in term.names)
        return self.context.indices.lanes(free_names(*used))

    def _companions(self, term: Term, path: Path) -> list[Point]:
        """The points that reach ``term`` too, one for each value that it takes."""
        points = (p for p in self.points if all(self._decide(c, p) is taken for c, taken in path))
        return list({point.key(term): point for point in points}.values())

    def _conditions(self, term: terms.If, point: Point) -> tuple[Index, ...] | None:
        def for_whole_vector(condition: Index) -> Index:
            lanes = self.context.indices.lanes(free_names(condition))
            coarse = condition // lanes if lanes else condition
            return condition if self.context.indices.lanes(free_names(coarse)) else coarse

        if term in self.inside:
            return ()
        return terms.undecided(for_whole_vector(point.index(x)) for x in term.nonnegative)

    def _decide(self, term: terms.If, point: Point) -> bool | None:
        conditions = self._conditions(term, point)
        return None if conditions else conditions is not None

    def _branch(self, term: terms.If, point: Point, path: Path) -> Value:
        if not (conditions := self._conditions(term, point)):
            taken = conditions is not None
            return self.value(term.then if taken else term.otherwise, point, (*path, (term, taken)))
        builder, lanes = self.context.indices.builder, self.lanes(term, point)
        holds = self.context.indices.holds(conditions)

        def side(part: Term, mask: Value | None) -> Callable[[], Sequence[Value]]:
            alone = replace(point, mask=mask)
            return lambda: [Tile(self.context, [alone]).value(part, alone).spread(lanes)]

        if not holds.lanes:
            return builder.branch(holds, *(side(part, point.mask) for part in term.parts))[0]

        def where(part: Term, mask: Value) -> Value:
            mask = mask & point.mask if point.mask else mask
            if not terms.loads(part):
                return side(part, mask)()[0]
            unused = builder.constant(0, working_type(term.dtype), lanes)
            return builder.branch(mask.any(), side(part, mask), lambda: [unused])[0]

        return holds.select(where(term.then, holds), where(term.otherwise, ~holds))

    def _unlikely(self, term: terms.Unlikely, points: Sequence[Point], path: Path) -> None:
        """One branch for the whole tile, which is taken if any of its points needs it."""
        condition, rare, usual = term.operands
        holds = [self.value(condition, p, path) for p in points]
        values = [self.value(usual, p, path).spread(self.lanes(term, p)) for p in points]

        def replaced() -> list[Value]:
            tile = Tile(self.context, points)
            choices = zip(holds, points, values, strict=True)
            return [x.select(tile.value(rare, p), value) for x, p, value in choices]

        is_needed = reduce(operator.or_, (x.any() for x in dict.fromkeys(holds)))
        results = self.context.indices.builder.branch(is_needed, replaced, lambda: values)
        self.known.update(zip((p.key(term) for p in points), results, strict=True))

    def _steps(self, term: terms.DynamicReduce, points: Sequence[Point], path: Path) -> None:
        """Points that have the same count share a loop."""
        groups: dict[Value, list[Point]] = {}
        for point in points:
            groups.setdefault(self.value(term.count, point, path), []).append(point)
        for count, group in groups.items():
            for point, total in zip(group, self._loop(term, count, group), strict=True):
                self.known[point.key(term)] = functions.rounded(total, term.dtype)

    def _loop(
        self, term: terms.DynamicReduce, count: Value, points: Sequence[Point]
    ) -> Sequence[Value]:
        """If each lane has a count of its own, it runs until the last lane is done."""
        indices, wide = self.context.indices, working_type(term.dtype)
        if count.lanes and points[0].mask:
            count = points[0].mask.select(count, 0)

        def step(counter: Index, totals: Sequence[Value]) -> Sequence[Value]:
            running = indices.value(counter) < count if count.lanes else None
            inside = [Point({**p.at, term.name: counter}, running or p.mask) for p in points]
            tile, pairs = Tile(self.context, inside), zip(totals, inside, strict=True)
            new = [tile.accumulate(term.kind, total, term.body, p) for total, p in pairs]
            return list(map(running.select, new, totals)) if running else new

        start = identity(term.kind, wide)
        starts = [indices.builder.constant(start, wide, self.lanes(term, p)) for p in points]
        return indices.loop(
            indices.name(functions.across_lanes("max", count), 1 << 62), step, starts
        )

    def _choose(self, term: terms.Choose, point: Point, path: Path) -> Value:
        if isinstance(index := point.index(term.index), int):
            return self.value(terms.choose(index, term.options), point, path)
        chosen, *others = (self.value(option, point, path) for option in term.options)
        for number, option in enumerate(others, 1):
            chosen = self.context.indices.holds([index - number]).select(option, chosen)
        return chosen

    def _load(self, term: terms.Load, point: Point, path: Path) -> Value:
        buffer = self.context.buffers[term.tensor]
        offset = self.offset(term, point, path)
        if not (point.mask or term.parts) and buffer.stride(offset) not in (0, 1, None):
            lanes = self.context.indices.lanes(free_names(offset))
            # If other points read the elements beside these, load rows and transpose them.
            others = {self.offset(term, p): p for p in self._companions(term, path) if not p.mask}
            start = offset
            while start - 1 in others:
                start = start - 1
            start = offset - (offset - start) % lanes
            if all(start + n in others for n in range(lanes)):
                for n, column in enumerate(buffer.load_transposed(start)):
                    self.known[others[start + n].key(term)] = column
                return self.known[others[offset].key(term)]
        return buffer.load(offset, point.mask)

    def offset(self, term: terms.Load, point: Point, path: Path = ()) -> Index:
        at = [
            self._checked(self.value(x, point, path), extent, point.mask)
            if isinstance(x, Term)
            else substitute(x, point.at)
            for x, extent in zip(term.indices, term.tensor.shape, strict=True)
        ]
        return self.context.buffers[term.tensor].offset(at)

    def _checked(self, index: Value, extent: Index, mask: Value | None) -> Index:
        indices = self.context.indices
        size = indices.value(extent)
        inside = (index < 0).select(index + size, index)
        failed = inside.view(U64) >= size.view(U64)
        failed = failed & mask if mask and failed.lanes else failed
        indices.builder.insert(simd.CheckOp.of([failed.ssa, index.ssa, size.ssa]))
        return indices.name(inside, extent or 1)
