"""Tensors whose axes are named by an expression's variables."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from ....core.index import Index, product, var
from ....dialects import nn

Axes: TypeAlias = dict[str, Index]
"""In order: each axis's variable, and its extent."""


def among(axes: Axes, names: Iterable[str]) -> Axes:
    wanted = set(names)
    return {name: extent for name, extent in axes.items() if name in wanted}


def without(axes: Axes, names: Iterable[str]) -> Axes:
    return among(axes, axes.keys() - set(names))


def size(axes: Axes) -> Index:
    return product(axes.values())


def variables(axes: Axes) -> list[Index]:
    return [var(name, extent) for name, extent in axes.items()]


def arranged(x: nn.Tensor, present: Axes, wanted: Axes) -> nn.Tensor:
    """``x``, whose elements are in the order of the axes ``present``, with the axes ``wanted``."""
    return x.reshape(list(present.values())).transpose([list(present).index(n) for n in wanted])
