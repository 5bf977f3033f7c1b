"""Reductions as matmuls, convolutions, pools and scatters."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from ....core.index import free_names
from ....core.shapes import is_static
from ....dialects import nn
from ....dialects.te import terms
from ....dialects.te.ranges import is_safe_everywhere
from ....dialects.te.terms import Term
from .axes import Axes, among, arranged, size, variables, without
from .views import ragged_end
from .windows import WindowMatch, find_windows, under_windows, with_taps_forwards

Build: TypeAlias = Callable[[Term, Axes], nn.Tensor]
"""Gives the tensor of a term's values over some axes."""


def contraction(build: Build, kind: str, body: Term, axes: Axes, reduced: Axes) -> nn.Tensor | None:
    """The reduction of ``body`` over ``reduced``, if it has the form of one of those."""
    if kind == "add" and isinstance(body, terms.Apply) and body.function == "mul":
        a, b = body.operands
        convolutions = (_convolution(build, *pair, axes, reduced) for pair in ((a, b), (b, a)))
        return next(filter(None, convolutions), None) or _matmul(build, a, b, axes, reduced)
    scattered = _scatter(build, body, axes, reduced) if kind == "add" else None
    return scattered or _pool(build, kind, body, axes, reduced)


def with_padded_factor(body: Term, axes: Axes, reduced: Axes) -> Term | None:
    """``a * b if c else 0`` as ``(a if c else 0) * b``, which is equal where ``b`` is finite."""
    zero = terms.constant(0, body.dtype)
    match body:
        case terms.If(_, conditions, terms.Apply(_, "mul", (a, b)), otherwise) if otherwise is zero:
            pass
        case _:
            return None
    is_ragged = ragged_end("add", body, axes, reduced) is not None
    for x in (a, b) if _is_read(a) and _is_read(b) else ():
        padding = tuple(c for c in conditions if free_names(c) <= x.names)
        # A phase that has fewer taps than another just ends sooner.
        if not padding or (is_ragged and not find_windows(x, axes, reduced)):
            continue
        padded = terms.If(x.dtype, padding, x, zero)
        moved = padded * b if x is a else a * padded
        if rest := tuple(c for c in conditions if c not in padding):
            moved = terms.If(body.dtype, rest, moved, zero)
        if is_safe_everywhere(moved):
            return moved
    return None


def _is_read(x: Term) -> bool:
    is_cast = isinstance(x, terms.Apply) and x.function == "cast"
    return all(map(_is_read, x.parts)) if is_cast or isinstance(x, terms.If) else not x.parts


def _matmul(build: Build, a: Term, b: Term, axes: Axes, reduced: Axes) -> nn.Tensor | None:
    batch = among(axes, a.names & b.names)
    rows, columns = (without(among(axes, x.names), batch) for x in (a, b))
    if not rows or not columns:
        return None
    if list(without(axes, batch))[-1] in rows:  # The result should need no transpose.
        a, b, rows, columns = b, a, columns, rows
    lhs = build(a, batch | rows | reduced).reshape([*batch.values(), size(rows), size(reduced)])
    rhs = build(b, batch | reduced | columns)
    result = lhs @ rhs.reshape([*batch.values(), size(reduced), size(columns)])
    return arranged(result, batch | rows | columns, axes)


def _convolution(build: Build, x: Term, w: Term, axes: Axes, reduced: Axes) -> nn.Tensor | None:
    groups, outputs = among(axes, x.names & w.names), without(axes, x.names)
    if not (windows := find_windows(x, without(axes, w.names), reduced)):
        return None
    positions, taps = _positions(windows), _taps(windows)
    batch, channels = without(axes, [*w.names, *positions]), without(reduced, taps)
    if groups and not is_static([size(groups), size(channels), size(outputs)]):
        return None
    x, spatial = under_windows(x, windows)
    image = build(x, batch | spatial | groups | channels)
    image = image.reshape([size(batch), *spatial.values(), size(groups | channels)])
    weight = build(with_taps_forwards(w, windows), taps | channels | groups | outputs)
    weight = weight.reshape([*taps.values(), size(channels), size(groups | outputs)])
    result = image.conv(weight, *_geometry(windows))
    return arranged(result, batch | positions | groups | outputs, axes)


def _pool(build: Build, kind: str, x: Term, axes: Axes, reduced: Axes) -> nn.Tensor | None:
    windows = find_windows(x, axes, reduced)
    if len(windows) != len(reduced):
        return None
    others = without(axes, positions := _positions(windows))
    channels = among(others, list(others)[-1:])
    batch = without(others, channels)
    x, spatial = under_windows(x, windows)
    image = build(x, batch | spatial | channels)
    image = image.reshape([size(batch), *spatial.values(), size(channels)])
    result = image.pool(kind, [window.size for window in windows], *_geometry(windows))
    return arranged(result, batch | positions | channels, axes)


def _scatter(build: Build, body: Term, axes: Axes, reduced: Axes) -> nn.Tensor | None:
    """``sum(value if target == i else 0)``, which is the gradient of an index from data."""
    match body:
        case terms.Apply(_, "select", (terms.Apply(_, "eq", (target, own)), value, zero)):
            places = among(axes, own.names)
        case _:
            return None
    is_own = [own] == [terms.position(index) for index in variables(places)]
    if not is_own or zero is not terms.constant(0, body.dtype):
        return None
    if among(places, target.names | value.names):
        return None
    batch = among(axes, target.names)
    width = without(axes, batch | places)
    targets = build(target, batch | reduced).reshape([size(batch), size(reduced)])
    updates = build(value, batch | reduced | width).reshape([*targets.shape, size(width)])
    graph, shape = targets.graph, [size(batch), size(places), size(width)]
    operands = [graph.full(shape, 0, body.dtype), targets, updates]
    result = graph.emit(nn.ScatterOp, operands, shape, body.dtype, kind="add")
    return arranged(result, batch | places | width, axes)


def _positions(windows: Sequence[WindowMatch]) -> Axes:
    return {window.position: window.count for window in windows}


def _taps(windows: Sequence[WindowMatch]) -> Axes:
    return {window.tap: window.size for window in windows}


def _geometry(windows: Sequence[WindowMatch]) -> tuple[list[int], list[int]]:
    return [x.stride for x in windows], [abs(x.dilation) for x in windows]
