"""Cuts bands into tiles whose data stay in the cache, and that give the threads enough tasks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import takewhile

from ...core.targets.cpu import CpuTarget
from ...dialects.settings import cpu_target_of
from ...errors import OptionError
from ..affine.work import SMALLEST_FORK
from . import tree
from .base import ScopPass
from .contractions import contraction_dims
from .geometry import Geometry, Stride, element_bytes, geometries, heaviest
from .parallelize import work_per_entry
from .scop import Scop
from .tree import TILE, Band, Filters, Mark, Member, Node, Scope

Sizes = tuple[int, ...]
"""Of a tile, along each loop of a band. A loop with 0 stays whole."""

_TIME_STEPS = 32
"""Along a loop that revisits the same data. Memory's share of the time is then small."""
_SHORTEST_BYTES, _SHORTEST_ROW_BYTES = 64, 512
"""Even a loop across the rows may have to fill a vector."""
_STREAM_BYTES = 4096
"""A row is not cut shorter only to make tasks: hardware prefetches within a page."""
_TASKS = 16


@dataclass(frozen=True)
class TilePass(ScopPass):
    """Tiles the outermost bands that are permutable, or parallel.

    ``sizes`` go with a band's loops from the outermost, and the last one serves for the rest. A
    size of 0 leaves a loop whole. Without any, they are derived from the target's caches.
    """

    name = "polyhedral-tile"
    sizes: tuple[int, ...] = ()

    def run(self, scop: Scop) -> None:
        if any(size < 0 for size in self.sizes):
            raise OptionError(f"{self.name}: a size cannot be negative, got {min(self.sizes)}")

        def given(default: Sizes) -> Sizes:
            return (*self.sizes, *self.sizes[-1:] * len(default))[: len(default)] or default

        if not tree.has_mark(scop.schedule):
            tile(scop, given)


def tile(scop: Scop, choose: Callable[[Sizes], Sizes]) -> None:
    """``choose`` gives the sizes of each band in turn, from those of the heuristics."""

    def tiled(scope: Scope, node: Node) -> Node:
        if not isinstance(node, Band) or scope.domain.is_empty():
            return scope.descend(node, tiled)
        band = _widest_band(scope, node)
        if len(band.members) == 1 and not scope.is_parallel(band.members[0]):
            _explain(scop, scope, band)
            return scope.descend(band, tiled)
        sizes = choose(_sizes(scop, scope, band))
        tiles = [tree.tiled(x, size) for x, size in zip(band.members, sizes, strict=True) if size]
        return tree.band(tiles, Mark(TILE, band), is_permutable=True)

    scop.schedule = tiled(scop.scope, scop.schedule)


def _widest_band(scope: Scope, band: Band) -> Band:
    """As many of the next loops as may run in any order."""
    members, rest = list(band.members), band.child
    while isinstance(rest, Band):
        members, rest = [*members, *rest.members], rest.child
    count = 1 + len(list(takewhile(scope.allows, members[1:])))
    return Band(members[:count], tree.band(members[count:], rest), is_permutable=True)


def _explain(scop: Scop, scope: Scope, band: Band) -> None:
    bands = band.child.children if isinstance(band.child, Filters) else [(scope.domain, band.child)]
    firsts = [y.members[0].intersect_domain_union_set(x) for x, y in bands if isinstance(y, Band)]
    if not firsts:
        return
    pairs = scope.reversed_by(reduce(Member.union_add, firsts))
    pairs = scope.carried_by(band.members[0]) if pairs.is_empty() else pairs
    scop.remark(scope, "a loop is not tiled with those inside it", pairs)


def _sizes(scop: Scop, scope: Scope, band: Band) -> Sizes:
    group, target = geometries(scop, scope), cpu_target_of(scop.op)
    main = heaviest(group)
    dims = main.dims_of(band.members)
    extents = [1 if dim is None else main.extents[dim] for dim in dims]
    parallel = [n for n, x in enumerate(band.members) if scope.is_parallel(x)]
    if (roles := contraction_dims(main)) and set(roles) <= set(dims):
        sizes = _contraction_sizes(
            main, roles, dims, target, is_box=len(group) == 1 and len(parallel) > 1
        )
    else:
        sizes = _Sizer(group, band, target).sizes(parallel, work_per_entry(scop, scope))
    pairs = zip(sizes, extents, strict=True)
    return tuple(0 if main.is_static and size >= extent else size for size, extent in pairs)


