"""Gives values to symbolic dimensions, in IR that has been built already."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects.builtin import FunctionType, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import Rewriter

from ...core.index import Index, substitute
from ...dialects.common.syntax import IndexAttr, IndicesAttr
from ...dialects.common.types import decode_type, is_tensor, tensor_type


def substitute_dimensions(
    root: Operation, values: Mapping[str, Index], *, keeps_types: bool = False
) -> None:
    """In types and properties. With ``keeps_types``, a ``?`` stays and only its name changes."""

    def bound_type(type: Attribute) -> Attribute:
        if not isinstance(type, TensorType):
            return type
        if keeps_types:
            return TensorType(type.element_type, type.shape, _bind(type.encoding, values))
        shape, dtype = decode_type(type)
        return tensor_type([substitute(extent, values) for extent in shape], dtype)

    for op in root.walk():
        op.properties.update({name: _bind(x, values) for name, x in op.properties.items()})
        arguments = [arg for region in op.regions for block in region.blocks for arg in block.args]
        for value in filter(is_tensor, (*op.results, *arguments)):
            if (type := bound_type(value.type)) is not value.type:
                Rewriter.replace_value_with_new_type(value, type)
        if isinstance(op, FuncOp):
            sides = op.function_type.inputs, op.function_type.outputs
            op.function_type = FunctionType.from_lists(*([*map(bound_type, x)] for x in sides))


def _bind(attribute: Attribute, values: Mapping[str, Index]) -> Attribute:
    if isinstance(attribute, IndexAttr):
        return IndexAttr(substitute(attribute.data, values))
    if isinstance(attribute, IndicesAttr):
        return IndicesAttr(tuple(substitute(index, values) for index in attribute.data))
    return attribute
