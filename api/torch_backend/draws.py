"""Random numbers come from PyTorch's generator, in eager's order, so they are eager's numbers.

Most draws read no data. They are made ahead of the compiled code, and so do not split its graph.
"""

from __future__ import annotations

from typing import Any

from ...frontend.torch.lowering import operator_name, traced_value
from ...frontend.torch.traced import torch

_aten = torch.ops.aten

_LIKE = (
    *("rand_like", "randn_like", "randint_like", "bernoulli.p", "normal_functional", "uniform"),
    *("exponential", "cauchy", "geometric", "log_normal", "random", "dropout_mask"),
)
"""Their first operand only gives a type."""


def dropout_mask(like: Any, kept: float) -> Any:
    """Drawn in memory order, as dropout does and ``bernoulli.p`` does not."""
    return torch.empty_like(like, dtype=torch.bool).bernoulli_(kept)


def is_random(node: Any) -> bool:
    tags = getattr(node.target, "tags", ())
    return node.target is dropout_mask or torch.Tag.nondeterministic_seeded in tags


def ignores_first_operand(node: Any) -> bool:
    name = operator_name(node.target)
    return is_random(node) and (name in _LIKE or name.partition(".")[0] in _LIKE)


def separate_dropout_masks(graph: Any) -> None:
    """``native_dropout`` becomes a draw of its mask, and a product that can be compiled."""
    for node in graph.find_nodes(op="call_function", target=_aten.native_dropout.default):
        x, p, trains = node.args
        if trains is False or not isinstance(p, int | float):
            continue
        with graph.inserting_before(node):
            mask = graph.call_function(dropout_mask, (x, 1 - p))
            scale = 1 / (1 - p) if p < 1 else 0.0
            y = graph.call_function(_aten.native_dropout_backward.default, (x, mask, scale))
        y.meta["val"], mask.meta["val"] = traced_value(node)
        for part in list(node.users):
            part.replace_all_uses_with((y, mask)[part.args[1]])
            graph.erase_node(part)
        graph.erase_node(node)