def _contraction_sizes(
    main: Geometry,
    roles: Sequence[int],
    dims: Sequence[int | None],
    target: CpuTarget,
    *,
    is_box: bool,
) -> list[int]:
    """Multiples of the register tile. Slow tiles lie along a diagonal, so there they are small."""
    size = min(element_bytes(x.memref) for x in main.statement.accesses if x.is_write)
    side = 96 if 4 * target.vector_bytes <= 32 * max(size, 4) else 128
    is_box &= main.is_box
    sizes = dict(zip(roles, (96, 512, 512) if is_box else (side,) * 3, strict=True))
    return [0 if dim is None else sizes.get(dim, 1) for dim in dims]


class _Sizer:
    """Halves the loops of a band, rows last, until the data of a tile fit in half the cache."""

    def __init__(self, group: Sequence[Geometry], band: Band, target: CpuTarget) -> None:
        self.main, self.budget = heaviest(group), target.l2_bytes // 2
        self.dims = {x: x.dims_of(band.members) for x in group}
        self.own = self.dims[self.main]
        self.extents = [1 if dim is None else self.main.extents[dim] for dim in self.own]
        self.bytes = max((element_bytes(x.memref) for x in self.main.statement.accesses), default=8)

    def footprint(self, sizes: Sequence[int]) -> int:
        arrays: dict[object, int] = {}
        for x, dims in self.dims.items():
            spans = {dim: x.extents[dim] for dim in x.free_dims}
            spans |= {
                dim: min(n, x.extents[dim])
                for dim, n in zip(dims, sizes, strict=True)
                if dim is not None
            }
            for access in x.statement.accesses:
                count = math.prod(n for dim, n in spans.items() if x.uses(access, dim))
                arrays[access.memref] = max(
                    arrays.get(access.memref, 0), count * element_bytes(access.memref)
                )
        return sum(arrays.values())

    def is_time(self, place: int) -> bool:
        dim = self.own[place]
        return dim is not None and not any(self.main.strides(dim))

    def is_row(self, place: int) -> bool:
        return self.own[place] is not None and self.own[place] == self.main.contiguous_dim

    def has_reuse(self) -> bool:
        """Whether much is read again later, and not only a vector beside a stream."""
        uses = [
            [self.main.uses(x, dim) for dim in self.main.free_dims]
            for x in self.main.statement.accesses
        ]
        is_transposed = self.main.contiguous_dim is None or Stride.LONG in self.main.strides(
            self.main.contiguous_dim
        )
        return len(self.dims) > 1 or is_transposed or not any(map(all, uses))

    def sizes(self, parallel: Sequence[int], work: int) -> list[int]:
        sizes = list(self.extents)
        least = [
            (_SHORTEST_ROW_BYTES if self.is_row(n) else _SHORTEST_BYTES) // max(self.bytes, 4)
            for n in range(len(sizes))
        ]
        spills = self.has_reuse() and self.footprint(sizes) > self.budget
        while spills and self.footprint(sizes) > self.budget:
            places = [n for n, size in enumerate(sizes) if size > least[n] and not self.is_time(n)]
            if not places:
                break
            place = max(places, key=lambda n: sizes[n] / (128 if self.is_row(n) else 1))
            sizes[place] = _half(sizes[place])
        for place in filter(self.is_time, range(len(sizes))) if spills else ():
            sizes[place] = _TIME_STEPS
        shared = parallel[:1] or (range(2) if spills or not self.is_time(0) else ())
        for place in shared if work >= SMALLEST_FORK * (1 if parallel else _TASKS * 4) else ():
            is_stream = parallel and self.is_row(place) and len(self.main.free_dims) > 1
            shortest = _STREAM_BYTES // self.bytes if is_stream else least[place]
            while sizes[place] * _TASKS > self.extents[place] and sizes[place] > shortest:
                sizes[place] = _half(sizes[place])
            if is_stream and sizes[place] == self.extents[place] > 2 * least[place]:
                sizes[place] = _half(sizes[place])
        return [0 if size == n else size for size, n in zip(sizes, self.extents, strict=True)]


def _half(size: int) -> int:
    """A multiple of the vectors' length, where it is long enough."""
    unit = 16 if size > 32 else 8 if size > 8 else 1
    return -(-size // (2 * unit)) * unit
