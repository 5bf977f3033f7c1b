"""Attention that never holds more than one tile of scores, by the online softmax."""

import lamina
import numpy as np
from numpy.typing import NDArray


@lamina.kernel
def attention(q: NDArray, k: NDArray, v: NDArray, out: NDArray, causal: bool = False) -> None:
    """``q`` is [queries, depth], and ``k`` and ``v`` have a row for each key."""
    scale = q.shape[1] ** -0.5
    for i in lamina.parallel(lamina.tiles(q.shape[0], 64)):
        rows = q[i, :] * scale
        peak = np.full((rows.shape[0], 1), -np.inf, np.float32)
        total, acc = np.zeros_like(peak), np.zeros_like(out[i, :])
        for j in lamina.tiles(min(i.stop, len(k)) if causal else len(k), 128):
            scores = rows @ k[j, :].T
            if causal and j.stop > i.start + 1:
                is_seen = np.arange(j.start, j.stop) <= np.arange(i.start, i.stop)[:, None]
                scores = np.where(is_seen, scores, -np.inf)
            new_peak = np.maximum(peak, scores.max(axis=1, keepdims=True))
            weights, rescale = np.exp(scores - new_peak), np.exp(peak - new_peak)
            total = total * rescale + weights.sum(axis=1, keepdims=True)
            acc, peak = acc * rescale + weights @ v[j, :], new_peak
        out[i, :] = acc / total
