"""Operators that make a tensor from numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....core.dtypes import F64, I64, is_float
from ....dialects.nn import Tensor
from ..rules import Context, RuleTable, tensor_of

rule = RuleTable()


@rule("scalar_tensor", "prims::scalar_tensor")
def filled(value: Tensor | float, *_: Any, node: Context) -> Tensor:
    return tensor_of(node.graph, value, node.dtype).broadcast_to(node.shape)


@rule("full", "full_like", "fill.Scalar", "fill.Tensor")
@rule("prims::fill", "prims::full", "prims::full_like")
def full(_: Any, value: Tensor | float, *__: Any, node: Context) -> Tensor:
    return filled(value, node=node)


rule("new_full")(lambda _, __, value, *___, node: filled(value, node=node))
rule("ones", "ones_like", "new_ones")(lambda *_, node: filled(1, node=node))


@rule("zeros", "zeros_like", "new_zeros", "zero", "empty.memory_format", "empty_like", "new_empty")
@rule("empty_strided", "new_empty_strided", "empty_permuted", "_efficientzerotensor")
@rule("prims::empty", "prims::empty_strided", "prims::empty_permuted")
def zeros(*_: Any, node: Context) -> Tensor:
    return filled(0, node=node)


@rule("lamina::constant")
def constant(numbers: Sequence[float], *, node: Context) -> Tensor:
    return node.graph.constant(np.array(numbers, node.dtype)).reshape(node.shape)


def _progression(start: Any, step: Any, node: Context) -> Tensor:
    wide, graph = F64 if is_float(node.dtype) else I64, node.graph
    steps = graph.iota(node.shape[0]).astype(wide) * tensor_of(graph, step, wide)
    return steps + tensor_of(graph, start, wide)


rule("arange")(lambda *_, node: node.graph.iota(node.shape[0]))
rule("arange.start")(lambda start, *_, node: _progression(start, 1, node))
rule("arange.start_step")(lambda start, _, step, *__, node: _progression(start, step, node))
rule("prims::iota")(lambda _, start, step, *__, node: _progression(start, step, node))
