"""Writes the FX graph that runs a split graph: PyTorch's nodes, and a call of each partition."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from ...core.index import Expr, evaluate, free_names
from ...errors import UnsupportedError
from ...frontend.torch.graph import Value
from ...frontend.torch.lowering import number_of, traced_value
from ...frontend.torch.traced import is_symbolic, torch, value_of
from .layouts import Layout
from .partition import Operand, Partition
from .splitting import Kind, Split, operands


class Stitcher:
    """``module`` takes a model for each of the ``partitions``, and then the graph's arguments.

    ``given`` and ``wanted`` hold the layouts of the arguments and results that differ from the
    traced ones. The ``frozen`` arguments are the partitions' weights, and users get the ``visible``
    results.
    """

    def __init__(
        self,
        module: Any,
        split: Split,
        frozen: Collection[str],
        given: Mapping[str, Layout],
        wanted: Mapping[Any, Layout],
        visible: Iterable[Any],
    ) -> None:
        self._split, self._frozen, self._given, self._wanted = split, frozen, given, wanted
        self._named = {node.name: node for node in module.graph.nodes}
        self._graph, self._made = torch.fx.Graph(), dict[Any, Any]()
        self._as_traced: dict[Any, Any] = {}
        self._models, self.partitions = self._graph.placeholder("lamina_models"), list[Partition]()
        stages = defaultdict[tuple[int, bool], list[Any]](list)
        for node, assignment in split.assignments.items():
            if assignment.kind in (Kind.EAGER, Kind.COMPILED):
                stages[assignment.stage, assignment.kind is Kind.COMPILED].append(node)
        end = module.graph.output_node()
        self._visible = {x.name for x in self._behind_views(visible)}
        self._exported = self._leaving_compiled_code(end)
        for (_, is_compiled), nodes in sorted(stages.items()):
            if is_compiled:
                self._call_partition(nodes)
            else:
                self._made.update((node, self._copy(node)) for node in nodes)
        self._graph.output(torch.fx.map_arg(end.args[0], self._result))
        self.module = torch.fx.GraphModule(module, self._graph)

    def _leaving_compiled_code(self, end: Any) -> set[Any]:
        assignments, exported = self._split.assignments, set[Any]()
        for node, assignment in assignments.items():
            if assignment.kind is Kind.EAGER:
                exported.update(self._behind_views(operands(node, assignment.blank)))
            elif assignment.kind is Kind.COMPILED:
                bases = self._behind_views(node.all_input_nodes)
                exported.update(x for x in bases if assignments[x].stage != assignment.stage)
        return exported.union(self._behind_views(end.all_input_nodes))

    def _behind_views(self, nodes: Iterable[Any]) -> set[Any]:
        """The nodes, and all that their views are made from."""
        found, pending = set[Any](), list(nodes)
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                pending += node.all_input_nodes if self._split.kind(node) is Kind.VIEW else ()
        return found

    def _call_partition(self, members: list[Any]) -> None:
        split = self._split
        read = self._behind_views(x for node in members for x in node.all_input_nodes)
        inside = {*members, *(x for x in read if split.kind(x) is Kind.VIEW)}
        nodes = [x for node, a in split.assignments.items() if node in inside for x in a.lowered]
        results = {x.name for node in nodes for x in node.results if x}
        needed = dict.fromkeys(
            x for node in nodes for x in node.operands() if x.name not in results
        )
        weights = [x for x in needed if x.name in self._frozen]
        inputs = [self._operand(x) for x in needed if x.name not in self._frozen]
        if not (leaving := [node for node in members if node in self._exported]):
            return
        outputs = {value_of(x.name, traced_value(x)): self._layout(x) for x in leaving}
        partition = Partition(nodes, inputs, weights, outputs, self._visible)
        model = self._graph.call_function(operator.getitem, (self._models, len(self.partitions)))
        self.partitions.append(partition)
        arguments = (self._made[self._named[x.value.name]] for x in inputs)
        made = self._call(partition.run, model, self._symbols(partition.symbols), *arguments)
        for number, node in enumerate(leaving):
            self._made[node] = self._graph.call_function(operator.getitem, (made, number))

    def _layout(self, node: Any) -> Layout:
        changed = self._given.get(node.name) if node.op == "placeholder" else self._wanted.get(node)
        return changed or Layout.of(traced_value(node))

    def _operand(self, value: Value) -> Operand:
        with suppress(UnsupportedError):  # Strides that Lamina cannot follow cost only a copy.
            if not is_symbolic(traced_value(node := self._named[value.name])):
                return Operand(value, self._layout(node).order)
        return Operand(value, tuple(range(len(value.shape))))

    def _copy(self, node: Any) -> Any:
        if blank := self._split.assignments[node].blank:
            first = self._call(blank.empty, self._symbols(blank.symbols))
            rest, keywords = torch.fx.map_arg((node.args[1:], node.kwargs), self._value)
            return self._graph.call_function(node.target, (first, *rest), keywords)
        return self._graph.node_copy(node, self._value)

    def _result(self, node: Any) -> Any:
        return self._made[node] if node in self._wanted else self._value(node)

    def _value(self, node: Any) -> Any:
        """As PyTorch traced it."""
        if node not in self._as_traced:
            self._as_traced[node] = self._make(node)
        return self._as_traced[node]

    def _make(self, node: Any) -> Any:
        kind, traced = self._split.kind(node), traced_value(node)
        if kind is Kind.VIEW:
            return self._copy(node)
        if kind is Kind.NUMBER:
            number = number_of(traced) if is_symbolic(traced) else traced
            if not isinstance(number, Expr):
                return number
            return self._call(partial(evaluate, number), self._symbols(free_names(number)))
        if node in self._wanted or (node.op == "placeholder" and node.name in self._given):
            layout = Layout.of(traced)
            return self._call(layout.copy_of, self._made[node], self._symbols(layout.symbols))
        return self._made[node]

    def _symbols(self, names: Iterable[str]) -> dict[str, Any]:
        def size(node: Any, method: str, arguments: tuple[int, ...]) -> Any:
            if not method:
                return self._made[node]
            return self._graph.call_method(method, (self._value(node), *arguments))

        return {name: size(*self._split.sources[name]) for name in sorted(names)}

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        def call(*given: Any) -> Any:  # FX takes only a plain function.
            return function(*given)

        return self._graph.call_function(call, arguments)
