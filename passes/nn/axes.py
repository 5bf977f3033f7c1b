"""Follows axes through transposes and reshapes. Axes of extent 1 carry no data, so never matter."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias, TypeVar

from ...core.index import product
from ...core.shapes import Shape, matching_axes

Axes: TypeAlias = tuple[int, ...]
T = TypeVar("T")


def pick(values: Sequence[T], axes: Iterable[int]) -> tuple[T, ...]:
    return tuple(values[axis] for axis in axes)


def long_axes(shape: Shape) -> Axes:
    """The axes whose extent is not 1."""
    return tuple(axis for axis, extent in enumerate(shape) if extent != 1)


def sorting_order(values: Sequence[int]) -> Axes:
    """The permutation that sorts ``values``. Of a permutation, that is its inverse."""
    return tuple(sorted(range(len(values)), key=values.__getitem__))


def moves_data(shape: Shape, perm: Axes) -> bool:
    """Whether transposing ``shape`` changes the order of the elements in memory."""
    return tuple(axis for axis in perm if shape[axis] != 1) != long_axes(shape)


@lru_cache(4096)
def _reassociation(source: Shape, target: Shape) -> tuple[tuple[Axes, Axes], ...] | None:
    """The smallest groups of long axes that hold the same elements before and after a reshape."""
    if 0 in source or product(source) != product(target):
        return None
    old, new = long_axes(source), long_axes(target)
    groups = matching_axes(pick(source, old), pick(target, new))
    return tuple((old[before], new[after]) for before, after in groups)


def reshape_axes(axes: Collection[int], source: Shape, target: Shape) -> Axes | None:
    """What ``axes`` of ``source`` become in ``target``, unless the reshape mixes in others."""
    if (groups := _reassociation(source, target)) is None:
        return None
    result: list[int] = []
    for old, new in groups:
        if all(axis in axes for axis in old):
            result += new
        elif any(axis in axes for axis in old):
            return None
    return tuple(result)


def reshape_first(shape: Shape, perm: Axes, target: Shape) -> tuple[Shape, Axes] | None:
    """``(s, p)`` such that ``x.transpose(perm).reshape(target) == x.reshape(s).transpose(p)``.

    There is none if the reshape merges axes that the transpose brought together.
    """
    if (groups := _reassociation(pick(shape, perm), target)) is None:
        return None
    in_memory = sorted((pick(perm, old), new) for old, new in groups)
    if tuple(axis for old, _ in in_memory for axis in old) != long_axes(shape):
        return None
    moved = (axis for _, new in in_memory for axis in new)
    order = [axis if extent == 1 else next(moved) for axis, extent in enumerate(target)]
    return pick(target, order), sorting_order(order)
