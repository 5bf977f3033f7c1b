"""``nn-merge-matmuls``: several matmuls of one matrix with weights become one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.traits import IsTerminator

from ....dialects import nn
from ....dialects.common.user_attributes import pass_on_attributes
from ....dialects.nn import Graph, Tensor
from ..constness import ancestors, constant_values
from ..matching import Repeated, as_repeated, is_dequantized, is_splat, users
from ..rewriting import building_before, graph_blocks, remark, replace


@dataclass(frozen=True)
class MergeMatmulsPass(ModulePass):
    """Computes attention's queries, keys and values in one matmul.

    x @ a + p, x @ b + q -> slices of x @ concat(a, b) + concat(p, q)
    """

    name = "nn-merge-matmuls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            positions = {child: position for position, child in enumerate(block.ops)}
            for projections in _projections_by_input(block):
                if len(projections) > 1 and len(siblings := _mergeable(projections)) > 1:
                    _merge(siblings, positions)


@dataclass(frozen=True)
class _Projection:
    """A matmul with a weight, and the bias that is added to it, if any."""

    matmul: nn.MatmulOp
    bias: Repeated | None
    last: nn.ValueOp

    def bias_vector(self, graph: Graph) -> Tensor:
        columns = self.matmul.shape[1:]
        if self.bias is None:
            return graph.full(columns, -0.0, self.matmul.dtype)  # Changes nothing, unlike 0.0.
        return self.bias.fill(graph, columns, (0,) * len(self.bias.axes))


def _projections_by_input(block: Block) -> list[list[_Projection]]:
    constants = constant_values(block)
    found: dict[SSAValue, list[_Projection]] = defaultdict(list)
    for op in block.ops:
        if not isinstance(op, nn.MatmulOp) or len(op.shape) != 2:
            continue
        if op.rhs in constants and op.lhs not in constants and not is_dequantized(op.rhs):
            found[op.lhs].append(_with_bias(op, constants))
    return list(found.values())


def _mergeable(projections: Sequence[_Projection]) -> list[_Projection]:
    kept = []
    for x in projections:
        if any(map(_wants_own_result, users(x.last.result))):
            remark(x.matmul, "not merged: it would lose its epilogue, or its result be copied")
        else:
            kept.append(x)
    return kept


def _with_bias(op: nn.MatmulOp, constants: set[SSAValue]) -> _Projection:
    if isinstance(add := op.result.get_user_of_unique_use(), nn.AddOp):
        (other,) = (value for value in add.operands if value is not op.result)
        bias = as_repeated(other)
        if 0 not in bias.axes and (bias.source in constants or is_splat(bias.source)):
            return _Projection(op, bias, add)
    return _Projection(op, None, op)


def _wants_own_result(user: Operation) -> bool:
    if isinstance(user, nn.ReshapeOp):
        return any(isinstance(reader, nn.ControlOp) for reader in users(user.result))
    return isinstance(user, nn.ElementwiseOp | nn.GeluOp | nn.ControlOp) or user.has_trait(
        IsTerminator
    )


def _merge(siblings: Sequence[_Projection], positions: dict[Operation, int]) -> None:
    first = siblings[0].matmul
    weights = [x.matmul.rhs for x in siblings]
    biases = [x.bias.source for x in siblings if x.bias]
    for op in ancestors(weights + biases, lambda op: positions[op] > positions[first]):
        assert first.parent is not None
        op.detach()
        first.parent.insert_op_before(op, first)
        positions[op] = positions[first]
    made: list[Operation] = []
    with building_before(first, made) as graph:
        merged = graph(first.lhs) @ graph.concat([*map(graph, weights)], 1)
        if biases:
            merged = merged + graph.concat([x.bias_vector(graph) for x in siblings], 0)
        start, parts = 0, []
        for sibling in siblings:
            graph.location = sibling.matmul.location
            parts.append(merged.narrow(1, start, sibling.matmul.shape[1]))
            start += sibling.matmul.shape[1]
    for sibling, part in zip(siblings, parts, strict=True):
        pass_on_attributes(sibling.matmul, made)
        replace(sibling.last, [part.value])
