"""Makes an exported program functional, and keeps what its gradient and its modes depend on.

PyTorch's own retracing forgets ``no_grad`` and spells dropouts out, so those are first replaced by
operators that it leaves alone.
"""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

from ..converters import require
from .lowering import by_schema
from .traced import torch

_aten, _higher = torch.ops.aten, torch.ops.higher_order

RETRACED = "lamina_retraced"
"""In the ``meta`` of a module whose nodes no longer have the given program's names."""

_LIBRARY = torch.library.Library("lamina", "FRAGMENT")
_MARKERS = {
    "dropout(Tensor x, float p, bool per_channel, bool is_alpha) -> Tensor": (
        lambda x, *_: torch.empty_like(x)
    ),
    "overwritten(Tensor old, Tensor new) -> Tensor": lambda old, _: torch.empty_like(old),
    "instance_norm(Tensor x, Tensor? weight, Tensor? bias, Tensor mean, Tensor variance, "
    "float momentum, float epsilon) -> (Tensor, Tensor, Tensor)": (
        lambda x, _, __, mean, variance, *___: tuple(map(torch.empty_like, (x, mean, variance)))
    ),
}
for _schema, _fake in _MARKERS.items():
    torch.library.register_fake(f"lamina::{_LIBRARY.define(_schema)}", _fake, lib=_LIBRARY)
_own = torch.ops.lamina

_DROPOUTS = {
    "aten::dropout": (False, False),
    "aten::feature_dropout": (True, False),
    "aten::alpha_dropout": (False, True),
    "aten::feature_alpha_dropout": (True, True),
}
_BATCH_NORMS = ("aten::batch_norm", "aten::native_batch_norm", "aten::_batch_norm_impl_index")
"""In training they write to their statistics, which their schemas do not say."""


def functional(program: Any) -> Any:
    """A copy in which no node writes. The given program stays as it is."""
    marked = copy.copy(program)
    marked._graph_module = root = copy.deepcopy(program.graph_module)
    for new, old in zip(root.graph.nodes, program.graph.nodes, strict=True):
        new.name = old.name  # Copying renames those that shadow a builtin, such as "input".
    for node in list(_nodes(root)):
        _mark(node)
    if not any(map(_needs_retracing, _nodes(root))):
        return marked
    _mark_no_grad(root, is_enabled=True)
    for module in _modules(root):
        module.recompile()
    # That step only renames, and fails on the derived dimensions of a program that was loaded.
    with patch.object(require("torch.export._trace", "torch"), "_replace_unbacked_bindings"):
        retraced = marked.run_decompositions({})
    retraced.graph_module.meta[RETRACED] = True
    return retraced


def _modules(root: Any) -> list[Any]:
    return [module for module in root.modules() if isinstance(module, torch.fx.GraphModule)]


def _nodes(root: Any) -> Iterator[Any]:
    return (x for module in _modules(root) for x in module.graph.nodes if x.op == "call_function")


def _schema_of(node: Any) -> Any:
    return node.target._schema if isinstance(node.target, torch._ops.OpOverload) else None


def _needs_retracing(node: Any) -> bool:
    if (schema := _schema_of(node)) is None:
        return node.target in (_higher.wrap_with_set_grad_enabled, _higher.wrap_with_autocast)
    if schema.name in _BATCH_NORMS:
        *_, mean, _, trains = by_schema(node)[:6]
        return trains and mean is not None
    return schema.is_mutable


def _before(node: Any, target: Any, *arguments: Any) -> Any:
    with node.graph.inserting_before(node):
        new = node.graph.call_function(target, arguments)
    new.meta = dict(node.meta)
    return new


def _become(node: Any, target: Any, *arguments: Any) -> None:
    """It keeps its name, which the program's signature may hold."""
    node.target, node.args, node.kwargs = target, arguments, {}


def _mark(node: Any) -> None:
    if (schema := _schema_of(node)) is None:
        return
    if kind := _DROPOUTS.get(schema.name.removesuffix("_")):
        x, p, trains = by_schema(node)
        if not (trains and p):
            _become(node, _aten.alias.default, x)
        elif schema.is_mutable:
            _become(node, _aten.copy_.default, x, _before(node, _own.dropout.default, x, p, *kind))
        else:
            _become(node, _own.dropout.default, x, p, *kind)
    elif schema.name == "aten::detach_":
        _become(node, _aten.detach.default, *node.args)
    elif schema.name == "aten::instance_norm":
        *tensors, trains, momentum, epsilon, _ = by_schema(node)
        if trains and tensors[3] is not None:
            results = _before(node, _own.instance_norm.default, *tensors, momentum, epsilon)
            for number, old in enumerate(tensors[3:], 1):
                new = _before(node, operator.getitem, results, number)
                _before(node, _aten.copy_.default, old, new)
            _become(node, operator.getitem, results, 0)


def _mark_no_grad(module: Any, *, is_enabled: bool) -> None:
    for node in list(module.graph.nodes):
        if node.target is _higher.wrap_with_set_grad_enabled:
            _mark_no_grad(getattr(module, node.args[1].target), is_enabled=node.args[0])
        elif node.target is _higher.wrap_with_autocast:
            _mark_no_grad(getattr(module, node.args[4].target), is_enabled=is_enabled)
        elif not is_enabled and _is_write(node) and _base(node).op == "placeholder":
            _hide_write(node)
    if not is_enabled:
        end = module.graph.output_node()
        end.args = torch.fx.map_arg(end.args, lambda x: _detached(x, end))


def _is_write(node: Any) -> bool:
    schema = _schema_of(node)
    alias = schema and schema.arguments and schema.arguments[0].alias_info
    return bool(alias and alias.is_write and node.args and _is_float(node.args[0]))


def _is_float(x: Any) -> bool:
    traced: Any = x.meta.get("val") if isinstance(x, torch.fx.Node) else None
    return torch.is_tensor(traced) and traced.is_floating_point()


def _base(node: Any) -> Any:
    """What it is a view of, or has written to."""
    while (schema := _schema_of(node)) and schema.returns and schema.returns[0].alias_info:
        if not node.args or not isinstance(node.args[0], torch.fx.Node):
            break
        node = node.args[0]
    return node


def _hide_write(node: Any) -> None:
    target, following = node.args[0], node.next
    old = _before(node, _aten.clone.default, target)
    new = _before(following, _own.overwritten.default, old, target)
    _before(following, _aten.copy_.default, target, new)


def _detached(x: Any, end: Any) -> Any:
    """A tensor from outside the region keeps its gradient, even if the region wrote to it."""
    source = x
    while _is_write(source):
        source = source.args[0]
    if source.op == "placeholder" or not _is_float(x):
        return x
    return _before(end, _aten.detach.default, x)
