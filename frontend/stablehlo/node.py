"""What a rule sees of its operation, and the graph that it builds."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from xdsl.dialects import builtin
from xdsl.ir import Attribute, Operation, Region, SSAValue

from ...core.dtypes import DType
from ...core.index import Index, free_names, substitute, symbol
from ...core.shapes import Shape, estimated_size
from ...dialects.common.arrays import INLINE_ELEMENTS
from ...dialects.common.types import element_dtype
from ...dialects.interpreter import KnownValues
from ...dialects.interpreter.shape_evaluator import ShapeEvaluator
from ...dialects.nn import Graph, Tensor
from ...dialects.stablehlo.attributes import EnumAttr
from ...errors import UnsupportedError
from ...lowering.upstream.graph.values import array_of

F = TypeVar("F", bound=Callable[..., Any])

COUNTER = "_step"
"""The names of loops' counters begin so. No extent can depend on one."""


class _Evaluator(ShapeEvaluator):
    """Knows, as JAX does, that a symbolic dimension is at least 1."""

    def __init__(self) -> None:
        self.positive: set[str] = set()

    def _shifted(self, e: Index) -> Index:
        return substitute(e, {name: symbol(name) + 1 for name in self.positive & free_names(e)})

    def is_nonnegative(self, e: Index) -> bool | None:
        return super().is_nonnegative(self._shifted(e))

    def is_zero(self, e: Index) -> bool | None:
        return super().is_zero(self._shifted(e))

    def apply(self, function: str, dtype: DType, *operands: Any) -> Any:
        match function, operands:
            case "div" | "rem", (a, b) if self.is_nonnegative(a) and self.is_nonnegative(b - 1):
                return a // b if function == "div" else a % b
            case "max" | "min", (a, b) if (is_larger := self.is_nonnegative(a - b)) is not None:
                return a if is_larger == (function == "max") else b
        return super().apply(function, dtype, *operands)


class HloGraph(Graph):
    def __init__(self, insert: Callable[[Operation], object]) -> None:
        super().__init__(insert)
        self.evaluator = _Evaluator()
        self.values = KnownValues(self.evaluator)

    def integers(self, x: Tensor) -> list[Index] | None:
        """The elements of a small tensor, if they follow from shapes and loops' counters."""
        known = self.values.get(x.value) if estimated_size(x.shape) <= INLINE_ELEMENTS else None
        return None if known is None else known.reshape(-1).tolist()

    def fixed(self, x: Tensor) -> list[Index] | None:
        """``integers``, if they are the same in every step."""
        numbers = self.integers(x)
        varies = any(name.startswith(COUNTER) for name in free_names(*numbers or ()))
        return None if varies else numbers

    def sizes(self, x: Tensor) -> list[Index]:
        if (numbers := self.fixed(x)) is None:
            raise UnsupportedError("its sizes must follow from the shapes of the inputs")
        return numbers


@dataclass(frozen=True)
class Node:
    op: Operation
    graph: HloGraph
    run: Callable[..., list[Any]]
    """Converts a region, or the function that a symbol names, on some arguments. It gives the
    results, or else the values that are ``wanted``."""
    apply: Callable[..., list[Any]]
    """The same for one on scalars, which it applies to each element of whole tensors."""
    region_of: Callable[[Attribute], Region]
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Properties that the dynamic form of an operation has as operands."""

    def get(self, name: str, default: Any = None) -> Any:
        """A property, in Python's types if it has one."""
        return plain(
            {**self.op.attributes, **self.op.properties, **self.overrides}.get(name, default)
        )

    @property
    def dtype(self) -> DType:
        return element_dtype(self.op.results[0].type)

    @property
    def shape(self) -> Shape:
        type = self.op.results[0].type
        assert isinstance(type, builtin.TensorType)
        if builtin.DYNAMIC_INDEX in type.get_shape():
            raise UnsupportedError("its result has a dynamic size, which needs its dynamic form")
        return type.get_shape()


def plain(value: Any) -> Any:
    match value:
        case builtin.IntegerAttr():
            return value.value.data
        case builtin.DenseArrayBase():
            return list(value.get_values())
        case builtin.DenseIntOrFPElementsAttr():
            return array_of(value).tolist()
        case builtin.StringAttr() | EnumAttr():
            return value.data
    return value


def operands_of(value: SSAValue, name: str, direction: str | None = None) -> list[SSAValue]:
    """Those of the operation that gives ``value``, if it is ``stablehlo.<name>``."""
    if not isinstance(op := value.owner, Operation) or op.name != f"stablehlo.{name}":
        return []
    return list(op.operands) * (direction in (None, setting(value, "comparison_direction")))


def setting(value: SSAValue, name: str) -> Any:
    """A property of the operation that gives ``value``."""
    return plain(op.properties.get(name)) if isinstance(op := value.owner, Operation) else None


def results_of(region: Region) -> list[SSAValue]:
    end = region.block.last_op
    assert end is not None
    return list(end.operands)


class Rules(dict[str, Callable[..., Any]]):
    """``rule(node, *operands)`` gives a tensor or a list, by the name after ``stablehlo.``.

    A name that begins with ``@`` is a custom call's target.
    """

    def __call__(self, *names: str) -> Callable[[F], F]:
        def add(function: F) -> F:
            self.update(dict.fromkeys(names, function))
            return function

        return add
