"""A convolution whose windows tile its input is a matrix product."""

from __future__ import annotations

from .....core.index import product
from .....dialects import nn
from .....dialects.nn import Graph, Tensor
from ...matching import producer


def conv_as_matmul(op: nn.ConvOp, graph: Graph) -> Tensor | None:
    """conv(x, w) -> matmul(x as a row per patch, w). With 1x1 patches, nothing moves."""
    x, weight = graph(op.input), graph(op.weight)
    window, positions = weight.shape[:-2], op.shape[1:-1]
    dense = all(size == 1 or gap == 1 for size, gap in zip(window, op.dilations.ints, strict=True))
    if op.groups != 1 or window != op.strides.ints or not dense:
        return None
    batch, channels, rank = x.shape[0], x.shape[-1], len(window)
    axes = list(zip(positions, window, strict=True))
    covered = x.slice([0] * x.rank, [batch, *(count * size for count, size in axes), channels])
    tiled = covered.reshape([batch, *(extent for axis in axes for extent in axis), channels])
    within = [*range(2, 2 * rank + 1, 2), 2 * rank + 1]
    if _is_channels_first(x):
        # A patch is copied in the order in which it lies in memory.
        within = [within[-1], *within[:-1]]
        weight = weight.transpose([rank, *range(rank), rank + 1])
    patches = tiled.transpose([0, *range(1, 2 * rank, 2), *within])
    depth = product(window) * channels
    rows = patches.reshape([batch * product(positions), depth])
    return (rows @ weight.reshape([depth, op.shape[-1]])).reshape(op.shape)


def _is_channels_first(x: Tensor) -> bool:
    transpose = producer(x.value, nn.TransposeOp)
    return transpose is not None and transpose.perm.ints == (0, *range(2, x.rank), 1)
