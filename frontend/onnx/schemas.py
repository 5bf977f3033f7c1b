"""Checks nodes against ONNX's schemas, so that a rule can trust what it is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from onnx import AttributeProto, FunctionProto, TypeProto, defs, helper
from onnx.shape_inference import InferenceError

from ...core.dtypes import DType
from ...dialects.common.syntax import require
from ...dialects.nn import Tensor
from ...errors import InvalidModelError, did_you_mean
from .rules import Value
from .tensors import TYPE_CODES, type_name

_Option = defs.OpSchema.FormalParameterOption
_TYPE_STRINGS = {dtype: f"tensor({type_name(code)})" for dtype, code in TYPE_CODES.items()}


def attribute_value(attribute: AttributeProto) -> Any:
    """The value in Python's types. Tensors and graphs stay protos."""
    try:
        value = helper.get_attribute_value(attribute)
    except ValueError:
        value = None
    require(value is not None, f"attribute '{attribute.name}' has no value")
    if attribute.type == AttributeProto.STRING:
        return attribute.s.decode(errors="replace")
    if attribute.type == AttributeProto.STRINGS:
        return [string.decode(errors="replace") for string in attribute.strings]
    return value


class Schema:
    """One version of a standard operator. It copies what it needs, as the bindings are slow."""

    def __init__(self, schema: Any, opset: int) -> None:
        """Takes an ``OpSchema``, whose type stubs lack much of it."""
        self._schema, self._opset = schema, opset
        self._attributes = dict(schema.attributes)
        self._inputs = [(x.name, x.option, x.type_str, x.is_homogeneous) for x in schema.inputs]
        self._types = {c.type_param_str: set(c.allowed_type_strs) for c in schema.type_constraints}
        self.default_attributes = {
            name: AttributeProto.FromString(attribute.default_value.SerializeToString())
            for name, attribute in self._attributes.items()
            if attribute.default_value.type
        }
        self.defaults = {name: attribute_value(a) for name, a in self.default_attributes.items()}

    def check(
        self, inputs: Sequence[Value], attributes: Mapping[str, AttributeProto], outputs: int
    ) -> None:
        schema = self._schema
        _require_count("inputs", len(inputs), schema.min_input, schema.max_input)
        _require_count("outputs", outputs, schema.min_output, schema.max_output)
        self._check_attributes(attributes)
        self._check_inputs(inputs)

    def _check_attributes(self, attributes: Mapping[str, AttributeProto]) -> None:
        for name, attribute in attributes.items():
            if name not in self._attributes:
                hint = did_you_mean(name, self._attributes)
                raise InvalidModelError(
                    f"it has no attribute '{name}' in opset {self._opset}{hint}"
                )
            if attribute.type != int((kind := self._attributes[name].type).value):
                raise InvalidModelError(f"attribute '{name}' must be of type {kind.name.lower()}")
        for name, declared in self._attributes.items():
            require(name in attributes or not declared.required, f"attribute '{name}' is missing")

    def _check_inputs(self, inputs: Sequence[Value]) -> None:
        bound: dict[str, Tensor] = {}
        for number, value in enumerate(inputs):
            name, option, variable, homogeneous = self._inputs[min(number, len(self._inputs) - 1)]
            allowed = self._types.get(variable, (variable,))
            if value is None:
                may_be_empty = any(kind.startswith("optional") for kind in allowed)
                require(option == _Option.Optional or may_be_empty, f"input '{name}' is missing")
            elif isinstance(value, list):
                takes_sequences = any("seq" in kind for kind in allowed)
                require(takes_sequences, f"input '{name}' cannot be a sequence")
            elif _TYPE_STRINGS[value.dtype] not in allowed:
                if f"optional({_TYPE_STRINGS[value.dtype]})" not in allowed:
                    raise InvalidModelError(
                        f"input '{name}' cannot be {value.dtype} in opset {self._opset}"
                    )
            elif homogeneous and (other := bound.setdefault(variable, value)).dtype != value.dtype:
                raise InvalidModelError(
                    f"inputs must have one type, got {other.dtype} and {value.dtype}"
                )

    def output_type(self, number: int, inputs: Sequence[Value]) -> DType:
        """That of the inputs with the output's type variable, or else that of the first input."""
        pairs = zip(self._inputs, inputs, strict=False)
        bound = {variable: x.dtype for (_, _, variable, _), x in pairs if isinstance(x, Tensor)}
        return bound.get(
            self._schema.outputs[: number + 1][-1].type_str, next(iter(bound.values()))
        )

    @property
    def has_body(self) -> bool:
        return bool(self._schema.has_function or self._schema.has_context_dependent_function)

    def body(self, node: bytes, inputs: Sequence[Value]) -> FunctionProto | None:
        """The standard's definition of the serialised ``node`` in terms of other operators."""
        schema = self._schema
        if schema.has_function:
            version = self._newest(schema.function_opset_versions)
            body = schema.get_function_with_opset_version(version)
        else:
            version = self._newest(schema.context_dependent_function_opset_versions)
            types = [_type_proto(value).SerializeToString() for value in inputs]
            try:
                body = schema.get_context_dependent_function_with_opset_version(
                    version, node, types
                )
            except InferenceError as error:
                raise InvalidModelError(str(error)) from None
        return FunctionProto.FromString(body) if body else None

    def _newest(self, versions: Sequence[int]) -> int:
        return max((v for v in versions if v <= self._opset), default=min(versions))


@cache
def find_schema(domain: str, op_type: str, opset: int) -> Schema | None:
    try:
        return Schema(defs.get_schema(op_type, opset, domain), opset)
    except defs.SchemaError:
        return None


def _require_count(what: str, count: int, least: int, most: int) -> None:
    if not least <= count <= most:
        limit = (
            least if least == most else f"at least {least}" if count < least else f"at most {most}"
        )
        raise InvalidModelError(f"it must have {limit} {what}, got {count}")


def _type_proto(value: Value) -> TypeProto:
    if isinstance(value, Tensor):
        shape = [extent if isinstance(extent, int) else str(extent) for extent in value.shape]
        return helper.make_tensor_type_proto(TYPE_CODES[value.dtype], shape)
    return helper.make_sequence_type_proto(_type_proto(value[0])) if value else TypeProto()
