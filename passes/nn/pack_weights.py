"""Stores weights in the order that the micro-kernel reads them."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from ...dialects import nn
from ...dialects.nn.movement import packed_shape
from ...dialects.nn.regions import yielded
from ...dialects.settings import target_of
from ...dialects.types import dtype_of, shape_of
from ...runtime.shapes import concrete
from ...runtime.target import Target
from ..panels import panel_vectors, vector_lanes
from .rewriting import graph_blocks

_Product = nn.MatrixProduct | nn.Convolution | nn.WinogradOp


@dataclass(frozen=True)
class PackWeightsPass(ModulePass):
    """Cuts the constant operand of a matmul or a convolution into panels, when linking.

    ``matmul(x, w)`` becomes ``matmul(x, unpack(init { pack(w) }))``.
    """

    name = "nn-pack-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target = target_of(op)
        for block in graph_blocks(op):
            packed: dict[tuple[SSAValue, int], SSAValue] = {}
            for user in list(block.ops):
                if not (isinstance(user, _Product) and _is_weight(user.operands[1])):
                    continue
                weight = user.operands[1]
                if (width := _panel_width(user, target)) is None:
                    continue
                if (weight, width) not in packed:
                    packed[weight, width] = _pack(block, weight, width)
                user.operands[1] = packed[weight, width]
                if weight.first_use is None and isinstance(weight.owner, nn.ConstantOp | nn.InitOp):
                    block.erase_op(weight.owner)


def _is_weight(value: SSAValue) -> bool:
    op = value.owner
    return isinstance(op, nn.InitOp) or (isinstance(op, nn.ConstantOp) and not op.is_splat)


def _panel_width(op: _Product, target: Target) -> int | None:
    shape = concrete(shape_of(op.operands[1]))
    lanes = vector_lanes(target, op.dtype)
    groups = op.groups if isinstance(op, nn.Convolution) else 1
    columns = shape[-1] // groups
    if 0 in shape or columns == 1:
        return None  # Vectors will lie along the channels, or along the sum.
    if groups == 1:
        return lanes * panel_vectors(target, -(-columns // lanes))
    # A panel shares its rows of input, so it must not straddle two groups.
    lanes = math.gcd(columns, lanes)
    return math.gcd(columns, lanes * panel_vectors(target, columns // lanes))


def _pack(block: Block, weight: SSAValue, width: int) -> SSAValue:
    source = weight.owner
    assert isinstance(source, nn.ConstantOp | nn.InitOp)
    body, copies = Block(), dict[SSAValue, SSAValue]()
    steps = list(source.body.block.ops)[:-1] if isinstance(source, nn.InitOp) else [source]
    for step in steps:
        body.add_op(copy := step.clone(copies))
        copy.location = step.location
    plain = yielded(source.body.block)[0] if isinstance(source, nn.InitOp) else weight
    inside = nn.Graph(body.add_op, source.location)
    panels = inside(copies[plain]).emit(nn.PackOp, packed_shape(shape_of(weight), width))
    body.add_op(nn.YieldOp.of([panels.value]))
    init = nn.InitOp.of([], panels.value.type, body=body)
    init.location = source.location
    block.insert_op_after(init, source)
    outside = nn.Graph(lambda op: block.insert_op_after(op, init), source.location)
    return outside.emit(
        nn.UnpackOp, [outside(init.result)], shape_of(weight), dtype_of(weight)
    ).value
