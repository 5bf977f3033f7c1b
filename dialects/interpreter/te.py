"""The meaning of ``te``: whole stages at once, whatever their schedules say."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ...core.dtypes import I64, is_float, working_type
from ...core.index import Atom, Index, evaluate, terms_of
from ...core.shapes import concrete
from .. import te
from ..common import scalar
from ..nn import GenericReduceOp, packed
from ..te import terms
from ..te.compute import reduction_expressions
from ..te.stage_graph import axis_name, read_kernel
from . import nn
from .core import Interpreter, Rule

_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    **scalar.FUNCTIONS,
    "select": np.where,
    **packed.FUNCTIONS,
}

_ON_ARRAYS = {
    "floordiv": lambda x, divisor: x // np.maximum(divisor, 1),
    "mod": lambda x, divisor: x % np.maximum(divisor, 1),
    "min": np.minimum,
    "max": np.maximum,
}


def run_kernel(
    run: Interpreter, kernel: te.KernelOp, inputs: Sequence[np.ndarray]
) -> list[np.ndarray]:
    graph = read_kernel(kernel)
    arrays = dict(zip(graph.inputs, inputs, strict=True))
    for stage in graph.stages:
        shape = concrete(stage.shape, run.symbols)
        for tensor, expression in zip(stage.results, stage.expressions, strict=True):
            arrays[tensor] = _evaluate(expression, shape, arrays, run.symbols)
    return [arrays[tensor] for tensor in graph.outputs]


def _evaluate(
    expression: terms.Term,
    shape: Sequence[int],
    arrays: Mapping[terms.TensorRef, np.ndarray],
    symbols: Mapping[str, int],
) -> np.ndarray:
    axes = {axis_name(axis): extent for axis, extent in enumerate(shape)}
    grid = _Grid(arrays, symbols, axes, np.array(all(shape)))
    # The grid has its axes in reverse, so that a reduction's come first and broadcast.
    return np.broadcast_to(grid.value(expression), shape[::-1]).T


def index_values(index: Index, names: Mapping[str, Any]) -> np.ndarray:
    """``index``, where each name is a number or an array of them."""

    def atom(a: Atom) -> Any:
        if a.is_name:
            return names[a.text]
        return _ON_ARRAYS[a.kind](*(index_values(x, names) for x in a.args))

    products = (reduce(np.multiply, map(atom, m), f) for m, f in terms_of(index).items())
    return np.asarray(sum(products), I64)


class _Grid:
    """Evaluates terms at every position of some variables, with an array axis for each."""

    def __init__(
        self,
        arrays: Mapping[terms.TensorRef, np.ndarray],
        symbols: Mapping[str, int],
        axes: Mapping[str, int],
        active: np.ndarray,
    ) -> None:
        self.arrays, self.symbols, self.axes = arrays, symbols, axes
        self.active = active
        """Where the value will be used. Elsewhere an index may be anything."""
        self.names: dict[str, Any] = dict(symbols)
        for number, (name, extent) in enumerate(axes.items()):
            self.names[name] = np.arange(extent).reshape(-1, *[1] * number)
        self._values: dict[terms.Term, np.ndarray] = {}

    def index(self, index: Index) -> np.ndarray:
        return index_values(index, self.names)

    def value(self, term: terms.Term) -> np.ndarray:
        if term not in self._values:
            self._values[term] = np.asarray(self._compute(term))
        return self._values[term]

    def _compute(self, term: terms.Term) -> np.ndarray:
        if not self.active.any():
            return np.zeros((), term.dtype)
        match term:
            case terms.Constant():
                return term.value
            case terms.Position():
                return self.index(term.index)
            case terms.Unlikely():
                condition, rare, usual = term.operands
                holds = self.value(condition)
                needed = _Grid(self.arrays, self.symbols, self.axes, self.active & holds)
                return np.where(holds, needed.value(rare), self.value(usual))
            case terms.Apply(function="cast"):
                return scalar.cast(self.value(term.operands[0]), term.dtype)
            case terms.Apply(function="bitcast"):
                return self.value(term.operands[0]).view(term.dtype)
            case terms.Apply():
                return _FUNCTIONS[term.function](*map(self.value, term.operands))
            case terms.Choose():
                index, (chosen, *others) = self.index(term.index), map(self.value, term.options)
                for number, option in enumerate(others, 1):
                    chosen = np.where(index >= number, option, chosen)
                return chosen
            case terms.Load():
                return self._load(term)
            case terms.Result():
                self._values.update(zip(term.total.results, self._fold(term.total), strict=True))
                return self._values[term]
            case terms.Reduce():
                return self._reduce(term)
            case terms.DynamicReduce():
                return self._steps(term)
            case _:
                assert isinstance(term, terms.If)
                taken = reduce(np.logical_and, (self.index(x) >= 0 for x in term.nonnegative))
                then, otherwise = (
                    _Grid(self.arrays, self.symbols, self.axes, self.active & where)
                    for where in (taken, ~taken)
                )
                return np.where(taken, then.value(term.then), otherwise.value(term.otherwise))

    def _load(self, term: terms.Load) -> np.ndarray:
        array = self.arrays[term.tensor]
        indices = []
        for subscript, extent in zip(term.indices, array.shape, strict=True):
            is_picked = isinstance(subscript, terms.Term)
            index = self.value(subscript) if is_picked else self.index(subscript)
            low = -extent if is_picked else 0
            if ((index < low) | (index >= extent)).any():
                everywhere, active = np.broadcast_arrays(index, self.active)
                nn.require_in_range(everywhere[active], low, extent)
            indices.append(np.clip(index, low, extent - 1))
        return array[tuple(indices)]

    def _steps(self, term: terms.DynamicReduce) -> np.ndarray:
        count, wide = np.where(self.active, self.value(term.count), 0), working_type(term.dtype)
        total, combine = scalar.identity(term.kind, wide), scalar.FUNCTIONS[term.kind]
        for step in range(count.max(initial=0)):
            inside = _Grid(self.arrays, {**self.symbols, term.name: step}, self.axes, step < count)
            value = inside.value(term.body).astype(wide)
            total = np.where(inside.active, combine(total, value), total)
        return total.astype(term.dtype)

    def _terms_of(self, term: terms.Reduce) -> Callable[[terms.Term], np.ndarray]:
        """Evaluates a part of the body, with a leading axis for each variable, last first."""
        axes = {name: evaluate(extent, self.symbols) for name, extent in term.axes}
        active = self.active & all(axes.values())
        inside = _Grid(self.arrays, self.symbols, {**self.axes, **axes}, active)
        rank, leading = len(inside.axes), tuple(axes.values())[::-1]

        def spread(part: terms.Term) -> np.ndarray:
            x = inside.value(part)
            x = x.reshape((1,) * (rank - x.ndim) + x.shape)
            return np.broadcast_to(x, leading + x.shape[len(axes) :])

        return spread

    def _fold(self, term: terms.GenericReduce) -> list[np.ndarray]:
        """Joins neighbours in pairs, until one is left."""
        count, neutral = len(term.axes), list(map(self.value, term.identity.parts))
        values = np.broadcast_arrays(*map(self._terms_of(term), term.body.parts))
        length, rest = math.prod(values[0].shape[:count]), values[0].shape[count:]
        order = [*reversed(range(count)), *range(count, count + len(rest))]
        values = [x.transpose(order).reshape(length, *rest) for x in values]
        while len(values[0]) > 1:
            pairs = len(values[0]) // 2
            inside = _Grid(self.arrays, self.symbols, self.axes, self.active)
            given = [x[start : 2 * pairs : 2] for start in (0, 1) for x in values]
            inside._values.update(zip(term.arguments, given, strict=True))
            *joined, _ = np.broadcast_arrays(*map(inside.value, term.combiner.parts), given[0])
            left = (np.broadcast_to(x, (len(x), *joined[0].shape[1:]))[2 * pairs :] for x in values)
            values = [np.concatenate(x) for x in zip(joined, left, strict=True)]
        return [np.asarray(x[0]) for x in values] if length else neutral

    def _reduce(self, term: terms.Reduce) -> np.ndarray:
        spread, axes, body = self._terms_of(term), term.axes, term.body
        is_product = isinstance(body, terms.Apply) and body.function == "mul"
        if term.kind == "add" and is_product and is_float(body.dtype) and body.dtype.itemsize > 2:
            return _contract(spread(body.parts[0]), spread(body.parts[1]), len(axes))
        return nn.reduce(term.kind, spread(body), range(len(axes)))


def _contract(a: np.ndarray, b: np.ndarray, reduced: int) -> np.ndarray:
    """Sums products over the leading axes, without holding every product at once."""
    shape = np.broadcast_shapes(a.shape, b.shape)
    if 0 in shape:
        return np.zeros(shape[reduced:], a.dtype)
    operands: list[Any] = []
    for x in (a, b):
        operands += [x.squeeze(), [axis for axis, extent in enumerate(x.shape) if extent != 1]]
    kept = [axis for axis in range(reduced, len(shape)) if shape[axis] != 1]
    return np.einsum(*operands, kept, optimize=True).reshape(shape[reduced:])


def compute(run: Interpreter, op: te.ComputeOp, *inputs: np.ndarray) -> np.ndarray:
    operands, expression = op.read()
    return _evaluate(
        expression, run.shape(op), dict(zip(operands, inputs, strict=True)), run.symbols
    )


def generic_reduce(run: Interpreter, op: GenericReduceOp, *inputs: np.ndarray) -> list[np.ndarray]:
    operands, expressions = reduction_expressions(op)
    arrays, shape = dict(zip(operands, inputs, strict=True)), concrete(op.shape, run.symbols)
    return [_evaluate(x, shape, arrays, run.symbols) for x in expressions]


RULES: dict[type, Rule] = {te.ComputeOp: compute, GenericReduceOp: generic_reduce}
