"""``x[key]`` and ``x[key] = value``, by NumPy's rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...core.dtypes import BOOL, I64, is_integer
from ...errors import UnsupportedError
from . import integers, scalars
from .arrays import Array, Arrays, Axis, Tile, View, from_the_end, has_known_sign
from .code import Code
from .integers import Integer, maximum, minimum
from .kinds import describe

_ALL = slice(None)


def as_index(code: Code, x: Any, what: str = "an index") -> Integer:
    """``operator.index``."""
    if not (scalars.is_number(x) and is_integer(scalars.dtype_of(x))):
        raise UnsupportedError(f"{what} must be an integer, got {describe(x)}")
    return scalars.as_integer(code, x)


def items_of(arrays: Arrays, x: Array, key: Any) -> list[Any]:
    """An integer, a slice or an array for each axis, and ``None`` for each new one."""
    given = list(key) if isinstance(key, tuple) else [key]
    rank, dots = len(arrays.shape(x)), [n for n, item in enumerate(given) if item is ...]
    count = sum(item is not None and item is not ... for item in given)
    if len(dots) > 1:
        raise UnsupportedError("only one index can be ...")
    if count > rank:
        raise UnsupportedError(f"{count} indices are too many for {rank} axes")
    place = dots[0] if dots else len(given)
    given[place : place + 1] = [_ALL] * (rank - count)
    plain = (type(None), slice, Array)
    return [item if isinstance(item, plain) else as_index(arrays.code, item) for item in given]


def is_element(key: Any, items: Sequence[Any]) -> bool:
    has_dots = any(x is ... for x in (key if isinstance(key, tuple) else [key]))
    return not has_dots and all(isinstance(x, int | integers.Int) for x in items)


def get_item(arrays: Arrays, x: Array, key: Any) -> Any:
    items = items_of(arrays, x, key)
    if any(isinstance(item, Array) for item in items):
        return _gathered(arrays, x, items)
    if is_element(key, items):
        return arrays.load(arrays.in_memory(x), items)
    if isinstance(x, Tile) and all(item is None or item == _ALL for item in items):
        return replace(x, tensor=x.tensor[tuple(items)])
    return sliced(arrays.code, arrays.in_memory(x), items)


def _gathered(arrays: Arrays, x: Array, items: Sequence[Any]) -> Any:
    slices = [item if isinstance(item, slice) else _ALL for item in items if item is not None]
    if any(item != _ALL for item in slices):
        x = sliced(arrays.code, arrays.in_memory(x), slices)

    def picked(item: Any) -> Any:
        if item is None or isinstance(item, slice):
            return item and _ALL
        is_array = isinstance(item, Array)
        return arrays.tensor(item if is_array else scalars.convert(arrays.code, item, I64))

    result = arrays.tensor(x)[tuple(map(picked, items))]
    return arrays.new(result) if result.rank else arrays.scalar(result)


def sliced(code: Code, view: View, items: Sequence[Any]) -> View:
    """An index that is out of range is found when the view is used."""
    offsets, axes, old = list(view.offsets), list[Axis](), iter(view.axes)
    for item in items:
        if item is None:
            axes.append(Axis(1, None))
            continue
        if isinstance(item, Array):
            reason = "use np.where" if item.dtype == BOOL else "write a loop"
            raise UnsupportedError(f"an array cannot index what is assigned to: {reason}")
        axis = next(old)
        if isinstance(item, slice):
            start, extent, step = _span(code, item, axis.extent)
            axes.append(Axis(extent, axis.source, axis.step * step))
            if axis.source is None:
                integers.require_at_least(extent, 1, "a slice of a new axis cannot be empty")
                axes[-1] = axis
        else:
            start = from_the_end(item, axis.extent)
            if not view.spans(axis):
                integers.require_at_least(start, 0, "an index is out of range for a slice")
                integers.require_at_least(
                    axis.extent - 1, start, "an index is out of range for a slice"
                )
        if axis.source is not None:
            offsets[axis.source] += start * axis.step
    return replace(view, offsets=tuple(offsets), axes=tuple(axes))


def _span(code: Code, item: slice, size: Integer) -> tuple[Integer, Integer, Integer]:
    """The first position, how many there are, and the step."""
    start, stop, step = (
        None if x is None else as_index(code, x, "a part of a slice")
        for x in (item.start, item.stop, item.step)
    )
    step = 1 if step is None else step
    if isinstance(step, int) and step < 0:
        first = size - 1 if start is None else minimum(_bound(start, size, -1), size - 1)
        end = -1 if stop is None else _bound(stop, size, -1)
        return first, maximum(integers.ceil_divide(first - end, -step), 0), step
    integers.require_at_least(
        step, 1, "the step of a slice must be positive, or a negative constant"
    )
    first = 0 if start is None else _bound(start, size, 0)
    length = size - first
    if stop is not None:
        length = minimum(_bound(stop, size, 0) - first, length)
    return first, maximum(integers.ceil_divide(length, step), 0), step


def _bound(x: Integer, size: Integer, least: int) -> Integer:
    """It may still lie past the end."""
    if has_known_sign(x):
        return x if integers.at_least(x, 0) else maximum(x + size, least)
    assert isinstance(x, integers.Int)
    behind = maximum(minimum(x, 0) + size, least)
    chosen = integers.select(x.code, integers.compare(x, "slt", 0), behind, x)
    return integers.within(
        x.code, chosen, least, max(integers.limits(x)[1], integers.limits(size)[1])
    )
