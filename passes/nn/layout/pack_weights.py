"""Stores weights in the order that the micro-kernel reads them."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from ....core.targets.cpu import CpuTarget
from ....dialects import nn
from ....dialects.common.types import dtype_of, shape_of
from ....dialects.nn.movement import packed_shape
from ....dialects.nn.regions import copy_body
from ....dialects.settings import cpu_target_of
from ...panels import panel_vectors, vector_lanes
from ..rewriting import building_before, erase_unused, graph_blocks
from .hoist_constants import before_widening

_Contraction = nn.Contraction | nn.Convolution | nn.WinogradOp


@dataclass(frozen=True)
class PackWeightsPass(ModulePass):
    """Cuts the constant operand of a matmul or a convolution into packed panels, when linking.

    ``matmul(x, w)`` becomes ``matmul(x, unpack(init { pack(w) }))``. Filters that a call must
    transpose or slice, as a gradient's are, are packed by the kernel that copies them anyway.
    A matmul's weight that was widened from 16 bits is packed narrow, and ``unpack`` widens it.
    """

    name = "nn-pack-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = cpu_target_of(op)
        for block in graph_blocks(op):
            packed: dict[tuple[SSAValue, int], SSAValue] = {}
            for user in list(block.ops):
                if not isinstance(user, _Contraction) or not (width := panel_width(user, target)):
                    continue
                if isinstance(user, nn.ConvOp | nn.MixedConvOp) and _is_copy(user.operands[1]):
                    user.operands[1] = _pack_in_call(user, width)
                # Winograd's algorithm has its filters twice.
                for number, weight in enumerate(user.operands[1:3], 1):
                    if not _is_weight(weight):
                        continue
                    if (weight, width) not in packed:
                        is_matmul = isinstance(user, nn.MatmulOp) and len(user.shape) == 2
                        packed[weight, width] = _pack(block, weight, width, may_widen=is_matmul)
                    user.operands[number] = packed[weight, width]
                    if weight.first_use is None and isinstance(weight.owner, Operation):
                        block.erase_op(weight.owner)


def _is_weight(value: SSAValue) -> bool:
    op = value.owner
    return isinstance(op, nn.InitOp) or (isinstance(op, nn.ConstantOp) and not op.is_splat)


def _is_copy(value: SSAValue) -> bool:
    return isinstance(value.owner, nn.TransposeOp | nn.SliceOp)


def panel_width(op: _Contraction, target: CpuTarget) -> int | None:
    shape = shape_of(op.operands[1])
    lanes = vector_lanes(target, op.dtype)
    groups = op.groups if isinstance(op, nn.Convolution) else 1
    columns = shape[-1] // groups
    if 0 in shape or columns == 1 or not isinstance(columns, int):
        return None  # Vectors will lie along the channels, or along the sum.
    if groups == 1:
        return lanes * panel_vectors(target, -(-columns // lanes))
    is_small = isinstance(shape[-2], int) and shape[-2] <= columns
    if target.has_masks and lanes % columns == 0 and shape[-1] % lanes == 0 and is_small:
        return lanes  # A vector holds several groups, whose inputs are shuffled into place.
    # A panel shares its rows of input, so it must not straddle two groups.
    lanes = math.gcd(columns, lanes)
    return math.gcd(columns, lanes * panel_vectors(target, columns // lanes))


def _pack_in_call(op: nn.Convolution, width: int) -> SSAValue:
    with building_before(op) as graph:
        filters = graph(op.weight)
        panels = filters.emit(nn.PackOp, packed_shape(filters.shape, width))
        return panels.emit(nn.UnpackOp, filters.shape).value


def _pack(block: Block, weight: SSAValue, width: int, *, may_widen: bool) -> SSAValue:
    source = weight.owner
    assert isinstance(source, nn.ConstantOp | nn.InitOp)
    body = Block()
    if isinstance(source, nn.InitOp):
        (plain,) = copy_body(source.body.block, body.add_op)
    else:
        body.add_op(constant := source.clone())
        plain = constant.result
    inside = nn.Graph(body.add_op, source.location)
    stored = before_widening(inside(plain)) if may_widen else inside(plain)
    panels = stored.emit(nn.PackOp, packed_shape(shape_of(weight), width))
    body.add_op(nn.YieldOp.of([panels.value]))
    erase_unused(body.ops)
    init = nn.InitOp.of([], panels.value.type, body=body)
    init.location = source.location
    block.insert_op_after(init, source)
    outside = nn.Graph(lambda op: block.insert_op_after(op, init), source.location)
    return outside.emit(
        nn.UnpackOp, [outside(init.result)], shape_of(weight), dtype_of(weight)
    ).value
