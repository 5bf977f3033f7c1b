"""Operators that cut a tensor, or extend it at its edges."""

from __future__ import annotations

from collections.abc import Sequence

from ....core.index import Index, ceildiv, is_nonnegative, maximum, minimum
from ....core.shapes import format_shape
from ....dialects.common.syntax import require
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.axes import split, stride
from ....dialects.nn.builder import small_constant, valid_shape
from ....dialects.nn.helpers.functions import clamp
from ....dialects.nn.helpers.padding import extend, pad_or_crop
from ...measures import Key
from ..graph import model_graph
from ..operands import (
    Integers,
    axes_of,
    axis_of,
    holds_unless_empty,
    integers,
    require_choice,
    scalar,
)
from ..partial_values import is_unknown
from ..rules import Node, RuleTable
from ..sizes import Numbers

rule = RuleTable()

_TO_THE_END = 2**31 - 1
"""Exporters write the largest 32-bit or 64-bit integer for a bound that was left out."""


@rule("Slice")
def slice_(
    x: Tensor,
    starts: Integers,
    ends: Integers,
    axes: Integers | None = None,
    steps: Integers | None = None,
    *,
    node: Node,
) -> Tensor:
    firsts, lasts = Numbers(x.graph, starts, "starts"), Numbers(x.graph, ends, "ends")
    cut = axes_of(range(len(firsts)) if axes is None else axes, x.rank)
    strides = [1] * len(firsts) if steps is None else integers(steps, "steps")
    same_length = len(firsts) == len(lasts) == len(cut) == len(strides)
    require(same_length, "starts, ends, axes and steps must have one length")
    require(all(strides), "a step cannot be 0")
    for number, (axis, step) in enumerate(zip(cut, strides, strict=True)):
        first, last = firsts.values[number], lasts.values[number]
        if not is_unknown(first) and not is_unknown(last):
            x = _cut(x, axis, *_span(x.graph, x.shape[axis], first, last, step), step)
            continue
        width = last - first if step == 1 else None
        usual = width if isinstance(width, int) and width > 0 else None
        stays_native = node.unrolls and not model_graph(x.graph).measures.is_possible
        if usual and stays_native and not is_nonnegative(usual - x.shape[axis] - 1):
            x = _window(x, axis, firsts.scalar(number), usual)
        else:
            x = _cut_by_data(x, axis, firsts.scalar(number), lasts.scalar(number), step, usual)
    return x


def _cut(x: Tensor, axis: int, start: Index, size: Index, step: int) -> Tensor:
    return stride(x, axis, start if size != 0 else 0, size, step if size not in (0, 1) else 1)


def _cut_by_data(
    x: Tensor, axis: int, first: Tensor, last: Tensor, step: int, usual: int | None
) -> Tensor:
    """It is taken to have the ``usual`` size, if there is one, and so to stay inside the axis."""
    graph, extent, is_backward = x.graph, x.shape[axis], int(step < 0)

    def position(bound: Tensor, low: int) -> Tensor:
        return clamp(graph.where(bound < 0, bound + extent, bound), low, extent - is_backward)

    start, end = position(first, 0), position(last, -is_backward)
    distance = (start - end if is_backward else end - start).apply("max", 0)
    offset = f"start{axis}"
    span = {offset: start.apply("max", 0), axis: (distance + abs(step) - 1) / abs(step)}
    if step > 0 and small_constant(first) == 0:
        del span[offset]
    is_plausible = usual is not None and not is_nonnegative(usual - extent - 1)
    found = model_graph(graph).measures.measure(span, {axis: usual or 0} if is_plausible else None)
    return _cut(x, axis, found.get(offset, 0), found[axis], step)


def _window(x: Tensor, axis: int, first: Tensor, width: int) -> Tensor:
    """``x[first : first + width]``. A specialisation serves where that has another size."""
    graph, latest = model_graph(x.graph), x.shape[axis] - width
    graph.assume(latest)
    start = graph.where(first < -width, first + x.shape[axis], first)
    inside = clamp(start, 0, latest)
    graph.checks.append(inside.apply("eq", start))
    return x.gather(axis, inside + graph.iota(width))


