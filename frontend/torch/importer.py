"""From an ATen graph to a module with one function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block
from xdsl.utils.exceptions import VerifyException

from ...dialects.arrays import Array
from ...dialects.entry import make_main
from ...dialects.nn import Graph, Tensor
from ...dialects.syntax import node_location
from ...dialects.types import tensor_type
from ...dialects.weights import weight_location
from ...errors import InvalidModelError, UnsupportedError
from ...passes.nn.rewriting import erase_unused
from ...runtime.guards import Facts
from ...runtime.index import Expr, substitute
from .graph import Argument, AtenGraph, Node, Value
from .operators import RULES
from .rules import Context, RuleTable, Traced

_REFUSALS = (UnsupportedError, VerifyException, OverflowError)


class Importer:
    """Builds nodes one after another. ``extents`` binds open dimensions."""

    def __init__(
        self, rules: RuleTable, extents: Mapping[str, int], training: bool | None = None
    ) -> None:
        self.body, self.values = Block(), dict[str, Tensor]()
        self.graph = Graph(self.body.add_op)
        self._rules, self._extents, self._training = rules, extents, training

    def add_input(self, value: Value) -> None:
        type = tensor_type(*self._traced(value))
        self.values[value.name] = self.graph(self.body.insert_arg(type, len(self.body.args)))

    def add_weight(self, value: Value, array: Array) -> None:
        self.graph.location = weight_location(value.name)
        self.values[value.name] = self.graph.constant(array)

    def add_node(self, node: Node) -> None:
        self.graph.location = node_location(node.label)
        function, takes_node = self._rules.rules[node.operator]
        traced = [x and self._traced(x) for x in node.results]
        keywords = {"node": Context(self.graph, traced, self._training)} if takes_node else {}
        made = function(*self._argument(node.arguments), **keywords)
        made = made if isinstance(made, Sequence) else [made]
        for value, result in zip(node.results, made, strict=True):
            if value is not None:
                shape, dtype = self._traced(value)
                self.values[value.name] = result.astype(dtype).assume_shape(shape)

    def _traced(self, value: Value) -> Traced:
        return Traced(self._argument(value.shape) if self._extents else value.shape, value.dtype)

    def _argument(self, argument: Argument) -> Any:
        if isinstance(argument, Value):
            return self.values[argument.name]
        if isinstance(argument, tuple):
            return tuple(map(self._argument, argument))
        return substitute(argument, self._extents) if isinstance(argument, Expr) else argument


def why_refused(node: Node, rules: RuleTable) -> str | None:
    """Tries the node's rule, on inputs of the right types."""
    importer = Importer(rules, {})
    for value in node.operands():
        importer.add_input(value)
    try:
        importer.add_node(node)
    except _REFUSALS as error:
        return str(error)
    return None


def import_aten(
    source: AtenGraph,
    arrays: Mapping[str, Array],
    dims: Mapping[str, int],
    facts: Facts | None = None,
    training: bool | None = None,
) -> ModuleOp:
    """The graph in ``nn``. ``arrays`` holds its weights, and ``facts`` are those of a variant."""
    importer = Importer(RULES, {**dims, **(facts or Facts()).extents}, training)
    for value in source.inputs:
        importer.add_input(value)
    for value in source.weights:
        importer.add_weight(value, arrays[value.name])
    for node in source.nodes:
        try:
            importer.add_node(node)
        except _REFUSALS as error:
            raise InvalidModelError(f"node '{node.label}': {node.operator}: {error}") from None
    outputs = [(name, importer.values[value.name].value) for name, value in source.outputs]
    main = make_main(importer.body, [x.name for x in source.inputs], outputs, importer.graph.guards)
    erase_unused(importer.body.ops)
    return ModuleOp([main])
