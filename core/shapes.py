"""Row-major arithmetic on shapes whose extents may be symbolic."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias

from .index import Index, estimate, evaluate, floordiv, mod, product, recombine

Shape: TypeAlias = tuple[Index, ...]


def format_shape(shape: Sequence[Index]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def is_static(shape: Sequence[Index]) -> bool:
    return all(isinstance(extent, int) for extent in shape)


def concrete(shape: Sequence[Index], symbols: Mapping[str, int] | None = None) -> tuple[int, ...]:
    return tuple(evaluate(extent, symbols or {}) for extent in shape)


def estimated_size(shape: Sequence[Index]) -> int:
    return estimate(product(shape))


def next_power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def flatten(indices: Sequence[Index], shape: Sequence[Index]) -> Index:
    position: Index = 0
    for index, extent in zip(indices, shape, strict=True):
        position = position * extent + index
    return recombine(position)


def unflatten(position: Index, shape: Sequence[Index]) -> Shape:
    """The indices of ``position``, which must lie inside the shape."""
    return _unflatten(position, *shape)


@lru_cache(1 << 12)
def _unflatten(position: Index, *shape: Index) -> Shape:
    indices: list[Index] = []
    for axis, extent in enumerate(shape):
        index = floordiv(position, product(shape[axis + 1 :]))
        is_outermost = product(shape[:axis]) == 1 and extent != 1
        indices.append(index if is_outermost else mod(index, extent))
    return tuple(indices)


def matching_axes(source: Shape, target: Shape) -> Iterator[tuple[slice, slice]]:
    """Cuts two shapes of one size into the smallest groups of axes that hold the same elements."""
    cuts = {product(target[:end]): end for end in range(len(target), -1, -1)}
    source_start = target_start = 0
    for end in range(1, len(source)):
        target_end = cuts.get(product(source[:end]), 0)
        if target_end > target_start:
            yield slice(source_start, end), slice(target_start, target_end)
            source_start, target_start = end, target_end
    yield slice(source_start, len(source)), slice(target_start, len(target))


def reshape_indices(indices: Sequence[Index], source: Shape, target: Shape) -> Shape:
    """Where the element at ``indices`` of ``source`` lies in ``target``."""
    return tuple(
        index
        for old, new in matching_axes(source, target)
        for index in unflatten(flatten(indices[old], source[old]), target[new])
    )
