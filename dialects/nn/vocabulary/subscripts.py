"""``x[key]``, by NumPy's rules."""

from __future__ import annotations

from typing import Any

import numpy as np
from xdsl.utils.exceptions import VerifyException

from ....core.dtypes import I64, is_integer
from ....core.index import Expr, Index, ceildiv, is_nonnegative, maximum, minimum
from ...common.syntax import require
from ..builder import Graph, Tensor


def getitem(x: Tensor, key: Tensor | Any) -> Tensor:
    """A key has integers, extents, slices, ``None``, one ``...`` and tensors of integers."""
    given = [_item(x.graph, item) for item in (key if isinstance(key, tuple) else [key])]
    is_advanced = any(isinstance(item, Tensor) for item in given)
    picks = [n for n, item in enumerate(given) if isinstance(item, Tensor | Expr | int)]
    items = _expanded(given, x.rank)
    spans = [
        _span(x.graph, item, extent)
        for item, extent in zip((item for item in items if item is not None), x.shape, strict=True)
    ]
    x = x.slice([s[0] for s in spans], [s[1] for s in spans], [s[2] for s in spans])
    extents, shape, indices = iter(x.shape), list[Index](), dict[int, Tensor]()
    for item in items:
        extent = 1 if item is None else next(extents)
        if isinstance(item, Tensor):
            indices[len(shape)] = item
        if isinstance(item, Expr | int) and is_advanced:  # It bears on where the picked axes go.
            indices[len(shape)] = x.graph.full((), 0, I64)
        if is_advanced or not isinstance(item, Expr | int):
            shape.append(extent)
    x = x.reshape(shape)
    if not is_advanced:
        return x
    if picks[-1] - picks[0] < len(picks):
        return x.gather(min(indices), *indices.values())
    order = [*indices, *(axis for axis in range(x.rank) if axis not in indices)]
    return x.transpose(order).gather(0, *indices.values())


def _item(graph: Graph, given: Any) -> Any:
    if isinstance(given, list | tuple):
        given = graph.constant(np.array(given, None if given else I64))
    if isinstance(given, Tensor):
        reason = "a mask would give a shape that depends on data: use np.where"
        require(given.dtype.kind != "b", reason)
        require(is_integer(given.dtype), f"an index must be an integer, got {given.dtype}")
        return given
    is_known = given is None or given is ... or type(given) in (int, Expr, slice)
    require(is_known, f"an index must be an integer, a slice, None or ..., got {given!r}")
    return given


def _expanded(items: list[Any], rank: int) -> list[Any]:
    """With a slice for each axis that ``...`` stands for, or that no index reaches."""
    dots = [place for place, item in enumerate(items) if item is ...]
    require(len(dots) <= 1, "only one index can be ...")
    count = sum(item is not None and item is not ... for item in items)
    require(count <= rank, f"{count} indices are too many for {rank} axes")
    place = dots[0] if dots else len(items)
    return [*items[:place], *[slice(None)] * (rank - count), *items[place + 1 :]]


def _span(graph: Graph, item: Any, extent: Index) -> tuple[Index, Index, int]:
    """The first position, how many there are, and the step."""
    if isinstance(item, Tensor):
        return 0, extent, 1
    if not isinstance(item, slice):
        start = item + extent if _is_from_end(graph, item) else item
        for room in (start, extent - 1 - start):
            if is_nonnegative(-room - 1):
                raise VerifyException(f"index {item} is out of range for an axis of {extent}")
            graph.assume(room)
        return start, 1, 1
    step = 1 if item.step is None else item.step
    require(isinstance(step, int) and step, f"a step must be an integer other than 0, got {step}")
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def position(bound: Any, default: Index, is_upper: bool) -> Index:
        """Only the clamp that can leave the slice any elements is needed."""
        if bound is None:
            return default
        require(isinstance(bound, Expr | int), f"a slice needs integers or extents, got {bound!r}")
        if _is_from_end(graph, bound):
            return bound + extent if is_upper else maximum(bound + extent, low)
        return minimum(bound, high) if is_upper else bound

    start = position(item.start, low if step > 0 else high, step < 0)
    stop = position(item.stop, high if step > 0 else low, step > 0)
    size = maximum(ceildiv(stop - start if step > 0 else start - stop, abs(step)), 0)
    return (start if size != 0 else 0), size, step


def _is_from_end(graph: Graph, bound: Index) -> bool:
    """The sign of a symbolic bound becomes a guard."""
    if isinstance(bound, int):
        return bound < 0
    is_negative = is_nonnegative(-bound)
    graph.assume(-bound - 1 if is_negative else bound)
    return is_negative
