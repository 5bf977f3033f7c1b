"""``nn-quantize-weights``: rounds the weights of float matmuls to a few bits."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import BF16, F32, I8
from ....core.index import is_nonnegative
from ....dialects import nn
from ....dialects.common.types import decode_type
from ....dialects.nn import Tensor
from ....dialects.nn.axes import pad_axis
from ....dialects.nn.quantization import dequantize, quantize
from ....errors import OptionError
from ..constness import constant_values
from ..matching import is_dequantized, is_splat
from ..rewriting import building_before, graph_blocks, set_operand

BLOCK = 32


@dataclass(frozen=True)
class QuantizeWeightsPass(ModulePass):
    """Gives each 32 terms of a weight's column a scale, and levels of ``bits`` bits.

    matmul(x, w) -> matmul(x, dequantize(quantize(w, scales), scales))

    The term of the greatest magnitude gets the lowest level, whose magnitude no other level has.
    A scale is a bf16, which has the range of the weights. A sum of fewer terms is left alone.
    """

    name = "nn-quantize-weights"
    bits: int = 8

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.bits not in range(2, 9):
            raise OptionError(f"{self.name}: bits must be from 2 to 8, got {self.bits}")
        for block in graph_blocks(op):
            constants = constant_values(block)
            for user in [x for x in block.ops if isinstance(x, nn.MatmulOp)]:
                if user.rhs in constants and user.lhs not in constants and _suits(user.rhs):
                    with building_before(user) as graph:
                        set_operand(user, 1, _rounded(graph(user.rhs), self.bits).value)


def _suits(weight: SSAValue) -> bool:
    shape, dtype = decode_type(weight.type)
    is_matrix = dtype == F32 and len(shape) == 2 and is_nonnegative(shape[0] - BLOCK)
    return is_matrix and 0 not in shape and not (is_splat(weight) or is_dequantized(weight))


def _rounded(weight: Tensor, bits: int) -> Tensor:
    depth, columns = weight.shape
    blocks = pad_axis(weight, 0, 0, -depth % BLOCK).reshape((-1, BLOCK, columns))
    low, high = (blocks.reduce(kind, [1], keepdims=True) for kind in ("min", "max"))
    extreme = (high > -low).select(high, low)
    scale = (extreme * -(2.0 ** (1 - bits))).astype(BF16).astype(F32)
    levels = quantize(blocks, scale, weight.graph.full((), 0, I8), bits)
    return dequantize(levels, scale, bits=bits).reshape((-1, columns)).narrow(0, 0, depth)
