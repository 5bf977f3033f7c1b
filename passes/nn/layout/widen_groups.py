"""``nn-widen-groups``: gives each group of a convolution whole vectors of output channels."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ....core.shapes import next_power_of_two
from ....core.targets.cpu import CpuTarget
from ....dialects import nn
from ....dialects.nn import Graph, Tensor
from ....dialects.settings import cpu_target_of
from ...panels import vector_lanes
from ..rewriting import graph_blocks, rewrite


@dataclass(frozen=True)
class WidenGroupsPass(ModulePass):
    """Pads each group's filters with zeros, and drops what the extra ones compute.

    A vector cannot straddle two groups, so 9 channels to a group would otherwise take 9 of them.
    """

    name = "nn-widen-groups"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            rewrite(block, [_Widener(cpu_target_of(op)).widen])


@dataclass(frozen=True)
class _Widener:
    target: CpuTarget

    def widen(self, op: nn.ConvOp, graph: Graph) -> Tensor | None:
        weight, groups = graph(op.weight), op.groups
        *taps, channels = weight.shape
        if groups == 1 or taps[-1] == 1 or not isinstance(channels, int) or channels == 0:
            return None
        each = channels // groups
        lanes = min(vector_lanes(self.target, op.dtype), next_power_of_two(each))
        wider = math.ceil(each / lanes) * lanes
        if wider / lanes > 0.7 * each / math.gcd(each, lanes):
            return None
        none = [0] * (len(taps) + 1)
        padded = weight.reshape([*taps, groups, each]).pad([*none, 0], [*none, wider - each])
        padded = padded.reshape([*taps, groups * wider])
        result = graph(op.input).conv(padded, op.strides.ints, op.dilations.ints)
        apart = result.reshape([*op.shape[:-1], groups, wider])
        return apart.narrow(apart.rank - 1, 0, each).reshape(op.shape)
