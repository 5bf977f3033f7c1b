"""Puts registered kernels in the place of the operations that they suit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Block, Data, Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects import nn, plan
from ...dialects.common.diagnostics import place_of
from ...dialects.common.syntax import node_name
from ...dialects.common.types import decode_type
from ...dialects.settings import target_of
from ...errors import LaminaError
from ...runtime.registry import KERNELS, Node, RegisteredKernel, find_kernel
from ...runtime.signature import TensorSpec
from ..nn.rewriting import graph_blocks


@dataclass(frozen=True)
class SelectKernelsPass(ModulePass):
    """Outlines each operation that has a hand-written kernel, so that no rewrite reaches it.

    %y = nn.tanh %x   ->   %y = plan.call %x callee @hand_written0
    """

    name = "plan-select-kernels"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        wanted = {entry.op for entry in KERNELS}
        names = free_kernel_names(op)
        for block in graph_blocks(op):
            for child in list(block.ops):
                if child.name in wanted and registered_kernel(child):
                    outline(child, name := next(names))
                    replace_with_call(child, name)


def free_kernel_names(module: ModuleOp) -> Iterator[StringAttr]:
    taken = {child.properties.get("sym_name") for child in module.ops}
    return (name for n in count() if (name := StringAttr(f"hand_written{n}")) not in taken)


def registered_kernel(op: Operation) -> RegisteredKernel | None:
    node, device = describe_node(op), target_of(op).device
    try:
        return find_kernel(node, device)
    except Exception as error:
        raise LaminaError(
            f"{place_of(op)}: the 'when' of its hand-written kernel failed: "
            f"{type(error).__name__}: {error}"
        ) from error


def describe_node(op: Operation) -> Node:
    inputs, outputs = (
        tuple(TensorSpec(f"{role}{n}", *decode_type(x.type)) for n, x in enumerate(values))
        for role, values in (("input", op.operands), ("output", op.results))
    )
    attributes = {name: _plain(value) for name, value in (op.attributes | op.properties).items()}
    return Node(node_name(op) or "", op.name, inputs, outputs, attributes)


def _plain(attribute: Attribute) -> Any:
    if isinstance(attribute, IntegerAttr | FloatAttr):
        return attribute.value.data
    return attribute.data if isinstance(attribute, Data) else attribute


def outline(op: Operation, name: StringAttr) -> None:
    """Defines a kernel that stands for ``op``, before the function that holds it."""
    body = Block(arg_types=op.operand_types)
    original = op.clone()
    original.operands = body.args
    body.add_ops([original, nn.YieldOp.of(original.results)])
    module = op.get_toplevel_object()
    assert isinstance(module, ModuleOp)
    function = module.body.block.find_ancestor_op_in_block(op)
    assert function is not None
    module.body.block.insert_op_before(plan.HandWrittenOp.of(body=body, sym_name=name), function)


def replace_with_call(op: Operation, name: StringAttr) -> None:
    callee = SymbolRefAttr(name)
    call = plan.CallOp.of(op.operands, *op.result_types, callee=callee)
    call.location = op.location
    Rewriter.replace_op(op, call)
