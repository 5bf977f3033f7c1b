"""The default schedules, which derive from the expressions and the target."""

from __future__ import annotations

from ....core.targets.gpu import GpuTarget
from ....dialects.simt.schedule import Schedule
from ..matchers.attention import match_attention
from ..matchers.contraction import match_contraction
from ..matchers.decoding import match_decoding
from ..matchers.rows import match_rows
from ..matchers.space import Part
from ..matchers.transpose import match_transpose
from .contractions import attention_schedule, contraction_schedule
from .decoding import decoding_schedule
from .memory_bound import elementwise_schedule, transpose_schedule
from .reductions import rows_schedule


def default_schedule(
    part: Part,
    target: GpuTarget,
    *,
    plain: bool = False,
    fast_math: bool = False,
    presets: bool = True,
) -> Schedule:
    """A ``plain`` schedule keeps no tiles in shared memory."""
    if not plain and (decoding := match_decoding(part)):
        return decoding_schedule(decoding, target)
    attention = None if plain else match_attention(part)
    if attention and (tiled := attention_schedule(attention, target, fast_math=fast_math)):
        return tiled
    if not plain and not part.reduces_inside and (contraction := match_contraction(part.space)):
        return contraction_schedule(contraction, target, fast_math=fast_math, presets=presets)
    if (rows := match_rows(part)) and (schedule := rows_schedule(rows, target)):
        return schedule
    space = part.space
    transpose = None if plain else match_transpose(space)
    turned = transpose and transpose_schedule(transpose, target)
    return turned or elementwise_schedule(space, target)
