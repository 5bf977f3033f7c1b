"""``nn-channels-first``: depthwise convolutions on images whose channels come first."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import F32
from ....core.index import Index, estimate
from ....core.targets.cpu import CpuTarget
from ....dialects import nn
from ....dialects.common.types import shape_of
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.fusion import FusionKind
from ....dialects.settings import cpu_target_of
from ....dialects.te import terms
from ....dialects.te.compute import emit_expression
from ....dialects.te.stage_graph import axis_variables
from ....dialects.te.terms import TensorRef, Term
from ...panels import vector_lanes
from ..axes import sorting_order
from ..constness import constant_values
from ..matching import Repeated, producer, users
from ..rewriting import graph_blocks, remark, rewrite
from ..simplify.canonicalize import canonical_patterns
from ..simplify.patterns import reshapes, transposes

COPYING, TRANSPOSING, UNALIGNED_TAP = 8, 20, 2.5
"""In multiply-adds, for a vector: to pad and store it, to transpose it twice, and to load it."""

_ANY_LAYOUT = (nn.ElementwiseOp, nn.GeluOp, nn.PadOp)


@dataclass(frozen=True)
class ChannelsFirstPass(ModulePass):
    """Computes depthwise convolutions along the image's rows, if that spares all their transposes.

    transpose(relu(conv(transpose(x), w))) -> relu(te.compute(x, w))
    """

    name = "nn-channels-first"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            if chosen := _between_transposes(block, cpu_target_of(op)):
                mover = _Mover(chosen)
                rewrite(block, [*reshapes.COMPOSING, mover.along_rows, mover.sink_transpose])
                rewrite(block, canonical_patterns())


def _to_channels_last(rank: int) -> tuple[int, ...]:
    return (0, *range(2, rank), 1)


def _is_depthwise(op: Operation) -> bool:
    if not isinstance(op, nn.ConvOp) or op.fusion_kind is not FusionKind.STENCIL:
        return False
    return op.dtype == F32 and set(op.strides.ints) == {1} and 0 not in op.shape


def _between_transposes(block: Block, target: CpuTarget) -> set[Operation]:
    """The operations that would gain from channels first, and need no transpose for it."""
    convolutions = [op for op in block.ops if isinstance(op, nn.ConvOp) and _is_depthwise(op)]
    constants = constant_values(block) if convolutions else set[SSAValue]()
    chosen, seen = set[Operation](), set[Operation]()
    for op in convolutions:
        if op in seen or not _is_enclosed(op, constants, seen, region := set[Operation]()):
            continue
        if sum(_saving(x, target) for x in convolutions if x in region) > 0:
            chosen |= region
        else:
            remark(op, "stays channels last: its rows would fill vectors poorly")
    return chosen


def _is_enclosed(
    start: nn.ConvOp, constants: Collection[SSAValue], seen: set[Operation], region: set[Operation]
) -> bool:
    """Gathers the ``region`` that shares its layout, and tells if only transposes border that."""
    inward = _to_channels_last(len(start.shape))
    pending: list[tuple[Operation | Block, tuple[int, ...]]] = [(start, inward)]
    is_enclosed = True
    while pending:
        op, perm = pending.pop()
        if isinstance(op, Block) or not (isinstance(op, _ANY_LAYOUT) or _is_depthwise(op)):
            is_enclosed &= isinstance(op, nn.TransposeOp) and op.perm.ints == perm
        elif op not in region:
            region.add(op)
            images = op.operands[:1] if isinstance(op, nn.ConvOp | nn.PadOp) else op.operands
            pending += [
                (x.owner, inward) for x in images if not (x in constants or Repeated.match(x))
            ]
            pending += [(user, sorting_order(inward)) for user in users(op.results[0])]
            # A filter keeps its layout.
            is_enclosed &= all(
                use.index == 0 for use in op.results[0].uses if _is_depthwise(use.operation)
            )
    seen |= region
    return is_enclosed


def _saving(op: nn.ConvOp, target: CpuTarget) -> float:
    window = [estimate(extent) for extent in shape_of(op.weight)[:-2]]
    width, channels = map(estimate, op.shape[-2:])
    taps, lanes = math.prod(window), vector_lanes(target, F32)
    shares_loads = len(window) > 1 and window[-2] > 1 and op.dilations.ints[-2] == 1
    first = (taps * (1 if shares_loads else UNALIGNED_TAP) + COPYING) * math.ceil(width / lanes)
    last = (taps + COPYING + TRANSPOSING) * math.ceil(channels / lanes)
    return last * width - first * channels


@dataclass(frozen=True)
class _Mover:
    chosen: Collection[Operation]

    def along_rows(self, op: nn.ConvOp, graph: Graph) -> Tensor | None:
        if op not in self.chosen:
            return None
        perm = _to_channels_last(len(op.shape))
        image, weight = graph(op.input).transpose(sorting_order(perm)), graph(op.weight)
        shape = (op.shape[0], op.shape[-1], *op.shape[1:-1])
        x, w = (TensorRef(y.shape, F32) for y in (image, weight))
        batch, channel, *pixel = axis_variables(shape)

        def tap(*reduced: Index) -> Term:
            axes = zip(pixel, taps := reduced[::-1], op.dilations.ints, strict=True)
            under = terms.load(x, (batch, channel, *(i + n * apart for i, n, apart in axes)))
            return under * terms.load(w, (*taps, 0, channel))

        # The taps of a column come last, so that the rows of a tile share their loads.
        total = terms.reduce("add", weight.shape[:-2][::-1], tap)
        return emit_expression(graph, shape, total, {x: image, w: weight}).transpose(perm)

    def sink_transpose(self, op: transposes.AnyLayout, graph: Graph) -> Tensor | None:
        if op not in self.chosen:
            return None
        perm = _to_channels_last(len(op.shape))
        given = (producer(x, nn.TransposeOp) for x in transposes.data_operands(op))
        first = next((x for x in given if x and x.perm.ints == perm), None)
        return first and transposes.compute_before_transpose(op, first, graph)
