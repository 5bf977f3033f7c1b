"""Index expressions as code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import count, filterfalse
from math import gcd
from operator import add, mul
from typing import NamedTuple, TypeAlias

from ....core.dtypes import I64, U64
from ....core.index import (
    Atom,
    Index,
    Monomial,
    free_names,
    is_nonnegative,
    sorted_terms,
    split_constant,
    substitute,
    symbol,
    var,
)
from ....dialects import simd
from ....dialects.simd.builder import Builder, Value
from ....dialects.te.accesses import stride_of

Term: TypeAlias = tuple[Monomial, int]

_LONG_SUM = 4


def _has_only_symbols(term: Term) -> bool:
    return bool(term[0]) and all(atom.kind == "symbol" for atom in term[0])


class Pattern(NamedTuple):
    """How the lanes of a vector reach memory at some offset."""

    lanes: int
    """Zero for a scalar."""
    stride: Index | None
    """How far apart their elements lie: 0 if they are one, ``None`` if it varies."""
    address: Index
    """The first lane's offset if the stride is 1, and otherwise the offset itself."""


class Indices:
    """Gives names to values, so that the index algebra can reason about them and then emit them."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._values: dict[str, Value] = {}
        self._numbers = count()
        self._patterns: dict[Index, Pattern] = {}
        self._sums: dict[frozenset[Term], Value] = {}

    def name(self, value: Value, extent: Index) -> Index:
        """A variable for a value that lies in ``range(extent)``."""
        name = f"_{next(self._numbers)}"
        self._values[name] = value
        return var(name, extent)

    def simplified(self, index: Index, extent: Index) -> Index:
        """``index`` itself if it is a polynomial in names, or else a name for it."""
        if all(atom.is_name for monomial, _ in sorted_terms(index) for atom in monomial):
            return index
        return self.name(self.value(index), extent)

    def lane(self, lanes: int, used: int) -> Index:
        """A variable for the lane's number, in a vector of which the first ``used`` count."""
        name = f"_lane{lanes}"
        if used > 1 and name not in self._values:
            self._values[name] = self.builder.emit(simd.LanesOp, [], I64, lanes)
        return var(name, used)

    def vector_names(self, names: Sequence[str] | set[str]) -> list[str]:
        return [name for name in names if name in self._values and self._values[name].lanes]

    def lanes(self, names: set[str]) -> int:
        """The length of a value that depends on these names; zero for a scalar."""
        return max((self._values[name].lanes for name in self.vector_names(names)), default=0)

    def at_lane(self, index: Index, lane: int) -> Index:
        return substitute(index, dict.fromkeys(self.vector_names(free_names(index)), lane))

    def pattern(self, offset: Index) -> Pattern:
        """Callers leave out the constant, since then a tile's offsets are few."""
        if (known := self._patterns.get(offset)) is None:
            names = self.vector_names(free_names(offset))
            stride = None if names else 0
            if len(names) == 1 and names[0].startswith("_lane"):
                stride = stride_of(offset, names[0])
            address = self.at_lane(offset, 0) if stride == 1 else offset
            known = self._patterns[offset] = Pattern(self.lanes(set(names)), stride, address)
        return known

    def value(self, index: Index, plus: int = 0) -> Value:
        if isinstance(index, int):
            return self.builder.constant(index + plus, I64)
        rest, offset = split_constant(index)  # The points of a tile often differ in this alone.
        value = self.builder.known(rest) or self.builder.remember(rest, self._sum(rest))
        return value + (offset + plus) if offset + plus else value

    def _sum(self, index: Index) -> Value:
        terms: list[Value] = []
        rest = sorted_terms(index)
        fixed = list(filter(_has_only_symbols, rest)) if len(rest) > _LONG_SUM else []
        if len(fixed) > _LONG_SUM:
            with self.builder.outermost():
                terms.append(self._long_sum(fixed))
            rest = list(filterfalse(_has_only_symbols, rest))
        terms += (self._product(*term) for term in rest)
        # Outer loops' terms first, so that their sum is computed outside the inner loops.
        total, *others = sorted(terms, key=lambda x: (x.lanes, x.depth))
        for other in others:
            total = total + other
        return total

    def _product(self, monomial: Monomial, factor: int) -> Value:
        term, *others = sorted(map(self._atom, monomial), key=lambda x: x.depth)
        return reduce(mul, others, term if factor == 1 else term * factor)

    def _long_sum(self, terms: Sequence[Term]) -> Value:
        """Continues an earlier sum, since the offsets of a concat's parts differ by a few terms."""
        scale = gcd(*(factor for _, factor in terms)) * (1 if terms[0][1] > 0 else -1)
        terms = [(monomial, factor // scale) for monomial, factor in terms]
        whole = frozenset(terms)
        start = max((known for known in self._sums if known <= whole), key=len, default=None)
        parts = [self._sums[start]] if start else []
        parts += (self._product(*term) for term in terms if not start or term not in start)
        total = reduce(add, parts)
        if start != whole and all(factor > 0 for _, factor in terms):
            # It changes nothing, but LLVM's loop strength reduction is cubic in a sum's terms.
            total = self.builder.binary("max", total, 0)
        self._sums[whole] = total
        return total if scale == 1 else total * scale

    def _atom(self, atom: Atom) -> Value:
        if atom.is_name:
            known = self._values.get(atom.text)
            return known or self.builder.emit(simd.ExtentOp, [], I64, 0, symbol=symbol(atom.text))
        return self.builder.known(atom) or self.builder.remember(atom, self._function(atom))

    def _function(self, atom: Atom) -> Value:
        x, y = map(self.value, atom.args)
        if atom.kind in ("min", "max"):
            return self.builder.binary(atom.kind, x, y)
        if not is_nonnegative(atom.args[1] - 1):
            y = self.builder.binary("max", y, 1)  # Zero only where there is nothing to index.
        if is_nonnegative(atom.args[0]):
            operation = "div" if atom.kind == "floordiv" else "rem"
            return self.builder.binary(operation, x.view(U64), y.view(U64)).view(I64)
        quotient = (x < 0).select(x - y + 1, x) / y
        return quotient if atom.kind == "floordiv" else x - quotient * y

    def holds(self, nonnegative: Sequence[Index]) -> Value:
        condition, *others = (self.value(index) >= 0 for index in nonnegative)
        for other in others:
            condition = condition & other
        return condition

    def loop(
        self,
        trips: Index,
        body: Callable[[Index, Sequence[Value]], Sequence[Value]],
        carried: Sequence[Value] = (),
    ) -> Sequence[Value]:
        """Like ``Builder.loop``, but a loop that runs at most once is not built."""
        if isinstance(trips, int) and trips <= 1:
            return body(0, carried) if trips == 1 else carried
        return self.builder.loop(
            self.value(trips), lambda n, values: body(self.name(n, trips), values), carried
        )

    def repeat(self, trips: Index, body: Callable[[Index], object]) -> None:
        self.loop(trips, lambda counter, _: (body(counter), ())[1])

    def choose(
        self, nonnegative: Index, then: Callable[[], object], otherwise: Callable[[], object]
    ) -> None:
        if is_nonnegative(nonnegative):
            then()
        elif is_nonnegative(-nonnegative - 1):
            otherwise()
        else:
            sides = (lambda side=side: (side(), ())[1] for side in (then, otherwise))
            self.builder.branch(self.holds([nonnegative]), *sides)
