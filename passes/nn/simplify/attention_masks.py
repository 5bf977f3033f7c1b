"""Finds the band of diagonals that a constant or computed attention mask keeps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import permutations

import numpy as np
from xdsl.ir import SSAValue

from ....core.dtypes import BOOL, I32, I64
from ....core.index import Expr, Index, free_names, is_nonnegative, maximum, minimum, var
from ....core.shapes import Shape, reshape_indices
from ....dialects import nn
from ....dialects.common import scalar
from ....dialects.common.types import dtype_of, shape_of
from ....dialects.nn import Graph, Tensor
from ..axes import long_axes, pick

MOST_CONDITIONS = 4
DEEPEST = 32
"""Operations between a mask and its positions. No exporter writes nearly so many."""


@dataclass(frozen=True)
class _Unknown:
    """An element of a boolean tensor. Its long axes lie along these axes of the scores."""

    value: SSAValue
    axes: tuple[int, ...]


@dataclass(frozen=True)
class _Table:
    """A value for each combination of truths. An index holds where it is zero or more."""

    conditions: tuple[Index | _Unknown, ...]
    values: np.ndarray

    def spread(self, conditions: Sequence[Index | _Unknown]) -> np.ndarray:
        places = [conditions.index(x) for x in self.conditions]
        shape = [2 if n in places else 1 for n in range(len(conditions))]
        return self.values.transpose(np.argsort(places)).reshape(shape)


@dataclass(frozen=True)
class Band:
    """A mask that has one value where ``first <= j - i <= last`` and the other masks agree."""

    first: Index | None
    last: Index | None
    others: tuple[tuple[_Unknown, bool], ...]
    elsewhere: float

    def rest(self, graph: Graph, shape: Shape) -> Tensor | None:
        """The other masks together, which are true where they agree."""
        axes = sorted({axis for x, _ in self.others for axis in x.axes})
        parts = [
            (graph(x.value) if truth else ~graph(x.value))
            .reshape(pick(shape, x.axes))
            .broadcast_to(pick(shape, axes), list(map(axes.index, x.axes)))
            for x, truth in self.others
        ]
        return reduce(Tensor.__and__, parts).broadcast_to(shape, axes) if parts else None


class BandFinder:
    """Follows one element of a mask back to the positions that it was computed from."""

    def __init__(self, scores: Shape) -> None:
        self.scores = scores
        self.at = tuple(var(f"i{axis}", extent or 1) for axis, extent in enumerate(scores))
        self.element = cache(self._element)

    def band(self, mask: SSAValue, seen: float) -> Band | None:
        """The band in which ``mask`` equals ``seen``, if it has one other value elsewhere."""
        table = self.element(mask, self.at, DEEPEST)
        if not isinstance(table, _Table) or not _has_diagonal(table):
            return None
        is_possible = _possible(table.conditions)
        cells = np.argwhere((table.values == seen) & is_possible)
        hidden = table.values[(table.values != seen) & is_possible]
        if len(cells) != 1 or not hidden.size or not (hidden == hidden[0]).all():
            return None
        offset, firsts, lasts, others = self.at[-1] - self.at[-2], [], [], []
        for condition, truth in zip(table.conditions, cells[0], strict=True):
            if isinstance(condition, _Unknown):
                others.append((condition, bool(truth)))
            elif truth:  # Each condition is that of a last diagonal.
                lasts.append(condition + offset)
            else:
                firsts.append(condition + offset + 1)
        first = reduce(maximum, firsts) if firsts else None
        return Band(
            first, reduce(minimum, lasts) if lasts else None, tuple(others), float(hidden[0])
        )

    def _element(self, value: SSAValue, at: Shape, depth: int) -> Index | _Table | None:
        found = self._computed(value, at, depth - 1) if depth else None
        if dtype_of(value) != BOOL:
            return found
        if isinstance(found, _Table) and (_has_diagonal(found) or len(found.conditions) < 2):
            return found
        shape = shape_of(value)
        axes = tuple(self.at.index(i) if i in self.at else -1 for i in pick(at, long_axes(shape)))
        is_straight = list(axes) == sorted(set(axes) - {-1})
        if is_straight and pick(self.scores, axes) == pick(shape, long_axes(shape)):
            return _Table((_Unknown(value, axes),), np.array([False, True]))
        return found

    def _computed(self, value: SSAValue, at: Shape, depth: int) -> Index | _Table | None:
        match op := value.owner:
            case nn.ConstantOp():
                return self._constant(op, at)
            case nn.IotaOp():
                return at[0]
            case nn.ExtentsOp() if len(op.values.data) == 1:
                return op.values.data[0]
            case nn.ReshapeOp():
                at = reshape_indices(at, op.shape, shape_of(op.input))
            case nn.TransposeOp():
                at = tuple(at[op.perm.ints.index(axis)] for axis in range(len(at)))
            case nn.BroadcastOp():
                axes = zip(op.axes.ints, shape_of(op.input), strict=True)
                at = tuple(0 if extent == 1 else at[axis] for axis, extent in axes)
            case nn.SliceOp():
                steps = zip(op.starts.data, at, op.steps.ints, strict=True)
                at = tuple(start + i * step for start, i, step in steps)
            case nn.FunctionOp() | nn.SelectOp() | nn.CastOp():
                return self._apply(op, [self.element(x, at, depth) for x in op.operands])
            case _:
                return None
        return self.element(op.input, tuple(at), depth)

    def _constant(self, op: nn.ConstantOp, at: Shape) -> Index | _Table | None:
        if op.is_splat:
            return _Table((), op.value.data.read().reshape(()))
        at = pick(at, long_axes(op.shape))
        if len(at) != 2 and not (len(at) == 1 and op.dtype in (I32, I64)):
            return None
        data = op.value.data.read().squeeze()
        if len(at) == 1:
            is_range = data.size and (np.diff(data) == 1).all()
            return at[0] + int(data[0]) if is_range else None
        if not data.size or len(np.unique(edge := np.append(data[:0:-1, 0], data[0]))) > 2:
            return None
        # The edge has each diagonal's first element.
        changes = [int(n) - len(data) + 1 for n in np.flatnonzero(edge[1:] != edge[:-1])]
        if len(changes) > 2 or not np.array_equal(data[1:, 1:], data[:-1, :-1]):
            return None
        if not changes:
            return _Table((), edge[0].reshape(()))
        tests = [self._holds(last - at[1] + at[0]) for last in changes]
        values = edge[0], edge[changes[0] + len(data)]
        return _tabulate(lambda *x: np.where(reduce(np.equal, x), *values), tests)

    def _holds(self, room: Index) -> _Table | None:
        offset = self.at[-1] - self.at[-2]
        if is_nonnegative(room) or is_nonnegative(-room - 1):
            return _Table((), np.array(is_nonnegative(room)))
        for condition, values in ((room, [False, True]), (-room - 1, [True, False])):
            if free_names(condition + offset).isdisjoint(free_names(*self.at)):
                return _Table((condition,), np.array(values))
        return None

    def _apply(
        self, op: nn.ElementwiseOp, operands: Sequence[Index | _Table | None]
    ) -> Index | _Table | None:
        name = op.function_name
        if not any(isinstance(x, int | Expr) for x in operands):
            functions = {"select": np.where, "cast": lambda x: scalar.cast(x, op.dtype)}
            return _tabulate(functions.get(name) or scalar.FUNCTIONS[name], operands)
        indices = [x for x in map(_as_index, operands) if x is not None]
        match name, *indices:
            case _ if len(indices) < len(operands):
                return None
            case "cast", _ if op.dtype in (I32, I64):
                return indices[0]
            case "add" | "sub", _, _:
                return indices[0] + indices[1] * (1 if name == "add" else -1)
            case "le" | "lt", _, _:
                return self._holds(indices[1] - indices[0] - (name == "lt"))
        return None


def _as_index(x: Index | _Table | None) -> Index | None:
    if not isinstance(x, _Table):
        return x
    is_small = not x.conditions and x.values.dtype.kind == "i" and abs(int(x.values)) < 1 << 30
    return int(x.values) if is_small else None


def _possible(conditions: Sequence[Index | _Unknown]) -> np.ndarray:
    """What lies below one diagonal lies below each higher one too."""
    truths = np.indices((2,) * len(conditions), bool)
    is_possible = np.ones(truths.shape[1:], bool)
    for (a, low), (b, high) in permutations(zip(truths, conditions, strict=True), 2):
        if isinstance(low, int | Expr) and isinstance(high, int | Expr):
            is_possible &= ~a | b | (not is_nonnegative(high - low))
    return is_possible


def _has_diagonal(table: _Table) -> bool:
    return not all(isinstance(x, _Unknown) for x in table.conditions)


def _tabulate(
    function: Callable[..., np.ndarray], operands: Sequence[Index | _Table | None]
) -> _Table | None:
    tables = [x for x in operands if isinstance(x, _Table)]
    conditions = tuple(dict.fromkeys(x for table in tables for x in table.conditions))
    if len(tables) < len(operands) or len(conditions) > MOST_CONDITIONS:
        return None
    with np.errstate(all="ignore"):
        values = function(*(table.spread(conditions) for table in tables))
    return _Table(conditions, np.broadcast_to(values, (2,) * len(conditions)))
