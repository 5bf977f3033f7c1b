"""From an ATen graph to a module with one function."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Any

from xdsl.dialects.builtin import LocationAttr, ModuleOp
from xdsl.ir import Block
from xdsl.utils.exceptions import VerifyException

from ...core.dtypes import I64
from ...core.guards import Facts
from ...core.index import Atom, Expr, Index, free_names, substitute, symbol, terms_of
from ...dialects.common.arrays import Array
from ...dialects.common.syntax import node_location
from ...dialects.common.types import tensor_type
from ...dialects.entry import make_main
from ...dialects.nn import ConstantOp, Tensor
from ...dialects.nn.helpers.functions import floor_mod
from ...dialects.weights import role_of, weight_location
from ...errors import InputError, InvalidModelError, OptionError, UnsupportedError, did_you_mean
from ...runtime.specialisations import NoSpecialisationError
from ..graph import SourceGraph, measure
from ..measures import NotNativeError, erase_unread
from ..random_bits import thread_counter
from .graph import Argument, AtenGraph, Node, Value
from .operators import RULES
from .program_rules import PROGRAM_RULES
from .rules import Context, RuleTable, Traced, cast

_REFUSALS = (UnsupportedError, VerifyException, OverflowError)

BIND = "lamina::bind"
"""Takes a number and its traced expression, and solves that for the symbol which it binds."""


class Importer:
    """Builds nodes one after another. ``extents`` binds symbolic dimensions."""

    def __init__(
        self, rules: RuleTable, extents: Mapping[str, int], training: bool | None = None
    ) -> None:
        self.body, self.values = Block(), dict[str, Tensor]()
        self.graph = SourceGraph(self.body.add_op, extents, training)
        self._rules, self._extents = rules, dict[str, Index](extents)
        self._numbers: dict[str, Tensor] = {}
        """The symbols that a loop or a branch binds, where nothing can be measured."""

    def add_input(self, value: Value) -> None:
        type = tensor_type(*self._traced(value))
        self.values[value.name] = self.graph(self.body.insert_arg(type, len(self.body.args)))
        self.graph.measures.taken |= free_names(*value.shape)

    def add_weight(self, value: Value, array: Array, location: LocationAttr) -> None:
        self.graph.location = location
        self.values[value.name] = self.graph.constant(array)

    def add_node(self, node: Node) -> None:
        self.graph.location, self.graph.measures.node = node_location(node.label), node.label
        if node.operator == BIND:
            actual, traced = node.arguments
            assert isinstance(traced, Expr)
            self._bind(node.binds[0], traced, self._argument(actual))
            return
        for name in node.binds:  # A body may be built twice.
            self._extents.pop(name, None)
        context = Context(self.graph, [x and self._traced(x) for x in node.results], node.binds)
        made = self._rules.rules[node.operator](context, *self._argument(node.arguments))
        made = made if isinstance(made, Sequence) else [made]
        for value, result in zip(node.results, made, strict=True):
            if value is not None:
                self._bind_shape(node.binds, value, result)
                shape, dtype = self._traced(value)
                self.values[value.name] = cast(result, dtype).assume_shape(shape)

    def add_nodes(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            try:
                self.add_node(node)
            except _REFUSALS as error:
                kind = type(error) if isinstance(error, UnsupportedError) else InvalidModelError
                raise kind(f"node '{node.label}': {node.operator}: {error}") from None

    def _bind_shape(self, names: Sequence[str], value: Value, result: Tensor) -> None:
        for name in names:
            for traced, actual in zip(value.shape, result.shape, strict=False):
                if name in free_names(actual):
                    raise UnsupportedError("its size depends on the data, which is not supported")
                if name in free_names(traced) and name not in self._extents:
                    self._bind(name, traced, actual)

    def _bind(self, name: str, traced: Index, actual: Tensor | Index) -> None:
        offset = substitute(traced, {name: 0})
        factor = substitute(traced, {name: 1}) - offset
        if not isinstance(factor, int) or factor < 1 or traced != factor * symbol(name) + offset:
            raise UnsupportedError(f"the size {traced} is not supported")
        if isinstance(actual, Tensor):
            actual = actual.astype(I64).reshape(())
            if not self.graph.measures.is_possible:
                self._numbers[name] = (actual - self._argument(offset)) / factor
                return
            actual = measure(actual)
        self._numbers.pop(name, None)
        self.graph.assume(multiple := actual - substitute(offset, self._extents))
        self._extents[name] = multiple // factor

    def _traced(self, value: Value) -> Traced:
        if self._numbers and not free_names(*value.shape).isdisjoint(self._numbers):
            raise NotNativeError("a shape in its body depends on data")
        return Traced(self._argument(value.shape) if self._extents else value.shape, value.dtype)

    def _argument(self, argument: Argument) -> Any:
        if isinstance(argument, Value):
            return self.values[argument.name]
        if isinstance(argument, tuple):
            return tuple(map(self._argument, argument))
        if isinstance(argument, AtenGraph):
            return partial(self._call, argument)
        if not isinstance(argument, Expr):
            return argument
        if self._numbers and not free_names(argument).isdisjoint(self._numbers):
            return self._number(argument)
        return substitute(argument, self._extents)

    def _call(self, body: AtenGraph, *arguments: Tensor) -> list[Any]:
        place = self.graph.location, self.graph.measures.node
        self.values |= {x.name: given for x, given in zip(body.inputs, arguments, strict=True)}
        try:
            self.add_nodes(body.nodes)
        finally:
            self.graph.location, self.graph.measures.node = place
        return [self.values[value.name] for _, value in body.outputs]

    def _number(self, index: Index) -> Tensor:
        """An expression as a tensor of rank 0."""
        total = self.graph.full((), 0, I64)
        for atoms, factor in terms_of(index).items():
            total += reduce(lambda a, b: a * b, map(self._atom, atoms), factor)
        return total

    def _atom(self, atom: Atom) -> Tensor:
        if atom.is_name:
            extent = substitute(atom.expr, self._extents)
            return self._numbers.get(atom.text) or self.graph.extents([extent], ())
        a, b = map(self._number, atom.args)
        if atom.kind in ("min", "max"):
            return a.apply(atom.kind, b)
        return floor_mod(a, b) if atom.kind == "mod" else (a - floor_mod(a, b)) / b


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
    extra_outputs: Sequence[str] = (),
) -> ModuleOp:
    """The graph in ``nn``. ``arrays`` holds its weights, and ``facts`` a specialisation's."""
    facts = facts or Facts()
    _check_dimensions(source, dims, facts)
    rules = PROGRAM_RULES if source.is_program else RULES
    importer = Importer(rules, {**dims, **facts.extents}, training)
    graph, values, roles = importer.graph, importer.values, dict(source.roles)
    for value in source.inputs:
        importer.add_input(value)
    for value in source.weights:
        role = roles.get(value.name, "weight")
        location = weight_location(value.name, role) if role else node_location(value.name)
        importer.add_weight(value, arrays[value.name], location)
    graph.variables.update(_constant(values[name]) for name, _ in source.updates)
    importer.add_nodes(source.nodes)
    for name, value in source.updates:
        _update(graph, name, values[name], values[value.name])
    outputs = {name: values[value.name] for name, value in source.outputs}
    outputs |= _extra_outputs(source, values, [x for x in extra_outputs if x not in outputs])
    results = [(name, x.value) for name, x in outputs.items()]
    main = make_main(importer.body, [x.name for x in source.inputs], results, graph.guards)
    graph.statistics.make_state(main)
    erase_unread(importer.body, free_names(*graph.guards))
    thread_counter(main)
    return ModuleOp([main])


