"""``nn-recognize-attention``: finds attention where a model spells it out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from ....core.dtypes import F32, F64
from ....core.shapes import Shape
from ....dialects import nn
from ....dialects.common.types import shape_of
from ....dialects.interpreter import splat_value
from ....dialects.nn import Graph, Tensor
from ....dialects.nn.attention import attention
from ....dialects.nn.axes import insert_axis, move_axis
from ..axes import long_axes, pick
from ..matching import Repeated, producer, skip_reshapes, split_splat, users
from ..rewriting import graph_blocks, rebuild, remark, rewrite
from .attention_masks import Band, BandFinder
from .patterns import reshapes

LONGEST_CHAIN = 8
"""Operations between the first matmul and the softmax."""

SMALLEST_FACTOR = 2.0**-24

Step = tuple[Operation, SSAValue]
"""An operation, and the operand that brings it the scores."""


@dataclass(frozen=True)
class RecognizeAttentionPass(ModulePass):
    """Names attention in float32 and float64. Expects canonical IR with composites.

    softmax(q @ transpose(k) * scale + mask) @ v -> attention(q, k, v, mask)

    It takes in a soft cap, repeated heads of keys, a guard against NaN, and a mask that is a band.
    """

    name = "nn-recognize-attention"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            if any(isinstance(x, nn.SoftmaxOp) for x in block.ops):
                rewrite(block, [_Recognizer(cache(BandFinder)).attention])
            if any(isinstance(x, nn.AttentionOp) and _turns_twice(x.key) for x in block.ops):
                rewrite(block, reshapes.PATTERNS)  # A factor no longer stands between them.


def _turns_twice(value: SSAValue) -> bool:
    op = producer(value, nn.TransposeOp)
    return bool(op and producer(skip_reshapes(op.input), nn.TransposeOp))


@dataclass(frozen=True)
class _Recognizer:
    finder_for: Callable[[Shape], BandFinder]

    def attention(self, op: nn.MatmulOp, graph: Graph) -> Tensor | None:
        softmax, is_guarded = _softmax_before(op)
        if not softmax or op.dtype not in (F32, F64) or softmax.axis.int != len(op.shape) - 1:
            return None
        if not (steps := _steps_to(softmax.input, LONGEST_CHAIN)):
            return None
        scores = _Scores(graph, self.finder_for(softmax.shape))
        if not all(scores.take(*step) for step in steps[1:]):
            remark(op, "not attention: its scores are changed in a way that it cannot express")
            return None
        query, key = (scores.without_factor(x) for x in steps[0][0].operands)
        key, value = _transposed(key), graph(op.rhs)
        (own_key, group), (own_value, other_group) = _own_heads(key), _own_heads(value)
        key, value = (own_key, own_value) if group == other_group else (key, value)
        operands = [insert_axis(x, 0) if x.rank == 2 else x for x in (query, key, value)]
        guard = "nans" if is_guarded else None
        return attention(*operands, guard=guard, **scores.properties()).reshape(op.shape)


def _softmax_before(op: nn.MatmulOp) -> tuple[nn.SoftmaxOp | None, bool]:
    """Also whether NaN weights become zero."""
    if users(op.lhs) != [op] or op.lhs is op.rhs:
        return None, False
    if not (guard := producer(op.lhs, nn.SelectOp)):
        return producer(op.lhs, nn.SoftmaxOp), False
    condition, weights, zero = guard.operands
    test = producer(condition, nn.FunctionOp)
    is_guard = test and test.function_name == "eq" and set(test.operands) == {weights}
    is_alone = set(users(weights)) == {guard, test} and users(condition) == [guard]
    is_match = is_guard and is_alone and splat_value(zero) == 0
    return producer(weights, nn.SoftmaxOp) if is_match else None, True


def _steps_to(scores: SSAValue, depth: int) -> list[Step] | None:
    """From a matmul, through elementwise operations whose results nothing else reads."""
    op = scores.owner
    if not scores.has_one_use() or not isinstance(op, nn.MatmulOp | nn.ElementwiseOp):
        return None
    if isinstance(op, nn.MatmulOp):
        return [(op, op.lhs)]
    for operand in op.operands if depth else ():
        if steps := _steps_to(operand, depth - 1):
            return [*steps, (op, operand)]
    return None


@dataclass
class _Scores:
    """What is done to the products, as the properties of an ``nn.attention``."""

    graph: Graph
    finder: BandFinder
    scale: float = 1
    softcap: float = 0
    bias: Tensor | None = None
    masking: dict[str, Any] = field(default_factory=dict)

    def properties(self) -> dict[str, Any]:
        return {"scale": self.scale, "softcap": self.softcap, "bias": self.bias, **self.masking}

    def take(self, op: Operation, scores: SSAValue) -> bool:
        is_bare = self.bias is None and not self.masking
        if is_bare and (factor := _factor(op, scores)):
            self.scale, self.softcap = self.scale * factor, self.softcap * factor
        elif is_bare and isinstance(op, nn.TanhOp) and not self.softcap:
            self.softcap = 1
        elif isinstance(op, nn.AddOp):
            return self.add(op.operands[op.operands[0] is scores])
        elif isinstance(op, nn.SelectOp):
            is_seen = op.operands[1] is scores
            fill = splat_value(op.operands[1 + is_seen])
            return fill is not None and self.select(op.operands[0], is_seen, float(fill))
        else:
            return False
        return True

    def add(self, addend: SSAValue) -> bool:
        band = None if self.masking else self.finder.band(addend, 0)
        if band and band.elsewhere < 0:
            self.masking = self.of_band(band) | {"fill": band.elsewhere, "masking": "add"}
            return True
        if self.masking.get("masking") == "replace":
            self.masking["masking"] = "replace_product"
        is_first, self.bias = self.bias is None, self.graph(addend)
        return is_first

    def select(self, condition: SSAValue, is_seen: bool, fill: float) -> bool:
        if self.masking or not fill < 0:
            return False
        if band := self.finder.band(condition, is_seen):
            self.masking = self.of_band(band)
        elif is_seen:
            self.masking = {"mask": self.graph(condition)}
        elif repeated := Repeated.match(condition):
            mask = ~repeated.squeezed(self.graph)
            self.masking = {"mask": mask.broadcast_to(shape_of(condition), repeated.axes)}
        else:
            self.masking = {"mask": ~self.graph(condition)}
        self.masking |= {"fill": fill, "masking": "replace"}
        return True

    def of_band(self, band: Band) -> dict[str, Any]:
        shape = self.finder.scores
        last = shape[-1] if band.last is None else band.last
        window = None if band.first is None else last - band.first + 1
        return {"causal": last, "window": window, "mask": band.rest(self.graph, shape)}

    def without_factor(self, x: SSAValue) -> Tensor:
        """PyTorch's exporter scales both the queries and the keys."""
        op = x.owner
        if isinstance(op, nn.ReshapeOp | nn.TransposeOp):
            inner = self.without_factor(op.input)
            return self.graph(x) if inner.value is op.input else rebuild(op, [inner], op.shape)
        if isinstance(op, nn.MulOp | nn.DivOp):
            source = op.operands[splat_value(op.operands[0]) is not None]
            if (factor := _factor(op, source)) and factor <= 1:
                self.scale *= factor
                return self.graph(source)
        return self.graph(x)


