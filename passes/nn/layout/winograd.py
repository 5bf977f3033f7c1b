"""``nn-winograd``: 3x3 convolutions with fewer multiplications."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import F32
from ....core.index import Index, ceildiv, estimate, product
from ....core.shapes import Shape, concrete, is_static
from ....core.targets.cpu import CpuTarget
from ....core.targets.matrix_instructions import BF16_PAIRS, is_fast
from ....dialects import nn
from ....dialects.common.types import shape_of
from ....dialects.interpreter import splat_value
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.movement import packed_shape
from ....dialects.nn.winograd import ALGORITHMS, Algorithm
from ....dialects.settings import cpu_target_of
from ...panels import MEMORY_BYTES_PER_CYCLE, vector_lanes
from ..axes import pick
from ..choices import choice_of
from ..constness import constant_values
from ..matching import producer
from ..rewriting import graph_blocks, remark, rewrite
from .outliers import pixel_energy, tiles_with_outliers
from .pack_weights import panel_width
from .phases import batch_to_space, space_to_batch

ALGORITHM = "nn.algorithm"
"""An attribute of a convolution, which overrides the heuristic with one of ``CHOICES``."""
CHOICES = {"direct": None, **{f"f{x.outputs}x{x.outputs}": x for x in ALGORITHMS.values()}}

FEWEST_CHANNELS = 16

TRANSFORM_CYCLES = 5
"""For each vector that goes into or comes out of the products."""

COPY_CYCLES = 5
"""For each vector that moves between a dilated convolution's image and its phases."""

SCATTERED_STORES = 4
"""How many times slower than fetching them it is to store transformed weights, point by point."""


