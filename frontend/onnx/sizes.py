"""Reads the operands that are extents. What only the data can tell is measured at run time."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ...core.dtypes import I64
from ...core.index import Index, product
from ...core.shapes import Shape
from ...dialects.common.syntax import require
from ...dialects.nn import Graph, Tensor
from ...dialects.nn.axes import take
from ...dialects.nn.builder import valid_shape
from .graph import model_graph
from .operands import Integers, extents, fixed
from .partial_values import is_unknown


class Numbers:
    """The integers in an input or an attribute, of which some may be unknown."""

    def __init__(self, graph: Graph, operand: Integers, what: str) -> None:
        self._graph, self._vector = model_graph(graph), None
        if isinstance(operand, Tensor):
            count = fixed(product(operand.shape), f"the length of {what}")
            self._vector = operand.astype(I64).reshape([count])
            self.values = self._graph.partial.get(self._vector.value)
        else:
            self.values = extents(operand, what)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def unknown(self) -> list[int]:
        return [position for position, value in enumerate(self.values) if is_unknown(value)]

    def scalar(self, position: int) -> Tensor:
        if self._vector is not None and is_unknown(self.values[position]):
            return take(self._vector, 0, position)
        return self._graph.extents([self.values[position]], ())

    def resolved(self, sizes: Mapping[int, Tensor]) -> list[Index]:
        """The values, with measured ``sizes`` in place of the unknown ones."""
        measured = self._graph.measures.measure(sizes)
        return [measured.get(position, value) for position, value in enumerate(self.values)]

    def mapped(self, size_of: Callable[[int, Tensor], Tensor]) -> list[Index]:
        """``resolved``, where each unknown number and its position give its size."""
        return self.resolved({n: size_of(n, self.scalar(n)) for n in self.unknown})

    def as_sizes(self) -> Shape:
        sizes = self.mapped(lambda _, number: number)
        for position in self.unknown:
            self._graph.partial.learn(self.values[position], sizes[position])
        return valid_shape(self._graph, sizes)


def sizes(graph: Graph, operand: Integers, what: str) -> Shape:
    return Numbers(graph, operand, what).as_sizes()


def size(graph: Graph, operand: Integers, what: str) -> Index:
    numbers = Numbers(graph, operand, what)
    require(len(numbers) == 1, f"{what} must be one number, got {len(numbers)}")
    return numbers.as_sizes()[0]
