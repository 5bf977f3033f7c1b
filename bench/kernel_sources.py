"""More kernels for ``python_kernels.py``, written as a user of Numba would write them."""

import math

import lamina
import numpy as np
from numpy.typing import NDArray


@lamina.kernel
def tiled_matmul(a: NDArray, b: NDArray, c: NDArray) -> None:
    for j in lamina.parallel(lamina.tiles(b.shape[1], 128)):
        for i in lamina.tiles(a.shape[0], 256):
            c[i, j] = a[i, :] @ b[:, j]


@lamina.kernel
def blocked_matmul(a: NDArray, b: NDArray, c: NDArray) -> None:
    for i in lamina.parallel(lamina.tiles(a.shape[0], 128)):
        for j in lamina.tiles(b.shape[1], 128):
            acc = np.zeros_like(c[i, j])
            for k in lamina.tiles(a.shape[1], 128):
                acc += a[i, k] @ b[k, j]
            c[i, j] = acc


@lamina.kernel
def scalar_matmul(a: NDArray, b: NDArray, c: NDArray) -> None:
    for i in lamina.parallel(range(a.shape[0])):
        for k in range(a.shape[1]):
            for j in range(b.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


@lamina.kernel
def convolve(image: NDArray, weights: NDArray, out: NDArray) -> None:
    for i in lamina.parallel(range(out.shape[0])):
        for j in range(out.shape[1]):
            total = np.float32(0)
            for u in range(weights.shape[0]):
                for v in range(weights.shape[1]):
                    total += image[i + u, j + v] * weights[u, v]
            out[i, j] = total


@lamina.kernel
def softmax(x: NDArray, y: NDArray) -> None:
    for i in lamina.parallel(range(x.shape[0])):
        peak, total = x[i, 0], np.float32(0)
        for j in range(x.shape[1]):
            peak = max(peak, x[i, j])
        for j in range(x.shape[1]):
            y[i, j] = np.exp(x[i, j] - peak)
            total += y[i, j]
        for j in range(x.shape[1]):
            y[i, j] /= total


@lamina.kernel
def gravity(positions: NDArray, forces: NDArray) -> None:
    for i in lamina.parallel(range(positions.shape[0])):
        fx = fy = 0.0
        for j in range(positions.shape[0]):
            dx, dy = positions[j, 0] - positions[i, 0], positions[j, 1] - positions[i, 1]
            square = dx * dx + dy * dy + 0.01
            pull = 1 / (square * math.sqrt(square))
            fx += dx * pull
            fy += dy * pull
        forces[i, 0], forces[i, 1] = fx, fy


@lamina.kernel
def mandelbrot(counts: NDArray, limit: int) -> None:
    for i in lamina.parallel(range(counts.shape[0])):
        for j in range(counts.shape[1]):
            a, b = 3 * j / counts.shape[1] - 2, 2 * i / counts.shape[0] - 1
            x, y, n = 0.0, 0.0, 0
            while n < limit and x * x + y * y <= 4:
                x, y, n = x * x - y * y + a, 2 * x * y + b, n + 1
            counts[i, j] = n


@lamina.kernel
def nearest_centres(points: NDArray, centres: NDArray, labels: NDArray) -> None:
    for i in lamina.parallel(range(points.shape[0])):
        best, label = np.float32(np.inf), 0
        for c in range(centres.shape[0]):
            distance = np.float32(0)
            for d in range(points.shape[1]):
                distance += (points[i, d] - centres[c, d]) ** 2
            if distance < best:
                best, label = distance, c
        labels[i] = label


@lamina.kernel
def histogram(values: NDArray, counts: NDArray) -> None:
    for i in range(values.shape[0]):
        counts[values[i]] += 1


@lamina.kernel
def binary_search(table: NDArray, keys: NDArray, places: NDArray) -> None:
    for i in lamina.parallel(range(keys.shape[0])):
        low, high = 0, table.shape[0]
        while low < high:
            middle = (low + high) // 2
            if table[middle] < keys[i]:
                low = middle + 1
            else:
                high = middle
        places[i] = low


@lamina.kernel
def edit_distance(a: NDArray, b: NDArray, table: NDArray) -> None:
    for i in range(1, table.shape[0]):
        for j in range(1, table.shape[1]):
            change = table[i - 1, j - 1] + (a[i - 1] != b[j - 1])
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, change)


@lamina.kernel
def sparse_matmul(
    starts: NDArray, columns: NDArray, values: NDArray, x: NDArray, y: NDArray
) -> None:
    for i in lamina.parallel(range(y.shape[0])):
        for k in range(starts[i], starts[i + 1]):
            for j in range(y.shape[1]):
                y[i, j] += values[k] * x[columns[k], j]
