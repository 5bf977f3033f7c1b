"""Jacobi's five-point stencil, iterated in time. Lamina tiles it across the steps."""

import lamina
from numpy.typing import NDArray


@lamina.kernel
def jacobi_2d(a: NDArray, b: NDArray, steps: int) -> None:
    rows, columns = a.shape
    for _ in range(steps):
        for i in lamina.parallel(range(1, rows - 1)):
            for j in range(1, columns - 1):
                b[i, j] = 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i + 1, j] + a[i - 1, j])
        for i in lamina.parallel(range(1, rows - 1)):
            for j in range(1, columns - 1):
                a[i, j] = 0.2 * (b[i, j] + b[i, j - 1] + b[i, j + 1] + b[i + 1, j] + b[i - 1, j])
