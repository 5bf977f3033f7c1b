"""A matrix of 4-bit weights, times a vector, in the blocks of GGUF's Q4_0.

A block has 32 weights and one scale. Byte ``b`` holds weight ``b`` in its low half, and weight
``b + 16`` in its high half.
"""

import lamina
import numpy as np
from numpy.typing import NDArray


@lamina.kernel
def int4_matvec(packed: NDArray, scales: NDArray, x: NDArray, y: NDArray) -> None:
    """``packed`` is uint8 [rows, blocks, 16], and ``scales`` is [rows, blocks]."""
    for row in lamina.parallel(range(y.shape[0])):
        sums = np.zeros(16, np.float32)
        for block in range(scales.shape[1]):
            for b in range(16):
                low = np.float32(packed[row, block, b] & 15) - np.float32(8)
                high = np.float32(packed[row, block, b] >> 4) - np.float32(8)
                pair = low * x[32 * block + b] + high * x[32 * block + 16 + b]
                sums[b] += scales[row, block] * pair
        y[row] = sums.sum()
