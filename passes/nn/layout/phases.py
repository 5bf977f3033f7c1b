"""A dilated convolution is a plain one of each *phase*: the pixels that lie a dilation apart."""

from __future__ import annotations

from collections.abc import Sequence

from ....core.index import Index, ceildiv
from ....dialects.nn import Tensor


def space_to_batch(x: Tensor, dilations: Sequence[int]) -> Tensor:
    """Each phase of ``[N, H, W, ...]`` becomes an image. The dilations must divide H and W."""
    (batch, height, width, *rest), (down, across) = x.shape, dilations
    if down == across == 1:
        return x
    apart = x.reshape([batch, height // down, down, width // across, across, *rest])
    phases = apart.transpose([0, 2, 4, 1, 3, *range(5, apart.rank)])
    return phases.reshape([batch * down * across, *phases.shape[3:]])


def batch_to_space(x: Tensor, dilations: Sequence[int], shape: Sequence[Index]) -> Tensor:
    """The inverse, for ``[N, H, W, C]``, without what lies beyond ``shape``."""
    (_, height, width, channels), (down, across) = x.shape, dilations
    if down == across == 1:
        return x
    apart = x.reshape([shape[0], down, across, height, width, channels])
    whole = apart.transpose([0, 3, 1, 4, 2, 5])
    whole = whole.reshape([shape[0], height * down, width * across, channels])
    return whole.slice([0] * 4, shape, [1] * 4)


def phase_extents(image: Index, extents: Sequence[Index], dilations: Sequence[int]) -> list[Index]:
    """The height and the width that this image of ``space_to_batch`` takes from ``extents``."""
    phases = image // dilations[1] % dilations[0], image % dilations[1]
    axes = zip(extents, phases, dilations, strict=True)
    return [ceildiv(extent - phase, apart) for extent, phase, apart in axes]
