"""Where a tensor's elements lie in its storage."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from ...core.index import Index, estimate, free_names, product
from ...core.shapes import Shape, concrete
from ...frontend.torch.traced import index_of, torch
from ...passes.nn.axes import sorting_order


@dataclass(frozen=True)
class Layout:
    shape: Shape
    strides: Shape
    offset: Index
    dtype: Any
    device: Any

    @staticmethod
    def of(traced: Any) -> Layout:
        shape, strides = (tuple(map(index_of, x)) for x in (traced.shape, traced.stride()))
        return Layout(
            shape, strides, index_of(traced.storage_offset()), traced.dtype, traced.device
        )

    @property
    def symbols(self) -> set[str]:
        return free_names(*self.shape, *self.strides, self.offset)

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The axes from the outermost. One that holds a single element keeps its place."""
        axes = range(len(self.shape))
        moving = [a for a in axes if self.shape[a] != 1 and self.strides[a] != 0]
        ranked = iter(sorted(moving, key=lambda a: -estimate(self.strides[a])))
        return tuple(next(ranked) if a in moving else a for a in axes)

    def channels_last(self) -> Layout:
        _, channels, *spatial = self.shape
        steps = [product([*spatial[a:], channels]) for a in range(len(spatial) + 1)]
        return replace(self, strides=(steps[0], 1, *steps[1:]), offset=0)

    def at(self, symbols: Mapping[str, int]) -> Placement:
        shape, strides = concrete(self.shape, symbols), concrete(self.strides, symbols)
        (offset,), step = concrete([self.offset], symbols), 1
        is_dense = offset == 0
        for axis in reversed(self.order):
            is_dense &= shape[axis] == 1 or strides[axis] == step
            step *= shape[axis]
        return Placement(shape, strides, offset, is_dense and step > 0, self)

    def empty(self, symbols: Mapping[str, int]) -> Any:
        return self.at(symbols).empty()

    def copy_of(self, tensor: Any, symbols: Mapping[str, int]) -> Any:
        return self.at(symbols).copy_of(tensor)


class Placement(NamedTuple):
    """A layout, once the sizes are known."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    is_dense: bool
    layout: Layout

    def empty(self) -> Any:
        last = sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))
        size = self.offset + (last + 1 if all(self.shape) else 0)
        storage = torch.empty(size, dtype=self.layout.dtype, device=self.layout.device)
        return storage.as_strided_(self.shape, self.strides, self.offset)

    def ordered(self) -> Any:
        """What ``adopt`` takes, on the CPU and not yet filled."""
        shape = [self.shape[axis] for axis in self.layout.order]
        return torch.empty(shape, dtype=self.layout.dtype, device="cpu")

    def copy_of(self, tensor: Any) -> Any:
        copy, distinct = self.empty(), tuple(slice(None if step else 1) for step in self.strides)
        copy[distinct].copy_(tensor[distinct])
        return copy

    def adopt(self, ordered: Any) -> Any:
        """From a contiguous tensor that has the layout's ``order``. The result is not a view."""
        if self.is_dense and ordered.device == self.layout.device:
            return ordered.as_strided_(self.shape, self.strides)
        return self.copy_of(ordered.permute(sorting_order(self.layout.order)))
