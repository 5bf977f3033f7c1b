"""``nn-peel-queries``: lets one compilation suit both a prompt and a single token."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ....core.index import Expr, is_nonnegative
from ....dialects import nn
from ....dialects.nn import Tensor
from ...panels import WIDEST_VECTOR
from ..rewriting import building_before, graph_blocks, rebuild, replace


@dataclass(frozen=True)
class PeelQueriesPass(ModulePass):
    """Gives the queries that fill no whole vector an attention of their own.

    attention(q, k, v) -> concat(attention(q[:n - n % 16], k, v), attention(q[n - n % 16:], k, v))

    The second has few queries, and so another kernel. This is done for a symbolic number of queries
    that follow a cache, since that number is often 1.
    """

    name = "nn-peel-queries"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            for attention in [x for x in block.ops if isinstance(x, nn.AttentionOp)]:
                if _follows_a_cache(attention):
                    with building_before(attention) as graph:
                        result = _peeled(attention, *map(graph, attention.operands))
                    replace(attention, [result.value])


def _follows_a_cache(op: nn.AttentionOp) -> bool:
    queries, keys = op.scores[-2:]
    if isinstance(queries, int) or is_nonnegative(WIDEST_VECTOR - 1 - queries):
        return False
    has_offset = (
        op.causal is not None and isinstance(op.causal.data, Expr) and op.band[1] is not None
    )
    return has_offset or (keys != queries and is_nonnegative(keys - queries))


def _own_views(x: Tensor) -> Tensor:
    """What two kernels read through one reshape would have to be in memory."""
    op = x.value.owner
    if not isinstance(op, nn.ReshapeOp | nn.TransposeOp | nn.SliceOp | nn.BroadcastOp):
        return x
    return rebuild(op, [_own_views(x.graph(op.input))], op.shape)


def _peeled(
    op: nn.AttentionOp, query: Tensor, key: Tensor, value: Tensor, *masks: Tensor
) -> Tensor:
    axis, queries = query.rank - 2, query.shape[-2]
    whole, parts = queries // WIDEST_VECTOR * WIDEST_VECTOR, list[Tensor]()
    for start, count in ((0, whole), (whole, queries % WIDEST_VECTOR)):
        own, *sliced = (_own_views(x).narrow(axis, start, count) for x in (query, *masks))
        shape, causal = (*own.shape[:-1], op.shape[-1]), op.causal and op.causal.data + start
        parts.append(
            rebuild(op, [own, *map(_own_views, (key, value)), *sliced], shape, causal=causal)
        )
    return query.graph.concat(parts, axis).slice([0] * query.rank, op.shape)
