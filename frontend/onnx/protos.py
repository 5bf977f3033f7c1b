"""Reads names and parts off ONNX's messages."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from onnx import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    SparseTensorProto,
    TensorProto,
)

FunctionKey: TypeAlias = tuple[str, str, str]
"""A domain, a name and an overload."""

OWN_DOMAIN = "lamina"
ROLE = "lamina.role"
"""In an initializer's metadata: ``parameter``, ``frozen`` or ``buffer``."""


def domain_of(message: NodeProto | FunctionProto | OperatorSetIdProto) -> str:
    """The default domain has two names, of which this gives the empty one."""
    return "" if message.domain == "ai.onnx" else message.domain


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry): entry.version for entry in imports}


def operator_name(node: NodeProto) -> str:
    return f"{node.domain}::{node.op_type}" if domain_of(node) else node.op_type


def node_label(node: NodeProto) -> str:
    """A node without a name goes by that of its first output."""
    return node.name or next(filter(None, node.output), node.op_type)


def functions_of(model: ModelProto) -> dict[FunctionKey, FunctionProto]:
    return {(domain_of(f), f.name, f.overload): f for f in model.functions}


def callee_of(node: NodeProto) -> FunctionKey:
    """The key of the model's own function that ``node`` calls, if it has one."""
    return domain_of(node), node.op_type, node.overload


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == attribute.GRAPH]


def initializers(graph: GraphProto) -> dict[str, TensorProto | SparseTensorProto]:
    sparse = {tensor.values.name: tensor for tensor in graph.sparse_initializer}
    return {**{tensor.name: tensor for tensor in graph.initializer}, **sparse}
