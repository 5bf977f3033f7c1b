"""The geometry of a sliding window, from the attributes that convolution and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...dialects.nn import Tensor
from ...dialects.nn.axes import move_axis
from ...dialects.nn.base import require_per_axis
from ...dialects.syntax import require
from ...runtime.index import Index, ceildiv, maximum
from ...runtime.shapes import Shape, format_shape
from .operands import require_choice


def channels_last(x: Tensor) -> Tensor:
    return move_axis(x, 1, x.rank - 1)


def channels_first(x: Tensor) -> Tensor:
    return move_axis(x, x.rank - 1, 1)


@dataclass(frozen=True)
class Window:
    """Each sequence has an entry per spatial axis."""

    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    low: Sequence[Index]
    high: Sequence[Index]
    auto_pad: str

    @staticmethod
    def of(
        rank: int,
        kernel_shape: Sequence[int],
        *,
        strides: Sequence[int] | None = None,
        dilations: Sequence[int] | None = None,
        pads: Sequence[int] | None = None,
        auto_pad: str = "NOTSET",
    ) -> Window:
        strides, dilations = strides or [1] * rank, dilations or [1] * rank
        auto_pad = auto_pad or "NOTSET"
        pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * rank
        require(rank > 0, "the input needs a batch, a channel and a spatial axis")
        require_choice("auto_pad", auto_pad, ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))
        require_per_axis(rank, kernel_shape=kernel_shape, strides=strides, dilations=dilations)
        require_per_axis(2 * rank, pads=pads)
        require(min(pads) >= 0, f"pads cannot be negative, got {format_shape(pads)}")
        positive = min(*kernel_shape, *strides, *dilations) > 0
        require(positive, "kernel_shape, strides and dilations must be positive")
        return Window(kernel_shape, strides, dilations, pads[:rank], pads[rank:], auto_pad)

    @property
    def reaches(self) -> list[int]:
        """How many elements the window spans."""
        return [(n - 1) * gap + 1 for n, gap in zip(self.sizes, self.dilations, strict=True)]

    @property
    def keeps_size(self) -> bool:
        return self.auto_pad.startswith("SAME")

    def share(self, totals: Sequence[Index]) -> tuple[list[Index], list[Index]]:
        """Halves each axis's padding. The odd element goes last only with SAME_UPPER."""
        low = [n // 2 if self.auto_pad == "SAME_UPPER" else n - n // 2 for n in totals]
        return low, [total - before for total, before in zip(totals, low, strict=True)]

    def padding(self, spatial: Shape) -> tuple[Sequence[Index], Sequence[Index]]:
        """What to add before and after each spatial axis of the input."""
        if not self.keeps_size:
            return self.low, self.high
        axes = zip(spatial, self.strides, self.reaches, strict=True)
        return self.share(
            [maximum((ceildiv(n, step) - 1) * step + reach - n, 0) for n, step, reach in axes]
        )


def pad_spatially(
    x: Tensor, low: Sequence[Index], high: Sequence[Index], fill: float = 0
) -> Tensor:
    """Pads a tensor that has its channels last."""
    return x.pad([0, *low, 0], [0, *high, 0], fill)
