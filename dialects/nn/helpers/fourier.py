"""The fast Fourier transform, for any length, in ``nn``'s primitives.

Each stage of Cooley and Tukey's algorithm is a matmul with the transform of a short length, its
radix. So it runs on every device, and has a gradient. A length with a large prime factor, or an
open one, becomes a convolution of a length that has radices, by Bluestein's algorithm.

Signals are ``[row, part, sample]``. The parts are the real one, and perhaps the imaginary one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ....core.dtypes import F64, DType
from ....core.index import Index, ceildiv, maximum, minimum, product
from ..axes import flip, merge_axes, pad_axis, positions, stack
from ..builder import Graph, Tensor

_RADIX = 64
"""A stage's arithmetic grows with its radix, and at this one takes about as long as its moves."""

_LARGEST_RADIX = 2 * _RADIX
_CONVOLUTION_STAGES = 4


def fourier_transform(x: Tensor, bins: Index, sign: int) -> Tensor:
    """The first ``bins`` sums of ``x[j] * exp(sign * 2 pi i * j * k / length)``."""
    length = x.shape[2]
    if isinstance(length, int) and length <= _LARGEST_RADIX:
        return _direct(x, bins, sign)
    if isinstance(length, int) and (radices := _radices(length)):
        return _cooley_tukey(x, radices, sign).narrow(2, 0, bins)
    # In float32, its three transforms would leave noise in bins that are exactly zero.
    return _bluestein(x.astype(F64), bins, sign).astype(x.dtype)


def _radices(length: int) -> list[int] | None:
    """Factors of about one size, unless a prime one is too large."""
    radices = []
    while length > _LARGEST_RADIX:
        ideal = math.log(length) / math.ceil(math.log(length - 1, _RADIX))
        divisors = [d for d in range(2, _LARGEST_RADIX + 1) if length % d == 0]
        if not divisors:
            return None
        radices.append(min((abs(math.log(d) - ideal), d) for d in divisors)[1])
        length //= radices[-1]
    return [*radices, length]


def _roots(turns: Tensor, period: Index, sign: int, dtype: DType) -> tuple[Tensor, Tensor]:
    """The two parts of ``exp(sign * 2 pi i * turns / period)``."""
    # Whole turns go first, while the count is an exact integer.
    nearest = (turns + period // 2).apply("rem", period) - period // 2
    angle = nearest.astype(F64) / period * (2 * math.pi)
    return angle.apply("cos").astype(dtype), angle.apply("sin").astype(dtype) * sign


def _products(graph: Graph, rows: Index, columns: Index) -> Tensor:
    return positions(graph, (rows, columns), 0) * positions(graph, (rows, columns), 1)


def _times(x: Tensor, real: Tensor, imaginary: Tensor) -> Tensor:
    """A complex product. The factor's parts lack the last axis but one, which ``x``'s lie along."""
    axis = real.rank - 1
    if x.shape[-2] == 1:
        return x * stack([real, imaginary], axis)
    return x * stack([real, real], axis) + flip(x, x.rank - 2) * stack(
        [-imaginary, imaginary], axis
    )


def _direct(x: Tensor, bins: Index, sign: int) -> Tensor:
    rows, parts, length = x.shape
    cos, sin = _roots(_products(x.graph, length, bins), length, sign, x.dtype)
    blocks = [x.graph.concat(row, 1) for row in ([cos, sin], [-sin, cos])]
    matrix = blocks[0] if parts == 1 else x.graph.concat(blocks, 0)
    return (merge_axes(x, 1) @ matrix).reshape((rows, 2, bins))


def _cooley_tukey(x: Tensor, radices: Sequence[Index], sign: int) -> Tensor:
    """Transforms the columns of each signal, seen as a matrix, and then its rows."""
    (rows, parts, length), (radix, *others) = x.shape, radices
    if not others:
        return _direct(x, length, sign)
    rest = product(others)
    columns = x.reshape((rows, parts, radix, rest)).transpose([0, 3, 1, 2])
    y = _direct(merge_axes(columns, 0), radix, sign).reshape((rows, rest, 2, radix))
    y = _times(y, *_roots(_products(x.graph, rest, radix), length, sign, x.dtype))
    y = _cooley_tukey(merge_axes(y.transpose([0, 3, 2, 1]), 0), others, sign)
    return merge_axes(y.reshape((rows, radix, 2, rest)).transpose([0, 2, 3, 1]), 2)


def _bluestein(x: Tensor, bins: Index, sign: int) -> Tensor:
    """Since 2jk = j^2 + k^2 - (k - j)^2, it is a convolution between two products with a chirp."""
    graph, length = x.graph, x.shape[2]
    radices = _covering(length + bins)
    size = product(radices)

    def chirp(at: Tensor, sign: int) -> tuple[Tensor, Tensor]:
        return _roots(at * at, 2 * length, sign, x.dtype)

    place = graph.iota(size)
    taps = stack(chirp(graph.where(place < bins, place, size - place), -sign), 0)
    response = _cooley_tukey(taps.reshape((1, 2, size)), radices, -1) / size
    signal = pad_axis(_times(x, *chirp(graph.iota(length), sign)), 2, 0, size - length)
    parts = (response.narrow(1, part, 1).reshape([size]) for part in (0, 1))
    spectrum = _times(_cooley_tukey(signal, radices, -1), *parts)
    result = _cooley_tukey(spectrum, radices, 1).narrow(2, 0, bins)
    return _times(result, *chirp(graph.iota(bins), sign))


def _covering(least: Index) -> list[Index]:
    """Radices whose product is ``least`` or more, and under twice that."""
    left = [maximum(ceildiv(least, _RADIX**stage), 1) for stage in range(_CONVOLUTION_STAGES)]
    radices = [*(minimum(x, _RADIX) for x in left[:-1]), left[-1]]
    return [radix for radix in radices if radix != 1]
