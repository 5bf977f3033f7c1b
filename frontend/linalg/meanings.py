"""The indexing maps and the expression of each operation of ``linalg``."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from xdsl.dialects import builtin
from xdsl.ir import Block, Operation
from xdsl.ir.affine import AffineExpr, AffineMap

from ...dialects.common.syntax import require
from ...dialects.te import terms
from ...dialects.te.terms import TensorRef, Term
from . import named, scalars
from .structured import ComputeExpression
from .syntax import PAYLOAD
from .values import Value, element_type

Meaning = tuple[Sequence[AffineMap], ComputeExpression]


def meaning_of(
    op: Operation, operands: Sequence[Value], body: Callable[[Block], ComputeExpression]
) -> Meaning:
    name, dtype = op.name.removeprefix("linalg."), element_type(op.results[0].type)
    ranks = [len(x.shape) if isinstance(x, TensorRef) else 0 for x in operands]
    given = [x.data for x in _setting(op, "indexing_maps") or ()]
    is_unsigned = "unsigned" in str(_setting(op, "cast"))

    def widened(x: Term) -> Term:
        return terms.cast(scalars.as_unsigned(x) if is_unsigned else x, dtype)

    if name in named.PRODUCTS:
        maps = given or _windows(op, named.PRODUCTS[name])
        return maps, lambda _, xs: [xs[2] + widened(xs[0]) * widened(xs[1])]
    if name in named.POOLS:
        subscripts, kind = named.POOLS[name]
        return _windows(op, subscripts), lambda _, xs: [xs[2].apply(kind, widened(xs[0]))]
    if name in ("broadcast", "fill", "transpose"):
        maps = [_projection(ranks[-1], x) for x in (_sources(op, ranks[-1]), range(ranks[-1]))]
        return maps, lambda _, xs: [widened(xs[0])]
    maps = given or identities(operands, ranks[-1])
    if name == "reduce":
        sides = range(ranks[0]), _others(op, ranks[0])
        maps = [_projection(ranks[0], axes) for axes in sides for _ in op.results]
    if payload := _setting(op, PAYLOAD):
        function = scalars.function_named(payload.data.partition(".")[2])
        return maps, lambda _, xs: [function(*(xs[::-1] if name == "reduce" else xs[:-1]))]
    if name in ("generic", "map", "reduce"):
        return maps, body(op.regions[0].block)
    untyped = scalars.untyped_function(getattr(_setting(op, "kind"), "data", name), dtype)
    return maps, lambda _, xs: [untyped(*xs[:-1])]


def _windows(op: Operation, subscripts: str) -> Sequence[AffineMap]:
    spatial = sum(map(str.isupper, subscripts))
    steps = [integers(op, key) for key in ("strides", "dilations")]
    require(all(len(x) in (0, spatial) for x in steps), f"it has {spatial} spatial axes")
    return named.maps_of(subscripts, *steps)


def _sources(op: Operation, rank: int) -> Sequence[int]:
    """For each axis of the input, the result's axis that runs along it."""
    if op.name == "linalg.transpose":
        order = integers(op, "permutation")
        require(sorted(order) == list(range(rank)), f"{order} does not permute {rank} axes")
        return [order.index(axis) for axis in range(rank)]
    return _others(op, rank) if op.name == "linalg.broadcast" else ()


def _others(op: Operation, rank: int) -> Sequence[int]:
    return [axis for axis in range(rank) if axis not in integers(op, "dimensions")]


def _setting(op: Operation, name: str) -> Any:
    return op.properties.get(name, op.attributes.get(name))


def integers(op: Operation, name: str) -> list[int]:
    match setting := _setting(op, name):
        case builtin.DenseArrayBase() | builtin.DenseIntOrFPElementsAttr():
            return list(map(int, setting.get_values()))
        case builtin.ArrayAttr():
            listed: Sequence[Any] = setting.data
        case _:
            listed = [] if setting is None else [setting]
    require(all(isinstance(x, builtin.IntegerAttr) for x in listed), f"{name} must be integers")
    return [x.value.data for x in listed]


def _projection(rank: int, axes: Iterable[int]) -> AffineMap:
    return AffineMap(rank, 0, tuple(map(AffineExpr.dimension, axes)))


def identities(operands: Sequence[Value], rank: int) -> list[AffineMap]:
    """A scalar is the same at every position."""
    return [_projection(rank, range(rank) if isinstance(x, TensorRef) else ()) for x in operands]
