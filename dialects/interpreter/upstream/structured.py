"""The meaning of ``linalg``, and of the other operations that run a block for each element."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from ....core.dtypes import is_float, working_type
from ....errors import InputError, UnsupportedError
from ...common.diagnostics import place_of
from ...upstream.linalg import Structured, structured
from ..core import Interpreter, PlacedInputError, Rule
from . import scalars
from .control import body_function
from .source import affine_source, listed, running
from .values import element_dtype, filled, is_scalar, require_indices, result_shape

Array = np.ndarray
Subscripts = Callable[..., tuple[Any, ...]]

_LEAST_VECTORISED = 32
"""For fewer elements at a time, NumPy's overhead is more than it saves."""
_ELEMENTS_PER_OPERATION = 100
"""Roughly how many NumPy computes in the time of one scalar operation."""
_ON_ARRAYS = ("arith.constant", "arith.select", "arith.bitcast", "linalg.index", "tensor.extract")
"""Besides arithmetic, what a body may hold and still run on whole arrays."""


def _subscripts(function: AffineMap) -> Subscripts:
    """Of numbers or of arrays."""
    loops = [f"d{n}" for n in range(function.num_dims)]
    results = (affine_source(x, loops, len(loops)) for x in function.results)
    return eval(f"lambda {', '.join(loops)}: {listed(results)}", {})


def _extents(maps: Sequence[AffineMap], operands: Sequence[Array]) -> list[int]:
    found: dict[int, int] = {}
    for function, x in zip(maps, operands, strict=True):
        for index, size in zip(function.results, x.shape, strict=True):
            if isinstance(index, AffineDimExpr) and found.setdefault(index.position, size) != size:
                raise InputError(
                    f"the operands must agree on the extent of loop {index.position}, "
                    f"got {found[index.position]} and {size}"
                )
    return [found[loop] for loop in range(maps[0].num_dims)]


def linalg(run: Interpreter, op: Operation, *given: Array) -> list[Array]:
    if op not in run.kept:
        if (nest := structured(op)) is None:
            raise UnsupportedError(f"{place_of(op)}: cannot interpret it")
        run.kept[op] = nest, [_subscripts(x) for x in nest.maps]
    nest, subscripts = run.kept[op]
    read = len(nest.inputs)
    operands = [*given[:read], *(x.copy() if op.results else x for x in given[read:])]
    if all(extents := _extents(nest.maps, operands)):
        at_once = _vectorised_loops(nest, operands)
        is_wide = math.prod(extents[loop] for loop in at_once) >= _LEAST_VECTORISED
        if run.budget:
            work = math.prod(extents) * len(nest.body.ops)
            run.budget.spend(work / _ELEMENTS_PER_OPERATION if is_wide else work * len(operands))
        if is_wide:
            _run_on_arrays(run, nest, subscripts, operands, extents, at_once)
        else:
            _run_on_scalars(run, nest, subscripts, operands, extents)
    return operands[read:] if op.results else []


def _vectorised_loops(nest: Structured, operands: Sequence[Array]) -> list[int]:
    """The loops that can run all at once without changing any element's order of operations."""
    *body, _ = nest.body.ops
    if not all(op.name in _ON_ARRAYS or scalars.meaning(op) for op in body):
        return []
    if not all(is_scalar(result) for op in body for result in op.results):
        return []
    read, uses = len(nest.inputs), set[frozenset[int]]()
    for number in range(read, len(operands)):
        function, output = nest.maps[number], operands[number]
        loops = frozenset(x.position for x in function.results if isinstance(x, AffineDimExpr))
        if len(loops) != len(function.results):
            return []
        for other, other_function in zip(operands[:number], nest.maps, strict=False):
            is_same = other is output and other_function == function
            if not is_same and np.may_share_memory(other, output):
                return []
        uses.add(loops)
    return sorted(*uses) if len(uses) == 1 else []


def _run_on_arrays(
    run: Interpreter,
    nest: Structured,
    subscripts: Sequence[Subscripts],
    operands: Sequence[Array],
    extents: Sequence[int],
    at_once: Sequence[int],
) -> None:
    grid = dict(zip(at_once, np.ix_(*(range(extents[x]) for x in at_once)), strict=True))
    steps = ([grid[loop]] if loop in grid else range(n) for loop, n in enumerate(extents))
    read = len(nest.inputs)
    outputs = [
        x.transpose(np.argsort([getattr(index, "position", 0) for index in function.results]))
        for x, function in zip(operands[read:], nest.maps[read:], strict=True)
    ]
    for position in product(*steps):
        inputs = [
            _gather(x, at(*position)) if argument.first_use else x
            for x, at, argument in zip(operands[:read], subscripts, nest.body.args, strict=False)
        ]
        results = _block_on_arrays(run, nest.body, position, [*inputs, *outputs])
        # A result may be another output's old value.
        results = [x.copy() for x in results] if len(results) > 1 else results
        for output, result in zip(outputs, results, strict=True):
            output[...] = result


