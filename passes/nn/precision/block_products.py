"""``nn-block-products``: keeps the quantised weights of matmuls and gathers packed in memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import F32, I32, U8, dtype_name
from ....core.index import minimum
from ....core.targets.cpu import CpuTarget
from ....core.targets.matrix_instructions import FLOAT32, Packing, integer_packing
from ....dialects import nn
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.axes import insert_axis, pad_axis, repeat
from ....dialects.nn.quantization import quantize, unpacked
from ....dialects.settings import cpu_target_of
from ....dialects.te.stage_graph import axis_variables
from ...panels import BLOCK_VECTORS, panel_vectors, vector_lanes
from ..constness import constant_values, initialiser
from ..rewriting import graph_blocks, remark, rewrite
from .dequantized import QuantizedMatrix
from .words import rows_in_words

_GROUPS = (32, 16)
"""Terms that share all their parameters, and whose activations share a scale."""

_HIGHEST = 127


@dataclass(frozen=True)
class BlockProductsPass(ModulePass):
    """Lets a matmul or a gather absorb the ``nn.dequantize`` of a weight, which then stays packed.

    matmul(x, dequantize(levels, scales)) -> block_matmul(x, pack_levels(levels), scales)

    With ``round_activations``, or where the weight allows it, ``x`` goes to 8 bits, group by group.
    """

    name = "nn-block-products"
    round_activations: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            if any(isinstance(child, nn.DequantizeOp) for child in block.ops):
                packer = _Packer(constant_values(block), cpu_target_of(op), self.round_activations)
                rewrite(block, [packer.matmul, packer.gather])


@dataclass(frozen=True)
class _Packer:
    constants: set[SSAValue]
    target: CpuTarget
    round_activations: bool
    rounded: dict[object, Tensor] = field(default_factory=dict)
    """What several matmuls of one matrix share."""

    def matmul(self, op: nn.MatmulOp, graph: Graph) -> Tensor | None:
        if op.rhs not in self.constants or op.lhs in self.constants:
            return None
        if (weights := QuantizedMatrix.match(op.rhs, is_transposed=True)) is None:
            return None
        blocks = [x.block(weights.depth) for x in weights.parameters]
        short = [size for size in blocks if size < weights.depth]
        if not (group := next((n for n in _GROUPS if all(size % n == 0 for size in short)), 0)):
            remark(op, f"not kept packed: a scale serves fewer than {_GROUPS[-1]} terms of the sum")
            return None
        may_round = self.round_activations or weights.op.activation_bits is not None
        packing = integer_packing(self.target) if may_round and not weights.is_float8 else FLOAT32
        lanes, columns = vector_lanes(self.target, F32), weights.rows
        vectors = panel_vectors(self.target, -(-columns // lanes))
        width = lanes * (vectors if packing is FLOAT32 else min(vectors, BLOCK_VECTORS))
        panels, groups = -(-columns // width), -(-weights.depth // group)
        missing, bits = groups * group - weights.depth, weights.op.width
        bits += bits * group % 32 != 0
        # Padding meets zeros in the rows. A float8's zero is 0 too.
        levels = pad_axis(weights.unsigned_levels(graph), 1, 0, missing)
        if 1 < packing.depth < 4:
            levels = levels.reshape((-1, 4 // packing.depth, packing.depth)).transpose([0, 2, 1])
        shape = panels, groups, bits * group // 32, width
        levels = levels.reshape((columns, groups, group))
        words = _stored(graph.emit(nn.PackLevelsOp, [levels], shape, I32, bits=bits))
        blocks = [math.ceil(size / group) * group for size in blocks]
        parameters = []
        for parameter, size in zip(weights.parameters, blocks, strict=True):
            panel, block, lane = axis_variables(
                shape := (panels, -(-groups * group // size), width)
            )
            column = minimum(panel * width + lane, columns - 1)
            panel_values = parameter.sampled(graph, shape, column, block * size)
            parameters.append((parameter.role, _stored(panel_values)))
        x = pad_axis(graph(op.lhs), 1, 0, missing)
        if packing is not FLOAT32:
            is_plain = all(role == "scale" for role, _ in parameters)
            is_biased = bits == packing.bits and packing.operands[0] != U8
            zero = weights.zero - 128 * is_biased if is_plain else None
            x, of_rows = self.in_levels(op.lhs, x, group, packing, zero)
            parameters += of_rows.items()
        return graph.emit(
            nn.BlockMatmulOp,
            [x, words, *(value for _, value in parameters)],
            op.shape,
            F32,
            bits=bits,
            zero=weights.zero,
            roles=" ".join(role for role, _ in parameters),
            blocks=blocks,
            format=dtype_name(weights.op.storage) if weights.is_float8 else None,
            multiply=None if packing is FLOAT32 else packing.multiply,
        )

    def in_levels(
        self, source: SSAValue, x: Tensor, group: int, packing: Packing, zero: int | None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Words of levels, and what each group needs beside them, given the weights' ``zero``."""
        graph, known, rows = x.graph, self.rounded, x.shape[0]

        def shared(name: object, make: Callable[[], Tensor]) -> Tensor:
            if (key := (source, group, name)) not in known:
                known[key] = make()
            return graph(known[key].value)

        grouped = x.reshape((rows, x.shape[1] // group, group))
        scale = shared("scale", lambda: abs(grouped).reduce("max", [2]) * (1 / _HIGHEST))
        origin = graph.full((), 0, packing.operands[1])
        levels = shared("levels", lambda: quantize(grouped, insert_axis(scale, 2), origin, 8))
        of_rows = {"row_scale": scale}
        if zero is None:
            of_rows["row_sum"] = shared("sum", lambda: _sums(levels).astype(F32) * scale)
        elif zero:
            of_rows["row_excess"] = shared(zero, lambda: _sums(levels) * zero)
        return rows_in_words(levels.reshape(x.shape), packing), of_rows

    def gather(self, op: nn.GatherOp, graph: Graph) -> Tensor | None:
        """Dequantises only the rows that are picked."""
        if op.axis.int or len(op.indices) > 1 or op.indices[0] in self.constants:
            return None
        table = QuantizedMatrix.match(op.input, is_transposed=False)
        if table is None or op.input not in self.constants:
            return None
        picks, depth = graph(op.indices[0]).reshape(-1), table.depth
        levels, bits = (
            table.unsigned_levels(graph),
            next(n for n in (2, 4, 8) if n >= table.op.width),
        )
        if bits < 8:
            fields = pad_axis(levels, 1, 0, -depth % (8 // bits)).reshape(
                (table.rows, -1, 8 // bits)
            )
            shifts = graph.constant(np.arange(0, 8, bits, dtype=U8))
            packed = fields.apply("shl", shifts).reduce("add", [2])
            levels = unpacked(_stored(packed).gather(0, picks), bits, U8).narrow(1, 0, depth)
        else:
            levels = _stored(levels).gather(0, picks)
        if table.is_float8:
            levels = graph.emit(nn.BitcastOp, [levels], levels.shape, table.op.storage)
        found: dict[str, list[Tensor]] = {"zero": [], "scale": [], "offset": []}
        for parameter in table.parameters:
            size = parameter.block(depth)
            row, block = axis_variables(shape := (table.rows, -(-depth // size)))
            picked = _stored(parameter.sampled(graph, shape, row, block * size)).gather(0, picks)
            found[parameter.role].append(repeat(picked.astype(F32), 1, size).narrow(1, 0, depth))
        value = reduce(operator.sub, found["zero"], levels.astype(F32) - table.zero)
        value *= reduce(operator.mul, found["scale"])
        value = value + reduce(operator.mul, found["offset"]) if found["offset"] else value
        return value.reshape(op.shape)


def _stored(x: Tensor) -> Tensor:
    """Hoisted here, whatever it takes, since no kernel packs levels."""
    x.graph.insert(init := initialiser(x.value))
    return x.graph(init.result)


def _sums(levels: Tensor) -> Tensor:
    return levels.astype(I32).reduce("add", [2])
