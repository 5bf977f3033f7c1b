"""The geometry of a sliding window, from the attributes that convolution and pooling share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.index import Index, ceildiv, maximum
from ...core.shapes import Shape, format_shape
from ...dialects.common.syntax import require
from ...dialects.nn.base import require_per_axis
from ...dialects.nn.helpers.windows import Window
from .operands import require_choice


@dataclass(frozen=True)
class AutoWindow(Window):
    """A window whose padding may follow from the size of the input."""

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
    ) -> AutoWindow:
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
        return AutoWindow(kernel_shape, strides, dilations, pads[:rank], pads[rank:], auto_pad)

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