def _check_dimensions(source: AtenGraph, dims: Mapping[str, int], facts: Facts) -> None:
    names = free_names(*(extent for value in source.inputs for extent in value.shape))
    for name, size in dims.items():
        if name not in names:
            listed = ", ".join(f"'{name}'" for name in sorted(names)) or "none"
            hint = did_you_mean(name, names)
            raise InputError(f"no symbolic dimension '{name}': the model has {listed}{hint}")
        if size < 0:
            raise InputError(f"dimension '{name}' cannot be negative, got {size}")
    if facts.ambiguous:
        raise NoSpecialisationError(f"the model needs one size for {min(facts.ambiguous)}")


def _constant(weight: Tensor) -> ConstantOp:
    assert isinstance(weight.value.owner, ConstantOp)
    return weight.value.owner


def _update(graph: SourceGraph, name: str, old: Tensor, new: Tensor) -> None:
    """A batch norm that infers leaves its buffers alone, and then they stay constants."""
    if new.value is old.value or (graph.training is False and name.endswith("num_batches_tracked")):
        return
    if graph.training and role_of(_constant(old)) == "parameter":
        raise UnsupportedError(f"the program writes to '{name}', so that cannot be trained too")
    graph.statistics.advance(old, lambda _: new)


def _extra_outputs(
    source: AtenGraph, values: Mapping[str, Tensor], names: Sequence[str]
) -> dict[str, Tensor]:
    if not names:
        return {}
    known = {x.label: x.results[0].name for x in source.nodes if x.results and x.results[0]}
    known |= {x.name: x.name for x in (*source.weights, *source.inputs)}
    if unknown := next((name for name in names if name not in known), None):
        hint = did_you_mean(unknown, known)
        raise OptionError(f"extra_outputs: the model has no tensor '{unknown}'{hint}")
    return {name: values[known[name]] for name in names}
