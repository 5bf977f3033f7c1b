"""``nn-block-products``: keeps the quantised weights of matmuls and gathers packed in memory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import F32, I32, dtype_name
from ....core.targets.cpu import CpuTarget
from ....core.targets.matrix_instructions import FLOAT32, Packing, integer_packing
from ....dialects import nn
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.axes import flatten, insert_axis, pad_axis
from ....dialects.nn.blocks import bias_of
from ....dialects.nn.quantization import quantize
from ....dialects.settings import cpu_target_of
from ...panels import BLOCK_VECTORS, panel_vectors, vector_lanes
from ..constness import constant_values
from ..rewriting import graph_blocks, remark, rewrite
from .dequantized import QuantizedMatrix
from .packed_matrix import GROUPS, PackedMatrix
from .words import rows_in_words

_HIGHEST = 127


@dataclass(frozen=True)
class BlockProductsPass(ModulePass):
    """Lets a matmul or a gather absorb the ``nn.dequantize`` of a weight, which then stays packed.

    matmul(x, dequantize(levels, scales)) -> block_matmul(x, pack_levels(levels), scales)

    With ``round_activations``, or where the weight allows it, ``x`` goes to 8 bits, group by group.
    """

    name = "nn-block-products"
    round_activations: bool = False
    panel: int = 0
    """The columns of a GPU's panel, or 0 for the CPU. A GPU rounds to bf16 and not to 8 bits."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            if any(isinstance(child, nn.DequantizeOp) for child in block.ops):
                packer = _Packer(constant_values(block), cpu_target_of(op), self)
                rewrite(block, [packer.matmul, packer.gather])


@dataclass(frozen=True)
class _Packer:
    constants: set[SSAValue]
    target: CpuTarget
    options: BlockProductsPass
    rounded: dict[object, Tensor] = field(default_factory=dict)
    """What several matmuls of one matrix share."""
    matrices: dict[object, PackedMatrix | None] = field(default_factory=dict)
    """An embedding table may give the logits too."""

    def packed(self, op: nn.MatmulOp | nn.GatherOp, graph: Graph) -> PackedMatrix | None:
        is_matmul = isinstance(op, nn.MatmulOp)
        weight, other = op.operands[::-1] if is_matmul else op.operands
        if weight not in self.constants or other in self.constants:
            return None
        if (source := QuantizedMatrix.match(weight, is_transposed=is_matmul)) is None:
            return None
        if (key := (source.whole, source.at, source.rows, source.depth)) not in self.matrices:
            self.matrices[key] = PackedMatrix.of(source, graph, *self.layout(source))
        if self.matrices[key] is None:
            remark(op, f"not kept packed: a scale serves no multiple of {GROUPS[-1]} elements")
        return self.matrices[key]

    def layout(self, source: QuantizedMatrix) -> tuple[int, Packing]:
        """The width of a panel, and how its levels are multiplied."""
        if self.options.panel:
            return self.options.panel, FLOAT32
        may_round = self.options.round_activations or source.op.activation_bits is not None
        packing = integer_packing(self.target) if may_round and not source.is_float8 else FLOAT32
        lanes = vector_lanes(self.target, F32)
        vectors = panel_vectors(self.target, -(-source.rows // lanes))
        return lanes * (vectors if packing is FLOAT32 else min(vectors, BLOCK_VECTORS)), packing

    def gather(self, op: nn.GatherOp, graph: Graph) -> Tensor | None:
        if op.axis.int or len(op.indices) > 1 or not (table := self.packed(op, graph)):
            return None
        return table.rows(flatten(graph(op.indices[0]))).reshape(op.shape)

    def matmul(self, op: nn.MatmulOp, graph: Graph) -> Tensor | None:
        if not (weights := self.packed(op, graph)):
            return None
        source, packing, of_rows = weights.source, weights.packing, {}
        x = pad_axis(graph(op.lhs), 1, 0, -source.depth % weights.group)
        if packing is not FLOAT32:
            is_plain = set(weights.roles) == {"scale"}
            zero = source.zero - bias_of(weights.bits, packing) if is_plain else None
            x, of_rows = self.in_levels(op.lhs, x, weights.group, packing, zero)
        return graph.emit(
            nn.BlockMatmulOp,
            [x, *map(graph, (weights.words, *weights.parameters)), *of_rows.values()],
            op.shape,
            F32,
            bits=weights.bits,
            zero=source.zero,
            roles=" ".join([*weights.roles, *of_rows]),
            blocks=weights.blocks,
            format=dtype_name(source.op.storage) if source.is_float8 else None,
            multiply=None if packing is FLOAT32 else packing.multiply,
            products="bf16" if self.options.panel and self.options.round_activations else None,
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


def _sums(levels: Tensor) -> Tensor:
    return levels.astype(I32).reduce("add", [2])
