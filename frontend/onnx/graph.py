"""The graph that a model is imported into, and what the import has learnt about it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, Operation

from ...dialects.common.arrays import Array
from ...dialects.interpreter import KnownValues
from ...dialects.nn import Graph, Tensor
from ..graph import SourceGraph
from .guarded_evaluator import GuardedEvaluator
from .partial_values import PartialValues
from .sub_byte import SubByteTensor, SubByteType


class ModelGraph(SourceGraph):
    """It can also work out shape arithmetic, under guards."""

    def __init__(
        self,
        insert: Callable[[Operation], object],
        facts: Mapping[str, int],
        training: bool | None = None,
    ) -> None:
        super().__init__(insert, facts, training)
        self._outermost = Graph(insert)
        self.checks: list[Tensor] = []
        """Flags that must be true, or the body that is being traced cannot stay native."""
        self.replays: set[Operation | Block] = set()
        """Loops that run a second time, after a first pass has counted their steps."""
        self._forget_guards(0)

    def savepoint(self) -> Callable[[], None]:
        """Gives a function that drops what was assumed since, for another try at the same node."""
        guards, place = len(self.guards), (self.location, self.measures.node)

        def roll_back() -> None:
            self._forget_guards(guards)
            self.location, self.measures.node = place

        return roll_back

    def _forget_guards(self, kept: int) -> None:
        """Drops all but the first few, and whatever was worked out with their help."""
        del self.guards[kept:]
        self.guarded = KnownValues(GuardedEvaluator(self))
        """Knows more, at the price of guards, so it is only for what a rule cannot do without."""
        self.partial = PartialValues(self.guarded)

    def sub_byte_weight(
        self, packed: Array, location: LocationAttr, shape: Sequence[int], type: SubByteType
    ) -> Tensor:
        bytes_ = self._outermost(self.weight(packed, location).value)
        return replace(SubByteTensor.of_packed(bytes_, shape, type), graph=self)

    def weight(self, array: Array, location: LocationAttr) -> Tensor:
        """A constant outside every loop and conditional, so that any later node may use it."""
        self._outermost.location = location
        return self(self._outermost.constant(array).value)


def model_graph(graph: Graph) -> ModelGraph:
    """The graph of a rule's tensors, under its real type."""
    assert isinstance(graph, ModelGraph)
    return graph
