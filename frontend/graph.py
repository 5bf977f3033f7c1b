"""The graph that a model is imported into, whatever its format."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from xdsl.ir import Operation

from ..core.index import Index
from ..dialects.interpreter.known import KnownValues
from ..dialects.interpreter.shape_evaluator import evaluate
from ..dialects.nn import Graph, Tensor
from ..dialects.weights import role_of
from .measures import Measures
from .statistics import Statistics


class SourceGraph(Graph):
    """It can measure extents, update buffers, and tell the values of constants."""

    def __init__(
        self,
        insert: Callable[[Operation], object],
        facts: Mapping[str, int],
        training: bool | None = None,
    ) -> None:
        super().__init__(insert)
        self.training = training
        """Whether every batch norm and dropout is to train. Nothing leaves that to each node."""
        self.statistics = Statistics()
        self.measures = Measures(self, facts)
        self.variables: set[Operation] = set()
        """The constants that will become state."""
        self.proven = KnownValues(self._evaluate)

    def _evaluate(
        self, op: Operation, operands: Sequence[np.ndarray]
    ) -> Sequence[np.ndarray | None]:
        """A rule that looked at a parameter would cut it out of the gradient."""
        is_hidden = op in self.variables or role_of(op) in ("parameter", "frozen")
        return [None] if is_hidden else evaluate(op, operands)

    def known(self, x: Tensor) -> np.ndarray | None:
        """The data of ``x``, if it depends on neither inputs nor symbolic dimensions."""
        data = self.proven.get(x.value)
        return None if data is None or data.dtype == object else data


def source_graph(graph: Graph) -> SourceGraph:
    """The graph of a rule's tensors, under its real type."""
    assert isinstance(graph, SourceGraph)
    return graph


def measure(size: Tensor) -> Index:
    """The extent that a scalar holds."""
    return source_graph(size.graph).measures.measure({"size": size})["size"]
