"""Axes, types and operands, in the forms that NumPy takes them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from xdsl.utils.exceptions import VerifyException

from ....core.dtypes import DTYPE_NAMES, DType
from ....core.index import Expr
from ...common.syntax import require
from ..builder import Graph, Operand, Tensor

Axes: TypeAlias = int | Sequence[int] | None


def by_name(*functions: Callable[..., Tensor]) -> dict[str, Callable[..., Tensor]]:
    """An underscore at the end keeps a name apart from Python's own."""
    return {function.__name__.removesuffix("_"): function for function in functions}


def axis_of(axis: int, rank: int) -> int:
    require(isinstance(axis, int) and -rank <= axis < rank, f"no axis {axis} among {rank}")
    return axis % rank


def axes_of(axis: Axes, rank: int) -> list[int]:
    given = range(rank) if axis is None else axis if isinstance(axis, Sequence) else [axis]
    axes = sorted(axis_of(x, rank) for x in given)
    require(len(set(axes)) == len(axes), f"an axis is repeated in {axis}")
    return axes


def per_axis(value: int | Sequence[int], count: int) -> list[int]:
    return list(value) if isinstance(value, Sequence) else [value] * count


def dtype_from(given: Any) -> DType:
    try:
        dtype = None if given is None else np.dtype(given)
    except TypeError:
        dtype = None
    if dtype is None or dtype not in DTYPE_NAMES:
        known = ", ".join(map(str, DTYPE_NAMES))
        raise VerifyException(f"a type must be one of {known}, got {given!r}")
    return dtype


def graph_of(*operands: Operand) -> Graph:
    for x in operands:
        is_operand = isinstance(x, Tensor | Expr | int | float)
        require(is_operand, f"expected a tensor or a number, got {x!r}")
    graphs = [x.graph for x in operands if isinstance(x, Tensor)]
    require(graphs, f"needs a tensor, got {operands!r}")
    return graphs[0]


def common_type(graph: Graph, *operands: Operand) -> DType:
    dtypes = dict.fromkeys(x.dtype for x in operands if isinstance(x, Tensor))
    numbers = [0 if isinstance(x, Expr) else x for x in operands if not isinstance(x, Tensor)]
    return graph.promotion.common(dtypes, numbers)


def aligned(graph: Graph, operands: Sequence[Operand], dtype: DType, *also: Tensor) -> list[Tensor]:
    """In one shape and one type. Broadcasts come first, so that the rest inlines as one stage."""
    shape = graph.broadcast_shapes(*(x.shape for x in (*operands, *also) if isinstance(x, Tensor)))

    def tensor(x: Operand) -> Tensor:
        x = graph.extents([x], ()) if isinstance(x, Expr) else x
        if isinstance(x, Tensor):
            return x.broadcast_to(shape).astype(dtype)
        try:
            return graph.full(shape, x, dtype)
        except (OverflowError, ValueError):
            raise VerifyException(f"{x!r} is not a value of {dtype}") from None

    return list(map(tensor, operands))