@dataclass(frozen=True)
class WinogradPass(ModulePass):
    """Makes a dense 3x3 convolution with constant weights an ``nn.winograd``, where that is faster.

    A tile that holds a NaN, an infinity or an outlier is still computed directly, so that the
    results which do not read it are unharmed. A dilated convolution becomes a plain one of a
    batch of smaller images.
    """

    name = "nn-winograd"
    variable_weights: bool = False
    """Also takes weights that change from call to call, and then transforms them in each."""
    bf16: bool = False
    """Expects ``nn-bf16-products`` to speed up the convolutions that stay direct."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            target = cpu_target_of(op)
            depth = BF16_PAIRS.depth if self.bf16 and is_fast(target, BF16_PAIRS) else 1
            rewriter = _Rewriter(constant_values(block), target, self.variable_weights, depth)
            rewrite(block, [rewriter.transform])


def suits_winograd(op: nn.ConvOp) -> bool:
    is_plain = op.groups == 1 and set(op.strides.ints) == {1} and op.dtype == F32
    if not is_plain or shape_of(op.weight)[:-2] != (3, 3):
        return False
    axes = zip(op.shape[1:3], op.dilations.ints, strict=True)
    return all(apart == 1 or (isinstance(n, int) and n >= apart) for n, apart in axes)


def _shape_of_phases(op: nn.ConvOp) -> Shape:
    (batch, height, width, channels), (down, across) = op.shape, op.dilations.ints
    return batch * down * across, ceildiv(height, down), ceildiv(width, across), channels


def _as_phases(image: Tensor, low: Shape, dilations: Sequence[int]) -> tuple[Tensor, Shape]:
    """The phases of an image that lies at ``low`` in its padding, and where they lie in theirs."""
    steps = (1, *dilations, 1)
    odd = tuple(n % step for n, step in zip(low, steps, strict=True))
    axes = zip(odd, image.shape, steps, strict=True)
    even = _padded(image, odd, [ceildiv(a + n, step) * step for a, n, step in axes])
    rest = tuple(n // step for n, step in zip(low, steps, strict=True))
    return space_to_batch(even, dilations), rest


def _without_padding(x: Tensor, whole: tuple[int, ...] = (0, 3)) -> tuple[Tensor, Shape]:
    """An image that ``x`` surrounds with pixels of zero, and its place in ``x``.

    The axes ``whole`` are its batch and its channels.
    """
    if transpose := producer(x.value, nn.TransposeOp):
        perm = transpose.perm.ints
        image, low = _without_padding(x.graph(transpose.input), pick(perm, whole))
        return (
            (x, low) if image.value is transpose.input else (image.transpose(perm), pick(low, perm))
        )
    pad = producer(x.value, nn.PadOp)
    if (
        pad
        and splat_value(pad.fill) == 0
        and pick(shape_of(pad.input), whole) == pick(x.shape, whole)
    ):
        return x.graph(pad.input), pad.low.data
    return x, (0,) * 4


def _padded(x: Tensor, low: Shape, shape: Sequence[Index]) -> Tensor:
    """Unlike ``Tensor.pad``, it adds no guard: whole tiles cover any image."""
    if x.shape == tuple(shape):
        return x
    return x.graph.emit(nn.PadOp, [x, x.graph.full((), 0, F32)], shape, F32, low=low)


@dataclass(frozen=True)
class _Rewriter:
    constants: set[SSAValue]
    target: CpuTarget
    variable_weights: bool
    depth: int
    """The terms in a word of a direct convolution."""

    def transform(self, op: nn.ConvOp, graph: Graph) -> Tensor | None:
        if not suits_winograd(op):
            return None
        may_vary = self.variable_weights and is_static(shape_of(op.weight))
        if not (op.weight in self.constants or may_vary) or 0 in op.shape:
            remark(op, "stays direct: its weights are not constant")
            return None
        if (algorithm := self.choose(op)) is None:
            return None
        side, (filters, weight) = algorithm.outputs, self.weights(op, algorithm, graph)
        image, low = _without_padding(graph(op.input))
        dilations, shape = op.dilations.ints, _shape_of_phases(op)
        image, low = _as_phases(image, low, dilations)
        covered = [shape[0], *(ceildiv(n, side) * side + 2 for n in shape[1:3])]
        energy = _padded(pixel_energy(image, filters), low[:3], covered)
        direct = tiles_with_outliers(energy, op.shape[1:3], side, dilations)
        padded = _padded(image, low, [*covered, image.shape[3]])
        phases = graph.emit(nn.WinogradOp, [padded, weight, filters, direct], shape, F32)
        return batch_to_space(phases, dilations, op.shape)

    def choose(self, op: nn.ConvOp) -> Algorithm | None:
        if given := choice_of(op, ALGORITHM, CHOICES):
            return CHOICES[given]
        if min(concrete(shape_of(op.weight)[2:])) < FEWEST_CHANNELS:
            remark(op, "stays direct: it has too few channels")
            return None
        algorithm = min(ALGORITHMS.values(), key=lambda choice: self.cycles(op, choice))
        if self.cycles(op, algorithm) > 0.85 * self.cycles(op, None):
            remark(op, "stays direct: the transforms would cost about what they save")
            return None
        return algorithm

    def weights(self, op: nn.ConvOp, algorithm: Algorithm, graph: Graph) -> tuple[Tensor, Tensor]:
        """As they are, and transformed."""
        square = graph.constant(np.kron(algorithm.of_weights, algorithm.of_weights).astype(F32))
        weight, points = graph(op.weight), algorithm.outputs + 2
        shape = [points, points, *weight.shape[2:]]
        if op.weight in self.constants:
            return weight, (square @ weight.reshape([9, product(shape[2:])])).reshape(shape)
        # Packed first, while there are only nine of them.
        width = panel_width(op, self.target) or 1
        panels = weight.emit(nn.PackOp, packed_shape(weight.shape, width))
        transformed = square @ panels.reshape([panels.shape[0], 9, shape[2] * width])
        transformed = transformed.reshape(packed_shape(tuple(shape), width))
        return panels.emit(nn.UnpackOp, weight.shape), transformed.emit(nn.UnpackOp, shape)

    def cycles(self, op: nn.ConvOp, algorithm: Algorithm | None) -> float:
        """Larger weights may cost more to fetch than the multiplications that they save."""
        *_, inputs, outputs = concrete(shape_of(op.weight))
        side, products = (algorithm.outputs, (algorithm.outputs + 2) ** 2) if algorithm else (1, 9)
        batch, *image, _ = _shape_of_phases(op) if algorithm else op.shape
        tiles = estimate(batch, 1) * math.prod(-(-estimate(n) // side) for n in image)
        lanes = vector_lanes(self.target, F32)
        in_vectors, out_vectors = (math.ceil(channels / lanes) for channels in (inputs, outputs))
        multiplying = products * tiles * inputs * out_vectors / 2
        fetching = products * inputs * outputs * F32.itemsize / MEMORY_BYTES_PER_CYCLE
        transforming = products * tiles * (in_vectors + out_vectors) * TRANSFORM_CYCLES
        if op.weight not in self.constants:
            transforming += SCATTERED_STORES * fetching + products * 9 * inputs * out_vectors / 2
        if set(op.dilations.ints) != {1}:
            transforming += tiles * side**2 * (in_vectors + out_vectors) * COPY_CYCLES
        if algorithm:
            return max(multiplying, fetching) + transforming
        is_packed = op.weight in self.constants and inputs % self.depth == 0
        return max(multiplying, fetching) / (self.depth if is_packed else 1)
