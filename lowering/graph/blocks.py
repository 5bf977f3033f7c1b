"""The stages of ``nn.block_matmul``, which take levels out of their words as they need them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from ...core.dtypes import BF16, F32, I32, U8, U32
from ...core.index import Index, is_nonnegative
from ...core.shapes import Shape, concrete
from ...dialects import nn
from ...dialects.nn.blocks import planes
from ...dialects.settings import gpu_target_of
from ...dialects.te import terms
from ...dialects.te.stage_graph import StageGraph
from ...dialects.te.terms import TensorRef, Term, cast, load

FEW_ROWS = 4
"""Up to so many rows, dequantising a weight in registers costs less than storing it."""

_MANTISSA, _WHOLE_UNITS = 23, 150
"""The bits of a float32's mantissa, and the exponent at which the last of them stands for 1."""


def block_matmul(
    graph: StageGraph, op: nn.BlockMatmulOp, lhs: TensorRef, words: TensorRef, *others: TensorRef
) -> TensorRef:
    product = _Product(op, lhs, words, others)
    if op.multiply:
        return graph.compute(op.shape, product.of_levels)
    if product.has_few_rows:
        return graph.compute(op.shape, product.of_floats)
    weight = product.weight  # A GPU computes its operand's tiles from any expression.
    if not product.is_on_gpu:
        # The schedule computes this stage a panel at a time, as it does any packed copy.
        weight = partial(load, graph.compute((lhs.shape[1], op.shape[1]), product.weight))

    def rounded(x: Term) -> Term:
        return cast(cast(x, BF16), F32) if op.products else x

    def element(at: Shape) -> Term:
        def term(k: Index) -> Term:
            return rounded(load(lhs, (at[0], k))) * rounded(weight((k, at[1])))

        return terms.reduce("add", lhs.shape[1:], term)

    return graph.compute(op.shape, element)


class _Product:
    def __init__(
        self, op: nn.BlockMatmulOp, lhs: TensorRef, words: TensorRef, others: Sequence[TensorRef]
    ) -> None:
        self.op, self.lhs, self.words, self.others = op, lhs, words, others
        _, self.groups, _, self.width = concrete(words.shape)
        self.steps = op.group // op.packing.depth
        self.is_on_gpu = gpu_target_of(op) is not None
        self.has_few_rows = is_nonnegative(FEW_ROWS - op.shape[0])

    def parameter(self, role: str, group: Index, column: Index) -> Term | None:
        panel, lane = column // self.width, column % self.width
        pairs = self.op.with_role(role, list(zip(self.others, self.op.blocks.ints, strict=False)))
        factors = [
            cast(load(x, (panel, group // (block // self.op.group), lane)), F32)
            for x, block in pairs
        ]
        return reduce(operator.mul, factors) if factors else None

    def of_row(self, role: str, row: Index, group: Index) -> Term | None:
        return next((load(x, (row, group)) for x in self.op.with_role(role, self.others)), None)

    def levels(self, group: Index, step: Index, column: Index, depth: int = 0) -> Term:
        """A word with those that one step multiplies. By default the packing says how many."""
        depth = depth or self.op.packing.depth
        quad, byte = step // (4 // depth), step % (4 // depth)
        ones = sum(1 << 32 // depth * place for place in range(depth))
        fields = []
        for bits, low, first in planes(self.op.bits.int, self.op.group):
            at = column // self.width, group, first + quad // (8 // bits), column % self.width
            field, shift = cast(load(self.words, at), U32), quad % (8 // bits) * bits + 8 * byte
            if shift != 0:
                count = cast(terms.position(shift), U32)
                # The mask tells a GPU's compiler that no shift is too long, which saves a select.
                field = field.apply("shr", count.apply("and", 31) if self.is_on_gpu else count)
            if bits * depth < 32:
                field = field.apply("and", ones * ((1 << bits) - 1))
            fields.append(field.apply("shl", low) if low else field)
        word = reduce(lambda a, b: a.apply("or", b), fields)
        return cast(word.apply("xor", ones * self.op.bias) if self.op.bias else word, I32)

    def biased(self, group: Index, step: Index, column: Index) -> tuple[Term, Term]:
        """A level plus a power of two, and that power. The level is the low bits of a mantissa.

        Where the steps are spelled out, it stays where it lies in half a word, and needs no shift.
        """
        if self.has_few_rows:
            quad = cast(self.levels(group, step // 4, column, depth=4), U32)
            place, half = step % 2 * 8, cast(terms.position(step % 4 // 2 * 16), U32)
            byte = terms.constant(0xFF, U32).apply("shl", cast(terms.position(place), U32))
            level = quad.apply("shr", half).apply("and", byte)
        else:
            level, place = cast(self.levels(group, step, column), U32), 0
        power = cast(terms.position(_WHOLE_UNITS - place), U32).apply("shl", _MANTISSA)
        return terms.bitcast(level.apply("or", power), F32), terms.bitcast(power, F32)

    def centred(self, group: Index, step: Index, column: Index) -> Term:
        zero, known = self.parameter("zero", group, column), self.op.zero.int
        if self.is_on_gpu and not self.op.float8:  # It converts integers at a fraction of its rate.
            value, power = self.biased(group, step, column)
            return value - (power + known) if zero is None else value - power - (zero + known)
        level, float8 = self.levels(group, step, column), self.op.float8
        value = cast(terms.bitcast(cast(level, U8), float8) if float8 else level, F32)
        if zero is not None:
            return value - (zero + known)
        return value - known if known else value

    def scale(self, group: Index, column: Index) -> Term:
        return self.parameter("scale", group, column) or terms.constant(np.float32(1), F32)

    def dequantised(self, group: Index, step: Index, column: Index) -> Term:
        value = self.centred(group, step, column) * self.scale(group, column)
        offset = self.parameter("offset", group, column)
        return value if offset is None else value + offset

    def weight(self, at: Shape) -> Term:
        return self.dequantised(at[0] // self.steps, at[0] % self.steps, at[1])

    def of_floats(self, at: Shape) -> Term:
        row, column = at

        def of_group(group: Index) -> Term:
            has_offset = self.parameter("offset", group, column) is not None
            weight = self.dequantised if has_offset else self.centred

            def term(step: Index) -> Term:
                return load(self.lhs, (row, group * self.steps + step)) * weight(
                    group, step, column
                )

            total = terms.reduce("add", [self.steps], term, depth=1)
            return total if has_offset else total * self.scale(group, column)

        return terms.reduce("add", [self.groups], of_group)

    def of_levels(self, at: Shape) -> Term:
        (row, column), function = at, self.op.packing.multiply

        def of_group(group: Index) -> Term:
            def term(step: Index) -> Term:
                own = load(self.lhs, (row, group * self.steps + step))
                return terms.Apply(I32, function, (self.levels(group, step, column), own))

            total = terms.reduce("add", [self.steps], term, depth=1)
            if (excess := self.of_row("row_excess", row, group)) is not None:
                total -= excess
            scale, row_scale = self.scale(group, column), self.of_row("row_scale", row, group)
            assert row_scale is not None
            value = cast(total, F32) * (scale * row_scale)
            if (row_sum := self.of_row("row_sum", row, group)) is None:
                return value
            zero = terms.constant(self.op.zero.int - self.op.bias, F32)
            if (own := self.parameter("zero", group, column)) is not None:
                zero += own
            offset = self.parameter("offset", group, column)
            return value + row_sum * (-zero * scale if offset is None else offset - zero * scale)

        return terms.reduce("add", [self.groups], of_group)
