"""Turns nodes into ``nn`` operations, inlining subgraphs and functions."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    helper,
)
from xdsl.dialects.builtin import LocationAttr
from xdsl.utils.exceptions import VerifyException

from ...core.dtypes import F32
from ...core.guards import Needs
from ...core.index import free_names
from ...core.limits import MAX_NODES
from ...dialects.common.syntax import node_location, require
from ...dialects.nn import Tensor
from ...dialects.nn.helpers.functions import widened
from ...dialects.weights import weight_location
from ...errors import InputError, InvalidModelError, UnsupportedError
from ..measures import NotNativeError, UnknownError
from .contrib import CONTRIB_RULES
from .expansion import TOO_MANY
from .graph import ModelGraph
from .ml import ML_RULES
from .operators import RULES
from .ordering import needed_nodes
from .protos import (
    OWN_DOMAIN,
    ROLE,
    callee_of,
    domain_of,
    functions_of,
    initializers,
    node_label,
    operator_name,
    opsets_of,
    subgraphs,
)
from .rules import Node, Rule, Value
from .schemas import Schema, attribute_value, find_schema
from .sub_byte import READERS, SUB_BYTE_TYPES, refuse_sub_bytes
from .tensors import TensorReader

UNAVAILABLE = object()
"""Stands for a value that could not be imported, for a reason that is already on record."""


class _UnavailableError(Exception):
    """The node needs an ``UNAVAILABLE`` value."""


@dataclass(frozen=True)
class Scope:
    """What the names in a graph or in a function's body mean."""

    values: ChainMap[str, Any]
    """Values, ``UNAVAILABLE``, and initializers that nothing has used yet."""
    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    """Those of the call to the enclosing function."""
    callers: tuple[str, ...] = ()
    """The nodes whose subgraphs or functions enclose this scope."""
    functions: tuple[FunctionProto, ...] = ()
    defines: tuple[str, str] | None = None
    """The label and operator of the model's node, inside the standard's definition of it."""

    def label(self, node: NodeProto) -> str:
        return self.defines[0] if self.defines else "/".join((*self.callers, node_label(node)))

    def within(self, node: NodeProto) -> Scope:
        return replace(self, callers=(*self.callers, node_label(node)))

    def calling(self, function: FunctionProto) -> Scope:
        is_recursive = any(function is caller for caller in self.functions)
        require(not is_recursive, f"function '{function.name}' calls itself")
        opsets = {**self.opsets, **opsets_of(function.opset_import)}
        return replace(self, opsets=opsets, functions=(*self.functions, function))


