"""Products with weights that stay packed: a few bits each, and scales for blocks of them.

The terms of a sum go in groups. Four levels lie in the bytes of a word, and a *plane* holds 8, 4, 2
or 1 of each level's bits. A plane of 4 bits so has eight levels in a word, and a shift and a mask
give any four of them as bytes. Words of neighbouring columns lie side by side, in packed panels.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, var_operand_def

from ...core.dtypes import DTYPES, F32, I32, U8, U32, DType, is_float8
from ...core.index import ceildiv
from ...core.shapes import concrete, is_static
from ...core.targets.matrix_instructions import FLOAT32, Packing, packing_of
from ..common.syntax import IndexAttr, IndicesAttr, require
from ..common.types import decode_type, dtype_of, shape_of
from .base import TensorOp
from .fusion import FusableProducers, FusionKind, IndexingMap

T = TypeVar("T")

OF_WEIGHTS = ("scale", "zero", "offset")
OF_ROWS = {"row_scale": F32, "row_sum": F32, "row_excess": I32}


class Plane(NamedTuple):
    bits: int
    low_bit: int
    """Of the level."""
    first_word: int
    """In a group."""


def planes(bits: int, group: int) -> Iterator[Plane]:
    low = 0
    for width in (8, 4, 2, 1):
        if bits & width:
            yield Plane(width, low, low * group // 32)
            low += width


def bias_of(bits: int, packing: Packing) -> int:
    """What an instruction that needs signed bytes takes from each level."""
    return 128 * (bits == packing.bits and packing.operands[0] != U8)


def _require_whole_words(bits: int, group: int) -> None:
    fits = 0 < bits <= 8 and group in (16, 32) and bits * group % 32 == 0
    require(fits, f"a group of {group} levels of {bits} bits must fill whole words")


@irdl_op_definition
class PackLevelsOp(TensorOp):
    """Packs unsigned levels: ``[N, groups, 16 or 32]`` becomes ``[N / W, groups, words, W]``."""

    name = "nn.pack_levels"
    input = operand_def()
    bits = prop_def(IndexAttr)

    def verify_shapes(self) -> None:
        shape, dtype = decode_type(self.input.type)
        fits = len(shape) == 3 and len(self.shape) == 4 and is_static((*shape, *self.shape))
        require(fits and dtype == U8 and self.shape[-1], "needs ui8[columns, groups, levels]")
        (columns, groups, group), width = concrete(shape), self.shape[-1]
        _require_whole_words(self.bits.int, group)
        words = self.bits.int * group // 32
        self.require_result((ceildiv(columns, width), groups, words, width), I32)

    def evaluate(self, levels: np.ndarray) -> np.ndarray:
        panels, groups, count, width = concrete(self.shape)
        quads = np.ascontiguousarray(levels).view(U32)
        words = np.zeros((panels * width, groups, count), U32)
        for bits, low, first in planes(self.bits.int, levels.shape[-1]):
            for quad in range(quads.shape[-1]):
                word, place = divmod(quad * bits, 8)
                field = quads[..., quad] >> low & 0x01010101 * ((1 << bits) - 1)
                words[: len(levels), :, first + word] |= field << place
        return np.moveaxis(words.reshape(panels, width, groups, count), 1, -1).view(I32)


@irdl_op_definition
class BlockMatmulOp(TensorOp):
    """``[M, K]`` times weights ``(level - zero) * scale + offset``, whose levels are packed.

    ``roles`` names each of ``parameters``, which are panels ``[N / W, K / block, W]`` with their
    ``blocks``. A scale or an offset is the product of all that have that role, and a zero point
    adds to ``zero``. With ``format``, the levels are the bits of that 8-bit float.

    With ``multiply``, the rows are words of 8-bit levels too, and each group has a ``row_scale``,
    in ``[M, groups]``. Its ``row_sum`` is the sum of its dequantised elements. If the weights have
    only ``zero``, a ``row_excess`` may take its place: ``zero`` times the sum of the levels.

    With ``products "bf16"``, a kernel for many rows may round the rows and the weights to bf16.
    """

    name = "nn.block_matmul"
    FUSION: ClassVar[FusionKind] = FusionKind.CONTRACTION
    lhs = operand_def()
    words = operand_def()
    parameters = var_operand_def()
    bits = prop_def(IndexAttr)
    zero = prop_def(IndexAttr)
    roles = prop_def(StringAttr)
    blocks = prop_def(IndicesAttr)
    format = opt_prop_def(StringAttr)
    multiply = opt_prop_def(StringAttr)
    products = opt_prop_def(StringAttr)

    @property
    def packing(self) -> Packing:
        packing = packing_of(self.multiply.data, I32) if self.multiply else FLOAT32
        require(packing, f"{self.multiply} does not multiply words of integers")
        assert packing is not None
        return packing

    @property
    def group(self) -> int:
        return 32 * concrete(shape_of(self.words))[2] // self.bits.int

    @property
    def float8(self) -> DType | None:
        return DTYPES[self.format.data] if self.format else None

    @property
    def bias(self) -> int:
        return bias_of(self.bits.int, self.packing)

    def with_role(self, role: str, items: Sequence[T]) -> list[T]:
        return [x for x, own in zip(items, self.roles.data.split(), strict=False) if own == role]

    def verify_shapes(self) -> None:
        lhs, words, roles = shape_of(self.lhs), shape_of(self.words), self.roles.data.split()
        fits = len(lhs) == len(self.shape) == 2 and len(words) == 4 and self.bits.int > 0
        fits = fits and is_static(words) and dtype_of(self.words) == I32
        require(fits, f"needs rows and panels of words, got {self.describe_operands()}")
        _require_whole_words(self.bits.int, self.group)
        (panels, groups, _, width), packing = words, self.packing
        wanted = (lhs[0], groups * self.group // packing.depth), packing.word
        fits = decode_type(self.lhs.type) == wanted and panels == ceildiv(self.shape[1], width)
        require(fits, f"the rows do not match the words, got {self.describe_operands()}")
        self.require_result((lhs[0], self.shape[1]), F32)
        require(len(roles) == len(self.parameters), "needs a role for each parameter")
        if self.format:
            fits = self.format.data in DTYPES and is_float8(DTYPES[self.format.data])
            require(fits and self.bits.int == 8 and not self.multiply, "format is for 8-bit floats")
        if self.products:
            fits = self.products.data == "bf16" and not self.multiply
            require(fits, "only float32 products can be rounded, and only to bf16")
        blocks = iter(self.blocks.ints)
        for role, x in zip(roles, self.parameters, strict=True):
            if role in OF_ROWS:
                fits = self.multiply and decode_type(x.type) == ((lhs[0], groups), OF_ROWS[role])
            else:
                ratio, rest = divmod(next(blocks, 0), self.group)
                fits = role in OF_WEIGHTS and ratio > 0 and not rest
                fits = fits and shape_of(x) == (panels, ceildiv(groups, ratio), width)
            require(fits, f"it cannot take {x.type} as a {role}")

    def indexing_map(self, operand: int) -> IndexingMap:
        if operand == 0:
            return IndexingMap({0: 0}, reused=True, fusable=FusableProducers.VIEWS, reduced=1)
        return IndexingMap(fusable=FusableProducers.NOTHING)

    def evaluate(self, lhs: np.ndarray, words: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        (panels, groups, _, width), packing = words.shape, self.packing

        def product(role: str) -> np.ndarray:
            """For each group and column."""
            result = np.ones((groups, panels * width, 1), F32)
            for x, block in self.with_role(
                role, list(zip(parameters, self.blocks.ints, strict=False))
            ):
                rows = x[:, np.arange(groups) * self.group // block].astype(F32)
                result *= rows.swapaxes(0, 1).reshape(result.shape)
            return result

        roles, levels = self.roles.data.split(), self._levels(words)
        weights = levels.view(self.float8 or U8).astype(F32) - self.zero.int
        weights = (weights - product("zero") if "zero" in roles else weights) * product("scale")
        weights = weights + product("offset") if "offset" in roles else weights
        if self.multiply:
            lhs = np.ascontiguousarray(lhs).view(packing.operands[1]).astype(F32)
            lhs *= np.repeat(self.with_role("row_scale", parameters)[0], self.group, 1)
        matrix = weights.swapaxes(1, 2).reshape(groups * self.group, panels * width)
        return lhs @ matrix[:, : concrete(self.shape[1:])[0]]

    def _levels(self, words: np.ndarray) -> np.ndarray:
        """``[groups, columns, levels]``, in the order of the sum."""
        panels, groups, count, width = words.shape
        rows = words.view(U32).transpose(1, 0, 3, 2).reshape(groups, panels * width, count)
        quads = np.zeros((*rows.shape[:2], self.group // 4), U32)
        for bits, low, first in planes(self.bits.int, self.group):
            for quad in range(quads.shape[-1]):
                word, place = divmod(quad * bits, 8)
                field = rows[..., first + word] >> place & 0x01010101 * ((1 << bits) - 1)
                quads[..., quad] |= field << low
        # The numbers that a step takes from a word lie evenly spread over it.
        depth = self.packing.depth
        by_step = quads.view(U8).reshape(*quads.shape, depth, 4 // depth).swapaxes(-1, -2)
        return by_step.reshape(*rows.shape[:2], self.group)
