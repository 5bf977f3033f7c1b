"""``nn-winograd``: 3x3 convolutions with fewer multiplications."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ...dialects import nn
from ...dialects.nn import Graph, Tensor
from ...dialects.nn.winograd import ALGORITHMS, Algorithm
from ...dialects.settings import target_of
from ...dialects.types import shape_of
from ...runtime.dtypes import F32
from ...runtime.index import ceildiv, estimate
from ...runtime.shapes import concrete
from ...runtime.target import Target
from ..panels import MEMORY_BYTES_PER_CYCLE, vector_lanes
from .constness import constant_values
from .matching import producer
from .rewriting import graph_blocks, remark, rewrite

FEWEST_CHANNELS = 16

TRANSFORM_CYCLES = 5
"""For each vector that goes into or comes out of the products."""


@dataclass(frozen=True)
class WinogradPass(ModulePass):
    """Makes a dense 3x3 convolution with constant weights an ``nn.winograd``, where that is faster.

    A NaN or an infinity in the input then reaches every result in the tiles that it touches.
    """

    name = "nn-winograd"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            rewrite(block, [_Rewriter(constant_values(block), target_of(op)).transform])


@dataclass(frozen=True)
class _Rewriter:
    constants: set[SSAValue]
    target: Target

    def transform(self, op: nn.ConvOp, graph: Graph) -> Tensor | None:
        is_plain = op.groups == 1 and {*op.strides.ints, *op.dilations.ints} == {1}
        if shape_of(op.weight)[:-2] != (3, 3) or not is_plain or op.dtype != F32:
            return None
        if op.weight not in self.constants or 0 in op.shape:
            remark(op, "stays direct: its weights are not constant")
            return None
        if min(concrete(shape_of(op.weight)[2:])) < FEWEST_CHANNELS:
            remark(op, "stays direct: it has too few channels")
            return None
        algorithm = min(ALGORITHMS.values(), key=lambda choice: self.cycles(op, choice))
        if self.cycles(op, algorithm) > 0.85 * self.cycles(op, None):
            remark(op, "stays direct: the transforms would cost about what they save")
            return None
        side, (_, _, inputs, outputs) = algorithm.outputs, shape_of(op.weight)
        square = graph.constant(np.kron(algorithm.of_weights, algorithm.of_weights).astype(F32))
        weight = square @ graph(op.weight).reshape([9, inputs * outputs])
        weight = weight.reshape([side + 2, side + 2, inputs, outputs])
        overhang = [0, *(ceildiv(n, side) * side - n for n in op.shape[1:3]), 0]
        if pad := producer(op.input, nn.PadOp):
            high = [old + new for old, new in zip(pad.high, overhang, strict=True)]
            padded = graph(pad.input).pad(pad.low.data, high, graph(pad.fill))
        else:
            padded = graph(op.input).pad([0] * 4, overhang)
        return graph.emit(nn.WinogradOp, [padded, weight], op.shape, F32)

    def cycles(self, op: nn.ConvOp, algorithm: Algorithm | None) -> float:
        """Larger weights may cost more to fetch than the multiplications that they save."""
        *_, inputs, outputs = concrete(shape_of(op.weight))
        side, products = (algorithm.outputs, (algorithm.outputs + 2) ** 2) if algorithm else (1, 9)
        tiles = estimate(op.shape[0], 1) * math.prod(-(-estimate(n) // side) for n in op.shape[1:3])
        lanes = vector_lanes(self.target, F32)
        in_vectors, out_vectors = (math.ceil(channels / lanes) for channels in (inputs, outputs))
        multiplying = products * tiles * inputs * out_vectors / 2
        fetching = products * inputs * outputs * F32.itemsize / MEMORY_BYTES_PER_CYCLE
        transforming = products * tiles * (in_vectors + out_vectors) * TRANSFORM_CYCLES
        return max(multiplying, fetching) + (transforming if algorithm else 0)
