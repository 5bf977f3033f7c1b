"""Mamba's selective scan: a linear recurrence whose coefficients depend on the input."""

import lamina
import numpy as np
from numpy.typing import NDArray


@lamina.kernel
def selective_scan(
    x: NDArray, delta: NDArray, a: NDArray, b: NDArray, c: NDArray, y: NDArray
) -> None:
    """``x``, ``delta`` and ``y`` are [channels, length].

    ``a`` is [channels, states], and ``b`` and ``c`` are [length, states].
    """
    for d in lamina.parallel(range(x.shape[0])):
        state = np.zeros(a.shape[1], np.float32)
        for t in range(x.shape[1]):
            step, total = delta[d, t], np.float32(0)
            for n in range(a.shape[1]):
                state[n] = np.exp(step * a[d, n]) * state[n] + step * b[t, n] * x[d, t]
            for n in range(a.shape[1]):
                total += state[n] * c[t, n]
            y[d, t] = total