def _span(graph: Graph, extent: Index, first: Index, last: Index, step: int) -> tuple[Index, Index]:
    """The first index of a slice, and how many it has."""
    if step > 0:
        start, end = (_position(graph, bound, extent, 0, extent) for bound in (first, last))
        distance = end - start
    else:
        start = _position(graph, first, extent, 0, extent - 1)
        distance = start - _position(graph, last, extent, -1, extent - 1)
    return start, _larger(graph, ceildiv(distance, abs(step)), 0)


def _position(graph: Graph, bound: Index, extent: Index, low: Index, high: Index) -> Index:
    """A bound, which counts from the end if it is negative, clamped to ``[low, high]``."""
    if isinstance(bound, int) and abs(bound) >= _TO_THE_END and not isinstance(extent, int):
        if abs(bound) < 2**62:
            graph.assume(_TO_THE_END - 1 - extent)
        return high if bound > 0 else _smaller(graph, low, high)
    if holds_unless_empty(graph, -bound - 1):
        return _smaller(graph, _larger(graph, bound + extent, low), high)
    graph.assume(bound)
    return _smaller(graph, bound, high)


def _smaller(graph: Graph, a: Index, b: Index) -> Index:
    for least, most in ((a, b), (b, a)):
        if is_nonnegative(most - least):
            return least
    for least, most in ((a, b), (b, a)):
        if holds_unless_empty(graph, most - least):
            return least
    return minimum(a, b)


def _larger(graph: Graph, a: Index, b: Index) -> Index:
    least = _smaller(graph, a, b)
    return b if least == a else a if least == b else maximum(a, b)


def pieces(x: Tensor, axis: int, sizes: Sequence[Index]) -> list[Tensor]:
    valid_shape(x.graph, sizes)
    adds_up = x.graph.unify(sum(sizes), x.shape[axis]) is not None
    require(adds_up, f"cannot split an axis of {x.shape[axis]} into {format_shape(sizes)}")
    return split(x, axis, sizes)


@rule("Split")
def split_(
    x: Tensor,
    split: Integers | None = None,
    *,
    axis: int = 0,
    num_outputs: int | None = None,
    node: Node,
) -> tuple[Tensor, ...]:
    axis = axis_of(axis, x.rank)
    extent, count = x.shape[axis], node.outputs
    sizes = [] if split is None else Numbers(x.graph, split, "split").as_sizes()
    if not sizes and num_outputs is None:
        sizes = [extent // count] * count
    elif not sizes:
        require(num_outputs == count, f"num_outputs is {num_outputs}, but it has {count} outputs")
        size = ceildiv(extent, count)
        sizes = [size] * (count - 1) + [extent - size * (count - 1)]
    require(len(sizes) == count, f"it has {count} outputs, but splits into {format_shape(sizes)}")
    return tuple(pieces(x, axis, sizes))


@rule("Pad", since=2)
def pad(
    x: Tensor,
    pads: Integers,
    value: Tensor | float | None = None,
    axes: Tensor | None = None,
    *,
    mode: str,
) -> Tensor:
    require_choice("mode", mode, ("constant", "edge", "reflect", "wrap"))
    padded = axes_of(range(x.rank) if axes is None else axes, x.rank)
    amounts, count = _signed(Numbers(x.graph, pads, "pads"), x.graph), len(padded)
    require(len(amounts) == 2 * count, f"pads needs {2 * count} entries, got {len(amounts)}")
    low: list[Index] = [0] * x.rank
    high: list[Index] = [0] * x.rank
    for axis, before, after in zip(padded, amounts, amounts[count:], strict=False):
        low[axis], high[axis] = before, after
    if mode == "constant":
        if isinstance(value, Tensor):
            value = None if 0 in value.shape else scalar(value, "the value")
        return pad_or_crop(x, low, high, 0 if value is None else value)
    return extend(x, low, high, mode)


def _signed(numbers: Numbers, graph: Graph) -> list[Index]:
    """An extent is never negative, so an amount that crops is measured apart, and is rare."""
    parts: dict[Key, Tensor] = {}
    for n in numbers.unknown:
        amount = numbers.scalar(n)
        parts |= {f"pad{n}": amount.apply("max", 0), f"crop{n}": (-amount).apply("max", 0)}
    found = model_graph(graph).measures.measure(parts, {f"crop{n}": 0 for n in numbers.unknown})
    return [
        -found.get(f"crop{n}", 0) or found.get(f"pad{n}", amount)
        for n, amount in enumerate(numbers.values)
    ]
