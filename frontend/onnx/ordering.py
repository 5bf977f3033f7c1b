"""Which nodes of a graph are needed, and in what order."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from onnx import NodeProto

from ...errors import InvalidModelError
from .protos import initializers, node_label, subgraphs


def needed_nodes(
    nodes: Sequence[NodeProto], outputs: Iterable[str], given: Container[str]
) -> list[NodeProto]:
    """The nodes that ``outputs`` depend on, in the model's order if that is a valid one."""
    producers: dict[str, int] = {}
    for number, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers:
                first = node_label(nodes[producers[name]])
                raise InvalidModelError(
                    f"node '{node_label(node)}': '{name}' is already the output of node '{first}'"
                )
            producers[name] = number

    def producers_of(names: Iterable[str], reader: str) -> list[int]:
        names = list(names)
        for name in names:
            if name not in producers and name not in given:
                raise InvalidModelError(f"{reader}: nothing defines '{name}'")
        return [producers[name] for name in names if name in producers]

    needs: dict[int, list[int]] = {}
    pending = producers_of(outputs, "the outputs")
    while pending:
        if (number := pending.pop()) not in needs:
            node = nodes[number]
            needs[number] = producers_of(_names_read(node), f"node '{node_label(node)}'")
            pending += needs[number]
    if all(earlier < number for number in needs for earlier in needs[number]):
        return [nodes[number] for number in sorted(needs)]
    try:
        return [nodes[number] for number in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        label = node_label(nodes[error.args[1][0]])
        raise InvalidModelError(f"node '{label}': it depends on its own output") from None


def _names_read(node: NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs take from outside."""
    names = list(node.input)
    for graph in subgraphs(node):
        local = {value.name for value in graph.input} | initializers(graph).keys()
        local.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in _names_read(inner)]
        names += [name for name in (*read, *(v.name for v in graph.output)) if name not in local]
    return [name for name in names if name]
