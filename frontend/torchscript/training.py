"""Keeps what training needs of a TorchScript module, which the exporter to ONNX would drop."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import onnx

from ..converters import require
from ..onnx.protos import OWN_DOMAIN, ROLE, subgraphs

_DROPOUTS = {
    "feature_dropout": (True, False),
    "alpha_dropout": (False, True),
    "feature_alpha_dropout": (True, True),
}


def _constant(value: Any, kind: str) -> Any:
    return require("torch.onnx.symbolic_helper", "torch")._get_const(value, kind, "argument")


def _detach(g: Any, x: Any) -> Any:
    """Integers may be sizes, which the exporter must still be able to follow."""
    is_tensor = x.type().kind() == "TensorType"
    if not is_tensor or x.type().scalarType() in ("Long", "Int", "Bool"):
        return x
    return g.op(f"{OWN_DOMAIN}::Detach", x).setType(x.type())


def _embedding(g: Any, table: Any, indices: Any, padding_idx: Any, scales: Any, _: Any) -> Any:
    rows, padding, scaled = (
        g.op("Gather", table, indices),
        _constant(padding_idx, "i"),
        _constant(scales, "i"),
    )
    if padding < 0 and not scaled:
        return rows
    own = g.op(f"{OWN_DOMAIN}::Embedding", table, indices, padding_idx_i=padding, scales_i=scaled)
    return own.setType(rows.type())


def _dropout(per_channel: bool, is_alpha: bool, g: Any, x: Any, p: Any, trains: Any) -> Any:
    if not _constant(trains, "i"):
        return x
    kind = {"per_channel_i": per_channel, "is_alpha_i": is_alpha}
    return g.op(f"{OWN_DOMAIN}::Dropout", x, p_f=_constant(p, "f"), **kind).setType(x.type())


_SYMBOLICS: dict[str, Callable[..., Any]] = {
    "prim::data": _detach,
    "aten::embedding": _embedding,
    **{
        f"aten::{name}{suffix}": partial(_dropout, *kind)
        for name, kind in _DROPOUTS.items()
        for suffix in ("", "_")
    },
}


@contextmanager
def own_operators(torch: Any, opset: int) -> Iterator[None]:
    with ExitStack() as stack:
        for name, symbolic in _SYMBOLICS.items():
            torch.onnx.register_custom_op_symbolic(name, symbolic, opset)
            stack.callback(torch.onnx.unregister_custom_op_symbolic, name, opset)
        yield


def keep_detaches(torch: Any, module: Any) -> None:
    """The exporter drops ``detach`` and ``no_grad`` early, but keeps the equal ``.data``."""
    graph = module.forward.graph
    torch._C._jit_pass_inline(graph)

    def stop(value: Any, after: Any) -> None:
        data = graph.create("prim::data", [value]).insertAfter(after)
        value.replaceAllUsesAfterNodeWith(data, data.output().setType(value.type()))

    for node in graph.findAllNodes("aten::detach"):
        if not _writes_through(node):
            stop(node.output(), node)
    for node in graph.findAllNodes("aten::detach_"):
        stop(node.output(), node)
        stop(node.input(), node)
    for end in graph.findAllNodes("prim::Exit"):
        if str(end.input().type()).endswith(".no_grad"):
            (start,) = (x.user for x in end.input().uses() if x.user.kind() == "prim::Enter")
            nodes = list(end.owningBlock().nodes())
            for node in nodes[nodes.index(start) : nodes.index(end)]:
                is_own = node.kind() not in ("prim::GetAttr", "prim::Constant")
                for value in node.outputs() if is_own else ():
                    if value.type().kind() == "TensorType" and value.uses():
                        stop(value, end)


def _writes_through(detach: Any) -> bool:
    """Whether it serves to change its operand. The exporter follows no write through a view."""
    is_written = any(x.offset == 0 and x.user.kind().endswith("_") for x in detach.output().uses())
    return is_written and any(x.user.isAfter(detach) for x in detach.input().uses())


def has_modes(module: Any) -> bool:
    """Whether ``train()`` changes it. A trace has fixed its mode."""
    graph = module.inlined_graph  # Its nodes live only as long as it does.
    return any(node.s("name") == "training" for node in graph.findAllNodes("prim::GetAttr"))


def mark_weights(graph: onnx.GraphProto, module: Any) -> None:
    parameters = dict(module.named_parameters(remove_duplicate=False))
    for tensor in graph.initializer:
        x = parameters.get(tensor.name)
        role = "buffer" if x is None else "parameter" if x.requires_grad else "frozen"
        tensor.metadata_props.add(key=ROLE, value=role)
    _mark_batch_norms(graph)


def _mark_batch_norms(graph: onnx.GraphProto) -> None:
    for node in graph.node:
        if node.op_type == "BatchNormalization":
            node.domain = OWN_DOMAIN
        for body in subgraphs(node):
            _mark_batch_norms(body)


def add_training_graph(model: onnx.ModelProto, training: onnx.GraphProto) -> None:
    """It takes the main graph's place when the model is imported for training."""
    known = {tensor.name for tensor in model.graph.initializer}
    model.graph.initializer.extend(x for x in training.initializer if x.name not in known)
    own = model.training_info.add().algorithm
    own.name = OWN_DOMAIN
    own.node.extend(training.node)
    own.output.extend(training.output)
