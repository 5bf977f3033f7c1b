"""Scaled dot-product attention."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Protocol, Self, TypeVar

from xdsl.dialects.builtin import FloatAttr, StringAttr, f64
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, var_operand_def

from ...core.dtypes import BF16, BOOL, F32, DType, is_float, working_type
from ...core.index import Index, is_nonnegative
from ...core.shapes import Shape, format_shape
from ..common.syntax import IndexAttr, require
from ..common.types import dtype_of, shape_of
from .axes import move_axis, positions, repeat
from .base import TensorOp
from .builder import Tensor
from .composites import SoftmaxOp
from .fusion import FusableProducers, FusionKind, IndexingMap

MASKINGS = ("replace", "replace_product", "add")
GUARDS = ("empty_rows", "nans")


class _Scores(Protocol):
    """A tensor of scores, or the term for one."""

    @property
    def dtype(self) -> DType: ...
    def astype(self, dtype: DType, /) -> Self: ...
    def apply(self, function: str, /, *others: Self | float) -> Self: ...
    def select(self, if_true: Self | float, if_false: Self | float, /) -> Self: ...


S = TypeVar("S", bound=_Scores)


class Steps(NamedTuple):
    """Of the decomposition, some of which a front end may also give."""

    product: Tensor
    capped: Tensor
    scores: Tensor
    weights: Tensor
    result: Tensor
    unless_empty: Callable[[Tensor], Tensor]
    """Makes zero the rows that the guard does."""


@irdl_op_definition
class AttentionOp(TensorOp):
    """``softmax(scale * query @ key.T + bias) @ value``, on ``[..., heads, positions, features]``.

    Consecutive heads of queries may share a head of keys and values. ``masks`` are a float bias, a
    boolean mask or both, in the shape of the scores. Query ``i`` sees key ``j`` where the mask is
    true, ``j <= i + causal`` and ``j > i + causal - window``. ``softcap`` limits a product to
    ``softcap * tanh(product / softcap)``.

    A hidden score becomes ``fill``, by default -inf. With ``masking "replace_product"`` the bias is
    still added to that, and with ``"add"`` the product is too. ``guard "empty_rows"`` gives zeros
    to a query whose masks alone make every score -inf, and ``"nans"`` makes NaN weights zero.
    ``products "bf16"`` rounds what is multiplied. A weight may be rounded before it is normalised.
    """

    name = "nn.attention"
    FUSION: ClassVar[FusionKind] = FusionKind.CONTRACTION
    query = operand_def()
    key = operand_def()
    value = operand_def()
    masks = var_operand_def()
    scale = prop_def(FloatAttr)
    softcap = opt_prop_def(FloatAttr)
    causal = opt_prop_def(IndexAttr)
    window = opt_prop_def(IndexAttr)
    fill = opt_prop_def(FloatAttr)
    masking = opt_prop_def(StringAttr)
    guard = opt_prop_def(StringAttr)
    products = opt_prop_def(StringAttr)

    def verify_shapes(self) -> None:
        q, k, v = map(shape_of, self.operands[:3])
        described = self.describe_operands()
        dtypes = set(map(dtype_of, self.operands[:3]))
        require(dtypes == {self.dtype} and is_float(self.dtype), f"cannot attend on {described}")
        fits = 3 <= len(q) == len(k) and q[:-3] == k[:-3] and q[-1] == k[-1] and k[:-1] == v[:-1]
        require(fits, f"the query, key and value do not match, got {described}")
        require(q[-3] == k[-3] * self.group, f"{q[-3]} heads cannot share {k[-3]} heads of keys")
        self.require_result((*q[:-1], v[-1]), self.dtype)
        kinds = ["mask" if x == BOOL else is_float(x) and "bias" for x in map(dtype_of, self.masks)]
        require(kinds in ([], ["bias"], ["mask"], ["bias", "mask"]), "takes a bias, then a mask")
        for shape in map(shape_of, self.masks):
            wanted = format_shape(self.scores)
            require(shape == self.scores, f"a mask must be {wanted}, got {format_shape(shape)}")
        require(self.causal or not self.window, "a window needs causal")
        require(not self.softcap or self.softcap.value.data > 0, "softcap must be positive")
        require(not self.masking or self.masking.data in MASKINGS, f"masking is one of {MASKINGS}")
        require(not self.guard or self.guard.data in GUARDS, f"guard is one of {GUARDS}")
        if self.products:
            can_round = self.products.data == "bf16" and working_type(self.dtype) == F32
            require(can_round, "only float32 products can be rounded, and only to bf16")

    @property
    def scores(self) -> Shape:
        return *shape_of(self.query)[:-1], shape_of(self.key)[-2]

    @property
    def group(self) -> int:
        """The heads of queries that share one head of keys."""
        heads, shared = shape_of(self.query)[-3], shape_of(self.key)[-3]
        group = heads // (shared or 1)
        return max(group, 1) if isinstance(group, int) else 1

    @property
    def hidden_score(self) -> float:
        return self.fill.value.data if self.fill else -math.inf

    def is_masked_by(self, masking: str) -> bool:
        return (self.masking.data if self.masking else MASKINGS[0]) == masking

    def is_guarded_against(self, what: str) -> bool:
        return self.guard is not None and self.guard.data == what

    @property
    def band(self) -> tuple[Index | None, Index | None]:
        """The least and the greatest ``j - i`` that is seen. ``None`` where that hides nothing."""
        if self.causal is None:
            return None, None
        queries, keys = self.scores[-2:]
        last = self.causal.data
        first = last - self.window.data + 1 if self.window else None
        return (
            None if first is None or is_nonnegative(1 - queries - first) else first,
            None if is_nonnegative(last - keys + 1) else last,
        )

    @property
    def band_may_be_empty(self) -> bool:
        """Whether there may be a query that has no key in its band."""
        (queries, keys), (first, last) = self.scores[-2:], self.band
        room = [] if last is None else [last]
        room += [] if first is None else [keys - queries - first]
        room += [] if first is None or last is None else [last - first]
        return not all(map(is_nonnegative, room))

    def bias_and_mask(self, masks: Sequence[S]) -> tuple[S | None, S | None]:
        """Tells apart what stands for each of ``masks``."""
        by_kind = {x.dtype == BOOL: x for x in masks}
        return by_kind.get(False), by_kind.get(True)

    def capped(self, product: S) -> S:
        if self.softcap is None:
            return product
        cap = self.softcap.value.data
        return product.apply("mul", 1 / cap).apply("tanh").apply("mul", cap)

    def masked(self, product: S, bias: S | None, is_seen: S | None) -> S:
        def biased(x: S) -> S:
            return x if bias is None else x.apply("add", bias.astype(x.dtype))

        if is_seen is None:
            return biased(product)
        if self.is_masked_by("replace_product"):
            return biased(is_seen.select(product, self.hidden_score))
        score, adds = biased(product), self.is_masked_by("add")
        fill = self.hidden_score
        return is_seen.select(score, score.apply("add", fill) if adds else fill)

    def indexing_map(self, operand: int) -> IndexingMap:
        reduced = len(self.shape) - 1 if operand < 2 else None
        return IndexingMap(reused=True, fusable=FusableProducers.VIEWS, reduced=reduced)

    def decompose(self, *operands: Tensor) -> Tensor:
        return self.steps(*operands).result

    def steps(self, query: Tensor, key: Tensor, value: Tensor, *masks: Tensor) -> Steps:
        graph, wide, keys = query.graph, working_type(self.dtype), query.rank - 1

        def factor(x: Tensor) -> Tensor:
            return (x.astype(BF16) if self.products else x).astype(wide)

        key, value = (repeat(factor(x), keys - 2, self.group) for x in (key, value))
        bias, is_seen = self.bias_and_mask(masks)
        for diagonal, function in zip(self.band, (Tensor.__ge__, Tensor.__le__), strict=True):
            if diagonal is not None:
                i, j = (positions(graph, self.scores[-2:], axis) for axis in (0, 1))
                inside = function(j, i + diagonal)
                is_seen = inside if is_seen is None else is_seen & inside
        product = factor(query) @ move_axis(key, keys, keys - 1) * self.scale.value.data
        scores, is_empty = self.masked(capped := self.capped(product), bias, is_seen), None
        if self.is_guarded_against("empty_rows") and (masks or self.band_may_be_empty):
            # The masks alone tell, so that the softmax fuses.
            alone = self.masked(graph.full(self.scores, 0, wide), bias, is_seen)
            is_empty = alone.reduce("max", [keys], keepdims=True).apply("eq", -math.inf)

        def unless_empty(x: Tensor) -> Tensor:
            return x if is_empty is None else is_empty.select(0, x)

        # Even a softmax that is discarded must not be NaN, or its gradient would be.
        weights = unless_empty(scores).emit(SoftmaxOp, scores.shape, axis=keys)
        if self.is_guarded_against("nans"):
            weights = weights.apply("eq", weights).select(weights, 0)
        result = unless_empty(factor(weights) @ value).astype(self.dtype)
        return Steps(product, capped, scores, weights, result, unless_empty)


def steps_of(result: Tensor) -> Steps:
    """For what ``attention`` gave."""
    op = result.value.owner
    assert isinstance(op, AttentionOp)
    return op.steps(*map(result.graph, op.operands))


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    scale: float,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    softcap: float = 0,
    causal: Index | None = None,
    window: Index | None = None,
    fill: float = -math.inf,
    masking: str = MASKINGS[0],
    guard: str | None = None,
) -> Tensor:
    """An ``nn.attention``. The masks are broadcast."""
    ranks = {x.rank for x in (query, key, value)}
    require(len(ranks) == 1 and query.rank >= 3, "a query, key and value need heads, and one rank")
    *batch, heads, queries, depth = query.shape
    shared, keys = key.shape[-3:-1]
    shared = shared if isinstance(heads // (shared or 1), int) and heads != 0 else heads
    key = key.assume_shape((*batch, shared, keys, depth))
    value = value.assume_shape((*batch, shared, keys, value.shape[-1]))
    masks = [x.broadcast_to((*batch, heads, queries, keys)) for x in (bias, mask) if x is not None]
    return query.graph.emit(
        AttentionOp,
        [query, key, value, *masks],
        (*batch, heads, queries, value.shape[-1]),
        query.dtype,
        scale=FloatAttr(scale, f64),
        softcap=FloatAttr(softcap, f64) if softcap else None,
        causal=causal,
        window=window,
        fill=None if fill == -math.inf else FloatAttr(fill, f64),
        masking=None if masking == MASKINGS[0] else masking,
        guard=guard,
    )
