"""Refuses a model whose functions and subgraphs nest too deeply or expand too far."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import ModelProto, NodeProto

from ...core.limits import MAX_NESTING, MAX_NODES
from ...errors import UnsupportedError
from .protos import FunctionKey, callee_of, functions_of, node_label, subgraphs

TOO_MANY = f"the model has more than {MAX_NODES:,} nodes, with its functions and loops expanded"


def check_expansion(model: ModelProto) -> None:
    """Visits each function once, so a small file that calls its way to billions fails at once."""
    functions = functions_of(model)
    known: dict[FunctionKey, tuple[int, int]] = {}

    def measure(nodes: Sequence[NodeProto], above: int) -> tuple[int, int]:
        """The number of nodes, and the levels below these."""
        count, levels = len(nodes), 0
        for node in nodes:
            key = callee_of(node)
            if not (graphs := subgraphs(node)) and key not in functions:
                continue
            _require_room(node, above + 1)
            if key in functions and key not in known:
                known[key] = 0, 0  # The importer reports a function that calls itself.
                known[key] = measure(functions[key].node, above + 1)
            parts = [known.get(key, (0, 0)), *(measure(x.node, above + 1) for x in graphs)]
            count += sum(size for size, _ in parts)
            levels = max(levels, 1 + max(depth for _, depth in parts))
            _require_room(node, above + levels)
        return count, levels

    if measure(model.graph.node, 0)[0] > MAX_NODES:
        raise UnsupportedError(TOO_MANY)


def _require_room(node: NodeProto, depth: int) -> None:
    if depth > MAX_NESTING:
        raise UnsupportedError(
            f"node '{node_label(node)}': subgraphs and functions nest more than {MAX_NESTING} deep"
        )
