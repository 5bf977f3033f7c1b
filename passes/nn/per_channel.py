"""Constants that vary along at most one axis, as biases and batch norm's factors do."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...dialects import nn
from ...dialects.common.types import shape_of
from ...dialects.nn import Tensor
from .axes import reshape_axes


@dataclass(frozen=True)
class PerChannel:
    """One number for a whole tensor, or one for each index of its ``axis``. In float64."""

    numbers: np.ndarray
    axis: int | None

    def like(self, x: Tensor) -> Tensor:
        if self.axis is None:
            return x.graph.full(x.shape, self.numbers, x.dtype)
        return x.graph.constant(self.numbers.astype(x.dtype)).broadcast_to(x.shape, [self.axis])

    def map(self, function: np.ufunc) -> PerChannel:
        with np.errstate(all="ignore"):
            return PerChannel(function(self.numbers), self.axis)

    def combine(self, function: np.ufunc, other: PerChannel) -> PerChannel | None:
        """None if the two vary along different axes."""
        if None not in (self.axis, other.axis) and self.axis != other.axis:
            return None
        axis = other.axis if self.axis is None else self.axis
        with np.errstate(all="ignore"):
            return PerChannel(function(self.numbers, other.numbers), axis)

    def before(
        self, op: nn.ReshapeOp | nn.TransposeOp | nn.SliceOp, neutral: float
    ) -> PerChannel | None:
        """The constant on the input of ``op`` that becomes this one on its result.

        The elements that a slice leaves out get ``neutral``.
        """
        if isinstance(op, nn.SliceOp):
            return self._widened(op, neutral)
        if self.axis is None:
            return self
        if isinstance(op, nn.TransposeOp):
            return PerChannel(self.numbers, op.perm.ints[self.axis])
        axes = reshape_axes([self.axis], op.shape, shape_of(op.input))
        return PerChannel(self.numbers, axes[0]) if axes and len(axes) == 1 else None

    def _widened(self, op: nn.SliceOp, neutral: float) -> PerChannel | None:
        *_, extent = shape = shape_of(op.input)
        columns, last = sliced_columns(op), len(shape) - 1
        if columns is None or not isinstance(extent, int) or self.axis not in (None, last):
            return None
        numbers = np.full(extent, neutral)
        numbers[columns.start : columns.stop] = self.numbers
        return PerChannel(numbers, last)


def sliced_columns(op: nn.SliceOp) -> range | None:
    """The indices that ``op`` keeps, if it cuts one fixed piece from the last axis alone."""
    if not op.shape or op.shape[:-1] != shape_of(op.input)[:-1] or set(op.steps.ints) != {1}:
        return None
    start, size = op.starts.data[-1], op.shape[-1]
    return range(start, start + size) if isinstance(start, int) and isinstance(size, int) else None
