"""What stands for each value of the main function, while that becomes a graph."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from ...core.index import Index
from ...dialects import nn
from ...dialects.te import terms
from ...dialects.te.terms import TensorRef, Term
from .aliases import Aliases
from .graph.scalars import index_of
from .graph.values import Value, Values
from .operations import Functions, is_scalar
from .shapes import Shapes


@dataclass
class Scope:
    values: Values
    aliases: Aliases
    functions: Functions
    known: ChainMap[SSAValue, Value] = field(default_factory=ChainMap[SSAValue, Value])
    """The tensors and the scalars that the graph has."""
    contents: dict[SSAValue, nn.Tensor | None] = field(default_factory=dict)
    """What each memref of the plan holds now, if anything, and each vector that is an argument."""
    rebuilt: dict[Operation, int] = field(default_factory=dict)
    """The cheap operations that each loop kernel repeats for itself, numbered in order."""

    def __post_init__(self) -> None:
        self.shapes = Shapes(self.functions, self.index)

    def index(self, value: SSAValue) -> Index | None:
        return index_of(term) if isinstance(term := self.known.get(value), Term) else None

    def define(self, value: SSAValue, x: Value) -> None:
        self.known[value] = x
        if isinstance(x, TensorRef):
            self.shapes.found[value] = x.shape

    def define_as(self, value: SSAValue, x: nn.Tensor) -> None:
        """A scalar comes as a tensor of no axes."""
        self.shapes.found[value] = x.shape
        if value.type.name in ("memref", "vector"):
            self.contents[value] = x
        else:
            tensor = self.values.of(x)
            self.known[value] = terms.load(tensor, ()) if is_scalar(value) else tensor

    def rebuild(self, op: Operation) -> None:
        self.rebuilt[op] = len(self.rebuilt)