def _factor(op: Operation, x: SSAValue) -> float | None:
    """The modest, positive number that ``op`` multiplies ``x`` by."""
    split = split_splat(op) if isinstance(op, nn.MulOp | nn.DivOp) else None
    if split is None or split[0] is not x or not SMALLEST_FACTOR < split[1] < 1 / SMALLEST_FACTOR:
        return None
    if isinstance(op, nn.MulOp):
        return split[1]
    return 1 / split[1] if op.operands[0] is x else None


def _transposed(columns: Tensor) -> Tensor:
    last = columns.rank - 1
    if not (op := producer(columns.value, nn.TransposeOp)):
        return move_axis(columns, last, last - 1)
    *batch, features, keys = op.perm.ints
    return columns.graph(op.input).transpose([*batch, keys, features])


def _own_heads(x: Tensor) -> tuple[Tensor, int]:
    """Before each head was repeated for a group of heads, and the size of that group."""
    reshape, heads = producer(x.value, nn.ReshapeOp), x.rank - 3
    copies = reshape.input if reshape else x.value
    if heads < 0 or not (repeated := Repeated.match(copies)):
        return x, 1
    shape = shape_of(copies)
    missing = [axis for axis in long_axes(shape) if axis not in repeated.axes]
    if len(missing) != 1 or not isinstance(group := shape[missing[0]], int) or group == 0:
        return x, 1
    after = shape[missing[0] + 1 :]
    if x.shape[heads] % group != 0 or _long(after) != _long(x.shape[-2:]):
        return x, 1
    own = (*x.shape[:heads], x.shape[heads] // group, *x.shape[-2:])
    return x.graph(repeated.source).reshape(own), group


def _long(shape: Shape) -> Shape:
    return pick(shape, long_axes(shape))
