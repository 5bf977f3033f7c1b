"""Schedules for work whose cost is moving it through memory once."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....core.index import product, var
from ....core.targets.gpu import GpuTarget
from ....dialects.simt.ops import WIDEST_ACCESS
from ....dialects.simt.schedule import Elementwise, Transpose
from ....dialects.te import terms
from ....dialects.te.accesses import offset_of
from ....dialects.te.terms import Substitution, Term
from ..kernels.expressions import aligned_run, for_every_lane
from ..matchers.space import LANE, Axes, Space, likely
from ..matchers.transpose import TransposeForm

THREADS = 256

TILE_SIDE = 32
"""Of a transpose. A warp moves one whole side at a time."""

TILE_BYTES = 32 << 10
"""The most that a transpose holds, which leaves room for several blocks on a multiprocessor."""

MINOR = 8
"""An operand so many times smaller than the largest stays in the cache, however it is read."""


def widest_lanes(expressions: Sequence[Term], axes: Axes, itemsize: int = 1) -> int:
    """The longest vector along ``axes`` that the large operands give in aligned accesses."""
    loads = [x for x in terms.loads(*expressions) if not x.names.isdisjoint(axes.names)]
    sizes = {x.tensor: likely(product(x.tensor.shape)) for x in loads}
    large = {x for x, size in sizes.items() if size * MINOR > max(sizes.values())}
    lanes = (
        WIDEST_ACCESS // max([itemsize, *(x.dtype.itemsize for x in large)]) if axes.names else 1
    )

    def moves_together(term: Term) -> bool:
        if isinstance(term, terms.If):
            return for_every_lane(term.nonnegative, lanes) is not None
        if not (isinstance(term, terms.Load) and term.tensor in large and LANE in term.names):
            return True
        is_picked = any(LANE in pick.names for pick in term.parts)
        return not is_picked and aligned_run(offset_of(term), lanes) is not None

    while lanes > 1:
        at = axes.vector_at(var("$vector", axes.size // lanes), lanes)
        is_filled = likely(axes.size) >= lanes
        if is_filled and all(map(moves_together, terms.walk(*map(Substitution(at), expressions)))):
            break
        lanes //= 2
    return lanes


def elementwise_schedule(space: Space, target: GpuTarget) -> Elementwise:
    itemsize = max(tensor.dtype.itemsize for tensor in space.results)
    lanes, repeats = widest_lanes(space.expressions, space.axes, itemsize), 1
    if not terms.reductions(*space.expressions):
        # Narrow accesses need several in flight to fill the bus, if there are threads to spare.
        spare = likely(space.axes.size) // (lanes * THREADS * target.multiprocessors)
        repeats = max(min(WIDEST_ACCESS // (lanes * itemsize), 4 // lanes, spare), 1)
    return Elementwise(THREADS, lanes, repeats)


def transpose_schedule(form: TransposeForm, target: GpuTarget) -> Transpose | None:
    sizes = form.height.size, form.width.size
    itemsize = sum(max(x.dtype.itemsize, target.narrowest_shared) for x in form.crossed)
    longest = min(TILE_BYTES, target.shared_bytes // 2) // (TILE_SIDE * itemsize)
    if math.prod(map(likely, sizes)) < THREADS or longest < TILE_SIDE:
        return None
    # Where tiles would cut a side into ragged pieces, one tile takes all of it: its lines then
    # follow one another in memory, and a warp runs on from one into the next.
    ragged = [x for x in sizes if isinstance(x, int) and x % TILE_SIDE and x <= longest]
    whole = min(ragged, default=TILE_SIDE)
    other = TILE_SIDE * max(TILE_SIDE // whole, 1)
    return Transpose(THREADS, (other, whole) if whole == sizes[1] else (whole, other))
