"""What multiplies, by the name that a schedule gives it."""

from __future__ import annotations

from .mma import Multiplier, ThreadMultiplier, WarpMultiplier
from .wgmma import WarpgroupMultiplier

MULTIPLIERS: dict[str, type[Multiplier]] = {
    "fma": ThreadMultiplier,
    "mma": WarpMultiplier,
    "wgmma": WarpgroupMultiplier,
}
