"""A matrix in compressed sparse rows (CSR), times a vector."""

import lamina
import numpy as np
from numpy.typing import NDArray


@lamina.kernel
def sparse_matvec(
    starts: NDArray, columns: NDArray, values: NDArray, x: NDArray, y: NDArray
) -> None:
    for i in lamina.parallel(range(y.shape[0])):
        total = np.float32(0)
        for k in range(starts[i], starts[i + 1]):
            total += values[k] * x[columns[k]]
        y[i] = total
