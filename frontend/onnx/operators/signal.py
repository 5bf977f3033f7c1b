"""Spectra."""

from __future__ import annotations

from ....core.dtypes import F64
from ....core.index import Index, maximum, product
from ....dialects.common.syntax import require
from ....dialects.nn import Tensor
from ....dialects.nn.axes import along, move_axis, pad_axis, positions
from ....dialects.nn.helpers.fourier import fourier_transform
from ....dialects.nn.helpers.functions import rounded_once, where
from ....dialects.nn.helpers.padding import pad_or_crop
from ..operands import Integers, axis_of, fixed, integer, require_rank, scalar
from ..rules import RuleTable
from ..sizes import size
from ..tensors import element_type

rule = RuleTable()


def _transform(x: Tensor, length: Index, *, inverse: int = 0, onesided: int = 0) -> Tensor:
    """Of ``[..., sample, part]``, where the parts are real and perhaps imaginary."""
    graph, parts, half = x.graph, fixed(x.shape[-1], "the last axis"), length // 2 + 1
    require(parts in (1, 2), f"the last axis must be 1 for reals or 2 for complex, got {parts}")
    gives_reals = inverse and onesided
    inputs, outputs = (half, length) if gives_reals else (length, half if onesided else length)
    x = pad_or_crop(x, [0] * x.rank, [*[0] * (x.rank - 2), inputs - x.shape[-2], 0])

    if gives_reals:  # Each of these bins stands for its mirror image too.
        bin_ = positions(graph, x.shape, x.rank - 2)
        x = pad_axis(
            where((bin_ > 0) & (bin_ * 2 < length), x * 2, x), x.rank - 2, 0, length - half
        )
    rows = x.reshape((product(x.shape[:-2]), length, parts)).transpose([0, 2, 1])
    result = fourier_transform(rows, outputs, 1 if inverse else -1)
    result = result.narrow(1, 0, 1 if gives_reals else 2).transpose([0, 2, 1])
    return (result / length if inverse else result).reshape((*x.shape[:-2], *result.shape[1:]))


@rule("DFT")
@rounded_once
def dft(
    x: Tensor,
    dft_length: Tensor | None = None,
    axis: Integers | None = None,
    *,
    inverse: int,
    onesided: int,
) -> Tensor:
    require_rank(x, "the input", 2, or_more=True)
    signal = axis_of(-2 if axis is None else integer(axis, "axis"), x.rank)
    require(signal < x.rank - 1, "axis cannot be the last")
    length = 2 * (x.shape[signal] - 1) if inverse and onesided else x.shape[signal]
    length = length if dft_length is None else size(x.graph, dft_length, "dft_length")
    result = _transform(
        move_axis(x, signal, x.rank - 2), length, inverse=inverse, onesided=onesided
    )
    return move_axis(result, x.rank - 2, signal)


@rule("STFT")
@rounded_once
def stft(
    x: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int,
) -> Tensor:
    if x.rank == 2:  # ONNX Runtime takes it as real, and PyTorch's older exporter relies on that.
        x = x.reshape((*x.shape, 1))
    require_rank(x, "the signal", 3)
    step = integer(frame_step, "frame_step")
    require(step > 0, f"frame_step must be positive, got {step}")
    length = x.shape[1] if window is None or window.rank != 1 else window.shape[0]
    length = length if frame_length is None else size(x.graph, frame_length, "frame_length")
    grid = (maximum((x.shape[1] - length) // step + 1, 0), length)
    frames = x.gather(1, positions(x.graph, grid, 0) * step + positions(x.graph, grid, 1))
    frames = frames if window is None else frames * along(window, 2, frames.shape)
    return _transform(frames, length, onesided=onesided)


@rule("MelWeightMatrix")
def mel_weight_matrix(
    bands: Tensor,
    dft_length: Tensor,
    sample_rate: Tensor,
    lowest: Tensor,
    highest: Tensor,
    *,
    output_datatype: int,
) -> Tensor:
    """A triangle per band, with its corners evenly spaced in mels and rounded down to a bin."""
    graph = bands.graph
    count, length = size(graph, bands, "the bands"), size(graph, dft_length, "dft_length")
    shape = (length // 2 + 1, count)
    low, high = (
        (1 + scalar(f, "an edge").astype(F64) / 700).apply("log") for f in (lowest, highest)
    )
    mels = low + graph.iota(count + 2).astype(F64) * ((high - low) / (count + 2))
    hertz = 700 * (mels.apply("exp") - 1)
    corners = (hertz * (length + 1) / scalar(sample_rate, "the rate").astype(F64)).apply("floor")
    left, peak, right = (corners.narrow(0, offset, count) for offset in range(3))
    bins = positions(graph, shape, 0).astype(F64)
    slope = where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
    weights = where(bins.apply("eq", peak), 1, slope.apply("max", 0))
    return weights.astype(element_type(output_datatype))
