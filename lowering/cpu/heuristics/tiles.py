"""Chooses a stage's vectors and its register tile."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ....core.dtypes import I32
from ....core.index import (
    Index,
    atoms_in,
    estimate,
    free_names,
    product,
    recombine,
    substitute,
    var,
)
from ....core.shapes import Shape, estimated_size, next_power_of_two, unflatten
from ....core.targets.cpu import CpuTarget
from ....dialects.te import Nest, terms
from ....dialects.te.accesses import offset_of, panel_width, shuffle_of, stride_of
from ....dialects.te.stage_graph import axis_name
from ....dialects.te.terms import Load, Reduce, Term
from ....passes.panels import panel_vectors, tile_rows, vector_lanes
from ...work import INSTRUCTIONS, operations
from ..loops.memory import step_as_one

FusedAxis = tuple[int, ...]
"""Axes of a stage that one loop counts as one."""

ACCUMULATORS = 8
"""Independent sums that keep two FMA units of latency four busy."""

MAX_UNROLLED_CHOICES = 36

MAX_GROUP = 32

LARGE_WINDOW = 25
"""Taps from which a longer tile spares enough loads to be worth its code."""

MAX_ROWS = 8
"""Each row of a tile may need a pointer, and the inner loop has only so many registers for them."""


@dataclass(frozen=True)
class Tiled:
    """A nest that has no loops yet."""

    nest: Nest
    operands: tuple[Load, Load] | None = None
    """For a contraction, whose last two fused axes are its rows and columns: what each reads."""
    depth: Index = 1
    """The terms in a contraction's sum."""


def choose_tile(
    shape: Shape, expressions: Sequence[Term], target: CpuTarget, *, may_fuse: bool, plain: bool
) -> Tiled:
    """``may_fuse`` says that the stage and all that it reads are whole tensors."""
    live = [axis for axis, extent in enumerate(shape) if extent != 1]
    axes = _fuse_axes(shape, live, expressions) if may_fuse else [(axis,) for axis in live]
    totals = terms.reductions(*expressions)
    heaviest = max([*filter(group_of, totals)] or totals, key=_reduction_size, default=None)
    widest = max((x.dtype for x in (*expressions, heaviest) if x), key=lambda dtype: dtype.itemsize)
    chooser = _Chooser(shape, expressions, axes, target, vector_lanes(target, widest))
    tiled = chooser.reduction(heaviest) if heaviest else chooser.elementwise()
    nest = tiled.nest
    counts = (x.count for x in terms.walk(*expressions) if isinstance(x, terms.DynamicReduce))
    if axes and not nest.across and any(_depends(count, axes[-1]) for count in counts):
        # Lanes would gather every element, and wait for the longest row.
        tiled = Tiled(nest := Nest(tuple(axes), (1,) * len(axes)))
    if plain:
        lanes = 1 if nest.across else nest.lanes
        tile = (*[1] * len(nest.tile), lanes)[1:]
        nest = replace(nest, tile=tile, across=min(nest.across, 1), unroll=1)
    if ones := tuple(axis for axis in range(len(shape)) if axis not in live):
        first, *others = nest.axes or [()]
        nest = replace(nest, axes=((*ones, *first), *others), tile=nest.tile or (1,))
    return replace(tiled, nest=nest)


def group_of(term: Reduce) -> Reduce | None:
    """The short sum inside it that takes fields out of words, whose places it must know."""
    inner = terms.reductions(term.body)
    if len(inner) != 1 or not all(isinstance(n, int) and n <= MAX_GROUP for _, n in inner[0].axes):
        return None
    names = dict(inner[0].axes).keys()
    loads = (x for x in terms.loads(inner[0].body) if x.names & names)
    return inner[0] if any(x.dtype == I32 for x in loads) and len(names) == 1 else None


def _reduction_size(term: Reduce) -> int:
    return estimated_size([extent for _, extent in term.axes])


