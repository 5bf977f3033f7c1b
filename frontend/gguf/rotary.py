"""The frequencies of a rotary embedding, with each kind of scaling."""

from __future__ import annotations

import math

import numpy as np

from ...errors import UnsupportedError
from .settings import Settings


def frequencies(settings: Settings, width: int) -> tuple[np.ndarray, float]:
    """Radians for each position and pair of features, and the factor of the rotated features."""
    base = settings.number("rope.freq_base", 10000.0)
    if base <= 1:
        raise settings.invalid("rope.freq_base", "greater than 1")
    pairs = np.arange(width // 2)
    plain, gain = base ** (-2 * pairs / width), settings.number("rope.scaling.attn_factor", 1.0)
    factor = settings.number("rope.scaling.factor", settings.number("rope.scale_linear", 0)) or 1
    kind = settings.values.get("rope.scaling.type", "linear")
    if kind in ("none", "linear"):
        return plain / (factor if kind == "linear" else 1), gain
    if kind != "yarn":
        raise UnsupportedError(
            f"the rotary scaling '{kind}' is not supported, only linear and yarn"
        )
    trained = settings.count(
        "rope.scaling.original_context_length", settings.count("context_length")
    )

    def pair_with(turns: float) -> float:
        """The one that makes so many turns over the context that it was trained on."""
        return width * math.log(trained / (turns * 2 * math.pi)) / (2 * math.log(base))

    first = max(math.floor(pair_with(settings.number("rope.scaling.yarn_beta_fast", 32) or 32)), 0)
    last = math.ceil(pair_with(settings.number("rope.scaling.yarn_beta_slow", 1) or 1))
    stretched = np.clip((pairs - first) / max(min(last, width - 1) - first, 1e-3), 0, 1)
    return plain * (1 - stretched + stretched / factor), gain * (1 + 0.1 * math.log(factor))
