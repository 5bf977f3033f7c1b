"""An output stage with what it reads from other stages, and the axes that it is computed over."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass
from functools import cached_property

from ....core.index import (
    Atom,
    Index,
    as_atom,
    atoms_in,
    estimate,
    evaluate,
    free_names,
    product,
    substitute,
    var,
)
from ....core.shapes import Shape, unflatten
from ....dialects.te import terms
from ....dialects.te.accesses import offset_of
from ....dialects.te.stage_graph import Stage, at_position, axis_variables
from ....dialects.te.terms import Substitution, TensorRef, Term
from ...outer_terms import outer_terms

LANE = "$lane"
"""The variable for an element's place in a thread's vector. No symbolic dimension has this name."""

TYPICAL_EXTENT = 32
"""What heuristics take a symbolic dimension to be."""


def likely(index: Index) -> int:
    return estimate(index, TYPICAL_EXTENT)


@dataclass(frozen=True)
class Axes:
    """Variables with their extents, which are counted as one row-major axis."""

    pairs: tuple[tuple[str, Index], ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.pairs)

    @property
    def extents(self) -> Shape:
        return tuple(extent for _, extent in self.pairs)

    @property
    def size(self) -> Index:
        return product(self.extents)

    def among(self, names: AbstractSet[str]) -> Axes:
        return Axes(tuple(pair for pair in self.pairs if pair[0] in names))

    def without(self, names: Iterable[str]) -> Axes:
        return self.among(set(self.names).difference(names))

    def at(self, position: Index) -> dict[str, Index]:
        return dict(zip(self.names, unflatten(position, self.extents), strict=True))

    def vector_at(self, number: Index, lanes: int) -> dict[str, Index]:
        """The elements of the vector that starts at ``number * lanes``, in terms of ``LANE``."""
        if lanes == 1 or self.extents[-1] % lanes != 0:
            return self.at(number * lanes + var(LANE, lanes))
        # Keeping the lane out of every division shows that it steps by one.
        *outer, last = unflatten(number, (*self.extents[:-1], self.extents[-1] // lanes))
        return dict(zip(self.names, (*outer, last * lanes + var(LANE, lanes)), strict=True))

    def widest_vector(self, most: int) -> int:
        """The most lanes, up to a power of two, that divide the last axis."""
        while most > 1 and (not self.pairs or self.extents[-1] % most != 0):
            most //= 2
        return most


@dataclass(frozen=True)
class Space:
    """A stage's expressions, over axes that are split wherever an index divides one of them."""

    axes: Axes
    at: Shape
    """The element of the results that a position of the axes gives."""
    results: tuple[TensorRef, ...]
    expressions: tuple[Term, ...]

    @staticmethod
    def of(stage: Stage, inlined: Mapping[TensorRef, Term]) -> Space:
        pairs = [pair for pair in at_position(stage.shape).items() if pair[1] != 1]
        at = axis_variables(stage.shape)
        expressions = tuple(map(inlining(inlined), stage.expressions))
        while division := next(_divisions(expressions, dict(pairs)), None):
            name, divisor = division
            place = [other for other, _ in pairs].index(name)
            split = (f"{name}.0", pairs[place][1] // divisor), (f"{name}.1", divisor)
            pairs[place : place + 1] = [pair for pair in split if pair[1] != 1]
            values = {name: var(*split[0]) * divisor + var(*split[1])}
            at = tuple(substitute(index, values) for index in at)
            expressions = tuple(map(Substitution(values), expressions))
        return Space(Axes(tuple(pairs)), at, stage.results, expressions)


def _divisions(
    expressions: Sequence[Term], extents: Mapping[str, Index]
) -> Iterator[tuple[str, Index]]:
    indices = [index for term in terms.walk(*expressions) for index in term.expressions]
    pending: list[Atom] = [atom for index in indices for atom in atoms_in(index)]
    while pending:
        if (atom := pending.pop()).is_name:
            continue
        pending += [inner for argument in atom.args for inner in atoms_in(argument)]
        dividend, divisor = as_atom(atom.args[0]), atom.args[1]
        if atom.kind in ("floordiv", "mod") and dividend and dividend.text in extents:
            extent = extents[dividend.text]
            if extent not in (0, divisor) and extent // divisor * divisor == extent:
                yield dividend.text, divisor


@dataclass(frozen=True)
class Part:
    """One output stage of a kernel, and the expressions of the tensors that never reach memory."""

    root: Stage
    inner: Mapping[TensorRef, Term]
    """In the order of their stages."""

    @property
    def reduces_inside(self) -> bool:
        return bool(terms.reductions(*self.inner.values()))

    @cached_property
    def space(self) -> Space:
        return Space.of(self.root, self.inner)


def inlining(
    expressions: Mapping[TensorRef, Term], values: Mapping[str, Index] | None = None
) -> Substitution:
    """Replaces each load of these tensors by their expression."""
    elements: dict[object, Term] = {}

    def element(tensor: TensorRef, at: tuple[Index | Term, ...], depth: int) -> Term:
        if tensor not in expressions:
            return terms.load(tensor, at)
        if (key := (tensor, at, depth)) not in elements:
            position = at_position([x for x in at if not isinstance(x, Term)])
            elements[key] = Substitution(position, element, depth)(expressions[tensor])
        return elements[key]

    return Substitution(values or {}, element)


class Replacement(Substitution):
    """Replaces whole terms, outside reductions."""

    def __init__(self, replacements: Mapping[Term, Term]) -> None:
        super().__init__({})
        self._done.update(replacements)


def outer_reductions(*expressions: Term) -> list[terms.Reduce]:
    """Those that always run, and inside no other."""
    return [term for term in outer_terms(*expressions) if isinstance(term, terms.Reduce)]


def inner_steps(total: terms.Reduce) -> int:
    """How many steps the reductions inside it take, for each of its own."""
    return max(sum(likely(Axes(x.axes).size) for x in terms.reductions(total.body)), 1)


def step_along(load: terms.Load, name: str) -> int:
    """How many elements apart two neighbours along ``name`` usually lie."""
    offset = offset_of(load)
    origin = dict.fromkeys(free_names(offset), 0)
    origin |= dict.fromkeys(free_names(*load.tensor.shape), TYPICAL_EXTENT)
    if any(name in pick.names for pick in load.parts):
        return likely(product(load.tensor.shape))
    steps = (
        evaluate(offset, origin | {name: n + 1}) - evaluate(offset, origin | {name: n})
        for n in (0, 1)
    )
    return min(map(abs, steps))


def largest_load(*expressions: Term) -> terms.Load | None:
    """The one whose pattern of access matters most."""
    return max(
        terms.loads(*expressions), key=lambda x: likely(product(x.tensor.shape)), default=None
    )


def lies_along(expression: Term, axes: Axes, rather_than: Axes) -> bool:
    """Whether stepping along ``axes`` reads nearer elements than stepping along the others."""
    load = largest_load(expression)
    near, far = (
        step_along(load, x.names[-1]) if load and x.names else 0 for x in (axes, rather_than)
    )
    return 0 < near < far or (near > 0 and far == 0)