def _fuse_axes(shape: Shape, live: Sequence[int], expressions: Sequence[Term]) -> list[FusedAxis]:
    """Joins neighbouring axes that every load steps through as one."""
    parts = list(terms.walk(*expressions))
    offsets = [offset_of(x) for x in parts if isinstance(x, Load)]
    fixed = free_names(*(e for x in parts if not isinstance(x, Load) for e in x.expressions))
    axes: list[FusedAxis] = []
    for axis in live:
        outer, inner = axis_name(axes[-1][-1]) if axes else "", axis_name(axis)
        if axes and step_as_one(offsets, outer, inner, shape[axis]) and not {outer, inner} & fixed:
            axes[-1] += (axis,)
        else:
            axes.append((axis,))
    return axes


def _depends(term: Term, fused: FusedAxis) -> bool:
    return any(axis_name(axis) in term.names for axis in fused)


def _divisor_near(count: Index, most: int) -> int:
    """Up to ``most``, and if it costs little, a size that leaves no remainder."""
    if not isinstance(count, int):
        return most
    return (
        max(count, 1)
        if count <= most
        else max(range(most, most // 2, -1), key=lambda size: count % size == 0)
    )


@dataclass(frozen=True)
class _Chooser:
    shape: Shape
    expressions: Sequence[Term]
    axes: Sequence[FusedAxis]
    target: CpuTarget
    lanes: int

    def extents(self, fused: FusedAxis) -> dict[str, Index]:
        return {axis_name(axis): self.shape[axis] for axis in fused}

    def extent(self, fused: FusedAxis) -> Index:
        return product(self.extents(fused).values())

    def vectors(self, fused: FusedAxis, lanes: int) -> Index:
        return (self.extent(fused) + lanes - 1) // lanes

    def best_lanes(self, loads: Sequence[Load], extents: dict[str, Index]) -> tuple[float, int]:
        """Cycles per element to read ``loads`` along some variables, and at what vector length."""
        extent = max(estimate(product(extents.values()), 1024), 1)
        costs = []
        for lanes in (self.lanes >> n for n in range(self.lanes.bit_length())):
            per_vector = 2 + sum(self.load_cycles(load, extents, lanes) for load in loads)
            costs.append((per_vector * math.ceil(extent / lanes) / extent, lanes))
        return min(costs)

    def load_cycles(self, load: Load, extents: dict[str, Index], lanes: int) -> float:
        if _lane_stride(load, extents, lanes) in (0, 1):
            return 1
        offset = _lane_offset(load, extents, lanes) if self.target.has_masks else None
        return 1.5 * lanes if offset is None or not shuffle_of(offset, "_lane", lanes) else 2

    def period(self, fused: FusedAxis) -> int:
        """A short tile in which every choice by the position along ``fused`` is decided."""
        choices = (x for x in terms.walk(*self.expressions) if isinstance(x, terms.Choose))
        name, extent = axis_name(fused[0]), self.extent(fused)
        atoms = {atom for choice in choices for atom in atoms_in(choice.index)}
        own = [atom for atom in atoms if name in free_names(atom.expr)]
        period = own[0].args[1] if len(own) == 1 and own[0].kind == "mod" else extent
        return period if own and isinstance(period, int) and 0 < period <= 8 else 1

    def elementwise(self) -> Tiled:
        if not self.axes:
            return Tiled(Nest())
        *outer, last = self.axes
        loads, tile = terms.loads(*self.expressions), [1] * len(outer)
        periods = [self.period(fused) for fused in outer]
        if 1 < math.prod(periods) <= MAX_UNROLLED_CHOICES:
            return Tiled(Nest(tuple(self.axes), (*periods, self.lanes), lanes=self.lanes))
        for load in loads:
            if _lane_stride(load, self.extents(last), self.lanes) in (0, 1, None):
                continue
            for number, fused in enumerate(outer):
                is_square = min(estimate(self.extent(x)) for x in (fused, last)) >= self.lanes
                if is_square and _lane_stride(load, self.extents(fused), self.lanes) == 1:
                    tile[number] = self.lanes  # A square of it can be transposed in registers.
                    return Tiled(Nest(tuple(self.axes), (*tile, self.lanes), lanes=self.lanes))
        instructions = estimate(operations(self.expressions, INSTRUCTIONS))
        _, lanes = self.best_lanes(loads, self.extents(last))
        if instructions > 2 * len(loads):  # Arithmetic on whole vectors pays for gathering them.
            lanes = min(self.lanes, next_power_of_two(estimate(self.extent(last))))
        has_branch = any(isinstance(x, terms.If) for x in terms.walk(*self.expressions))
        most = 1 if instructions > 60 else 2 if instructions > 16 or has_branch else 4
        vectors = _divisor_near(self.vectors(last, lanes), most)
        return Tiled(Nest(tuple(self.axes), (*tile, vectors * lanes), lanes=lanes))

    def reduction(self, term: Reduce) -> Tiled:
        loads, axes = terms.loads(term.body), list(self.axes)
        if (group := group_of(term)) and axes and (tiled := self.by_groups(term, group)):
            return tiled
        while len(axes) > 1 and len(loads) == 2 and _share_panels(loads, axes[-2], axes[-1]):
            if any(_is_filtered(x, axes, term) for x in loads):
                break
            axes[-2:] = [axes[-2] + axes[-1]]
        reduced = dict(term.axes)
        cost, lanes = min(self.best_lanes(loads, x) for x in (reduced, dict(term.axes[-1:])))
        cost += 2 * lanes.bit_length() / max(_reduction_size(term), 1)  # To add up the lanes.
        along = self.best_lanes(loads, self.extents(axes[-1])) if axes else None
        if along is None or (lanes > 1 and cost < along[0]):
            axes = list(self.axes)
            is_shared = axes and any(not _depends(load, axes[-1]) for load in loads if load.names)
            rows = _divisor_near(self.extent(axes[-1]), 4) if is_shared else 1
            tile = (*[1] * len(axes), rows)[1:]
            return Tiled(Nest(tuple(axes), tile, lanes=lanes, across=2 if rows > 2 else 4))
        lanes, columns = along[1], axes[-1]
        inside = [x for x in loads if x.names & reduced.keys()]
        wide = [x for x in inside if _lane_stride(x, self.extents(columns), lanes) != 0]
        narrow = [x for x in inside if x not in wide]
        if len(wide) == len(narrow) == 1 and not _is_filtered(wide[0], axes, term):
            return self.contraction(term, axes, lanes, narrow[0], wide[0])
        return self.stencil(term, axes, lanes)

    def contraction(
        self, term: Reduce, axes: Sequence[FusedAxis], lanes: int, a: Load, b: Load
    ) -> Tiled:
        """Broadcasts of ``a`` times vectors of ``b``."""
        *others, columns = axes
        batch = [fused for fused in others if _depends(b, fused)]
        rows = tuple(axis for fused in others if fused not in batch for axis in fused)
        count = self.vectors(columns, lanes)
        panel = panel_width(b, axis_name(columns[-1]))
        vectors = (panel or 0) // lanes
        if not 0 < vectors <= 4:
            vectors = panel_vectors(self.target, estimate(count) or 1)
        height = min(tile_rows(self.target, vectors), MAX_ROWS)
        if isinstance(extent := self.extent(rows), int) and extent:
            height = math.ceil(extent / math.ceil(extent / height))
        if 2 * height * vectors <= ACCUMULATORS and not _depends(a, columns):
            panels = ACCUMULATORS // (height * vectors)
            vectors *= min(panels, math.ceil(estimate(count) / vectors))
        tile = (*[1] * len(batch), *[height] * bool(rows), vectors * lanes)
        depth = product(extent for _, extent in term.axes)
        unroll = 8 if estimate(depth) >= 256 and height * vectors <= 12 else 4
        if rows:
            unroll = min(unroll, _steps_apart(a, axis_name(rows[-1]), term, height) or unroll)
        nest = Nest((*batch, *[rows] * bool(rows), columns), tile, lanes=lanes, unroll=unroll)
        return Tiled(nest, (a, b) if rows else None, depth)

    def by_groups(self, term: Reduce, group: Reduce) -> Tiled | None:
        """A contraction with a sum for each group too. The group's steps are written out."""
        *others, columns = self.axes
        wide = [x for x in terms.loads(group.body) if _depends(x, columns)]
        narrow = [x for x in terms.loads(group.body) if x not in wide]
        width = panel_width(wide[0], axis_name(columns[-1])) if wide else None
        rows = tuple(axis for fused in others for axis in fused)
        if not (width and width % self.lanes == 0 and narrow) or _depends(wide[0], rows):
            return None
        vectors = width // self.lanes
        height = max(min(tile_rows(self.target, vectors + 1) // 2, MAX_ROWS), 1)
        if isinstance(extent := self.extent(rows), int) and extent:
            height = math.ceil(extent / math.ceil(extent / height))
        tile, steps = (*[height] * bool(rows), width), _reduction_size(group)
        nest = Nest(
            (*[rows] * bool(rows), columns), tile, lanes=self.lanes, unroll=steps, prefetch=1
        )
        return Tiled(nest, (narrow[0], wide[0]) if rows else None, _reduction_size(term) * steps)

    def stencil(self, term: Reduce, axes: Sequence[FusedAxis], lanes: int) -> Tiled:
        """Neighbours along the last axis but one share their weights, and some of their inputs."""
        *outer, columns = axes
        tile, count = [1] * len(outer), self.vectors(columns, lanes)
        is_window = len(term.axes) > 1 or any(
            _depends(x, outer[-1]) and len(x.names) < len(term.body.names)
            for x in terms.loads(term.body)
            if outer
        )
        instructions = estimate(operations([term.body], INSTRUCTIONS))
        room = ACCUMULATORS if instructions < 8 else 2
        if room > 2 and len(term.axes) > 1 and _reduction_size(term) >= LARGE_WINDOW:
            room = max(room, self.target.vector_registers // 2)
        if outer and (is_window or len({x.names for x in terms.loads(term.body)}) > 1):
            tile[-1] = _divisor_near(self.extent(outer[-1]), room)
        tile.append(lanes * _divisor_near(count, max(room // max(tile, default=1), 1)))
        *_, window = dict(term.axes).values()
        unroll = window if isinstance(window, int) and window * instructions <= 16 else 1
        return Tiled(Nest(tuple(axes), tuple(tile), lanes=lanes, unroll=min(unroll, 11)))


def _is_filtered(image: Load, axes: Sequence[FusedAxis], term: Reduce) -> bool:
    """Whether a window slides down it, so that only neighbouring rows have loads in common."""
    if len(axes) < 2 or not all(_depends(image, fused) for fused in axes):
        return False
    names = {axis_name(axes[-2][-1]), term.axes[-1][0]}
    return any(names <= free_names(x) for x in image.expressions)


def _steps_apart(load: Load, row: str, term: Reduce, height: int) -> int | None:
    """After how many steps of the sum one row of a tile reads what another has read, if any does.

    Unrolled together, such steps would keep the element in a register that an accumulator needs.
    """
    strides = [stride_of(offset_of(load), name) for name in (row, term.axes[-1][0])]
    across, along = (abs(x) if isinstance(x, int) else 0 for x in strides)
    common = math.gcd(across, along)
    return across // common if across and 0 < along // common < height else None


def _share_panels(loads: Sequence[Load], outer: FusedAxis, inner: FusedAxis) -> bool:
    """Whether two fused axes are a contraction's columns, which a reshape has cut in two."""
    readers = [[x for x in loads if _depends(x, fused)] for fused in (outer, inner)]
    return readers[0] == readers[1] and 0 < len(readers[0]) < len(loads)


def _lane_stride(load: Load, extents: dict[str, Index], lanes: int) -> Index | None:
    """The distance between the elements of a vector that lies along some variables, as one."""
    if (offset := _lane_offset(load, extents, lanes)) is None:
        return None
    return int(bool(load.names & extents.keys())) if lanes == 1 else stride_of(offset, "_lane")


def _lane_offset(load: Load, extents: dict[str, Index], lanes: int) -> Index | None:
    if any(pick.names & extents.keys() for pick in load.parts):
        return None
    count = (product(extents.values()) + lanes - 1) // lanes
    position = var("_vector", count or 1) * lanes + var("_lane", lanes)
    at = dict(zip(extents, unflatten(position, list(extents.values())), strict=True))
    return recombine(substitute(offset_of(load), at))
