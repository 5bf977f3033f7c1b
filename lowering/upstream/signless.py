"""Gives the values of a loop kernel the types that upstream's dialects work on."""

from __future__ import annotations

from typing import Any

from xdsl.dialects import builtin
from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute
from xdsl.rewriter import Rewriter

from ...dialects.common.types import element_dtype
from ..linalg.scalars import scalar_type
from .operations import SIGN_CAST, element_of, outer_ops


def upstream_type(type: Attribute) -> Any:
    """Without the names of its extents, and signless."""
    element = element_of(type)
    if isinstance(element, builtin.IntegerType) and element.bitwidth > 1:
        element = scalar_type(element_dtype(element))
    if isinstance(type, TensorType):
        return TensorType(element, type.get_shape())
    if isinstance(type, MemRefType):
        return MemRefType(element, type.shape, type.layout, type.memory_space)
    return type if isinstance(type, builtin.VectorType) else element


def use_upstream_types(function: FuncOp) -> None:
    for op in list(outer_ops(function)):
        arguments = [x for region in op.regions for block in region.blocks for x in block.args]
        for value in (*op.results, *arguments):
            if (type := upstream_type(value.type)) != value.type:
                Rewriter.replace_value_with_new_type(value, type)
        data = op.properties.get("value") if op.name == "arith.constant" else None
        if isinstance(data, builtin.DenseIntOrFPElementsAttr) and data.type != op.results[0].type:
            op.properties["value"] = builtin.DenseIntOrFPElementsAttr(
                upstream_type(data.type), data.data
            )
    for op in [x for x in function.walk() if x.name in ("tensor.cast", SIGN_CAST)]:
        if op.operand_types == op.result_types:
            Rewriter.replace_op(op, [], op.operands)
    sides = function.function_type.inputs, function.function_type.outputs
    types = ([*map(upstream_type, side)] for side in sides)
    function.function_type = builtin.FunctionType.from_lists(*types)
