"""Rules, which express ATen's operators in ``nn``, and what they share.

A rule takes its operator's arguments in the order of the schema, and may ask for the keyword
``node``. It gives a tensor or a sequence of them, which the importer rounds to the traced types.
What it cannot do exactly it refuses, with ``UnsupportedError`` or a failed ``require``.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple, TypeVar

from ...core.dtypes import BOOL, F32, I32, DType, is_float, is_float8, type_info, working_type
from ...core.index import Expr, Index
from ...core.shapes import Shape
from ...dialects.common.syntax import require
from ...dialects.nn import Graph, ReshapeOp, Tensor
from ...dialects.nn.helpers.functions import saturating_cast
from ..graph import SourceGraph

F = TypeVar("F", bound=Callable[..., Any])


class Traced(NamedTuple):
    """The type of a result."""

    shape: Shape
    dtype: DType


@dataclass(frozen=True)
class Context:
    """What a rule gets as ``node``. Its ``shape`` and ``dtype`` are those of the first result."""

    graph: SourceGraph
    results: Sequence[Traced | None]
    binds: Sequence[str] = ()
    """The symbols in its results that the data decide, so that the rule must measure them."""

    @property
    def shape(self) -> Shape:
        return self._first.shape

    @property
    def dtype(self) -> DType:
        return self._first.dtype

    @property
    def _first(self) -> Traced:
        return next(x for x in self.results if x is not None)

    def zeros(self, number: int) -> Tensor | None:
        """For a result that has no meaning here."""
        traced = self.results[number]
        return traced and self.graph.full(traced.shape, 0, traced.dtype)


class Rule(NamedTuple):
    function: Callable[..., Any]
    takes_node: bool

    def __call__(self, node: Context, *arguments: Any) -> Any:
        return self.function(*arguments, **({"node": node} if self.takes_node else {}))


class RuleTable:
    """By operator: ``add.Tensor``, ``relu`` for a default overload, or ``prims::iota``."""

    def __init__(self, *parts: RuleTable) -> None:
        self.rules: dict[str, Rule] = {n: x for part in parts for n, x in part.rules.items()}

    def __call__(self, *operators: str) -> Callable[[F], F]:
        def add(function: F) -> F:
            parameters = inspect.signature(function, follow_wrapped=False).parameters
            self.rules |= dict.fromkeys(operators, Rule(function, "node" in parameters))
            return function

        return add

    def pointwise(self, *operators: str) -> Callable[[F], F]:
        """The expression gets its tensors in the type that the result is computed in."""

        def add(expression: F) -> F:
            @wraps(expression)
            def promoted(*arguments: Any, node: Context) -> Tensor:
                dtype = I32 if node.dtype == BOOL else working_type(node.dtype)
                return expression(*(_promoted(node.graph, x, dtype) for x in arguments))

            self(*operators)(promoted)
            return expression

        return add


def _promoted(graph: Graph, argument: Any, dtype: DType) -> Any:
    return tensor_of(graph, argument, dtype) if isinstance(argument, Tensor | Expr) else argument


def tensor_of(graph: Graph, x: Tensor | Index | float, dtype: DType) -> Tensor:
    """A ``Scalar`` of a schema is a number, or a tensor of rank 0 if only a call can tell it."""
    return cast(x, dtype) if isinstance(x, Tensor) else graph.full((), x, dtype)


def cast(x: Tensor, dtype: DType) -> Tensor:
    """PyTorch reaches a float8 by way of float32, and saturates one that has no infinity."""
    if x.dtype == dtype or not is_float8(dtype) or not (format := type_info(dtype).format):
        return x.astype(dtype)
    wide = x.astype(F32)
    return wide.astype(dtype) if format.has_infinity else saturating_cast(wide, dtype)


def axis_of(dim: int, x: Tensor) -> int:
    """A negative one counts from the end. A tensor of rank 0 takes 0 and -1."""
    return dim % max(x.rank, 1)


def axes_of(dims: Sequence[int] | int | None, x: Tensor) -> list[int]:
    """Those to reduce, in order. None, or none, means all."""
    dims = [dims] if isinstance(dims, int) else dims
    return sorted({dim % x.rank for dim in dims}) if dims and x.rank else list(range(x.rank))


def per_axis(values: Sequence[Index] | int, count: int) -> list[int]:
    """A window's sizes, strides or padding, where one number may stand for all."""
    given = [values] if isinstance(values, int) else values
    fixed = [x for x in given if isinstance(x, int)]
    require(len(fixed) == len(given), "the geometry of its window must be fixed")
    return fixed * count if len(fixed) == 1 else fixed


def vjp(function: Callable[[Tensor], Tensor], x: Tensor, adjoint: Tensor) -> Tensor:
    """The gradient by ``x``. It makes the rule of a backward operator from the forward one."""
    from ...passes.training.autodiff.flow import Flow
    from ...passes.training.autodiff.rules import RULES

    require(is_float(x.dtype), f"it is not supported for {x.dtype}")  # They have no gradient.
    x = x.emit(ReshapeOp, x.shape)  # Its own value, in case the function also closes over x.
    flow = Flow(x.graph, RULES)
    flow.activate([x.value])
    flow.through(lambda: [function(x).astype(adjoint.dtype).assume_shape(adjoint.shape)], [adjoint])
    return flow.take(x.value)
