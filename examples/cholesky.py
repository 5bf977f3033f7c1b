"""Cholesky's factorisation in place, column by column. The factor is the lower triangle."""

import lamina
import numpy as np
from numpy.typing import NDArray


@lamina.kernel
def cholesky(a: NDArray) -> None:
    for j in range(a.shape[0]):
        for k in range(j):
            a[j, j] -= a[j, k] * a[j, k]
        a[j, j] = np.sqrt(a[j, j])
        for i in lamina.parallel(range(j + 1, a.shape[0])):
            for k in range(j):
                a[i, j] -= a[i, k] * a[j, k]
            a[i, j] /= a[j, j]
