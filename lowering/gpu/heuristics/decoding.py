"""When attention's keys are divided among blocks, and how a block takes its part."""

from __future__ import annotations

from ....core.shapes import next_power_of_two
from ....core.targets.gpu import GpuTarget
from ....dialects.simt.schedule import Decoding
from ..kernels.decoding import queries_of_block
from ..kernels.rows import LOADS_IN_FLIGHT
from ..matchers.attention import AttentionForm
from ..matchers.contraction import FEWEST_SHARERS
from ..matchers.decoding import DecodingForm
from ..matchers.space import lies_along, likely
from .memory_bound import widest_lanes
from .reductions import FEWEST_THREADS

FEW_QUERIES, MANY_KEYS, WIDEST_HEAD = 16, 512, 256
MOST_PARTS = 64
BLOCKS_EACH = 2
"""For a multiprocessor."""


def key_parts(form: AttentionForm, target: GpuTarget) -> int:
    """Among how many blocks to divide the keys of a few queries."""
    queries, keys, heads = form.queries.size, form.keys.size, (form.depth.size, form.width.size)
    suits = (
        form.is_softmax
        and isinstance(queries, int)
        and 0 < queries <= FEW_QUERIES
        and not (isinstance(keys, int) and keys < MANY_KEYS)
        and all(isinstance(size, int) and 1 < size <= WIDEST_HEAD for size in heads)
        and lies_along(form.key, form.depth, rather_than=form.keys)
    )
    if not suits:
        return 1
    blocks = max(likely(form.batch.size * (queries // queries_of_block(likely(queries)))), 1)
    parts = min(BLOCKS_EACH * target.multiprocessors // blocks, MOST_PARTS)
    # So few queries would not fill a tile, however many the heads are.
    return max(parts, 2 if likely(queries) < FEWEST_SHARERS else 1)


def decoding_schedule(form: DecodingForm, target: GpuTarget) -> Decoding:
    sides = (form.key, form.depth), (form.value, form.width)
    lanes = min(axes.widest_vector(widest_lanes([term], axes)) for term, axes in sides)
    vectors = max(likely(axes.size) for _, axes in sides) // lanes
    members = min(next_power_of_two(vectors), target.wave_width)
    repeats = max(LOADS_IN_FLIGHT // -(-vectors // members), 1)
    return Decoding(FEWEST_THREADS // members, members, lanes, repeats)