class Translator:
    """Carries on past an unsupported node, so that ``unsupported`` lists them all."""

    def __init__(
        self,
        model: ModelProto,
        graph: ModelGraph,
        reader: TensorReader,
        rules: Mapping[str, Rule],
        *,
        unrolls: bool,
    ) -> None:
        self.unrolls, self._nodes = unrolls, 0
        self.graph, self.reader, self.user_rules = graph, reader, rules
        self.functions = functions_of(model)
        self.unsupported: dict[str, str] = {}
        """The reason, for each place."""
        self.needs: dict[str, Needs] = {}
        """For those places that a specialisation could import, what it would have to be told."""

    def run(self, nodes: Sequence[NodeProto], outputs: Sequence[str], scope: Scope) -> list[Any]:
        """The values of ``outputs``, some of which may be ``UNAVAILABLE``."""
        for node in needed_nodes(nodes, filter(None, outputs), scope.values):
            self._nodes += 1
            if self._nodes > MAX_NODES:  # Only unrolling can still get this far.
                raise InvalidModelError(TOO_MANY)
            try:
                results = self._results(node, scope)
            except (InputError, InvalidModelError, VerifyException) as error:
                place = f"node '{scope.label(node)}': {operator_name(node)}: "
                raise InvalidModelError(f"{'' if scope.defines else place}{error}") from None
            scope.values.update(zip(node.output, results, strict=False))
        return [self._value(name, scope) for name in outputs]

    def _results(self, node: NodeProto, scope: Scope) -> Sequence[Any]:
        try:
            return self._translate(node, scope)
        except _UnavailableError:
            self._survey(node, scope)
        except UnsupportedError as error:
            if isinstance(error, NotNativeError) and not self.graph.measures.is_possible:
                raise  # The outermost loop or conditional decides what to do instead.
            self._refuse(node, scope, error)
            self._survey(node, scope)
        return [UNAVAILABLE] * len(node.output)

    def _refuse(self, node: NodeProto, scope: Scope, error: UnsupportedError) -> None:
        operator, reason, measures = operator_name(node), str(error), self.graph.measures
        needs = measures.needs_for(error) if isinstance(error, UnknownError) else None
        if scope.defines:
            operator, reason = scope.defines[1], f"it is defined by {operator}, where {reason}"
        if (place := f"node '{scope.label(node)}': {operator}") not in self.unsupported:
            self.unsupported[place] = reason
            self.needs |= {place: needs} if needs else {}

    def _survey(self, node: NodeProto, scope: Scope) -> None:
        """Records the unknown operators inside a node that cannot be imported."""
        inside = scope.within(node)
        nodes = [inner for graph in subgraphs(node) for inner in graph.node]
        if function := self.functions.get(callee_of(node)):
            inside, nodes = inside.calling(function), [*nodes, *function.node]
        for inner in nodes:
            try:
                self._definition(inner, inside)
                self._survey(inner, inside)
            except UnsupportedError as error:
                self._refuse(inner, inside, error)

    def _value(self, name: str, scope: Scope) -> Any:
        value = scope.values[name] if name else None
        if isinstance(value, TensorProto | SparseTensorProto):
            try:
                value = self._weight(value, _weight_location(name, value))
            except UnsupportedError as error:
                self.unsupported[f"initializer '{name}'"], value = str(error), UNAVAILABLE
            next(names for names in scope.values.maps if name in names)[name] = value
        return value

    def _weight(self, tensor: TensorProto | SparseTensorProto, location: LocationAttr) -> Tensor:
        array = self.reader.read(tensor, packed=True)
        if isinstance(tensor, TensorProto) and (type := SUB_BYTE_TYPES.get(tensor.data_type)):
            return self.graph.sub_byte_weight(array, location, tensor.dims, type)
        return self.graph.weight(array, location)

    def _definition(
        self, node: NodeProto, scope: Scope
    ) -> tuple[Rule | FunctionProto | Schema, Schema | None]:
        """What gives the node its meaning, and the schema that it must obey."""
        domain, name = domain_of(node), operator_name(node)
        opset = scope.opsets.get(domain, 1)
        schema = find_schema(domain, node.op_type, opset)
        if rule := self.user_rules.get(name):
            return rule, schema
        if function := self.functions.get(callee_of(node)):
            return function, None
        if schema and (rule := RULES.find(name, opset) or ML_RULES.find(name, opset)):
            return rule, schema
        if schema and schema.has_body:
            return schema, schema
        if schema and (later := RULES.rules.get(name)):
            first = min(rule.since for rule in later)
            raise UnsupportedError(f"it is supported from opset {first}, and the model has {opset}")
        if rule := CONTRIB_RULES.find(name, opset):
            return rule, None
        if domain == OWN_DOMAIN:
            from . import torchscript  # Only then, since it needs ATen's rules.

            if rule := torchscript.rule.find(name, opset):
                return rule, None
        if schema or domain:
            raise UnsupportedError("the operator is not supported")
        raise UnsupportedError(f"opset {opset} has no such operator")

    def _translate(self, node: NodeProto, scope: Scope) -> Sequence[Value]:
        definition, schema = self._definition(node, scope)
        inputs = _available([self._value(name, scope) for name in node.input])
        attributes = _bound_attributes(node, scope)
        if node.op_type not in READERS and not isinstance(definition, FunctionProto):
            refuse_sub_bytes(inputs)
        if schema:
            schema.check(inputs, attributes, len(node.output))
        outputs = max((n + 1 for n, name in enumerate(node.output) if name), default=0)
        self._enter(node, scope)
        if isinstance(definition, Rule):
            opset = scope.opsets.get(domain_of(node), 1)
            inline = partial(self._inline, node, scope)
            context = Node(self.graph, opset, outputs, inline, self.unrolls)
            values = {name: self._attribute(a) for name, a in attributes.items()}
            results = definition(context, inputs, values, schema.defaults if schema else {})
        elif isinstance(definition, Schema):
            results = self._expand(definition, node, scope, inputs, attributes)
        else:
            results = self._call(definition, node, scope.within(node), inputs, attributes)
        if len(results) < outputs:
            raise UnsupportedError(f"its output '{node.output[outputs - 1]}' is not supported")
        return results

    def _enter(self, node: NodeProto, scope: Scope) -> None:
        self.graph.location = node_location(label := scope.label(node))
        self.graph.measures.node = f"{label}/{node_label(node)}" if scope.defines else label

    def _attribute(self, attribute: AttributeProto) -> Any:
        value = attribute_value(attribute)
        is_tensor = isinstance(value, TensorProto | SparseTensorProto)
        return self.reader.read(value) if is_tensor else value

    def _inline(
        self, node: NodeProto, scope: Scope, body: GraphProto, arguments: Sequence[Value]
    ) -> list[Value]:
        count = len(body.input)
        require(count == len(arguments), f"its body takes {count} inputs, got {len(arguments)}")
        given = {x.name: argument for x, argument in zip(body.input, arguments, strict=True)}
        values = scope.values.new_child({**initializers(body), **given})
        inside = replace(scope.within(node), values=values)
        results = self.run(body.node, [x.name for x in body.output], inside)
        self._enter(node, scope)
        refuse_sub_bytes(results)
        return _available(results)

    def _expand(
        self,
        schema: Schema,
        node: NodeProto,
        scope: Scope,
        inputs: Sequence[Value],
        attributes: dict[str, AttributeProto],
    ) -> list[Value]:
        """Imports the standard's own definition of an operator that has no rule.

        On 16-bit floats it runs in float32, and its results are rounded once.
        """
        given = inputs
        inputs = [widened(x) if isinstance(x, Tensor) else x for x in given]
        bound = helper.make_node(node.op_type, node.input, node.output, domain=domain_of(node))
        bound.attribute.extend(attributes.values())
        if (body := schema.body(bound.SerializeToString(), inputs)) is None:
            # It may want fixed shapes. Those of the first input are the likeliest to change.
            names = [free_names(*x.shape) for x in inputs if isinstance(x, Tensor)]
            raise UnknownError(
                "ONNX does not define it for these inputs and attributes",
                names=next(filter(None, names[1:] + names[:1]), ()),
            )
        inside = replace(scope, defines=scope.defines or (scope.label(node), operator_name(node)))
        results = self._call(body, node, inside, inputs, schema.default_attributes | attributes)
        if inputs == list(given):
            return results
        self._enter(node, scope)
        return [
            x.astype(schema.output_type(n, given))
            if isinstance(x, Tensor) and x.dtype == F32
            else x
            for n, x in enumerate(results)
        ]

    def _call(
        self,
        function: FunctionProto,
        node: NodeProto,
        scope: Scope,
        inputs: Sequence[Value],
        attributes: Mapping[str, AttributeProto],
    ) -> list[Value]:
        count = len(function.input)
        require(len(inputs) <= count, f"it takes at most {count} inputs, got {len(inputs)}")
        values = dict.fromkeys(function.input) | dict(zip(function.input, inputs, strict=False))
        inside = replace(
            scope.calling(function),
            values=ChainMap(values),
            attributes={**{a.name: a for a in function.attribute_proto}, **attributes},
        )
        wanted = [
            name if used else "" for name, used in zip(function.output, node.output, strict=False)
        ]
        return _available(self.run(function.node, wanted, inside))


def _weight_location(name: str, tensor: TensorProto | SparseTensorProto) -> LocationAttr:
    entries = tensor.metadata_props if isinstance(tensor, TensorProto) else ()
    match next((entry.value for entry in entries if entry.key == ROLE), None):
        case "parameter" | "frozen" as role:
            return weight_location(name, role)
        case "buffer":
            return node_location(name)
    return weight_location(name)


def _available(values: list[Any]) -> list[Value]:
    if any(value is UNAVAILABLE for value in values):
        raise _UnavailableError
    return values


def _bound_attributes(node: NodeProto, scope: Scope) -> dict[str, AttributeProto]:
    """The node's attributes, with references to those of the enclosing function followed."""
    attributes = {}
    for attribute in node.attribute:
        if not attribute.ref_attr_name:
            attributes[attribute.name] = attribute
        elif attribute.ref_attr_name in scope.attributes:
            attributes[attribute.name] = bound = AttributeProto()
            bound.CopyFrom(scope.attributes[attribute.ref_attr_name])
            bound.name = attribute.name
    return attributes