def _gather(x: Array, indices: Sequence[Any]) -> Array:
    for extreme in (np.min, np.max):
        require_indices([extreme(index) for index in indices], x.shape)
    return np.asarray(x[tuple(indices)])


def _block_on_arrays(
    run: Interpreter, block: Block, position: Sequence[Any], arguments: Sequence[Array]
) -> list[Array]:
    values: dict[SSAValue, Array] = {**run.given, **dict(zip(block.args, arguments, strict=True))}
    *body, end = block.ops
    for op in body:
        operands = [values[x] for x in op.operands]
        if row := scalars.meaning(op):
            results = scalars.on_arrays(row, operands, *map(element_dtype, op.result_types))
        elif op.name == "linalg.index":
            dim: Any = op.properties["dim"]
            results = [np.asarray(position[dim.value.data], np.int64)]
        elif op.name == "tensor.extract":
            try:
                results = [_gather(operands[0], operands[1:])]
            except InputError as error:
                raise PlacedInputError(f"{place_of(op)}: {error}") from None
        elif op.name == "arith.select":
            results = [np.where(operands[0], operands[1], operands[2])]
        else:
            results = run.op(op, operands)
        values.update(zip(op.results, results, strict=True))
    return [values[x] for x in end.operands]


def _run_on_scalars(
    run: Interpreter,
    nest: Structured,
    subscripts: Sequence[Subscripts],
    operands: Sequence[Array],
    extents: Sequence[int],
) -> None:
    body, read = body_function(run, nest.body), len(nest.inputs)
    readers = [x.__getitem__ if is_float(x.dtype) else x.item for x in operands]
    computed = [
        number
        for number, function in enumerate(nest.maps)
        if not all(isinstance(x, AffineDimExpr) for x in function.results)
    ]
    with running():
        for position in product(*map(range, extents)):
            places = [at(*position) for at in subscripts]
            for number in computed:
                require_indices(places[number], operands[number].shape)
            results = body(position, *[get(x) for get, x in zip(readers, places, strict=True)])
            for number, result in enumerate(results, read):
                operands[number][places[number]] = result


def _softmax(run: Interpreter, op: Any, x: Array, output: Array) -> list[Array]:
    axis, wide = op.properties["dimension"].value.data, x.astype(working_type(x.dtype))
    powers = np.exp(wide - wide.max(axis, keepdims=True, initial=-np.inf))
    result = (powers / powers.sum(axis, keepdims=True)).astype(x.dtype)
    if op.results:
        return [result]
    output[...] = result
    return []


def _generated(run: Interpreter, op: Operation, shape: Sequence[int], wanted: Any = True) -> Array:
    """What the region yields at each position, where that is ``wanted``."""
    block, result = op.regions[0].block, np.zeros(shape, element_dtype(op.result_types[0]))
    body, positions = body_function(run, block), np.argwhere(np.broadcast_to(wanted, shape))
    is_constant = not any(x.first_use for x in block.args)
    if run.budget and not is_constant:
        run.budget.spend(len(positions) * len(block.ops))
    with running():
        for position in positions[: 1 if is_constant else None].tolist():
            (result[... if is_constant else tuple(position)],) = body((), *position)
    return result


def _pad(run: Interpreter, op: Operation, x: Array, *dynamic: Array) -> Array:
    rest = map(int, dynamic)
    lows, highs = filled(op, "static_low", rest), filled(op, "static_high", rest)
    if min([*lows, *highs], default=0) < 0:
        raise InputError(f"padding must not be negative, got {lows} and {highs}")
    inside = tuple(slice(low, low + n) for low, n in zip(lows, x.shape, strict=True))
    border = np.ones(list(map(sum, zip(lows, x.shape, highs, strict=True))), bool)
    border[inside] = False
    result = _generated(run, op, border.shape, border)
    result[inside] = x
    return result


RULES: dict[str, Rule] = {
    "linalg.softmax": _softmax,
    "tensor.generate": lambda run, op, *sizes: _generated(run, op, result_shape(op, sizes)),
    "tensor.pad": _pad,
}
