"""What a forward graph saves for its backward graph may have any layout."""

from __future__ import annotations

from typing import Any

from ...frontend.torch.lowering import operator_name, traced_value
from ...frontend.torch.traced import torch
from .layouts import Layout
from .splitting import Kind, Split

_ALIASES = (torch.ops.aten.alias.default, torch.ops.aten.detach.default)


def save_bases(graph: Any, first: int) -> list[str]:
    """Saves each tensor in place of its alias. Gives the names that the backward graph knows."""
    results = list((end := graph.output_node()).args[0])
    names = [getattr(x, "name", "") for x in results[first:]]
    for number in range(first, len(results)):
        while getattr(results[number], "target", None) in _ALIASES:
            results[number] = results[number].args[0]
    end.args = (tuple(results),)
    return names


def saved_layouts(graph: Any, split: Split, first: int) -> dict[Any, Layout]:
    """Images stay channels last, as convolutions compute them."""
    images = set[Any]()
    for node in graph.nodes:
        if node.op == "call_function" and split.kind(node) is Kind.COMPILED:
            follows = any(x in images and _head(x) == _head(node) for x in node.all_input_nodes)
            if follows or operator_name(node.target) == "convolution":
                images.add(node)
    results = graph.output_node().args[0]
    saved = (x for x in results[first:] if x in images and x not in results[:first])
    return {x: Layout.of(traced_value(x)).channels_last() for x in saved}


def _head(node: Any) -> tuple[int, str]:
    """The rank, batch and channels of its first result."""
    traced = traced_value(node)
    first = traced[0] if isinstance(traced, list | tuple) else traced
    return first.dim(), str(first.shape[:2])
