"""The stages of ``nn.attention``, which take the keys in blocks, with an online softmax.

Each block gives a query its greatest score, the sum of the weights below that peak, and the sum of
the weighted values. A reduction over the blocks joins these, so that no row of scores is whole.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from ...core.dtypes import BOOL, working_type
from ...core.index import Index, ceildiv, is_nonnegative, maximum, minimum
from ...core.shapes import Shape
from ...core.targets.matrix_instructions import BF16_PAIRS
from ...dialects import nn
from ...dialects.common.scalar import identity
from ...dialects.te import terms
from ...dialects.te.ops import GLOBAL, SCRATCH
from ...dialects.te.stage_graph import Stage, StageGraph, at_position, axis_name, axis_variables
from ...dialects.te.terms import Substitution, TensorRef, Term, cast, constant, load, position

KEY_BLOCK = 256
"""Keys. Their scores stay in the nearer caches, and joining two blocks costs little beside them."""

BANDED_KEY_BLOCK = 128
"""Shorter, since a block that the band only touches is computed whole."""

FEWEST_QUERIES = 12
"""That fill enough of a vector."""

UNDERFLOW = 1024
"""A score that lies this far below the peak has a weight of exactly zero, in any type."""

Element = Callable[..., Term]


def attention(graph: StageGraph, op: nn.AttentionOp, *operands: TensorRef) -> TensorRef:
    if op.scores[-1] == 0:
        return graph.compute(op.shape, lambda at: constant(0, op.dtype))
    return _Attention(graph, op, operands).result()


def _join(earlier: Sequence[Term], later: Sequence[Term]) -> Sequence[Term]:
    peak = earlier[0].apply("max", later[0])
    a, b = (_weight(x[0], peak) for x in (earlier, later))
    return peak, *(x * a + y * b for x, y in zip(earlier[1:], later[1:], strict=True))


def _weight(score: Term, peak: Term) -> Term:
    """Zero if the peak is not finite. The mass is then zero, and dividing by it gives NaN."""
    return (peak - peak).apply("eq", 0).select((score - peak).apply("exp"), 0)


def _all(conditions: Sequence[Term]) -> Term:
    return reduce(lambda a, b: a.apply("and", b), conditions)


def _at_least_zero(index: Index) -> Term:
    return position(0).apply("le", position(index))


class _Attention:
    """An element of a stage is found by its head, its query and one or two other indices.

    Vectors lie along the queries, so that keys and values are read where they are, and no sum goes
    across lanes. If the queries are too few for that, those that share a head of keys are the rows
    of a matrix, and each block of keys is a task.
    """

    def __init__(
        self, graph: StageGraph, op: nn.AttentionOp, operands: Sequence[TensorRef]
    ) -> None:
        self.graph, self.op, self.wide = graph, op, working_type(op.dtype)
        self.query, self.key, self.value, *self.masks = operands
        self.views = {
            x: stage.expressions[0]
            for x, stage in graph.producers().items()
            if not stage.expressions[0].parts
        }
        self.queries, self.keys = op.scores[-2:]
        self.in_rows = is_nonnegative(FEWEST_QUERIES - 1 - self.queries)
        self.heads = (self.key if self.in_rows else self.query).shape[:-2]
        self.rows = self.queries * op.group if self.in_rows else self.queries
        self.is_banded = op.band != (None, None) and not self.in_rows
        self.block = BANDED_KEY_BLOCK if self.is_banded else KEY_BLOCK
        if isinstance(self.keys, int) and self.keys < 1.5 * self.block:
            self.block = self.keys
        self.blocks = ceildiv(self.keys, self.block)
        self.per_word = BF16_PAIRS.depth if op.products else 1

    def read(self, x: TensorRef, at: Sequence[Index]) -> Term:
        """Through views, which shows the indices that the element really depends on."""
        if x not in self.views:
            return load(x, at)
        inner = Substitution(at_position(at), lambda y, i, _: self.read(y, load(y, i).expressions))
        return inner(self.views[x])

    def place(self, head: Shape, row: Index) -> Shape:
        """A row's position among the queries."""
        if not self.in_rows:
            return *head, row
        return *head[:-1], head[-1] * self.op.group + row // self.queries, row % self.queries

    def stage(self, extents: Sequence[Index], element: Element, *, lead: int = 0) -> Element:
        """Keeps ``element(head, row, *others)``. The first ``lead`` others precede the row."""
        rank, before = len(self.heads), lead if self.in_rows else len(extents)

        def arranged(head: Shape, row: Index, *others: Index) -> Shape:
            return *head, *others[:before], row, *others[before:]

        def at(x: Shape) -> Term:
            row = rank + before
            return element(x[:rank], x[row], *x[rank:row], *x[row + 1 :])

        tensor = self.graph.compute(arranged(self.heads, self.rows, *extents), at, SCRATCH)
        return lambda *indices: load(tensor, arranged(*indices))

    def shared(self, shape: Shape, element: Callable[[Shape], Term]) -> Callable[[Shape], Term]:
        """Computed before the kernel, and once for all the positions at which it is the same."""
        names = element(axis_variables(shape)).names
        used = [axis_name(axis) in names for axis in range(len(shape))]
        extents = tuple(
            extent if is_used else 1 for extent, is_used in zip(shape, used, strict=True)
        )
        tensor = self.graph.compute(extents, element, GLOBAL)
        return lambda at: load(tensor, (i * is_used for i, is_used in zip(at, used, strict=True)))

    def of_mask(self, x: TensorRef) -> Element:
        def element(head: Shape, row: Index, j: Index) -> Term:
            return self.read(x, (*self.place(head, row), j))

        names, rank = self.read(x, axis_variables(x.shape)).names, len(x.shape)
        is_matrix = {axis_name(rank - 2), axis_name(rank - 1)} <= names
        # A stage of its own transposes it in squares, where the scores would gather each vector.
        return self.stage([self.keys], element) if is_matrix and not self.in_rows else element

    def masked(self, product: Term, masks: Sequence[Term], i: Index, j: Index) -> Term:
        (bias, mask), (first, last) = self.op.bias_and_mask(masks), self.op.band
        seen = [] if mask is None else [mask]
        seen += [] if first is None else [position(i).apply("le", position(j - first))]
        seen += [] if last is None else [position(j - last).apply("le", position(i))]
        return self.op.masked(product, bias, _all(seen) if seen else None)

    def word(self, element: Element, number: Index, length: Index, stride: Index = 1) -> Term:
        """The terms that one step of a sum multiplies, which are ``stride`` apart."""
        if not self.op.products:
            return element(number)
        first = number * 2 if stride == 1 else number
        room, zero = length - 1 - first - stride, constant(0, self.wide)
        second = terms.branch([room], lambda: element(first + stride), lambda: zero)
        return terms.Apply(BF16_PAIRS.word, "pair", (element(first), second))

    def times(self, a: Term, b: Term) -> Term:
        return terms.Apply(self.wide, "dot_pairs" if self.op.products else "mul", (a, b))

    def in_words(self, x: TensorRef, shape: Shape, word: Callable[..., Term]) -> Element:
        """The keys or the values. If they must be converted, that is not done for each use."""

        def element(at: Shape) -> Term:
            return word(lambda j, d: cast(self.read(x, (*at[:-2], j, d)), self.wide), *at[-2:])

        group, source = 1 if self.in_rows else self.op.group, x
        if self.op.products or x.dtype != self.wide:
            source = self.graph.compute((*x.shape[:-2], *shape), element)
        return lambda head, j, d: self.read(source, (*head[:-1], head[-1] // group, j, d))

    def scores(self) -> Element:
        scale, depth = self.op.scale.value.data, self.query.shape[-1]
        early = scale if abs(scale) <= 1 else 1  # It then costs nothing, and cannot overflow.
        words = ceildiv(depth, self.per_word)

        def scaled(x: Term, factor: float) -> Term:
            return x if factor == 1 else x * factor

        def feature(head: Shape, row: Index, d: Index) -> Term:
            x = self.read(self.query, (*self.place(head, row), d))
            return scaled(cast(x, self.wide), early)

        # Features that share a word are far apart, so that each half is a whole vector.
        query = self.stage(
            [words], lambda h, i, d: self.word(partial(feature, h, i), d, depth, words)
        )
        key = self.in_words(
            self.key, (self.keys, words), lambda x, j, d: self.word(partial(x, j), d, depth, words)
        )
        masks = list(map(self.of_mask, self.masks))

        def score(head: Shape, row: Index, j: Index) -> Term:
            product = terms.reduce(
                "add", [words], lambda d: self.times(key(head, j, d), query(head, row, d))
            )
            product = self.op.capped(product if early == scale else scaled(product, scale))
            given = [x(head, row, j) for x in masks]
            return self.masked(product, given, self.place(head, row)[-1], j)

        return self.stage([self.keys], score)

    def over_block(self, kind: str, block: Index, element: Element, per_step: int = 1) -> Term:
        steps, length = ceildiv(self.block, per_step), ceildiv(self.keys, per_step)

        def term(n: Index) -> Term:
            j, neutral = block * steps + n, constant(identity(kind, self.wide), self.wide)
            return terms.branch([length - 1 - j], lambda: element(j), lambda: neutral)

        return terms.reduce(kind, [steps], term)

    def partials(self) -> Callable[..., Sequence[Term]]:
        """A block's peak, mass and total, by the head, the row, the block and the feature."""
        score, blocks, width = self.scores(), [self.blocks], self.value.shape[-1]
        words = ceildiv(self.keys, self.per_word)
        peak = self.stage(
            blocks, lambda h, i, b: self.over_block("max", b, partial(score, h, i)), lead=1
        )

        def weights(h: Shape, i: Index, n: Index) -> Term:
            own = peak(h, i, n // ceildiv(self.block, self.per_word))
            return self.word(lambda j: _weight(score(h, i, j), own), n, self.keys)

        weight = self.stage([words], weights)
        value = self.in_words(
            self.value, (words, width), lambda x, n, d: self.word(lambda j: x(j, d), n, self.keys)
        )

        def mass_of(h: Shape, i: Index, block: Index) -> Term:
            def term(n: Index) -> Term:
                """As it was rounded, so that the weights add up to one."""
                ones = self.word(lambda _: constant(1, self.wide), 0, 2)
                return self.times(ones, weight(h, i, n)) if self.op.products else weight(h, i, n)

            return self.over_block("add", block, term, self.per_word)

        def total(h: Shape, i: Index, block: Index, d: Index) -> Term:
            return self.over_block(
                "add", block, lambda n: self.times(value(h, n, d), weight(h, i, n)), self.per_word
            )

        mass = self.stage(blocks, mass_of, lead=1)
        if self.blocks != 1 and self.in_rows:
            *head, block, row, d = axis_variables(shape := (*self.heads, *blocks, self.rows, width))
            own = tuple(head), row, block
            results = tuple(TensorRef(shape, self.wide) for _ in range(3))
            expressions = peak(*own), mass(*own), total(*own, d)
            self.graph.stages.append(Stage(results, expressions, scope=GLOBAL))
            return lambda h, i, b, d: [load(x, (*h, b, i, d)) for x in results]
        kept = total if self.blocks == 1 else self.stage([*blocks, width], total)
        return lambda h, i, b, d: [peak(h, i, b), mass(h, i, b), kept(h, i, b, d)]

    def result(self) -> TensorRef:
        is_tame = self.tame_heads() if self.is_banded and self.blocks != 1 else None
        is_empty, partials = self.empty_rows(), self.partials()
        neutral = [constant(x, self.wide) for x in (-math.inf, 0, 0)]

        def attended(head: Shape, row: Index, d: Index) -> Term:
            def of_block(block: Index) -> Sequence[Term]:
                values = partials(head, row, block, d)
                if is_tame is None:
                    return values
                is_needed = self.touches(row, block).apply("or", is_tame(head).apply("not"))
                return list(map(is_needed.select, values, neutral))

            _, mass, total = terms.generic_reduce(_join, neutral, [self.blocks], of_block)
            factor = 1 / mass
            if self.op.is_guarded_against("nans"):
                factor = mass.apply("eq", 0).select(0, factor)
            elif not is_nonnegative(self.keys - 1):
                factor = _at_least_zero(self.keys - 1).select(factor, 0)
            result = total * factor
            return is_empty(self.place(head, row)).select(0, result) if is_empty else result

        final = self.stage([self.value.shape[-1]], attended)

        def element(at: Shape) -> Term:
            *batch, head, i, d = at
            group = self.op.group if self.in_rows else 1
            row = head % group * self.queries + i
            return cast(final((*batch, head // group), row, d), self.op.dtype)

        return self.graph.compute(self.op.shape, element)

    def touches(self, i: Index, block: Index) -> Term:
        (first, last), start = self.op.band, block * self.block
        rooms = [] if last is None else [i + last - start]
        rooms += [] if first is None else [start + self.block - 1 - i - first]
        return _all(list(map(_at_least_zero, rooms)))

    def empty_rows(self) -> Callable[[Shape], Term] | None:
        op, zero = self.op, constant(0, self.wide)
        if not (op.is_guarded_against("empty_rows") and (self.masks or op.band_may_be_empty)):
            return None

        def is_empty(at: Shape) -> Term:
            def alone(j: Index) -> Term:
                return self.masked(zero, [self.read(x, (*at, j)) for x in self.masks], at[-1], j)

            return terms.reduce("max", [self.keys], alone).apply("eq", -math.inf)

        return self.shared(op.scores[:-1], is_empty)

    def tame_heads(self) -> Callable[[Shape], Term]:
        """Where no score outside the band can change a result, so that its block may be skipped.

        A value that is not finite spoils a sum even with a weight of zero. A fill that is added
        hides no NaN, and a finite one hides only scores that are far below a score that is seen.
        """
        op, (first, last), fill = self.op, self.op.band, self.op.hidden_score
        # Before the first query's last key, nothing is skipped. So one query inspects one key.
        start = 0 if first is not None else maximum(minimum(last or 0, self.keys - 1), 0)
        is_finite = fill > -math.inf
        limit = -fill if is_finite else float(np.finfo(self.wide).max)

        def largest(x: TensorRef, head: Shape, first_row: Index = 0) -> Term:
            def magnitude(row: Index, column: Index) -> Term:
                return cast(self.read(x, (*head, first_row + row, column)), self.wide).apply("abs")

            return terms.reduce("max", [x.shape[-2] - first_row, x.shape[-1]], magnitude)

        def of_products(head: Shape) -> Term:
            own = *head[:-1], head[-1] // op.group
            conditions = [largest(self.value, own, start).apply("lt", math.inf)]
            if is_finite or op.is_masked_by("add"):
                product = largest(self.query, head) * largest(self.key, own, start)
                bound = cast(position(self.query.shape[-1]), self.wide) * product
                bound *= max(abs(op.scale.value.data), 1)
                conditions.append((8 * bound + UNDERFLOW).apply("lt", limit))
            return _all(conditions)

        def of_mask(x: TensorRef) -> Callable[[Shape], Term]:
            def is_harmless(element: Term) -> Term:
                if x.dtype == BOOL:
                    return element
                element = cast(element, self.wide)
                return (8 * element.apply("abs") if is_finite else element).apply("lt", limit)

            return lambda head: terms.reduce(
                "min", x.shape[-2:], lambda i, j: is_harmless(self.read(x, (*head, i, j)))
            )

        if is_finite and op.band_may_be_empty:
            return lambda head: constant(False, BOOL)
        matter = self.masks if is_finite else [x for x in self.masks if x.dtype != BOOL]
        matter = matter if is_finite or not op.is_masked_by("replace") else []
        checks = [self.shared(self.heads, x) for x in (of_products, *map(of_mask, matter))]
        return lambda head: _all([check(head) for check in checks])
