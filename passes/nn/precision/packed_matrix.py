"""A quantised matrix as the packed panels that ``nn.block_matmul`` reads, made when linking."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from xdsl.ir import SSAValue

from ....core.dtypes import F32, I32, U8
from ....core.index import minimum
from ....core.targets.matrix_instructions import Packing
from ....dialects import nn
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.axes import insert_axis, pad_axis, positions, repeat
from ....dialects.nn.blocks import planes
from ....dialects.te.stage_graph import axis_variables
from ..constness import initialiser
from .dequantized import QuantizedMatrix

GROUPS = (32, 16)
"""Terms that share all their parameters, and whose activations share a scale."""


@dataclass(frozen=True)
class PackedMatrix:
    source: QuantizedMatrix
    packing: Packing
    group: int
    bits: int
    words: SSAValue
    parameters: Sequence[SSAValue]
    blocks: Sequence[int]

    @staticmethod
    def of(
        source: QuantizedMatrix, graph: Graph, width: int, packing: Packing
    ) -> PackedMatrix | None:
        """In panels of ``width`` rows. Nothing, if a block is no multiple of a group."""
        blocks = [x.block(source.depth) for x in source.parameters]
        short = [size for size in blocks if size < source.depth]
        if not (group := next((n for n in GROUPS if all(size % n == 0 for size in short)), 0)):
            return None
        rows = source.rows
        panels, groups = -(-rows // width), -(-source.depth // group)
        bits = source.op.width + (source.op.width * group % 32 != 0)
        levels = pad_axis(source.unsigned_levels(graph), 1, 0, -source.depth % group)
        levels = _spread(levels, packing).reshape((rows, groups, group))
        shape = panels, groups, bits * group // 32, width
        words = _stored(graph.emit(nn.PackLevelsOp, [levels], shape, I32, bits=bits))
        blocks, parameters = [size + -size % group for size in blocks], []
        for parameter, size in zip(source.parameters, blocks, strict=True):
            shape = panels, -(-source.depth // size), width
            panel, block, lane = axis_variables(shape)
            row = minimum(panel * width + lane, rows - 1)
            parameters.append(_stored(parameter.sampled(graph, shape, row, block * size)))
        return PackedMatrix(source, packing, group, bits, words, parameters, blocks)

    @property
    def roles(self) -> list[str]:
        return [x.role for x in self.source.parameters]

    def rows(self, picks: Tensor) -> Tensor:
        """Some rows, dequantised."""
        graph, source = picks.graph, self.source
        # A pick is checked against the rows that there are, and not against whole panels.
        picks = graph(_stored(graph.iota(source.rows).astype(I32))).gather(0, picks)

        def picked(value: SSAValue) -> Tensor:
            _, *middle, width = (panels := graph(value)).shape
            row = picks.reshape((*picks.shape, *[1] * len(middle)))
            inside = (positions(graph, tuple(middle), axis) for axis in range(len(middle)))
            return panels.gather(0, row / width, *inside, row.apply("rem", width))

        words, fields = picked(self.words), []
        for bits, low, first in planes(self.bits, self.group):
            own = insert_axis(words.narrow(2, first, bits * self.group // 32), 3)
            field = own.apply("shr", graph.constant(np.arange(0, 8, bits, dtype=I32)))
            field = field & 0x01010101 * ((1 << bits) - 1) if bits < 8 else field
            count = words.shape[1] * self.group // 4
            fields.append(field.apply("shl", low).reshape((*picks.shape, count)))
        quads = reduce(operator.or_, fields)
        shape = (*picks.shape, 4 * quads.shape[1])
        levels = graph.emit(nn.BitcastOp, [quads], shape, U8)
        levels = _spread(levels, self.packing).narrow(1, 0, source.depth)
        if source.is_float8:
            levels = graph.emit(nn.BitcastOp, [levels], levels.shape, source.op.storage)
        found: dict[str, list[Tensor]] = {"zero": [], "scale": [], "offset": []}
        for role, value, size in zip(self.roles, self.parameters, self.blocks, strict=True):
            found[role].append(
                repeat(picked(value).astype(F32), 1, size).narrow(1, 0, source.depth)
            )
        result = reduce(operator.sub, found["zero"], levels.astype(F32) - source.zero)
        result *= reduce(operator.mul, found["scale"])
        return result + reduce(operator.mul, found["offset"]) if found["offset"] else result


def _spread(levels: Tensor, packing: Packing) -> Tensor:
    """A pair lies in the halves of a word, so the middle two of four bytes swap places."""
    if packing.depth != 2:
        return levels
    pairs = levels.reshape((levels.shape[0], levels.shape[1] // 4, 2, 2))
    return pairs.transpose([0, 1, 3, 2]).reshape(levels.shape)


def _stored(x: Tensor) -> SSAValue:
    """Hoisted here, whatever it takes, since no kernel packs levels."""
    x.graph.insert(init := initialiser(x.value))
    return init.result
